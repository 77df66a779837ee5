"""Normalization and lookup of column names and labels."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from hebbkit.io.tables.messages import TableError, format_list


def normalize_name(name: str) -> str:
    """Return a key that ignores case, whitespace, underscores and the Unicode normal form."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def normalize_label(label: str) -> str:
    """Return the key of `normalize_name` without trailing periods."""
    return normalize_name(label).rstrip(".")


def find_similar_labels(labels: Sequence[str]) -> list[str]:
    """Return the labels that share their normalized key with another, such as `Red` and `red`."""
    key_counts = Counter(map(normalize_label, labels))
    return [label for label in labels if key_counts[normalize_label(label)] > 1]


def match_names(names: Sequence[str], query: str) -> list[str]:
    """Return the exact match for `query`, or else all names with the same normalized key."""
    if query.strip() in names:
        return [query.strip()]
    key = normalize_name(query)
    return [name for name in names if normalize_name(name) == key]


def find_column(names: Iterable[str], query: str | int, *, kind: str = "column") -> str:
    """Resolve a user's reference to a column.

    Args:
        names: The names to choose from.
        query: In order of precedence: a name, a number from 1, or "last".
        kind: What the names identify, for messages.

    Raises:
        TableError: No name matches, or several do.
    """
    names, query = list(names), str(query).strip()
    matches = match_names(names, query)
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise TableError(f"{query!r} could be {kind} {format_list(matches)}: spell it exactly")
    if query.isdecimal():
        if not 1 <= int(query) <= len(names):
            raise TableError(f"there is no {kind} {query}: the range is 1 to {len(names)}")
        return names[int(query) - 1]
    if query.casefold() == "last" and names:
        return names[-1]
    raise TableError(f"there is no {kind} {query!r}: {suggest_name(names, query)}")


def suggest_name(names: Sequence[str], query: str) -> str:
    """Return a message that proposes the closest name, or else lists the names."""
    by_key = {normalize_name(name): name for name in names}
    closest = difflib.get_close_matches(normalize_name(query), by_key, n=1)
    if closest:
        return f"did you mean {by_key[closest[0]]!r}?"
    return f"the file has {format_list(names)}"


def make_unique_names(cells: Iterable[str]) -> list[str]:
    """Name the columns: an empty cell becomes its number from 1, and a duplicate `x (2)`."""
    names: dict[str, None] = {}
    stem_counts: Counter[str] = Counter()
    for number, cell in enumerate(cells, 1):
        name = stem = unicodedata.normalize("NFC", " ".join(cell.split())) or str(number)
        while name in names:
            stem_counts[stem] += 1
            name = f"{stem} ({stem_counts[stem] + 1})"
        names[name] = None
    return list(names)
