"""The data format of SOM_PAK and the SOM Toolbox.

The first line has the dimension. `#n` names the components and `#l` the labels. Each row has one
number for each component, or `x` if it is missing, and then any labels.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

from hebbkit.io.tables.blocks import BLOCK_CHARACTERS, ColumnType, RawTable, batch_rows
from hebbkit.io.tables.cells import is_word
from hebbkit.io.tables.messages import TableError, format_count
from hebbkit.io.tables.names import make_unique_names
from hebbkit.io.tables.source import Source, check_column_count

_DIMENSION = re.compile(r"([1-9][0-9]{0,8})(?:\s+(?:hexa|rect)\s+\d+\s+\d+(?:\s+\w+)?)?")
_NAMES = re.compile(r"#([nl])\s+(.*)")
_TRAINING_OPTION = re.compile(r"(?:^|\s+)(?:weight|fixed)=\S+")


def is_som_pak(head: Sequence[str]) -> bool:
    """Return whether a dimension or `#n` line is followed by a row that agrees with it."""
    rows = [text for text in head if not text.startswith("#")]
    names = next((text.split()[1:] for text in head if re.match(r"#n\s", text)), None)
    if not rows or not (match := _DIMENSION.fullmatch(rows[0])) or not rows[1:]:
        # `#n mean` above two numbers is a comment that names a column `n`.
        cells = rows[0].split() if rows and names else []
        return bool(names and cells) and (len(cells) == len(names or ()) or is_word(cells[-1]))
    dimension, cells = int(match[1]), rows[1].split()
    if names or rows[0] != match[1]:
        return True
    is_numeric = all(cell == "x" or not is_word(cell) for cell in cells[:dimension])
    return (
        is_numeric and len(cells) >= dimension and (dimension > 1 or any(map(is_word, cells[1:])))
    )


def read_som_pak(lines: Iterator[tuple[int, str]], source: Source) -> RawTable:
    """Return the components, and then the labels as text. The last column has any extra labels."""
    dimension, head_size = 0, 0
    head: list[tuple[int, str]] = []
    declared: dict[str, list[str]] = {"n": [], "l": []}
    for line, text in lines:
        if not head and (match := _NAMES.fullmatch(text)):
            declared[match[1]] += match[2].split()
            check_column_count(len(declared[match[1]]), is_transposable=False)
        elif not head and not dimension and (match := _DIMENSION.fullmatch(text)):
            dimension = int(match[1])
        elif not text.startswith("#"):
            head.append((line, text))
            if (head_size := head_size + len(text) + 1) > BLOCK_CHARACTERS:
                break
    names, label_names = declared["n"], declared["l"]
    if not dimension and head and len(head[0][1].split()) == len(names) + 1:
        advice = f"for SOM_PAK data, add the dimension {len(names)} as line 1; else write '# n'"
        raise TableError("'#n' may introduce the names, or be the first of them", advice=advice)
    dimension = dimension or len(names)
    check_column_count(dimension, is_transposable=False)
    if names and len(names) != dimension:
        raise TableError(f"#n has {format_count(len(names), 'name')} for dimension {dimension}")

    def split_row(text: str, label_count: int) -> list[str]:
        if "=" in text and _TRAINING_OPTION.search(text):
            source.notes.add("Left out the training options weight= and fixed=.")
            text = _TRAINING_OPTION.sub("", text)
        return text.split(None, dimension + max(1, label_count) - 1)

    if not label_names and any(len(split_row(text, 1)) > dimension for _, text in head):
        label_names = ["label"]
    width = dimension + len(label_names)

    def iter_rows() -> Iterator[tuple[int, list[str]]]:
        for line, text in chain(head, lines):
            if text.startswith("#"):
                continue
            cells = split_row(text, len(label_names))
            if len(cells) < dimension:
                reason = (
                    f"the row has {format_count(len(cells), 'value')} for dimension {dimension}"
                )
                raise TableError(reason, line=line)
            if len(cells) > width:
                advice = "declare it with the line '#l label' below the dimension"
                raise TableError("this is the first row with a label", line=line, advice=advice)
            values = ["" if cell == "x" else cell for cell in cells[:dimension]]
            yield line, values + cells[dimension:] + [""] * (width - len(cells))

    source.notes.add(f"Read SOM_PAK data of dimension {dimension}.")
    column_names = make_unique_names(names + label_names if names else [""] * width)
    types = {i: ColumnType.NUMBER if i < dimension else ColumnType.TEXT for i in range(width)}
    return RawTable(column_names, bool(names), batch_rows(iter_rows()), types)
