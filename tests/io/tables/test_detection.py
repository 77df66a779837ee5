"""Selection of the format, and the naming of formats that are not read."""

import bz2
import gzip
import io
import lzma
import os
import pickle
import sqlite3
import tarfile
import zipfile
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from table_files import get_rows

from hebbkit.io.tables import TableError, read_table

CSV = b"x,y\n1,2\n"
FRAME = pd.DataFrame({"x": [1], "y": [2]})


def write_tar(path, mode):
    with tarfile.open(path, mode) as archive:
        member = tarfile.TarInfo("t.csv")
        member.size = len(CSV)
        archive.addfile(member, io.BytesIO(CSV))


def write_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("t.csv", CSV)


def write_sqlite(path):
    with closing(sqlite3.connect(path)) as connection:
        FRAME.to_sql("t", connection)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: write_tar(path, "w:gz"), "tar archive.*extract"),
        (lambda path: write_tar(path, "w"), "tar archive"),
        (write_zip, "ZIP archive.*extract"),
        (write_sqlite, "SQLite"),
        (FRAME.to_feather, "Feather.*read_feather"),
        (FRAME.to_stata, "Stata.*read_stata"),
        (FRAME.to_json, "JSON.*read_json"),
        (lambda path: FRAME.to_json(path, orient="records"), "JSON"),
        (FRAME.to_html, "HTML"),
        (lambda path: path.write_bytes(pickle.dumps(FRAME)), "pickle"),
        (lambda path: path.write_bytes(bz2.compress(CSV)), "bunzip2"),
        (lambda path: path.write_bytes(lzma.compress(CSV)), "unxz"),
        (
            lambda path: path.write_bytes(b"MATLAB 7.3 MAT-file".ljust(512) + b"\x89HDF"),
            "v7.3.*-v7",
        ),
        (lambda path: path.write_bytes(b"\x89HDF\r\n\x1a\n"), "HDF5.*h5py"),
        (lambda path: path.write_bytes(np.random.default_rng(0).bytes(999)), "unknown binary"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, write, message):
    write(tmp_path / "table.dat")
    with pytest.raises(TableError, match=message) as caught:
        read_table(tmp_path / "table.dat")
    assert caught.value.advice and not caught.value.suggestions


@pytest.mark.parametrize("suffix", [".xlsx", ".ods", ".npy", ".npz", ".gz", ".parquet", ".fcs"])
def test_content_that_contradicts_the_suffix_is_refused(read_content, suffix):
    with pytest.raises(TableError, match="damaged"):
        read_content(CSV, f"t{suffix}")


@pytest.mark.parametrize("suffix", [".xls", ".mat"])
def test_text_under_a_suffix_that_programs_export_it_with(read_content, suffix):
    assert get_rows(read_content(CSV, f"t{suffix}")) == [[1, 2]]


@pytest.mark.parametrize("name", ["PAR1", "FCS3.0", "BZh", "RIFF", "[mm]", "<x>", "{a}", "@x"])
def test_a_header_is_not_mistaken_for_a_signature(read_content, name):
    assert list(read_content(f"{name},y\n1,2\n")) == [name, "y"]


def test_the_signature_decides_under_another_suffix(tmp_path):
    FRAME.to_excel(tmp_path / "t.xlsx", index=False)
    assert get_rows(read_table((tmp_path / "t.xlsx").rename(tmp_path / "t.csv"))) == [[1, 2]]


def test_a_compressed_binary_format_needs_random_access(read_content):
    with pytest.raises(TableError, match="random access"):
        read_content(gzip.compress(FRAME.to_parquet()), "t.parquet.gz")


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs /dev/fd")
@pytest.mark.parametrize("encode", [bytes, gzip.compress])
def test_a_pipe_loses_no_bytes_to_detection(encode):
    read_descriptor, write_descriptor = os.pipe()
    with open(read_descriptor, "rb"):
        with open(write_descriptor, "wb") as stream:
            stream.write(encode(CSV))
        assert read_table(f"/dev/fd/{read_descriptor}").to_dict("list") == FRAME.to_dict("list")
