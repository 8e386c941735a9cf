"""The log probabilities of rows, and each column's part in them."""

from typing import Any

import numpy as np

from nadekit._inference.marginalise import inference_of
from nadekit._model import FittedModel
from nadekit._networks.devices import score_on
from nadekit._networks.mixture import spread_remainder
from nadekit._rows import Rows
from nadekit._typing import Float64


def score(model: FittedModel, rows: Rows, n_threads: int, device: Any = None) -> Float64:
    """log p of each row's observed cells. It warns if any is an estimate."""
    if not rows.has_unobserved():
        return score_on(device, model.mixture, rows, n_threads)
    scores, diagnostics = inference_of(model).score(rows, n_threads)
    diagnostics.warn_if_estimated()
    return scores


def column_terms(model: FittedModel, rows: Rows, n_threads: int) -> Float64:
    """Terms (n, n_variables) that sum to each row's `score`."""
    terms = np.empty((len(rows), len(model.schema.variables)))
    scores = score(model, rows, n_threads) if rows.has_unobserved() else None

    def work(part: slice) -> None:
        codes, values = rows.take(part)
        terms[part] = model.mixture.terms(codes, values)
        if scores is not None:
            terms[part] = spread_remainder(terms[part], scores[part], codes)

    model.mixture.in_slices(work, len(rows), n_threads)
    return terms
