"""Load a data set by name, and check its splits."""

import difflib
import hashlib
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.utils import Bunch

from nadekit._errors import DataWarning, InputError
from nadekit._typing import Array
from nadekit.datasets import _fetching, _parsing
from nadekit.datasets._catalogue import CATALOGUE, CHECKSUMS, COLLECTIONS, Parser, Source
from nadekit.datasets._fetching import UnavailableError
from nadekit.datasets._parsing import SPLITS, Shape, Splits


def names(collection: str | None = None) -> list[str]:
    """List the names that `load` accepts.

    Parameters
    ----------
    collection : {"nade", "twenty", "wang_wu"}, optional
        Only the eight benchmarks of the NADE paper, the twenty density estimation sets, or the
        twelve labelled sets of Wang and Wu (2018).
    """
    if collection is None:
        return sorted(CATALOGUE)
    if collection not in COLLECTIONS:
        raise InputError(f"no collection is called {collection!r}. Use one of {list(COLLECTIONS)}.")
    return list(COLLECTIONS[collection])


def load(name: str, *, download: bool = True) -> Bunch:
    """Load a binary benchmark.

    The folder named by the environment variable `NADEKIT_DATA` is searched first, then the
    download cache, and then the publisher's address.

    Parameters
    ----------
    name : str
        One of `names()`. `dna` and `dna_twenty` are different splits of the same rows.
    download : bool, default=True
        If False, raise rather than use the network.

    Returns
    -------
    Bunch
        `train`, `valid` and `test` are uint8 arrays of 0 and 1. `train_y`, `valid_y` and `test_y`
        are classes counted from 0, or None where the source has no labels. `source` is the file
        or address that was read. `published_split` is True when the rows are known to be those
        of the papers, so that scores can be compared with theirs.
    """
    if name not in CATALOGUE:
        close = difflib.get_close_matches(str(name).lower(), CATALOGUE, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"Use one of {', '.join(names())}."
        raise InputError(f"no data set is called {name!r}. {hint}")
    sources = CATALOGUE[name].sources
    if archive := _fetching.find_archive(name):
        return _read(name, _parsing.user_archive, [archive], str(archive))
    if folder := _fetching.data_folder():
        for source in sources:
            if paths := _fetching.files_in(folder / name, source):
                return _read(name, source.parse, paths, str(paths[0]))

    data, failures = _from_cache(name)
    if data is not None and (data.train_y is not None or not download):
        return data
    remedy = _fetching.manual_instructions(name, sources[0])
    if not download:
        found = "; ".join(failures) or f"{name} is not on disk"
        raise UnavailableError(f"{found}, and downloads are off. {remedy}")
    # A cached copy without labels serves only if one more attempt to get them fails.
    failures, retry = [], data is None
    for source in (it for it in sources if retry or it.has_labels):
        read = partial(_read_whole, name, source, origin=source.files[0].url)
        try:
            data = _fetching.download(name, source, read, retry=retry)
            break
        except UnavailableError as failure:
            failures.append(str(failure))
    if data is None:
        raise UnavailableError(f"cannot download {name}: {'; '.join(failures)}. {remedy}")
    if data.train_y is None and sources[0].has_labels:
        message = f"{failures[0]}, so {name} comes from a copy without labels. {remedy}"
        warnings.warn(message, DataWarning, stacklevel=2)
    return data


def _from_cache(name: str) -> tuple[Bunch | None, list[str]]:
    """The first whole copy in the download cache, if any, and the faults of those before it."""
    faults: list[str] = []
    for source in CATALOGUE[name].sources:
        try:
            if paths := _fetching.files_in(_fetching.cache_folder(name), source):
                return _read_whole(name, source, paths, str(paths[0])), faults
        except InputError as fault:
            faults.append(str(fault).removesuffix("."))
    return None, faults


def _read_whole(name: str, source: Source, paths: Sequence[Path], origin: str) -> Bunch:
    """Read downloaded files, and refuse them if rows are missing or not the published ones."""
    try:
        data = _read(name, source.parse, paths, origin)
    except InputError as error:
        raise InputError(f"{origin} does not hold the data set ({error.__cause__})") from error
    if data.published_split:
        return data
    for split, n_rows in zip(SPLITS, CATALOGUE[name].shape[1:], strict=True):
        where = f"the {split} split from {origin}"
        if len(data[split]) < n_rows:
            raise InputError(f"{where} has {len(data[split]):,} of its {n_rows:,} rows")
        if (name, split) in CHECKSUMS and _text_checksum(data[split]) != CHECKSUMS[name, split]:
            raise InputError(f"{where} does not have the published checksum")
    return data


def _read(name: str, parse: Parser, paths: Sequence[Path], origin: str) -> Bunch:
    entry = CATALOGUE[name]
    try:
        splits = parse(paths, entry.shape)
        _check(splits, entry.shape)
    except MemoryError:
        raise
    except Exception as error:  # Each format's reader has exceptions of its own.
        raise InputError(
            f"cannot read {name} from {origin}: {error}. Replace or remove it."
        ) from error
    rows = [np.ascontiguousarray(part, np.uint8) for part in splits.rows]
    # A user's own archive counts as the published split only if checksums confirm it.
    is_checkable = parse is not _parsing.user_archive or (name, "train") in CHECKSUMS
    is_published = entry.has_published_rows and is_checkable and _matches_published(name, rows)
    return Bunch(
        name=name,
        **dict(zip(SPLITS, rows, strict=True)),
        **{f"{split}_y": y for split, y in zip(SPLITS, _classes(splits), strict=True)},
        source=origin,
        published_split=is_published,
    )


def _check(splits: Splits, shape: Shape) -> None:
    for index, (split, rows) in enumerate(zip(SPLITS, splits.rows, strict=True)):
        if rows.ndim != 2 or rows.shape[1] != shape.n_columns or not len(rows):
            raise ValueError(
                f"{split} has shape {rows.shape}, not rows of {shape.n_columns} values"
            )
        if not ((rows == 0) | (rows == 1)).all():
            raise ValueError(f"{split} holds values other than 0 and 1")
        if splits.labels is not None and splits.labels[index].shape != (len(rows),):
            raise ValueError(f"{split} does not have one label for each row")


def _classes(splits: Splits) -> Sequence[Array | None]:
    if splits.labels is None:
        return [None] * len(SPLITS)
    known = np.unique(np.concatenate(splits.labels))
    return [np.searchsorted(known, labels).astype(np.int64) for labels in splits.labels]


def _matches_published(name: str, splits: Sequence[Array]) -> bool:
    return tuple(map(len, splits)) == CATALOGUE[name].shape[1:] and all(
        _text_checksum(rows) == CHECKSUMS[name, split]
        for split, rows in zip(SPLITS, splits, strict=True)
        if (name, split) in CHECKSUMS
    )


def _text_checksum(rows: Array) -> str:
    """The SHA-256 of 0/1 rows written as comma-separated lines."""
    text = np.full((len(rows), 2 * rows.shape[1]), ord(","), np.uint8)
    text[:, ::2] = rows + ord("0")
    text[:, -1] = ord("\n")
    return hashlib.sha256(text.data).hexdigest()
