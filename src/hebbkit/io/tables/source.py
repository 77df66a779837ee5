"""An open file with the caller's options, and the limits on reading it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

from hebbkit.errors import InputError
from hebbkit.io.tables.messages import Notes, TableError

MAX_COLUMNS = 100_000
# Data that is held in memory at once may take the larger of these two sizes.
MIN_MEMORY_LIMIT = 512 << 20  # bytes
MAX_EXPANSION = 200  # times the file's size
PYTHON_CELL_BYTES = 64  # a cell as a Python object, without its text

type Columns = Sequence[str | int] | str | Callable[[list[str], bool], Sequence[str]]


@dataclass(frozen=True)
class ReadOptions:
    """The options of `read_table`, which documents them."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str = "utf-8"
    sheet: str | int | None = None
    variables: Sequence[str] | str | None = None
    samples_in_columns: bool = False
    skip_lines: Iterable[int] | str = ()
    text: Columns = ()
    numbers: Columns = ()
    labels: Columns = ()
    ignore: Columns = ()
    day_first: bool | None = None
    keep_empty_rows: bool = False
    known_names: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            reason = f"decimal must be '.' or ',', not {self.decimal!r}"
            raise InputError(reason, parameter="decimal")
        for name in ("header", "day_first"):
            if not isinstance(value := getattr(self, name), bool | None):
                reason = f"{name} must be True, False or None, not {value!r}"
                raise InputError(reason, parameter=name)

    def parse_skip_lines(self) -> list[range]:
        """Return `skip_lines` as ranges of line numbers."""
        if not isinstance(self.skip_lines, str):
            return [range(line, line + 1) for line in self.skip_lines]
        parts = filter(None, self.skip_lines.split(","))
        matches = [re.fullmatch(r" *(\d+)(?:-(\d+))? *", part) for part in parts]
        if not all(matches):
            reason = f"skip_lines must be line numbers such as 1-3,7, not {self.skip_lines!r}"
            raise InputError(reason, parameter="skip_lines")
        return [range(int(match[1]), int(match[2] or match[1]) + 1) for match in matches if match]


@dataclass(frozen=True)
class Source:
    """A file that is being read.

    Attributes:
        path: The file's path, or "-" for standard input.
        stream: Its bytes, after any gzip decompression.
        memory_limit: Maximum size of the data that is held in memory at once, in bytes.
    """

    path: str
    stream: BinaryIO
    memory_limit: float
    options: ReadOptions
    notes: Notes

    def check_memory(self, byte_count: float, advice: str = "export the table as CSV") -> None:
        """Raise `TableError` if `byte_count` exceeds `memory_limit`."""
        if byte_count > self.memory_limit:
            limit = f"{self.memory_limit / 2**20:,.0f} MiB"
            reason = f"the data expands past the memory limit of {limit} for a file of this size"
            raise TableError(reason, advice=advice)


def check_column_count(column_count: int, *, is_transposable: bool = True) -> None:
    """Raise `TableError` above `MAX_COLUMNS`. Call it before any work for each column."""
    if column_count > MAX_COLUMNS:
        raise TableError(
            f"{column_count:,} columns exceed the limit of {MAX_COLUMNS:,}",
            suggestions=[("samples_in_columns", True)] if is_transposable else [],
        )


def make_empty_error() -> TableError:
    """Return the error for a file without data."""
    return TableError("there are no rows of data")


@contextmanager
def translate_errors(description: str) -> Iterator[None]:
    """Turn any error of a library that decodes a file into one `TableError`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:80] or type(error).__name__
        raise TableError(f"the file is damaged, or is not {description} ({cause})") from error
