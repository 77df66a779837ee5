"""A small file cannot exhaust memory."""

import gzip
import struct

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.io import savemat
from table_files import format_octave, write_ods

from hebbkit.io.tables import TableError, read_chunks, read_table
from hebbkit.io.tables.formats import detection


@pytest.fixture
def low_memory_limit(monkeypatch):
    monkeypatch.setattr(detection, "MIN_MEMORY_LIMIT", 1 << 20)


def write_distant_cells(path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["CA1048576"] = 1
    book.save(path)


def write_repeated_cells(path):
    value = 'office:value-type="float" office:value="1"'
    cell = f'<table:table-cell table:number-columns-repeated="90" {value}/>'
    write_ods(
        path, [f'<table:table-row table:number-rows-repeated="1000000">{cell}</table:table-row>']
    )


def write_repeated_string(path):
    strings = pa.DictionaryArray.from_arrays(np.zeros(60_000, np.int32), ["a" * 1_000_000])
    pq.write_table(pa.table({"text": strings}), path, compression="zstd", store_schema=False)


def write_octave(path, text):
    path.write_text(f"# name: x\n# type: {text}")


@pytest.mark.parametrize(
    "write",
    [
        write_distant_cells,
        write_repeated_cells,
        write_repeated_string,
        lambda path: path.write_bytes(gzip.compress(struct.pack(">4I", 0x803, *[60_000] * 3))),
        lambda path: path.write_text("1 1:0.5 2000000000:1\n"),
        lambda path: path.write_text("999999999 hexa 1 1\n1 2\n"),
        lambda path: write_octave(path, "range\n0 1e12 1\n"),
        lambda path: write_octave(
            path, "sparse matrix\n# nnz: 0\n# rows: 9000000000\n# columns: 1\n"
        ),
    ],
)
def test_a_declared_size_is_refused_before_allocation(tmp_path, write):
    write(tmp_path / "table")
    assert (tmp_path / "table").stat().st_size < 100_000
    with pytest.raises(TableError, match="limit of"):
        next(read_chunks(tmp_path / "table"))


def write_npz(path, array):
    with path.open("wb") as stream:
        np.savez_compressed(stream, x=array)


def write_cell_array(path, array):
    cells = np.empty(1, object)
    cells[0] = array
    savemat(path, {"x": cells}, appendmat=False, do_compression=True)


def write_gzip(path, text):
    path.write_bytes(gzip.compress(text.encode()))


@pytest.mark.parametrize(
    ("write", "options"),
    [
        (lambda path: write_npz(path, np.zeros(500_000)), {}),
        (lambda path: write_cell_array(path, np.zeros(500_000)), {}),
        (lambda path: write_gzip(path, "1 1:0.5\n" * 50_000), {}),
        (lambda path: write_gzip(path, format_octave(x=[[0]] * 50_000)), {}),
        (lambda path: write_gzip(path, "5,5\n" * 50_000), {"samples_in_columns": True}),
    ],
)
def test_a_file_that_is_loaded_whole_has_a_limit(tmp_path, low_memory_limit, write, options):
    write(tmp_path / "table")
    with pytest.raises(TableError, match="memory limit of 1 MiB"):
        next(read_chunks(tmp_path / "table", **options))


@pytest.mark.parametrize(
    "write",
    [
        lambda path: write_gzip(path, "5,5\n" * 200_000),
        lambda path: pq.write_table(pa.table({"x": np.zeros(200_000)}), path),
    ],
)
def test_only_read_table_limits_a_streamed_format(tmp_path, low_memory_limit, write):
    write(tmp_path / "table")
    with pytest.raises(TableError, match=r"memory limit.*read_chunks"):
        read_table(tmp_path / "table")
    assert sum(map(len, read_chunks(tmp_path / "table"))) == 200_000


def test_an_uncompressed_file_is_within_the_limit(read_content, low_memory_limit):
    assert len(read_content("5,5\n" * 200_000)) == 200_000
