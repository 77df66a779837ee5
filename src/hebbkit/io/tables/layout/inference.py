"""Inference of a table's extent and column names from the first rows of a file."""

from collections.abc import Sequence
from dataclasses import dataclass

from hebbkit.io.tables.cells import is_missing, is_number, is_word
from hebbkit.io.tables.layout.header import (
    contains_names,
    find_irregular_header,
    find_numeric_columns,
    is_header,
    resembles_header,
)
from hebbkit.io.tables.layout.rows import (
    SKIPPED_LINE,
    WHITESPACE,
    WIDE_WHITESPACE,
    Row,
    find_modal_width,
)
from hebbkit.io.tables.messages import Notes, TableError, format_count
from hebbkit.io.tables.names import make_unique_names
from hebbkit.io.tables.source import ReadOptions, check_column_count, make_empty_error

HEAD_ROWS = 1000
_MAX_TITLE_ROWS = 50


@dataclass(frozen=True)
class Layout:
    """The position of a table in a file.

    Attributes:
        names: Names of the last `len(names)` cells of each row.
        first_line: Number of the first line after the header.
        width: Number of cells in a row, including the margin and an unnamed index.
        margin: Number of empty columns on the left.
    """

    names: list[str]
    has_header: bool
    first_line: int
    width: int
    margin: int
    separator: str

    @property
    def first_column(self) -> int:
        return self.width - len(self.names)


def infer_layout(head: Sequence[Row], separator: str, options: ReadOptions, notes: Notes) -> Layout:
    """Return the layout of the table that starts in `head`, and note the lines above it."""
    width = _find_used_width(head)
    check_column_count(width)
    rows = [row for row in head if any(row.cells) and not row.is_skipped(width)]
    regular = [Row(r.line, cells) for r in rows if (cells := fit_cells(r.cells, width, separator))]
    if not regular:
        raise make_empty_error()
    numeric = find_numeric_columns(regular)
    first = _find_first_row(regular, numeric, {row.line for row in head if not any(row.cells)})
    body = [row for row in regular if row.line > first.line]

    above = next((row for row in head if row.line == first.line - 1), None)
    irregular_header = find_irregular_header(above, [first, *body], numeric, separator)
    if options.header is False:
        header = None
    elif irregular_header and not resembles_header(first, numeric):
        header, body = irregular_header, [first, *body]
    else:
        is_declared = options.header or contains_names(first, options.known_names)
        header = first if is_declared or is_header(first, body, numeric) else None

    start = (header or first).line
    for row in head:
        if row.line < start and row.is_skipped(width):
            note_comment(row, notes)
        elif row.line < start and any(row.cells):
            if not _is_title(row, start, header is not None, numeric, separator):
                raise make_ragged_error(row, width)
            notes.count_line("title line", row.line)
    if header is None:
        notes.add("Found no header: the columns are named by number.")
        if options.keep_empty_rows and not any(any(r.cells) for r in head if r.line < start):
            start = head[0].line  # the first rows are missing values
        return Layout(make_unique_names([""] * width), False, start, width, 0, separator)
    if not body:
        for row in rows:
            if row.line > header.line:
                raise make_ragged_error(row, width)
        reason = "there are no rows of data, unless this line is one"
        raise TableError(reason, line=first.line, suggestions=[("header", False)])

    margin = next(n for n in range(width) if any(row.cells[n] for row in [header, *body]))
    names = header.cells[margin:]
    if not names[0] and names[1:] and not any(_is_fraction(row.cells[margin]) for row in body):
        notes.add("Left out the first column, an index with no name.")
        names = names[1:]
    start = next(row.line for row in head if row.line > header.line)
    return Layout(make_unique_names(names), True, start, width, margin, separator)


def fit_cells(cells: list[str], width: int, separator: str) -> list[str] | None:
    """Return `width` cells, without surplus empty ones, or None if the row is ragged."""
    if len(cells) >= width and not any(cells[width:]):
        return cells[:width]
    nonempty = [cell for cell in cells if cell]
    return nonempty if separator == "\t" and len(nonempty) == width else None


def note_comment(row: Row, notes: Notes) -> None:
    """Count a comment, or a line in `skip_lines`."""
    notes.count_line("excluded line" if row.cells == [SKIPPED_LINE] else "comment", row.line)


def make_ragged_error(row: Row, width: int) -> TableError:
    """Return the error for a row that does not have `width` cells."""
    count = len(row.cells)
    cause = f"column {count + 1} is missing" if count < width else f"column {width + 1} is extra"
    return TableError(
        f"the row has {format_count(count, 'cell')} where other rows have {width} ({cause})",
        line=row.line,
        advice="correct it",
        suggestions=[("skip_lines", str(row.line)), ("separator", None)],
    )


def _find_used_width(rows: Sequence[Row]) -> int:
    """Return the modal width, without the empty columns that trailing separators make."""
    width = find_modal_width(rows)
    full_rows = [row.cells for row in rows if len(row.cells) >= width and not row.is_comment]
    while width > 1 and not any(cells[width - 1] for cells in full_rows):
        width -= 1
    return width


def _is_fraction(cell: str) -> bool:
    return is_number(cell) and ("." in cell or "," in cell)


def _find_first_row(rows: Sequence[Row], numeric: Sequence[int], empty_lines: set[int]) -> Row:
    """Return the table's first row, below any titles that are padded to the table's width."""
    used_count = sum(map(bool, rows[-1].cells))
    leading = []
    for row in rows[:_MAX_TITLE_ROWS]:
        is_full = sum(map(bool, row.cells)) >= min(used_count, 3)
        if is_full and any(is_number(row.cells[index]) for index in numeric):
            break
        leading.append(row)
    headers = [row for row in leading if resembles_header(row, numeric)]
    if len(numeric) == 1:  # one typo makes any row resemble a header, so the first one counts
        headers = [row for row in headers if all(row.cells[1:])][:1] or headers
    if headers:
        return max(headers, key=lambda row: (len({*row.cells} - {""}), row.line - 1 in empty_lines))
    # A single word is a title if it is in a numeric column or an empty line follows it.
    for row in rows[:-1]:
        is_single_word = is_word(row.cells[0]) and not any(row.cells[1:]) and used_count > 1
        is_above_numbers = 0 in numeric and not row.cells[0][:1].isdigit()
        if not (is_single_word and (is_above_numbers or row.line + 1 in empty_lines)):
            return row
    return rows[-1]


def _is_title(
    row: Row, start: int, has_header: bool, numeric: Sequence[int], separator: str
) -> bool:
    """Return whether a row above line `start` is a title, and not a ragged row or header."""
    cells = [cell for cell in row.cells if not is_missing(cell)]
    if not cells or is_number(cells[0]):
        return has_header and row.line == 1
    if has_header or row.line + 1 < start or len(cells) == 1:
        return True
    return separator in (WHITESPACE, WIDE_WHITESPACE) and is_word(row.cells[0]) and 0 in numeric
