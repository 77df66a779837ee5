"""Write tables as delimited text, workbooks or Parquet. Text never becomes a formula."""

import csv
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
lazy import openpyxl
lazy import pyarrow as pa
lazy from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell
lazy from pyarrow.parquet import ParquetWriter

from hebbkit.errors import InputError
from hebbkit.escaping import escape_spreadsheet, escape_terminal
from hebbkit.io.atomic import PathLike, check_suffix, is_standard_output, write_atomically

SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": ","}
TABLE_SUFFIXES = (*SEPARATORS, ".xlsx", ".parquet")
MAX_SHEET_ROWS, MAX_SHEET_COLUMNS = 1_048_576, 16_384


def write_table(
    frames: pd.DataFrame | Iterable[pd.DataFrame], path: PathLike | None = None
) -> None:
    """Write a table without its index. A file is replaced atomically.

    Args:
        frames: The table, or its chunks, which have the same columns and dtypes.
        path: A file with one of `TABLE_SUFFIXES`, which selects the format. Without a suffix the
            format is CSV. None and "-" are standard output.

    Raises:
        InputError: The suffix is not supported, or the table does not fit on a worksheet.
    """
    path = path or "-"
    suffix = check_suffix(path, TABLE_SUFFIXES)
    chunks = iter([frames] if isinstance(frames, pd.DataFrame) else frames)
    if suffix in SEPARATORS and is_standard_output(path):
        _write_delimited(chunks, sys.stdout, SEPARATORS[suffix])
        return
    with write_atomically(path) as temporary_path:
        if suffix == ".xlsx":
            _write_workbook(chunks, temporary_path)
        elif suffix == ".parquet":
            _write_parquet(chunks, temporary_path)
        else:
            with temporary_path.open("w", encoding="utf-8", newline="") as stream:
                _write_delimited(chunks, stream, SEPARATORS[suffix])


def _write_delimited(chunks: Iterator[pd.DataFrame], stream: TextIO, separator: str) -> None:
    is_terminal = stream.isatty()

    def escape_cell(cell: object) -> str:
        text = escape_spreadsheet(str(cell))
        return escape_terminal(text) if is_terminal else text

    writer = csv.writer(stream, delimiter=separator, lineterminator="\n")
    for index, chunk in enumerate(chunks):
        if index == 0:
            writer.writerow(map(escape_cell, chunk.columns))
        columns = [_format_column(column, escape_cell) for _, column in chunk.items()]
        writer.writerows(zip(*columns, strict=True))
    stream.flush()


def _format_column(column: pd.Series, escape_cell: Callable[[object], str]) -> list[str]:
    """Return each cell's text: empty if it is missing, and without ".0" if it is integral."""
    if column.dtype.kind == "f":
        numbers = column.to_numpy(na_value=np.nan) + 0.0  # −0.0 becomes 0.0
        # Python floats format faster, but would add spurious digits to a float32.
        cells = map(str, numbers.tolist() if numbers.dtype == np.float64 else numbers)
        return ["" if cell == "nan" else cell.removesuffix(".0") for cell in cells]
    codes, values = pd.factorize(column)
    format_cell = str if column.dtype.kind in "biu" else escape_cell
    return np.array([*map(format_cell, values.tolist()), ""], dtype=object)[codes].tolist()


def _write_parquet(chunks: Iterator[pd.DataFrame], path: Path) -> None:
    tables = (pa.Table.from_pandas(chunk, preserve_index=False) for chunk in chunks)
    first_table = next(tables, pa.table({}))
    with ParquetWriter(path, first_table.schema) as writer:
        for table in chain([first_table], tables):
            writer.write_table(table.cast(first_table.schema))


def _write_workbook(chunks: Iterator[pd.DataFrame], path: Path) -> None:
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()

    def create_cell(value: object) -> object:
        if pd.isna(value):
            return None
        if not isinstance(value, str) and value not in (math.inf, -math.inf):
            return value
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", str(value)))
        cell.data_type = "s"  # a string, even if it starts with "="
        return cell

    row_count = 1
    try:
        for index, chunk in enumerate(chunks):
            row_count += len(chunk)
            if row_count > MAX_SHEET_ROWS or chunk.shape[1] > MAX_SHEET_COLUMNS:
                raise InputError(
                    f"a worksheet is limited to {MAX_SHEET_ROWS:,} rows and "
                    f"{MAX_SHEET_COLUMNS:,} columns",
                    advice="write a .csv or .parquet file",
                )
            if index == 0:
                sheet.append([create_cell(str(name)) for name in chunk.columns])
            for row in chunk.astype(object).to_numpy():
                sheet.append([create_cell(value) for value in row])
    finally:
        workbook.save(path)  # also deletes openpyxl's temporary file
