"""Reads the rows of a CSR matrix in place, with unsorted columns and duplicate entries."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from hebbkit import parallel
from hebbkit.arrays import FloatArray, IndexArray
from hebbkit.data.rows import prefetch_lines
from hebbkit.data.source import DataSource
from hebbkit.jit.compiler import compile_kernel
from hebbkit.jit.intrinsics import prefetch

NONZERO_COST = 8  # in operations on dense weights
MAX_CACHED_ROWS = 1 << 19  # up to this many, row statistics are kept from epoch to epoch


class CsrView(NamedTuple):
    """The arrays of a CSR source. A sample is u − m, with u = row·scale and m = `center`."""

    values: np.ndarray
    columns: IndexArray
    row_starts: IndexArray
    scale: FloatArray
    center: FloatArray
    center_squared_norm: float

    @classmethod
    def from_source(cls, source: DataSource) -> Self:
        matrix, width = source.table, source.shape[1]
        arrays = matrix.data, matrix.indices, matrix.indptr
        values, columns, row_starts = map(np.ascontiguousarray, arrays)
        unsigned_columns = columns.view(f"u{columns.itemsize}")  # which need no wraparound test
        scale = np.array(source.scale) if len(source.shift) else np.ones(width)
        center = source.shift * scale if len(source.shift) else np.zeros(width)
        return cls(
            values, unsigned_columns, row_starts, scale, center, float(np.square(center).sum())
        )

    @property
    def row_count(self) -> int:
        return len(self.row_starts) - 1

    def create_statistics_reader(self) -> Callable[[IndexArray], FloatArray]:
        """Return a function from row indices to those samples' ‖u − m‖² and u·m, (n_rows, 2)."""
        if self.row_count > MAX_CACHED_ROWS:
            return self._compute_statistics
        statistics = self._compute_statistics(np.arange(self.row_count))
        return lambda rows: statistics.take(rows, axis=0)

    def _compute_statistics(self, rows: IndexArray) -> FloatArray:
        statistics = np.empty((len(rows), 2))

        def measure_rows(part: slice) -> None:
            buffer = np.zeros(len(self.scale))
            compile_kernel(compute_row_statistics)(self, rows[part], buffer, statistics[part])

        parallel.map_parallel(measure_rows, self._partition_rows(len(rows)))
        return statistics

    def _partition_rows(self, row_count: int) -> list[slice]:
        work = NONZERO_COST * len(self.values) * row_count / self.row_count
        return parallel.partition_range(row_count, work)


def get_row(matrix: CsrView, row: int) -> tuple[np.ndarray, IndexArray]:
    """Return the values and the column indices of a row."""
    start, stop = matrix.row_starts[row], matrix.row_starts[row + 1]
    return matrix.values[start:stop], matrix.columns[start:stop]


def prefetch_rows(matrix: CsrView, rows: IndexArray, t: int) -> None:
    """Prefetch the entries of a later row, and the row pointer of a still later one."""
    prefetch(matrix.row_starts, rows[min(t + 6, len(rows) - 1)] * matrix.row_starts.itemsize)
    values, columns = get_row(matrix, rows[min(t + 2, len(rows) - 1)])
    prefetch_lines(columns)
    prefetch_lines(values)


def sum_duplicates(values: np.ndarray, columns: IndexArray, buffer: FloatArray) -> bool:
    """If a column could repeat, add the values into the zeroed `buffer`, and return True."""
    earlier, later, is_unsorted = columns[:-1], columns[1:], False
    for k in range(len(later)):
        is_unsorted |= earlier[k] >= later[k]
    for k in range(len(columns) if is_unsorted else 0):
        buffer[columns[k]] += values[k]
    return is_unsorted


def pop_value(value: float, column: int, buffer: FloatArray, is_buffered: bool) -> float:
    """Return a column's summed value at its first entry, and 0 at its duplicates."""
    total = value * 1.0
    if is_buffered:
        total, buffer[column] = buffer[column], 0.0
    return total


def compute_row_statistics(
    matrix: CsrView, rows: IndexArray, buffer: FloatArray, statistics: FloatArray
) -> None:
    """Write ‖u − m‖² and u·m of each of `rows` into `statistics`, (len(rows), 2)."""
    for t in range(len(rows)):
        prefetch_rows(matrix, rows, t)
        values, columns = get_row(matrix, rows[t])
        is_buffered = sum_duplicates(values, columns, buffer)
        squared_norm, center_dot = 0.0, 0.0
        for k in range(len(columns)):
            value = pop_value(values[k], columns[k], buffer, is_buffered)
            u = value * matrix.scale[columns[k]]
            squared_norm += u * u
            center_dot += u * matrix.center[columns[k]]
        statistics[t, 0] = abs(squared_norm - 2 * center_dot + matrix.center_squared_norm)
        statistics[t, 1] = center_dot
