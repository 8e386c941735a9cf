"""A fitted model's answers, one partition at a time."""

import copy
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from nadekit._checks import check_number, generator
from nadekit._errors import CellError, InputError
from nadekit._estimators import internal
from nadekit._estimators.base import DensityModel
from nadekit._typing import Seed
from nadekit.dask._dtypes import filled_meta, warn_of_lost_spellings, without_objects

_MOST_SAMPLED_ROWS, _MOST_SAMPLED_CELLS = 250_000, 1 << 24


def score_samples(model: Any, X: Any, client: Any = None) -> Any:
    """The log probability of each row, in nats: just what `model.score_samples` gives.

    Parameters
    ----------
    model : a fitted density model
    X : dask.dataframe.DataFrame or dask.array.Array
    client : distributed.Client, optional
        If given, the model is sent to its cluster now, and the result must be computed there.

    Returns
    -------
    A lazy series named `log_prob` with the index of a data frame, or a lazy array.
    """
    X, held = by_rows(X), _held(model, "score_samples", client)
    if isinstance(X, da.Array):
        options = {"drop_axis": 1, "meta": np.empty(0), "dtype": float}
        return X.map_blocks(_scored, held, **options)
    warn_of_lost_spellings(model, X._meta)
    return X.map_partitions(_scored, held, meta=("log_prob", float))


def impute(model: Any, X: Any, client: Any = None) -> Any:
    """Fill every blank of the modelled columns: just what `model.impute` gives.

    `model` is a fitted NADE or NADEEnsemble, and `X` and `client` are as for `score_samples`.
    The result is a lazy collection like X.
    """
    X, held = by_rows(X), _held(model, "impute", client)
    if isinstance(X, da.Array):
        return X.map_blocks(_filled, held, meta=X._meta, dtype=X.dtype)
    warn_of_lost_spellings(model, X._meta)
    return X.map_partitions(_filled, held, meta=filled_meta(model, X._meta))


def sample(model: Any, n: int, client: Any = None, *, random_state: Seed = None) -> Any:
    """Draw `n` new rows.

    Parameters
    ----------
    model : a fitted density model
    n : int
    client : distributed.Client, optional
        As for `score_samples`.
    random_state : int, Generator or RandomState, optional
        The same seed gives the same rows on any cluster. They differ from `model.sample`'s.

    Returns
    -------
    A lazy data frame if the model was fitted on a frame of any library, else a lazy array.
    The columns have Arrow dtypes, except those that had a pandas dtype other than object.
    """
    held = _held(model, "sample", client)
    check_number("n", n, 1, whole=True)
    step = min(_MOST_SAMPLED_ROWS, _MOST_SAMPLED_CELLS // model.n_features_in_)
    spans = [range(start, min(start + step, n)) for start in range(0, n, step)]
    seeds = generator(random_state).integers(2**63, size=len(spans)).tolist()
    parts = [
        dask.delayed(functools.partial(_drawn, span=span, seed=seed))(held)
        for span, seed in zip(spans, seeds, strict=True)
    ]
    like = _drawn(model, range(1), 0)[:0]
    if isinstance(like, pd.DataFrame):
        divisions = [*(span.start for span in spans), n - 1]
        with dask.config.set({"dataframe.convert-string": False}):  # True would become "True".
            return dd.from_delayed(parts, like, divisions, verify_meta=False)
    shapes = [(len(span), like.shape[1]) for span in spans]
    return da.concatenate(
        [da.from_delayed(*it, meta=like) for it in zip(parts, shapes, strict=True)]
    )


def by_rows(X: Any) -> Any:
    """X, with whole rows in each partition."""
    if isinstance(X, dd.DataFrame):
        return X
    if isinstance(X, da.Array) and X.ndim == 2:
        return X if X.numblocks[1] == 1 else X.rechunk({1: -1})
    raise InputError(
        f"X must be a Dask data frame or a Dask array of rows and columns, not a "
        f"{type(X).__name__} of shape {getattr(X, 'shape', ())}. For a table in memory, use the "
        "model's own methods."
    )


@contextmanager
def in_partition(number: int | None) -> Iterator[None]:
    try:
        yield
    except CellError as error:
        raise InputError(f"partition {number}, {error}") from None


def _held(model: Any, method: str, client: Any) -> Any:
    """The model as one task, so that each worker gets it once."""
    if not (isinstance(model, DensityModel) and hasattr(model, method)):
        raise InputError(
            f"nadekit.dask.{method} cannot use a {type(model).__name__}. Give it a NADE or a "
            "NADEEnsemble, such as the nade_ inside an imputer or a detector."
        )
    check_is_fitted(model)
    # A copy, so that refitting the model cannot change a result that is still lazy.
    held = dask.delayed(copy.deepcopy(model), traverse=False)
    return held if client is None else client.persist(held)


def _number(partition_info: Any, block_id: Any) -> int | None:
    return partition_info["number"] if partition_info else block_id and block_id[0]  # type: ignore[no-any-return]


def _scored(part: Any, model: Any, partition_info: Any = None, block_id: Any = None) -> Any:
    with in_partition(_number(partition_info, block_id)):
        scores = model.score_samples(part) if part.shape[0] else np.empty(0)
    is_frame = isinstance(part, pd.DataFrame)
    return pd.Series(scores, part.index, name="log_prob") if is_frame else scores


def _filled(part: Any, model: Any, partition_info: Any = None, block_id: Any = None) -> Any:
    with in_partition(_number(partition_info, block_id)):
        return model.impute(part) if part.shape[0] else part


def _drawn(model: Any, span: range, seed: int) -> Any:
    rows = model.sample(len(span), random_state=seed)
    if not internal.schema_of(model).is_named:
        return rows
    if not isinstance(rows, pd.DataFrame):
        # Arrow's dtypes are the same whether or not a partition has blanks.
        rows = nw.from_native(rows).to_arrow().to_pandas(types_mapper=pd.ArrowDtype)
    return without_objects(rows, model).set_axis(pd.RangeIndex(span.start, span.stop))
