"""Errors and notes about a table, and the helpers that format users' text for them."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hebbkit.errors import InputError

type Suggestion = tuple[str, object]


def format_keyword(parameter: str, value: object) -> str:
    """Format a suggestion as a Python keyword argument. A value of None is the user's choice."""
    return f"{parameter}={'...' if value is None else repr(value)}"


class TableError(InputError):
    """A table is invalid or ambiguous.

    Attributes:
        path: The file, or None if the table is a data frame.
        line: Number of the offending line, from 1.
        line_unit: What `line` counts: "line" in text and on sheets, else "row" or "sample".
        column: Name of the offending column.
        suggestions: Alternative `(parameter, value)` options of `read_table` that resolve the
            error. `parameter` is the first one's name.
    """

    def __init__(
        self,
        reason: str,
        *,
        line: int | None = None,
        line_unit: str = "line",
        column: str | None = None,
        advice: str | None = None,
        suggestions: Sequence[Suggestion] = (),
    ) -> None:
        parameter = suggestions[0][0] if suggestions else None
        super().__init__(reason, parameter=parameter, column=column, advice=advice)
        self.line, self.line_unit, self.suggestions = line, line_unit, tuple(suggestions)
        self.path: str | None = None

    def __str__(self) -> str:
        return self.describe()

    def describe(self, format_option: Callable[[str, Any], str] = format_keyword) -> str:
        """Return the whole message, with each suggestion formatted by `format_option`."""
        options = " or ".join(format_option(*suggestion) for suggestion in self.suggestions)
        advice = ", or ".join(filter(None, [self.advice, options and f"pass {options}"]))
        location = _format_location(self.line_unit, self.line, self.column)
        return ": ".join(filter(None, [self.path, location, self.reason, advice]))


class Notes:
    """Sentences on what the reader inferred and skipped. `sentences` is updated in place."""

    def __init__(self) -> None:
        self.sentences: list[str] = []
        self._indices: dict[str, int] = {}
        self._line_counts: Counter[str] = Counter()
        self._first_lines: dict[str, int] = {}

    def add(self, sentence: str, key: str | None = None) -> None:
        """Append a sentence, or replace the one that was added with the same `key`."""
        index = self._indices.setdefault(key or sentence, len(self.sentences))
        self.sentences[index : index + 1] = [sentence]

    def count_line(self, noun: str, line: int, verb: str = "Skipped") -> None:
        """Count one more line in the single sentence for `noun`."""
        self._line_counts[noun] += 1
        count, first_line = self._line_counts[noun], self._first_lines.setdefault(noun, line)
        location = f"line {first_line}" if count == 1 else f"the first is line {first_line}"
        self.add(f"{verb} {format_count(count, noun)} ({location}).", key=noun)


def _format_location(line_unit: str, line: object, column: object) -> str:
    parts = [] if line is None else [f"{line_unit} {line}"]
    if column is not None:
        parts.append(f"column {column if str(column).isdecimal() else quote(str(column))}")
    return ", ".join(parts)


def locate_cell(column: pd.Series, mask: np.ndarray | pd.Series) -> str:
    """Return the location of the first cell where `mask` is true, as `line 7, column 'mass'`."""
    error = make_cell_error(column, mask, "")
    return _format_location(error.line_unit, error.line, error.column)


def make_cell_error(
    column: pd.Series, mask: np.ndarray | pd.Series, reason: str, **details: Any
) -> TableError:
    """Return an error at the first cell where `mask` is true. `details` go to `TableError`."""
    (line,) = column.index[[int(np.argmax(mask))]].tolist()
    line_unit = str(column.index.name or "row")
    return TableError(reason, line=line, line_unit=line_unit, column=str(column.name), **details)


def quote(text: str) -> str:
    """Quote a user's text: truncated, on one line and without control characters."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def format_list(names: Sequence[str], max_count: int = 8) -> str:
    """Quote up to `max_count` names, and count the others."""
    shown = ", ".join(quote(name) for name in names[:max_count])
    return shown if len(names) <= max_count else f"{shown} and {len(names) - max_count} more"


def format_count(count: int, noun: str) -> str:
    """Return `1 row` or `2 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
