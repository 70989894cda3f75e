"""Names for the types that cross from one package to another."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats: TypeAlias = NDArray[Any]  # Of float64, or of float32 while candidates are screened.
Integers: TypeAlias = NDArray[np.int64]
Votes: TypeAlias = NDArray[np.int16]  # Indices into the sorted classes.
Keys: TypeAlias = NDArray[np.uint64]  # Each is the seed of one random draw.

# Finite numbers in memory, of shape (n_rows, n_features).
Matrix: TypeAlias = NDArray[Any] | sparse.csr_array
# Rows as a user brings them: an array, a frame, a sparse matrix, a Dask collection or a table.
RowsLike: TypeAlias = Any

RandomStateLike: TypeAlias = int | np.random.RandomState | None
ProjectionFunction: TypeAlias = Callable[[int, int, np.random.Generator], Any]
