"""Inference of whether a row holds names or data."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import filterfalse, islice, pairwise

from hebbkit.io.tables.cells import is_missing, is_number, is_word
from hebbkit.io.tables.layout.rows import WHITESPACE, Row, split_rows
from hebbkit.io.tables.messages import TableError, quote
from hebbkit.io.tables.names import normalize_name

_MISTYPED_NUMBER = re.compile(r"\W*\d.*|[lIOo][.,]\d+")


def find_numeric_columns(rows: Sequence[Row]) -> list[int]:
    """Return the columns whose last cells, which are not titles, are mostly numbers."""
    numeric, sample_size = [], min(20, (len(rows) + 1) // 2)
    for index, column in enumerate(zip(*(row.cells for row in reversed(rows)), strict=True)):
        sample = list(islice(filterfalse(is_missing, column), sample_size))
        if 2 * sum(map(is_number, sample)) >= max(1, len(sample)):
            numeric.append(index)
    return numeric


def resembles_header(row: Row, numeric: Sequence[int]) -> bool:
    """Return whether a row has more words in the `numeric` columns than one typo explains."""
    cells = [row.cells[index] for index in numeric]
    words = [cell for cell in cells if is_word(cell)]
    if len(words) == 1 and _MISTYPED_NUMBER.fullmatch(words[0]):
        return False
    if row.cells[1:] and not any(row.cells[1:]):
        return False  # a title
    return len(words) > sum(map(is_number, cells))


def contains_names(row: Row, names: Sequence[str]) -> bool:
    """Return whether a row has all of `names`, of which at least one is not a number."""
    if not any(map(is_word, names)):
        return False
    return {*map(normalize_name, names)} <= {*map(normalize_name, row.cells)}


def is_header(row: Row, body: Sequence[Row], numeric: Sequence[int]) -> bool:
    """Return whether the table's first row holds names, given the rows below it.

    Raises:
        TableError: It may be either.
    """
    if not body:
        return not any(map(is_number, row.cells))
    if _is_pandas_header(row, body):
        return True
    text = sorted({*range(len(row.cells))} - {*numeric})
    recurring_count = sum(_is_recurring(row, body, index) for index in text)
    words = [index for index in numeric if is_word(row.cells[index])]
    if resembles_header(row, numeric) and (len(words) > 1 or not recurring_count):
        return True
    if words:
        cause = f"column {words[0] + 1} has {quote(row.cells[words[0]])} above numbers"
        raise _make_ambiguity_error(row, f"{cause}, which may be a typo")
    if numeric:
        if not recurring_count and _is_axis(row, numeric) and not _is_axis(body[0], numeric):
            raise _make_ambiguity_error(row, "its numbers rise evenly, like years or wavelengths")
        return False
    if 2 * recurring_count >= len(text) or any(map(is_number, row.cells)):
        return False
    if recurring_count or not any(_differs_from_column(row, body, index) for index in text):
        raise _make_ambiguity_error(row, "the table is all text")
    return True


def find_irregular_header(
    above: Row | None, rows: Sequence[Row], numeric: Sequence[int], separator: str
) -> Row | None:
    """Return `above` as a header if it is NumPy's comment, or R's without a name for the index."""
    if above is None or not any(above.cells):
        return None
    width = len(rows[0].cells)
    if above.is_skipped(width):
        text = separator.join(above.cells)
        if text[0] not in "#%" or text.count('"') % 2:
            return None
        row = Row(above.line, next(split_rows([text.lstrip("#% ")], separator)).cells)
        is_names = len(row.cells) == width and resembles_header(row, numeric)
        return row if is_names and (width > 1 or WHITESPACE not in row.cells[0]) else None
    if len(above.cells) != width - 1:
        return None
    index = [row.cells[0] for row in rows]
    is_distinct = len(set(index)) == len(index) > 1
    is_integer = above.is_offset and all(map(str.isdecimal, index))
    is_range = is_distinct and width > 3 and _is_range_index(index)
    is_numbered = is_range or (is_integer and (is_distinct or index == ["0"]))
    is_labeled = is_distinct and width > 2 and all(map(is_word, index))
    if (all(map(is_word, above.cells)) and (is_numbered or is_labeled)) or (
        is_numbered and width > 2 and above.cells == [str(n) for n in range(width - 1)]
    ):
        return Row(above.line, ["", *above.cells])
    return None


def _make_ambiguity_error(row: Row, cause: str) -> TableError:
    suggestions = [("header", True), ("header", False)]
    reason = f"the row may be names or data ({cause})"
    return TableError(reason, line=row.line, suggestions=suggestions)


def _is_recurring(row: Row, body: Sequence[Row], index: int) -> bool:
    cell = row.cells[index]
    return not is_missing(cell) and any(other.cells[index] == cell for other in body)


def _differs_from_column(row: Row, body: Sequence[Row], index: int) -> bool:
    """Return whether a cell is above repeated labels, or is a word above dates or codes."""
    counts = Counter(other.cells[index] for other in body)
    has_digit_prefixes = all(cell[:1].isdigit() for cell in counts)
    return min(counts.values()) > 1 or (has_digit_prefixes and not row.cells[index][:1].isdigit())


def _get_differences(cells: Sequence[str]) -> set[int]:
    """Return the differences of consecutive cells, or none unless all are small integers."""
    if not all(cell.isdecimal() and len(cell) < 10 for cell in cells):
        return set()
    return {int(after) - int(before) for before, after in pairwise(cells)}


def _is_range_index(cells: Sequence[str]) -> bool:
    """Return whether the cells are 0, 1, 2 ... or 1, 2, 3 ..."""
    return cells[0] in ("0", "1") and (len(cells) == 1 or _get_differences(cells) == {1})


def _is_axis(row: Row, numeric: Sequence[int]) -> bool:
    """Return whether a row is like `country,2019,2020` or `400,410,420,class`."""
    cells = [row.cells[index] for index in numeric]
    steps = _get_differences(cells)
    if len(steps) != 1 or min(steps) <= 0 or len(cells) == len(row.cells):
        return False
    return int(cells[0]) >= 1900 if steps == {1} else int(cells[0]) >= 100 and len(cells) > 2


def _is_pandas_header(row: Row, body: Sequence[Row]) -> bool:
    """Return whether a row is the 0, 1, 2 ... that pandas writes over unnamed columns."""
    has_index = not row.cells[0]
    cells = row.cells[has_index:]
    count = next((n for n, cell in enumerate(cells) if cell != str(n)), len(cells))
    if not count or not all(map(is_word, cells[count:])):
        return False
    if has_index:
        return count > 1 or _is_range_index([other.cells[0] for other in body])
    if count < 2 or _get_differences(body[0].cells[:count]) == {1}:
        return False
    has_fractions = all(
        any("." in cell or "," in cell for cell in other.cells[:count]) for other in body
    )
    has_named_numbers = any(map(is_number, body[0].cells[count:]))
    if has_named_numbers or (has_fractions and count > 2):
        return True
    if count > 2 or (has_fractions and len(body) > 3):
        raise _make_ambiguity_error(row, "it counts 0, 1 ... as pandas names its columns")
    return False
