"""Temporary files for tables that do not fit in memory.

The files are unlinked, so they disappear even if the process is killed. They are read and not
memory-mapped, because mapped pages count toward the process's resident memory.
"""

import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedRandom
from tempfile import SpooledTemporaryFile, TemporaryFile

import numpy as np

from hebbkit import validation
from hebbkit.arrays import FloatArray

MAX_CACHE_MEMORY_BYTES = 1 << 24  # a larger `ChunkCache` moves to disk
BUCKET_ELEMENTS = 1 << 21  # shuffled in memory at a time


class ChunkCache[Chunk]:
    """Stores the chunks of a single-pass source, such as standard input, for further passes."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(MAX_CACHE_MEMORY_BYTES)  # noqa: SIM115
        self._offsets: list[int] = []

    def store_chunks(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """Store each chunk, and yield it."""
        for chunk in chunks:
            self._offsets.append(self._file.tell())
            pickle.dump(chunk, self._file, pickle.HIGHEST_PROTOCOL)
            yield chunk

    def __iter__(self) -> Iterator[Chunk]:
        for offset in self._offsets:
            self._file.seek(offset)
            yield pickle.load(self._file)  # the file is private, so its content is trusted

    def close(self) -> None:
        self._file.close()


@dataclass(frozen=True)
class MatrixFile:
    """A row-major float64 matrix in a file."""

    file: BufferedRandom
    shape: tuple[int, int]

    def read_rows(self, rows: slice) -> FloatArray:
        start, stop, _ = rows.indices(self.shape[0])
        block = np.empty((stop - start, self.shape[1]))
        self.file.seek(start * self.shape[1] * block.itemsize)
        self.file.readinto(block)
        return block

    def write_rows(self, start: int, block: FloatArray) -> None:
        block = np.ascontiguousarray(block, np.float64)
        self.file.seek(start * self.shape[1] * block.itemsize)
        self.file.write(block.data)


@contextmanager
def spool_rows(
    blocks: Iterable[FloatArray],
    shape: tuple[int, int],
    generator: np.random.Generator | None = None,
) -> Iterator[MatrixFile]:
    """Write blocks of rows to a temporary file, and yield it.

    Args:
        blocks: Arrays of shape (n_block_rows, n_columns).
        shape: The shape of all blocks together.
        generator: If given, the rows are stored in a uniformly random order.
    """
    with TemporaryFile() as file:
        matrix = MatrixFile(file, shape)
        if generator is None:
            start = 0
            for block in blocks:
                matrix.write_rows(start, block)
                start += len(block)
        else:
            _write_shuffled(matrix, blocks, generator)
        yield matrix


def _write_shuffled(
    matrix: MatrixFile, blocks: Iterable[FloatArray], generator: np.random.Generator
) -> None:
    """Scatter the rows randomly over fixed-size buckets, and then shuffle each bucket."""
    buckets = list(validation.iter_row_slices(*matrix.shape, BUCKET_ELEMENTS))
    positions, stops = np.array([(bucket.start, bucket.stop) for bucket in buckets]).T
    for block in blocks:
        counts = generator.multivariate_hypergeometric(stops - positions, len(block))
        partitions = np.split(block[generator.permutation(len(block))], counts.cumsum()[:-1])
        for index in np.flatnonzero(counts):
            matrix.write_rows(int(positions[index]), partitions[index])
        positions += counts
    for bucket in buckets:
        block = matrix.read_rows(bucket)
        matrix.write_rows(bucket.start, block[generator.permutation(len(block))])
