"""Sources that are loaded one chunk of rows at a time: `Chunked` tables and Dask arrays."""

import functools
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
lazy from dask import delayed

from hebbkit import validation
from hebbkit.arrays import FloatArray, IndexArray, MatrixLike
from hebbkit.data.base import DataSource, PerSampleArray
from hebbkit.data.chunked import check_chunk_shape
from hebbkit.data.in_memory import (
    DenseSource,
    as_in_memory_table,
    select_in_memory_class,
    slice_arrays,
)

CHUNK_ELEMENTS = 1 << 21


class _ChunkFactory(NamedTuple):
    """The fields of a lazy source without its table, which a Dask task must not capture."""

    column_count: int
    shift: FloatArray
    scale: FloatArray
    allow_nan: bool
    row_offset: int
    name: str

    def create_source(self, chunk: MatrixLike, rows: slice) -> DataSource:
        table = as_in_memory_table(chunk, self.name)
        check_chunk_shape(table, rows, self.column_count)
        return select_in_memory_class(table)(
            table, self.shift, self.scale, self.allow_nan, self.row_offset + rows.start, self.name
        )


class LazySource(DataSource):
    """A source whose random access costs a pass over the chunks that hold the requested rows."""

    __slots__ = ()
    is_lazy = True

    @abstractmethod
    def _iter_loaders(self) -> Iterator[tuple[slice, Callable[[], MatrixLike]]]:
        """Yield the row range of each non-empty chunk, and a function that loads it."""

    def get_chunk_slices(self) -> list[slice]:
        return [rows for rows, _ in self._iter_loaders()]

    def iter_chunks(self) -> Iterator[tuple[slice, DataSource]]:
        factory = self._create_chunk_factory()
        for rows, load_chunk in self._iter_loaders():
            yield rows, factory.create_source(load_chunk(), rows)

    def take(self, indices: IndexArray) -> DataSource:
        dtype = self.table.dtype if self.table.dtype.kind in "biuf" else float
        table, factory = (
            np.empty((len(indices), self.shape[1]), dtype),
            self._create_chunk_factory(),
        )
        for rows, load_chunk in self._iter_loaders():
            is_in_chunk = (indices >= rows.start) & (indices < rows.stop)
            if not is_in_chunk.any():
                continue
            chunk = factory.create_source(load_chunk(), rows)
            if table.dtype.kind != "f" and not np.can_cast(chunk.table.dtype, table.dtype):
                table = table.astype(float)  # for example, masked integers have become NaN
            unscaled = type(chunk)(chunk.table)
            table[is_in_chunk] = unscaled.read(indices[is_in_chunk] - rows.start, table.dtype)
        return DenseSource(
            table, self.shift, self.scale, self.allow_nan, self.row_offset, self.name
        )

    def read(self, rows: slice | IndexArray, dtype: DTypeLike = float) -> FloatArray:
        indices = np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows
        return self.take(indices).read(slice(None), dtype)

    def check_finite(self, dtype: DTypeLike = float) -> None:
        for _, chunk in self.iter_chunks():
            chunk.check_finite(dtype)

    def _create_chunk_factory(self) -> _ChunkFactory:
        return _ChunkFactory(
            self.shape[1], self.shift, self.scale, self.allow_nan, self.row_offset, self.name
        )


class ChunkedSource(LazySource):
    """A `Chunked` table. Its `read` function is called only by the calling thread."""

    __slots__ = ()

    def slice_rows(self, rows: slice) -> DataSource:
        table = self.table.slice_rows(rows.start, rows.stop)
        return replace(self, table=table, row_offset=self.row_offset + rows.start)

    def reduce[T](
        self,
        function: Callable[..., T],
        combine: Callable[..., Any],
        *arrays: PerSampleArray,
        cost: float = 0,
    ) -> T:
        results = (
            chunk.reduce(function, combine, *slice_arrays(arrays, rows), cost=cost)
            for rows, chunk in self.iter_chunks()
        )
        return functools.reduce(combine, results)

    def map(self, function: Callable[[DataSource], np.ndarray], cost: float = 0) -> np.ndarray:
        return np.concatenate([chunk.map(function, cost) for _, chunk in self.iter_chunks()])

    def _iter_loaders(self) -> Iterator[tuple[slice, Callable[[], MatrixLike]]]:
        for rows in validation.iter_row_slices(*self.shape, CHUNK_ELEMENTS):
            yield rows, functools.partial(self.table.read, rows)


class DaskSource(LazySource):
    """A 2-D Dask array with known chunk sizes, which is chunked by row only."""

    __slots__ = ()

    def slice_rows(self, rows: slice) -> DataSource:
        return replace(self, table=self.table[rows], row_offset=self.row_offset + rows.start)

    def reduce[T](
        self,
        function: Callable[..., T],
        combine: Callable[..., Any],
        *arrays: PerSampleArray,
        cost: float = 0,
    ) -> T:
        factory, blocks = self._create_chunk_factory(), self.table.to_delayed().ravel()
        reduce_block = delayed(functools.partial(_reduce_block, factory, function, combine, cost))
        results = [
            reduce_block(blocks[index], rows, *slice_arrays(arrays, rows))
            for index, rows in self._enumerate_blocks()
        ]
        while len(results) > 1:  # tree reduction; an unpaired result moves up one level
            combined = map(delayed(combine), results[::2], results[1::2], strict=False)
            results = [*combined, *results[len(results) // 2 * 2 :]]
        return results[0].compute()

    def map(self, function: Callable[[DataSource], np.ndarray], cost: float = 0) -> Any:
        factory = self._create_chunk_factory()
        probe = factory.create_source(np.zeros((1, self.shape[1]), self.table.dtype), slice(0, 1))
        empty_result = function(probe)[:0]
        return self.table.map_blocks(
            functools.partial(_map_block, factory, function, cost, empty_result),
            chunks=(self.table.chunks[0], *empty_result.shape[1:]),
            drop_axis=1 if empty_result.ndim == 1 else None,
            meta=empty_result,
        )

    def _enumerate_blocks(self) -> Iterator[tuple[int, slice]]:
        """Yield the index and the row range of each non-empty block."""
        bounds = pairwise(accumulate(self.table.chunks[0], initial=0))
        return ((index, slice(*pair)) for index, pair in enumerate(bounds) if pair[0] < pair[1])

    def _iter_loaders(self) -> Iterator[tuple[slice, Callable[[], MatrixLike]]]:
        for index, rows in self._enumerate_blocks():
            yield rows, functools.partial(self._compute_block, index)

    def _compute_block(self, index: int) -> MatrixLike:
        return self.table.blocks[index].compute()


def _reduce_block[T](
    factory: _ChunkFactory,
    function: Callable[..., T],
    combine: Callable[..., Any],
    cost: float,
    block: MatrixLike,
    rows: slice,
    *arrays: PerSampleArray,
) -> T:
    return factory.create_source(block, rows).reduce(function, combine, *arrays, cost=cost)


def _map_block(
    factory: _ChunkFactory,
    function: Callable[[DataSource], np.ndarray],
    cost: float,
    empty_result: np.ndarray,
    block: MatrixLike,
    block_info: Any = None,
) -> np.ndarray:
    rows = slice(*block_info[0]["array-location"][0])
    if rows.start == rows.stop:
        return empty_result
    return factory.create_source(block, rows).map(function, cost)
