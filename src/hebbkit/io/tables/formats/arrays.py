"""Tables made of named arrays that are joined column-wise."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from hebbkit.arrays import BoolArray, FloatArray, IndexArray
from hebbkit.io.tables.blocks import BLOCK_CELLS, STRING, RawTable, format_numbers
from hebbkit.io.tables.messages import TableError, format_list, quote
from hebbkit.io.tables.names import find_column, make_unique_names
from hebbkit.io.tables.source import ReadOptions, Source, check_column_count, make_empty_error

if TYPE_CHECKING:
    from scipy.sparse import csr_array

type Variables = Mapping[str, np.ndarray | csr_array]

_MIN_BLOCK_ROWS = 20


@dataclass(frozen=True)
class ArrayBlock:
    """A block of 2-D arrays side by side. `starts` has the index of each one's first column."""

    index: pd.Index
    arrays: list[np.ndarray]
    starts: IndexArray

    def get_text(self, column: int) -> pa.Array:
        number = np.searchsorted(self.starts, column, side="right") - 1
        values = self.arrays[number][:, column - self.starts[number]]
        if values.dtype.kind in "biuf":
            return format_numbers(values.view(np.uint8) if values.dtype == bool else values)
        try:
            if values.dtype.kind in "SM":
                values = np.strings.decode(values.astype(bytes), "utf-8")
            return pa.array(values.tolist(), STRING)
        except UnicodeError:
            raise TableError("the text is not UTF-8", column=str(column + 1)) from None

    def get_numbers(self, columns: IndexArray, decimal: str | None) -> tuple[FloatArray, BoolArray]:
        values = np.empty((len(self.index), self.starts[-1]), order="F")
        is_converted = np.zeros(self.starts[-1], bool)
        for array, start, stop in zip(self.arrays, self.starts, self.starts[1:], strict=False):
            if array.dtype.kind in "biuf":
                with np.errstate(invalid="ignore"):  # a signaling NaN
                    values[:, start:stop], is_converted[start:stop] = array, True
        is_all = len(columns) == len(is_converted)
        return values if is_all else values[:, columns], is_converted[columns]

    def get_last_cells(self) -> pa.Array:
        return pa.array([], STRING)


def select_variables(names: Sequence[str], options: ReadOptions) -> list[str]:
    """Return the variables that the `variables` option names, or else the file's only one."""
    if queries := options.variables:
        queries = queries.split(",") if isinstance(queries, str) else queries
        return [find_column(names, query, kind="variable") for query in queries]
    if not names:
        raise make_empty_error()
    if len(names) > 1:
        reason = f"the file has the variables {format_list(names)}"
        raise TableError(reason, suggestions=[("variables", None)])
    return list(names)


def make_array_table(
    load: Callable[[], Variables], source: Source, names: Sequence[str] | None = None
) -> RawTable:
    """Return the table of some arrays, each with a sample along its first axis.

    Args:
        load: Returns the arrays. It is called again for each block, so that a new memory map
            releases the pages of the previous block.
        source: The file.
        names: The columns' names, if they are not derived from the variables' names.
    """
    variables = _orient_variables(load(), source.options)
    derived_names: list[str] = []
    for name, array in variables.items():
        width = math.prod(array.shape[1:])
        check_column_count(len(derived_names) + width)
        if 0 in array.shape:
            raise make_empty_error()
        if array.ndim > 2:
            source.notes.add(f"Flattened each sample of {quote(name)} into {width} columns.")
        if array.dtype.names:
            derived_names += array.dtype.names
        elif len(variables) == 1:
            derived_names += [""] * width
        else:
            derived_names += [name] if width == 1 else [f"{name}{n + 1}" for n in range(width)]
    row_count = next(iter(variables.values())).shape[0]
    step = max(_MIN_BLOCK_ROWS, BLOCK_CELLS // len(derived_names))

    def iter_blocks() -> Iterator[ArrayBlock]:
        for start in range(0, row_count, step):
            slices = [
                a[start : start + step] for a in _orient_variables(load(), source.options).values()
            ]
            arrays = [matrix for array in slices for matrix in _split_into_matrices(array)]
            index = pd.RangeIndex(start + 1, start + 1 + len(arrays[0]), name="row")
            yield ArrayBlock(index, arrays, np.cumsum([0, *(array.shape[1] for array in arrays)]))

    names = names or derived_names
    return RawTable(make_unique_names(names), any(names), iter_blocks())


def _orient_variables(variables: Variables, options: ReadOptions) -> Variables:
    """Check the arrays, and return them with their samples along the first axis."""
    oriented = {}
    for name, array in variables.items():
        dtypes = [array.dtype[field] for field in array.dtype.names or ()] or [array.dtype]
        if any(dtype.kind not in "biufUSTM" for dtype in dtypes) or (
            array.dtype.names and array.ndim != 1
        ):
            raise TableError(f"{quote(name)} holds neither real numbers nor text")
        if array.ndim == 0:
            array = array.reshape(1)
        elif options.samples_in_columns:
            array = array.T if array.ndim <= 2 else np.moveaxis(array, -1, 0)
        oriented[name] = array
    # MATLAB has no 1-D arrays, so a row vector of labels beside a matrix is transposed.
    row_count = max(array.shape[0] for array in oriented.values())
    oriented = {name: a.T if a.shape == (1, row_count) else a for name, a in oriented.items()}
    if any(array.shape[0] != row_count for array in oriented.values()):
        shapes = [f"{quote(n)} is {'×'.join(map(str, a.shape))}" for n, a in variables.items()]
        raise TableError(
            f"the variables differ in their number of samples ({', '.join(shapes)})",
            suggestions=[("variables", None), ("samples_in_columns", True)],
        )
    return oriented


def _split_into_matrices(array: np.ndarray | csr_array) -> list[np.ndarray]:
    """Return a dense 2-D array, or one for each field of a structured array."""
    if array.dtype.names:
        return [array[field][:, None] for field in array.dtype.names]
    dense = array if isinstance(array, np.ndarray) else array.toarray()
    return [np.asarray(dense).reshape(len(dense), -1)]
