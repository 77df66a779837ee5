"""Array types and constants that all packages share."""

from collections.abc import Sequence
from typing import Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray


class SupportsShape(Protocol):
    """A table that NumPy cannot convert: a sparse matrix, a Dask collection or `Chunked`."""

    @property
    def shape(self) -> Sequence[int]: ...


type FloatArray = NDArray[np.floating]
type IndexArray = NDArray[np.integer]
type BoolArray = NDArray[np.bool_]
type MatrixLike = ArrayLike | SupportsShape
type FloatDType = Literal["float64", "float32"] | type[float | np.floating] | np.dtype
type RandomStateLike = int | np.random.Generator | np.random.RandomState | None

# Placeholders for optional kernel arguments, which keep the compiled signature unchanged.
EMPTY_VECTOR = np.empty(0)
EMPTY_MATRIX = np.empty((0, 0))

# A difference below this fraction of its operands is treated as rounding error.
RELATIVE_TOLERANCES = {np.dtype("float64"): 1e-13, np.dtype("float32"): 2e-6}
