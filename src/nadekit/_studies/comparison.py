"""Tune several models on one data set, and compare their test scores."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from nadekit._baselines.bernoulli_mixture import BernoulliMixture
from nadekit._errors import CellError, InputError
from nadekit._estimators import internal
from nadekit._intervals import mean_and_margin
from nadekit._studies.tables import Row
from nadekit._studies.trials import Trial, describe, measure, timed_fit
from nadekit._studies.tuning import Search
from nadekit._typing import Array, TableLike

_MIN_ROWS = 10
_TEST_SHARE, _VALID_SHARE = 0.2, 0.125  # The second is of the rows that the first leaves.


class BinaryColumns:
    """Turns tables into arrays of bits, by the input checks that the models share."""

    def __init__(self, train: TableLike) -> None:
        self._checker = BernoulliMixture(n_components=1, max_epochs=1, random_state=0)
        try:
            self._checker.fit(train)
        except CellError as error:
            remedy = ["The comparison needs 0 or 1: recode it, or --ignore it."]
            raise CellError(error.row, error.column, error.problem, remedy) from None
        self.train = self.encode(train)

    def encode(self, table: TableLike) -> Array:
        rows = internal.encode_rows(self._checker, table)
        return np.concatenate([rows.bits(part).astype(np.uint8) for part in rows.slices()])


def split_rows(train: Array, valid: Array | None, test: Array | None, seed: int) -> Bunch:
    """Take any missing validation or test split from the training rows, at random."""
    if (valid is None or test is None) and len(train) < _MIN_ROWS:
        raise InputError(
            f"{len(train)} rows are too few to split. Give at least {_MIN_ROWS}, or give "
            "--valid and --test."
        )
    splits, rng = {"test": test, "valid": valid}, np.random.default_rng(seed)
    for name, share in (("test", _TEST_SHARE), ("valid", _VALID_SHARE)):
        if splits[name] is None:
            held = rng.permutation(len(train)) < share * len(train)
            splits[name], train = train[held], train[~held]
    return Bunch(train=train, **splits)


def compare_models(
    names: Sequence[str], data: Bunch, *, seed: int, tune: bool, say: Callable[[str], None]
) -> dict[str, Search]:
    """Each model's finished search or, without `tune`, the trial of its defaults."""

    def run(model: Any) -> Trial:
        trial = measure(model, timed_fit(model, data), data)
        say(describe(model, trial))
        return trial

    searches = {name: Search(name, data, run, random_state=seed) for name in names}
    for search in searches.values():
        if tune:
            search.tune()
        else:
            search.try_all([{}])
    return searches


def comparison_rows(searches: Mapping[str, Search]) -> list[Row]:
    """One row a model, best first by validation. Differences are paired with the first row."""
    ranked = sorted(searches, key=lambda name: searches[name].best.valid_nll)
    rows: list[Row] = []
    for name in ranked:
        trial, best = searches[name].best, searches[ranked[0]].best
        difference, margin = mean_and_margin(best.test_scores - trial.test_scores)
        rows.append(
            {
                "model": name,
                "score": "exact" if trial.is_exact else "AIS estimate",
                "test_nll": trial.test_nll,
                "margin_95": mean_and_margin(trial.test_scores)[1],
                "difference": difference,
                "difference_margin_95": margin,
                "valid_nll": trial.valid_nll,
                "parameters": trial.n_parameters,
                "fit_seconds": trial.seconds,
                "trials": len(searches[name].trials),
                "settings": trial.settings_text,
            }
        )
    return rows


def compact_rows(rows: Sequence[Row]) -> list[Row]:
    """`comparison_rows` in fewer columns, for a terminal."""
    return [
        {
            "model": row["model"],
            "test NLL": f"{row['test_nll']:.2f} ± {row['margin_95']:.2f}"
            + ("" if row["score"] == "exact" else f" ({row['score']})"),
            "difference": f"{row['difference']:+z.2f} ± {row['difference_margin_95']:.2f}"
            if rank
            else None,
            "parameters": row["parameters"],
            "fit CPU s": f"{row['fit_seconds']:.1f}",
            "settings": row["settings"],
        }
        for rank, row in enumerate(rows)
    ]
