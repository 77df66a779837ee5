"""Random permutations of row indices, in four bytes for each row."""

import numpy as np

from hebbkit import validation
from hebbkit.arrays import FloatArray, IndexArray
from hebbkit.jit.compiler import compile_kernel
from hebbkit.jit.intrinsics import prefetch

# Above this size, NumPy's shuffle costs as much for each row as a short training step. The two
# algorithms use the generator differently, so changing the limit changes seeded results.
MAX_NUMPY_SHUFFLE_ROWS = 4096
DRAWS_PER_CALL = 1 << 14
PREFETCH_DISTANCE = 16


def create_permutation(n_rows: int, generator: np.random.Generator) -> IndexArray:
    """Return a uniformly random permutation of `range(n_rows)`."""
    if n_rows <= MAX_NUMPY_SHUFFLE_ROWS:
        return generator.permutation(n_rows)
    permutation: IndexArray = np.empty(n_rows, np.uint32 if n_rows < 1 << 32 else np.uint64)
    for rows in validation.iter_row_slices(n_rows, 1, DRAWS_PER_CALL):
        draws = generator.random(rows.stop - rows.start)
        compile_kernel(extend_permutation)(permutation, rows.start, draws)
    return permutation


def extend_permutation(permutation: IndexArray, length: int, draws: FloatArray) -> None:
    """Append `len(draws)` indices to a permutation, by the inside-out Fisher-Yates shuffle.

    Args:
        permutation: Its first `length` elements are a permutation of `range(length)`.
        length: The number of elements that are already initialized.
        draws: Uniform random numbers in [0, 1), one for each new index.
    """
    for k in range(len(draws)):
        ahead = min(k + PREFETCH_DISTANCE, len(draws) - 1)
        prefetch(permutation, int(draws[ahead] * (length + ahead + 1)) * permutation.itemsize)
        row = length + k
        position = int(draws[k] * (row + 1))
        permutation[row] = permutation[position]
        permutation[position] = row
