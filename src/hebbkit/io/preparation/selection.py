"""Heuristics that exclude row numbers, identifiers and free text from the features."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from hebbkit.io.preparation.encoding import MAX_CATEGORIES
from hebbkit.io.preparation.statistics import NumericStatistics, TextStatistics
from hebbkit.io.tables.cells import is_number
from hebbkit.io.tables.messages import quote

_IDENTIFIER_WORDS = {"id", "uid", "uuid", "guid", "identifier", "编号", "序号", "学号"}
# A name made only of these words, such as "Sample code number", marks distinct values as IDs.
_SERIAL_NAME = re.compile(
    r"(?:row|index|idx|no|nr|num|number|serial|key|code|sample|case|record|obs|observation|name|"
    r"patient|subject|customer|student|user|order|account|unnamed|rownames|userid)*"
)
# Quantities whose values are often consecutive integers.
_SEQUENTIAL_QUANTITY_NAME = re.compile(
    r"[xt]|(?:time|year|month|week|day|hour|minute|second|age|dose|size|level|input|feature)s?"
)
_UNPARSED_DATE = re.compile(r"\d\d?[-/.](?:\d\d?|[A-Za-z]{3})[-/.]\d\d(?:\d\d)?(?: .*)?")
_NUMBER_WITH_UNIT = re.compile(r"[-+−]?\d[\d.,]* ?[^\d\s.,]{1,6}")


class Exclusion(NamedTuple):
    """Why a column is not a feature, and whether `keep` would make it a usable one."""

    reason: str
    is_optional: bool = False


EMPTY = Exclusion("it is empty")
IDENTIFIER = Exclusion("an identifier", is_optional=True)
ROW_NUMBERS = Exclusion("row numbers", is_optional=True)


def find_excluded_columns(
    names: list[str],
    keep: Collection[str],
    numeric: NumericStatistics,
    text: Mapping[str, TextStatistics],
    *,
    has_header: bool,
    first_name: str,
) -> dict[str, Exclusion]:
    """Decide which candidate columns are not features.

    Args:
        names: The candidate columns.
        keep: Columns that are excluded only if they are empty.
        numeric: The statistics of the numeric candidates.
        text: The statistics of each other candidate.
        has_header: Whether the names come from the file.
        first_name: The name of the table's first column.

    Returns:
        The exclusion of each excluded column, by name.
    """
    exclusions: dict[str, Exclusion | None] = {}
    for name in names:
        if not (text[name].count if name in text else numeric.counts[numeric.indices[name]]):
            exclusions[name] = EMPTY
        elif name in keep:
            exclusions[name] = None
        elif name in text:
            exclusions[name] = _check_text_column(name, text[name])
        else:
            exclusions[name] = _check_numeric_column(name, numeric, has_header, name == first_name)
    if all(exclusions.values()):  # with no other feature, numeric columns are used regardless
        candidates = [name for name in numeric.indices if exclusions[name] != EMPTY]
        preferred = [name for name in candidates if not _is_identifier_name(name)]
        exclusions |= dict.fromkeys(preferred or candidates)
    return {name: exclusion for name, exclusion in exclusions.items() if exclusion}


def _check_numeric_column(
    name: str, statistics: NumericStatistics, has_header: bool, is_first: bool
) -> Exclusion | None:
    index = statistics.indices[name]
    values = statistics.head[:, index][~np.isnan(statistics.head[:, index])]
    if not len(values) or np.any(values != np.round(values)):
        return None
    count, minimum = statistics.counts[index], statistics.minima[index]
    span = statistics.maxima[index] - minimum + 1
    distinct_fraction = len(np.unique(values)) / len(values)

    joined_words = "".join(_split_words(name)) if has_header else ""
    if has_header and _is_identifier_name(name):
        return IDENTIFIER
    if has_header and not name.isdecimal() and _SERIAL_NAME.fullmatch(joined_words):
        return IDENTIFIER if distinct_fraction >= 0.8 and count >= 3 else None
    if _SEQUENTIAL_QUANTITY_NAME.fullmatch(joined_words):
        return None

    increments = np.diff(values)
    if distinct_fraction == 1 and span == count:  # a permutation of consecutive integers
        if minimum in (0, 1) and count >= (5 if np.all(increments == 1) else 20):
            return ROW_NUMBERS
        if (minimum in (101, 1000, 1001) or minimum > 2200) and count >= 10:  # not years
            return IDENTIFIER

    # The remaining tests apply to an unnamed first column that is not an arithmetic sequence.
    if joined_words or not is_first or len(values) < 10 or len(np.unique(increments)) == 1:
        return None
    if len(values) >= 20 and np.all(increments > 0) and span < 2 * count and minimum < 1000:
        return ROW_NUMBERS  # of a filtered table
    # Serial numbers have more digits than most quantities and, unlike prices, are not rounded.
    median, rounded_fraction = np.median(values), np.mean(values % 10 == 0)
    is_serial = (
        distinct_fraction >= 0.8 and minimum > 0 and median >= 2e5 and rounded_fraction < 0.5
    )
    is_timestamp = 1e9 < median < 2.2e9 or 1e12 < median < 2.2e12
    return IDENTIFIER if is_serial and not is_timestamp else None


def _check_text_column(name: str, statistics: TextStatistics) -> Exclusion | None:
    if statistics.is_date:
        return None
    values = list(statistics.category_counts)
    is_encodable = len(values) <= MAX_CATEGORIES
    if _is_identifier_name(name):
        return Exclusion(IDENTIFIER.reason, is_optional=is_encodable)
    if all(map(_UNPARSED_DATE.fullmatch, values)):
        return Exclusion(f"dates such as {quote(values[0])}, which must be written as 2024-12-31")
    if len(values) > 10 and all(map(_NUMBER_WITH_UNIT.fullmatch, values)):
        return Exclusion(f"cells such as {quote(values[0])}, whose unit must be removed")
    min_count = 2 if _split_words(name) == ["name"] else 5
    is_unique = len(values) == statistics.count >= min_count
    if is_encodable and not is_unique and len(values) <= max(20, statistics.count / 2):
        return None
    words = [value for value in values if not is_number(value)]
    if 0 < len(words) <= 0.75 * len(values):
        return Exclusion(f"numbers mixed with text such as {quote(words[0])}")
    if not is_encodable:
        return Exclusion(f"text with over {MAX_CATEGORIES:,} distinct values")
    return Exclusion("names or free text", is_optional=True)


def _is_identifier_name(name: str) -> bool:
    """Return whether a name is like `id`, `PassengerId` or `sample_id`."""
    words = _split_words(name)
    return bool(words) and (words[0] in _IDENTIFIER_WORDS or words[-1] in _IDENTIFIER_WORDS)


def _split_words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
