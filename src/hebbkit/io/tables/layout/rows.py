"""Splitting of lines into rows of cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hebbkit.errors import InputError
from hebbkit.io.tables.cells import is_missing, is_number
from hebbkit.io.tables.messages import TableError

# Separators that are not one literal character.
WHITESPACE = " "  # any run of spaces and tabs
WIDE_WHITESPACE = "  "  # a tab or at least two spaces, so that a cell may contain single spaces
NO_SEPARATOR = "\x1f"  # for rows that are already split, such as a sheet's
SKIPPED_LINE = "\0"  # replaces each line in `skip_lines`

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": WHITESPACE, "comma": ",", "semicolon": ";"}
# Comments, Markdown code fences and horizontal rules.
_COMMENT = re.compile(r"\s*(?:[#%]+(?: |$)|```|(?=.{0,9}[-=]{3})[-=:+| ]+$)")


class Row(NamedTuple):
    """One row of a file.

    Attributes:
        line: Number of the line where it starts.
        cells: Its stripped cells. A comment is one cell.
        is_comment: Whether it is a comment in a table of any width.
        is_offset: Whether it starts with a space or a quote, as a header over an index does.
    """

    line: int
    cells: list[str]
    is_comment: bool = False
    is_offset: bool = False

    def is_skipped(self, width: int) -> bool:
        """Return whether it is a comment. `#ff0000` or `#N/A` may start a row of data."""
        first = self.cells[0] if self.cells else ""
        has_prefix = first.startswith(("#", "%")) and not is_missing(first)
        return self.is_comment or (has_prefix and (width == 1 or len(self.cells) != width))


def is_comment_line(line: str) -> bool:
    """Return whether a line is a comment whatever the separator is."""
    return line == SKIPPED_LINE or bool(_COMMENT.match(line))


def parse_separator(name: str) -> str:
    """Return the separator for a value of the `separator` option."""
    separator = _SEPARATOR_NAMES.get(name.casefold(), name)
    if len(separator) != 1 or separator in '"\r\n':
        reason = f"separator must be one character, 'tab' or 'space', not {name!r}"
        raise InputError(reason, parameter="separator")
    return separator


def split_rows(lines: Sequence[str], separator: str, first_line: int = 1) -> Iterator[Row]:
    """Yield the rows of `lines`. A quoted cell may span several lines."""
    index = 0
    while index < len(lines):
        text, line, line_count = lines[index], first_line + index, 1
        if is_comment_line(text):
            yield Row(line, [text.strip()], is_comment=True)
        elif text == '""':  # a missing value in a table of one column, and not an empty row
            yield Row(line, [" "])
        else:
            if separator == WIDE_WHITESPACE:
                cells = re.split(r"\s{2,}|\t", text.strip())
            elif '"' in text:
                cells, line_count = _split_quoted_row(lines, index, separator, line)
            else:
                cells = text.split(None if separator == WHITESPACE else separator)
            yield Row(line, list(map(str.strip, cells)), is_offset=text.startswith((" ", '"')))
        index += line_count


def _split_quoted_row(
    lines: Sequence[str], start: int, separator: str, line: int
) -> tuple[list[str], int]:
    """Return the cells of the row at index `start`, and the number of lines that it spans."""

    def iter_lines() -> Iterator[str]:
        for index in range(start, len(lines)):
            text = lines[index]
            yield (text.replace("\t", " ").strip() if separator == WHITESPACE else text) + "\n"
        yield "\n"

    try:
        reader = csv.reader(iter_lines(), delimiter=separator, skipinitialspace=True)
        cells = next(reader)
        if reader.line_num > 1:  # a stray quote must not consume the rows below it
            next(csv.reader(iter_lines(), delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        raise TableError("a quote is not closed", line=line) from None
    return cells, reader.line_num


def get_nonempty_rows(rows: Sequence[Row]) -> list[list[str]]:
    """Return the cells of the rows with content, except a title that an empty line follows."""
    nonempty = [row.cells for row in rows if any(row.cells) and not row.is_comment]
    has_title = len(nonempty) > 1 and nonempty[0] is rows[0].cells and not any(rows[1].cells)
    return nonempty[has_title:]


def find_modal_width(rows: Sequence[Row]) -> int:
    """Return the most common number of cells, without the titles at the top."""
    nonempty = get_nonempty_rows(rows)
    start = next((i for i, cells in enumerate(nonempty) if cells[1:] or is_number(cells[0])), 0)
    counts = Counter(map(len, nonempty[start:]))
    return max(counts, key=lambda width: (counts[width], width), default=1)
