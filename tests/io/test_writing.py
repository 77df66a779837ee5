"""Output files: formats, escaping, atomic replacement and streams."""

import csv
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hebbkit.errors import InputError
from hebbkit.escaping import escape_spreadsheet, unescape_spreadsheet
from hebbkit.io.atomic import write_atomically
from hebbkit.io.tables import write_table, writing

READERS = {
    ".csv": pd.read_csv,
    ".txt": pd.read_csv,
    ".tsv": partial(pd.read_csv, sep="\t"),
    ".xlsx": partial(pd.read_excel, engine="openpyxl"),
    ".parquet": lambda path, dtype: pd.read_parquet(path),
}
TABLE = pd.DataFrame(
    {
        "label": pd.array([None, "02134", "+", 'a,"b"\tÿ'], "str"),
        "unit": pd.array([None, 2, 3, 4], "Int64"),
        "value": [1.0, np.nan, -0.1, 1e-7],
    }
)


@pytest.mark.parametrize("suffix", READERS)
def test_content_matches_the_suffix(tmp_path, suffix):
    path = tmp_path / f"table{suffix.upper()}"
    write_table([TABLE[:1], TABLE[1:]], path)
    pd.testing.assert_frame_equal(READERS[suffix](path, dtype=dict(TABLE.dtypes)), TABLE)


@pytest.mark.parametrize("suffix", [".json", ".xls", ".npy", ".csv.gz", ".png"])
def test_unsupported_suffix_is_rejected(tmp_path, suffix):
    with pytest.raises(InputError, match=r"is not supported: use \.csv, .*\.parquet"):
        write_table(TABLE, tmp_path / f"table{suffix}")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", READERS)
def test_failed_write_keeps_the_existing_file(tmp_path, suffix):
    def generate_chunks():
        yield TABLE[:1]
        raise ValueError("invalid row")

    path = tmp_path / f"table{suffix}"
    path.write_text("existing")
    with pytest.raises(ValueError, match="invalid row"):
        write_table(generate_chunks(), path)
    assert path.read_text() == "existing"
    assert list(tmp_path.iterdir()) == [path]


def test_number_formats(capsys):
    single = np.array([0.1, 2, np.inf], np.float32)
    write_table(pd.DataFrame({"double": [-0.0, 1700000000123.0, 0.1 + 0.2], "single": single}))
    expected = "double,single\n0,0.1\n1700000000123,2\n0.30000000000000004,inf\n"
    assert capsys.readouterr().out == expected


def test_empty_cell_of_a_single_column_is_not_an_empty_line(capsys):
    write_table(pd.DataFrame({"x": [1.5, np.nan, 2]}))
    assert capsys.readouterr().out == 'x\n1.5\n""\n2\n'


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(1)", " =1", "\t1", "-inf", "'=1"])
def test_formulas_are_escaped(text):
    assert escape_spreadsheet(text) == "'" + text


@pytest.mark.parametrize("text", ["+", "-", "++", "+1", "-1.5e3", "-1,5", "-5%", "'a", "a=b", ""])
def test_literals_are_not_escaped(text):
    assert escape_spreadsheet(text) == text


@given(st.text("'=+-@ \t\r1.a", max_size=6))
def test_unescape_inverts_escape(text):
    assert unescape_spreadsheet(escape_spreadsheet(text)) == text


def test_delimited_text_contains_no_formula(tmp_path):
    write_table(pd.DataFrame({"=x": ["=1+1", "a\r=2"], "n": [-1, 2]}), tmp_path / "table.csv")
    with open(tmp_path / "table.csv", newline="") as stream:
        assert list(csv.reader(stream)) == [["'=x", "n"], ["'=1+1", "-1"], ["a\r=2", "2"]]


def test_workbook_stores_formulas_as_strings(tmp_path):
    write_table(pd.DataFrame({"=x": ["=1+1"], "n": [-1.5]}), tmp_path / "table.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "table.xlsx").active
    cells = [(cell.value, cell.data_type) for row in sheet for cell in row]
    assert cells == [("=x", "s"), ("n", "s"), ("=1+1", "s"), (-1.5, "n")]


def test_worksheet_row_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "MAX_SHEET_ROWS", len(TABLE))
    with pytest.raises(InputError, match="worksheet is limited"):
        write_table(TABLE, tmp_path / "table.xlsx")
    assert not list(tmp_path.iterdir())


def test_replacement_keeps_permissions_and_symbolic_links(tmp_path):
    path, link = tmp_path / "file", tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    with write_atomically(link) as temporary_path:
        temporary_path.write_text("new")
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )


def test_named_pipe_receives_a_format_that_needs_seeking(tmp_path):
    path, copy = tmp_path / "pipe.xlsx", tmp_path / "copy.xlsx"
    os.mkfifo(path)
    with ThreadPoolExecutor() as executor:
        content = executor.submit(path.read_bytes)
        write_table(TABLE, path)
    copy.write_bytes(content.result())
    assert READERS[".xlsx"](copy).shape == TABLE.shape


def test_redirected_standard_output_is_appended_to(tmp_path):
    script = (
        "from hebbkit.io.atomic import write_atomically\n"
        "with write_atomically('/dev/stdout') as path: path.write_text('second ')\n"
        "print('third')"
    )
    with open(tmp_path / "output", "w") as stream:
        print("first", end=" ", file=stream, flush=True)
        subprocess.run([sys.executable, "-c", script], stdout=stream, check=True)
    assert (tmp_path / "output").read_text() == "first second third\n"
