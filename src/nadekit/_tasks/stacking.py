"""Join the labelled and the unlabelled rows, for pretraining."""

import narwhals as nw
import numpy as np
from scipy import sparse

from nadekit._errors import InputError
from nadekit._tables.kinds import listing
from nadekit._tables.table import Table
from nadekit._typing import TableLike


def stacked(labelled: Table, unlabelled: Table) -> TableLike:
    """The rows of both tables, in one container."""
    remedy = "Give it the container, the columns and the dtypes of X."
    if (labelled.frame is None) != (unlabelled.frame is None):
        raise InputError(f"only one of X and X_unlabeled is a data frame. {remedy}")
    if labelled.frame is not None:
        if absent := [name for name in labelled.names if name not in unlabelled.names]:
            raise InputError(f"X_unlabeled lacks the column {listing(absent)}. {remedy}")
        frames = [
            labelled.frame,
            unlabelled.frame[:, list(map(unlabelled.names.index, labelled.names))],
        ]
        try:
            if labelled.container["library"] == "polars":
                import polars as pl

                return pl.concat([it.to_native() for it in frames], how="vertical_relaxed")
            return nw.concat(frames).to_native()
        except Exception as error:  # Each frame library has exceptions of its own.
            raise InputError(f"X_unlabeled cannot be joined to X ({error}). {remedy}") from error
    parts = [labelled.matrix, unlabelled.matrix]
    if len(labelled.names) != len(unlabelled.names):
        widths = f"{len(unlabelled.names)} columns, and X has {len(labelled.names)}"
        raise InputError(f"X_unlabeled has {widths}. {remedy}")
    if labelled.is_sparse or unlabelled.is_sparse:
        return sparse.vstack(list(map(sparse.csr_array, parts)), "csr")
    # NumPy would turn numbers that it joins to text into text.
    all_numbers = all(part.dtype.kind in "biuf" for part in parts)
    return np.concatenate(parts, dtype=None if all_numbers else object)
