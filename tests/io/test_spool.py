import tempfile
from contextlib import closing

import numpy as np
import pytest

from hebbkit.io import spool
from hebbkit.io.spool import ChunkCache, spool_rows

TABLE = np.arange(3000.0).reshape(1000, 3)
BLOCKS = np.split(TABLE, [1, 8, 400, 400, 777])


@pytest.fixture(autouse=True)
def lower_limits(monkeypatch, tmp_path):
    monkeypatch.setattr(spool, "BUCKET_ELEMENTS", 3 * 64)
    monkeypatch.setattr(spool, "MAX_CACHE_MEMORY_BYTES", 100)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def test_order_is_preserved_without_a_generator():
    with spool_rows(BLOCKS, TABLE.shape) as matrix:
        np.testing.assert_array_equal(matrix.read_rows(slice(5, 500)), TABLE[5:500])
        np.testing.assert_array_equal(matrix.read_rows(slice(990, 2000)), TABLE[990:])


def test_shuffle_is_a_uniform_permutation(rng):
    with spool_rows(BLOCKS, TABLE.shape, rng) as matrix:
        shuffled = matrix.read_rows(slice(None))
    source_indices = shuffled[:, 0] / 3
    np.testing.assert_array_equal(shuffled[source_indices.argsort()], TABLE)
    assert abs(np.corrcoef(source_indices, np.arange(1000))[0, 1]) < 0.1
    assert np.abs(np.diff(source_indices)).mean() == pytest.approx(1000 / 3, rel=0.1)


def test_seed_determines_the_order():
    def shuffle_rows(seed):
        with spool_rows(BLOCKS, TABLE.shape, np.random.default_rng(seed)) as matrix:
            return matrix.read_rows(slice(None)).tolist()

    assert shuffle_rows(1) == shuffle_rows(1) != shuffle_rows(2)


def test_cache_supports_interleaved_iterators():
    with closing(ChunkCache()) as cache:
        assert len(list(cache.store_chunks(iter(BLOCKS)))) == 6
        for first, second, block in zip(cache, cache, BLOCKS, strict=True):
            assert first.tolist() == second.tolist() == block.tolist()


def test_file_is_deleted_after_an_exception(tmp_path):
    with pytest.raises(KeyboardInterrupt), spool_rows(BLOCKS, TABLE.shape) as matrix:
        raise KeyboardInterrupt
    assert matrix.file.closed
    assert not list(tmp_path.iterdir())
