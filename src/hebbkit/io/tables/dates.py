"""Dates in text columns: recognition, rewriting as ISO 8601, and conversion to numbers."""

import datetime
import re
from collections import Counter
from collections.abc import Iterable

import pandas as pd

from hebbkit.io.tables.cells import is_missing
from hebbkit.io.tables.messages import make_cell_error, quote

_ISO_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?(?:[T ].*)?")
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES, 1) for length in (3, 4, 9)
}
_MONTH_NAME = rf"(?P<month>{'|'.join(_MONTH_NUMBERS)})\.?"
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<year>\d{4}|\d\d)"
_TIME = (
    r"(?:,?[ T](?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r"(?: ?(?P<period>[ap])m)?(?: ?(?P<zone>Z|[-+]\d\d:?\d\d))?)?"
)
# `first` and `last` are the day and the month in either order.
_DATE_PATTERNS = [
    re.compile(date + _TIME, re.IGNORECASE | re.ASCII)
    for date in (
        rf"(?P<first>\d\d?)/(?P<last>\d\d?)/{_YEAR}",
        r"(?P<first>\d\d?)-(?P<last>\d\d?)-(?P<year>\d{4})",  # 24-01-15 may start with the year
        r"(?P<first>\d\d?)\. ?(?P<last>\d\d?)\. ?(?P<year>\d{4})",
        r"(?P<first>\d\d)\.(?P<last>\d\d)\.(?P<year>\d\d)",  # 1.2.10 is a version
        rf"{_DAY}[-/ ]?{_MONTH_NAME}(?:[-/]|,? )?{_YEAR}",
        rf"{_MONTH_NAME} {_DAY},? {_YEAR}",
        r"(?P<year>\d{4})[.年](?P<month>\d\d?)[.月](?P<day>\d\d?)日?",
        rf"{_MONTH_NAME}[- ](?P<year>\d{{4}})",
        r"(?P<year>(?:1[6-9]|2[01])\d\d)[-/](?P<month>\d\d)",
    )
]
_DATE_HINT = re.compile(rf"\d++\D|{_MONTH_NAME}", re.IGNORECASE)  # how every date starts
_CENTURY_PIVOT = 69  # as in POSIX, the two-digit years are 1969 to 2068


def _match_date(cell: str) -> dict[str, str] | None:
    """Return the fields of a date that is not written as year-month-day."""
    for pattern in _DATE_PATTERNS:
        if match := pattern.fullmatch(cell):
            return match.groupdict("")
    return None


def needs_date_conversion(counts: Counter[str]) -> bool:
    """Return whether most of a column's sample is dates, of which some are not in ISO format."""
    candidates = list(filter(_DATE_HINT.match, counts))
    iso_cells = {cell for cell in candidates if _ISO_DATE.fullmatch(cell)}
    dates = {c: fields for c in candidates if c not in iso_cells and (fields := _match_date(c))}
    months = [f["month"] for f in dates.values() if "month" in f and "day" not in f]
    if not dates or any(month.isdigit() and not 1 <= int(month) <= 12 for month in months):
        return False  # 2012-13 is a season
    short = [
        (f["first"], f["year"]) for f in dates.values() if "first" in f and len(f["year"]) == 2
    ]
    firsts, years = {int(first) for first, _ in short}, {year for _, year in short}
    if min(firsts, default=0) > 12 and len(firsts) < len(years):
        return False  # 24/01/15 and 24/01/16 start with the year
    return 2 * sum(counts[cell] for cell in [*dates, *iso_cells]) > counts.total()


def infer_day_first(cells: Iterable[str]) -> bool | None:
    """Return whether the first unambiguous numeric date has its day first, or None if none is."""
    for fields in filter(None, map(_match_date, cells)):
        if "first" in fields and (int(fields["first"]) > 12) != (int(fields["last"]) > 12):
            return int(fields["first"]) > 12
    return None


def _format_iso_date(fields: dict[str, str], day_first: bool | None) -> str:
    """Raise `ValueError` if the date does not exist."""
    if "first" in fields:
        day, month = (fields["first"], fields["last"])[:: 1 if day_first else -1]
    else:
        day, month = fields.get("day", "1"), fields["month"]
    year = int(fields["year"])
    if len(fields["year"]) == 2:
        year += 1900 if year >= _CENTURY_PIVOT else 2000
    date = datetime.date(year, _MONTH_NUMBERS.get(month.lower()) or int(month), int(day))
    if not fields["hour"]:
        return date.isoformat()
    hour = int(fields["hour"])
    if fields["period"]:
        hour = hour % 12 + 12 * (fields["period"].lower() == "p")
    return f"{date} {hour:02}:{fields['minute']}:{fields['second'] or '00'}{fields['zone']}"


def convert_to_iso_dates(column: pd.Series, day_first: bool | None) -> pd.Series:
    """Rewrite the dates of a text column in ISO format. Other text is unchanged.

    If `day_first` is None, the column's first unambiguous date decides.

    Raises:
        TableError: A date does not exist, or the order of day and month is unknown.
    """
    codes, distinct = pd.factorize(column)
    cells = distinct.tolist()
    if day_first is None:
        day_first = infer_day_first(cells)

    def convert_cell(cell: str) -> str | None:
        if (fields := _match_date(cell)) is None:
            return None if is_missing(cell) else cell
        try:
            date = _format_iso_date(fields, day_first)
        except ValueError:
            order = {True: " with the day first", False: " with the month first", None: ""}
            reason = f"{quote(cell)} is not a valid date{order[day_first] * ('first' in fields)}"
            suggestions = [("text", str(column.name))]
            raise make_cell_error(
                column, column == cell, reason, advice="correct it", suggestions=suggestions
            ) from None
        if day_first is None and date != _format_iso_date(fields, True):
            reason = f"{quote(cell)} may have the day or the month first"
            orders = [("day_first", True), ("day_first", False)]
            raise make_cell_error(column, column == cell, reason, suggestions=orders)
        return date

    dates = pd.array([convert_cell(cell) for cell in cells], dtype="str")
    return pd.Series(dates.take(codes, allow_fill=True), column.index, name=column.name)


def convert_to_days(column: pd.Series) -> pd.Series:
    """Return year-month-day strings as days since 1970, with NaN for any other text."""
    cells = column.where(column.str.fullmatch(_ISO_DATE.pattern))
    dates = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
    return (dates - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)
