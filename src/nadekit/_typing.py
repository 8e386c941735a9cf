"""Array types used throughout."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Float32: TypeAlias = NDArray[np.float32]
Float64: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]

# An array, a sparse matrix, a data frame or a list of rows.
TableLike: TypeAlias = Any
Seed: TypeAlias = int | np.random.RandomState | np.random.Generator | None
