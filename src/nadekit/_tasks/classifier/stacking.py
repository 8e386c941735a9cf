"""Join the labelled and the unlabelled rows, for pretraining."""

from collections.abc import Sequence

import narwhals as nw
import numpy as np
from scipy import sparse

from nadekit._errors import InputError, listing
from nadekit._forks import uses_polars
from nadekit._frames.cells import TEMPORAL
from nadekit._frames.table import Table, with_spelling
from nadekit._typing import TableLike

_REMEDY = "Give it the container, the columns and the dtypes of X."
_FAMILIES = dict.fromkeys(("boolean", "integer", "float"), "numbers")
_FAMILIES |= dict.fromkeys(TEMPORAL, "dates")


@uses_polars
def stacked(labelled: Table, unlabelled: Table) -> TableLike:
    """The rows of both tables, in one container."""
    libraries = [it.frame is not None and it.container["library"] for it in (labelled, unlabelled)]
    if libraries[0] != libraries[1]:
        raise InputError(f"X_unlabeled is in another kind of container than X. {_REMEDY}")
    joined = (_frames if libraries[0] else _matrices)(labelled, unlabelled)
    spelling = labelled.container.get("spelling")
    return with_spelling(joined, spelling) if spelling else joined


def _frames(labelled: Table, unlabelled: Table) -> TableLike:
    if absent := [name for name in labelled.names if name not in unlabelled.names]:
        raise InputError(f"X_unlabeled lacks the column {listing(absent)}. {_REMEDY}")
    positions = list(map(unlabelled.names.index, labelled.names))
    _check_families(labelled, unlabelled, positions)
    frames = [labelled.frame, unlabelled.frame[:, positions]]
    try:
        if labelled.container["library"] == "polars":
            import polars as pl

            return pl.concat([it.to_native() for it in frames], how="vertical_relaxed")
        return nw.concat(frames).to_native()
    except Exception as error:  # Each frame library has exceptions of its own.
        raise InputError(f"X_unlabeled cannot be joined to X ({error}). {_REMEDY}") from error


def _matrices(labelled: Table, unlabelled: Table) -> TableLike:
    parts, width = [labelled.matrix, unlabelled.matrix], len(labelled.names)
    if len(unlabelled.names) != width:
        widths = f"{len(unlabelled.names)} columns, and X has {width}"
        raise InputError(f"X_unlabeled has {widths}. {_REMEDY}")
    if not all(part.dtype.kind in "biuf" for part in parts):
        _check_families(labelled, unlabelled, range(width))
        # NumPy would turn numbers that it joins to text into text.
        return np.concatenate(
            [it.toarray() if sparse.issparse(it) else it for it in parts], dtype=object
        )
    if labelled.is_sparse or unlabelled.is_sparse:
        return sparse.vstack(list(map(sparse.csr_array, parts)), "csr")
    return np.concatenate(parts)


def _check_families(labelled: Table, unlabelled: Table, positions: Sequence[int]) -> None:
    """Joined to text, a column of numbers or dates would be read as labels."""
    for own, other in enumerate(positions):
        pair = labelled.column(own), unlabelled.column(other)
        wanted, found = (_FAMILIES.get(cells.family, "text") for cells in pair)
        if wanted not in ("text", found) and not any(cells.blank.all() for cells in pair):
            problem = f"holds {wanted} in X, and {found} in X_unlabeled"
            raise InputError(f"column {pair[0].name!r} {problem}. {_REMEDY}")
