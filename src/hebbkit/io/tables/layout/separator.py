"""Inference of the separator of delimited text."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from hebbkit.io.tables.cells import is_number, is_word
from hebbkit.io.tables.layout.rows import (
    WHITESPACE,
    WIDE_WHITESPACE,
    Row,
    find_modal_width,
    get_nonempty_rows,
    is_comment_line,
    split_rows,
)
from hebbkit.io.tables.messages import TableError

_STRAY_QUOTE = re.compile(r'[,;|\s]"|"$')


class _Score(NamedTuple):
    """How well a separator splits the lines.

    Attributes:
        row_count: Number of rows of the modal width.
        number_count: Number of numeric cells in `sample`.
        sample: Cells of the last such rows.
        splits_quotes: Whether a quoted cell was split.
    """

    row_count: int
    number_count: int
    sample: list[str]
    splits_quotes: bool

    @property
    def rank(self) -> tuple[int, int]:
        return self.row_count, self.number_count


def infer_separator(lines: Sequence[str], decimal: str | None) -> str:
    """Return the separator that gives most lines the same width, or a tab for one column.

    Raises:
        TableError: Two readings are plausible.
    """
    text = "".join(lines)
    candidates = [character for character in "\t;|," if character in text]
    candidates += [WHITESPACE, WIDE_WHITESPACE] if " " in text or "\t" in text else []
    scores = _drop_implausible({s: score for s in candidates if (score := _score_split(lines, s))})
    if list(scores) in ([], [","]):
        return "\t" if _is_single_column(lines, decimal, has_comma_rows=bool(scores)) else ","
    ranked = sorted(scores, key=lambda separator: scores[separator].rank, reverse=True)
    character = next((s for s in ranked if s not in (WHITESPACE, WIDE_WHITESPACE)), None)
    whitespace = next((s for s in ranked if s in (WHITESPACE, WIDE_WHITESPACE)), None)
    if character is None or whitespace is None:
        return ranked[0]
    is_whitespace = _prefers_whitespace(scores[whitespace], scores[character], character)
    return whitespace if is_whitespace else character


def _score_split(lines: Sequence[str], separator: str) -> _Score | None:
    rows: list[Row] = []
    with suppress(TableError):  # the rows above an open quote count, and reading reports it
        rows.extend(split_rows(lines, separator))
    width, nonempty = find_modal_width(rows), get_nonempty_rows(rows)
    regular = [cells for cells in nonempty if len(cells) == width]
    if width == 1 or not regular:
        return None
    sample = [cell for cells in regular[1:][-10:] or regular for cell in cells[:100]]
    number_count = sum(map(is_number, sample))
    if not number_count and len(regular) * 2 <= len(nonempty):
        return None  # one column of text, in which some lines contain the character
    splits_quotes = any(_is_quote_fragment(cell, lines) for cell in sample)
    return _Score(len(regular), number_count, sample, splits_quotes)


def _is_quote_fragment(cell: str, lines: Sequence[str]) -> bool:
    """Return whether a cell's quotes belong to a quoted cell that was split."""
    escaped = '"' + cell.replace('"', '""') + '"'
    return bool(_STRAY_QUOTE.search(cell)) and not any(escaped in line for line in lines)


def _has_decimal_commas(score: _Score) -> bool:
    cells = [cell for cell in score.sample if "," in cell]
    return 2 * sum(map(is_number, cells)) > len(cells)


def _drop_implausible(scores: dict[str, _Score]) -> dict[str, _Score]:
    """Drop the separators that split quoted cells or numbers which another keeps whole."""
    intact = [score for score in scores.values() if score.number_count and not score.splits_quotes]
    intact_row_count = max((score.row_count for score in intact), default=0)
    scores = {
        separator: score
        for separator, score in scores.items()
        if not score.splits_quotes or score.row_count > 2 * intact_row_count
    }
    if "," in scores and any(
        separator != ","
        and _has_decimal_commas(score)
        and 2 * score.row_count >= scores[","].row_count
        for separator, score in scores.items()
    ):
        del scores[","]
    return scores


def _prefers_whitespace(whitespace: _Score, other: _Score, character: str) -> bool:
    """Compare with a character's score. Cells contain spaces too, so they need more evidence."""
    if whitespace.row_count > 2 * other.row_count:
        return True
    if whitespace.rank <= other.rank:
        return False
    if character == "\t" and not any(map(is_word, whitespace.sample)):
        return True  # the tabs only align the numbers
    if other.number_count or not whitespace.number_count:
        return False
    if 2 * whitespace.number_count < len(whitespace.sample):
        name = "tab" if character == "\t" else character
        raise TableError(
            f"the separator may be a space or {name!r}",
            suggestions=[("separator", "space"), ("separator", name)],
        )
    return True


def _is_single_column(lines: Sequence[str], decimal: str | None, has_comma_rows: bool) -> bool:
    """Return whether lines such as `1,5` are single numbers. Under one name that is ambiguous."""
    content = [line.strip() for line in lines if line.strip() and not is_comment_line(line)]
    first, *others = content or [""]
    has_names = "," in first and is_word(first)
    if not has_comma_rows:  # under several names, such lines are the full rows of a ragged table
        return decimal == "," or not (has_names and any("," in line for line in others))
    if has_names or any(map(is_word, others)):
        return False
    if decimal is None and is_word(first):
        raise TableError(
            "the table may be one column with decimal commas, or two columns under a title",
            suggestions=[("decimal", ","), ("separator", ",")],
        )
    return decimal == ","
