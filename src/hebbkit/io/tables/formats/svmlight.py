"""The sparse text format of LIBSVM and SVMlight: `label index:value ...`."""

import re
from array import array
from collections.abc import Iterator, Sequence

import numpy as np
lazy from scipy.sparse import csr_array

from hebbkit.io.tables.blocks import ColumnType, RawTable
from hebbkit.io.tables.formats.arrays import make_array_table
from hebbkit.io.tables.messages import TableError, quote
from hebbkit.io.tables.source import (
    MAX_COLUMNS,
    PYTHON_CELL_BYTES,
    Source,
    check_column_count,
    make_empty_error,
)

_NUMBER = r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?"
# It matches the longest valid prefix of a line.
_ROW = re.compile(
    rf"(?P<label>{_NUMBER}(?:,{_NUMBER})*+(?!\S))(?P<query>\s+qid:\S+)?"
    rf"(?P<features>(?:\s++\d{{1,15}}:(?:{_NUMBER}|(?i:nan))(?!\S))*+)",
    re.ASCII,
)


def is_svmlight(head: Sequence[str]) -> bool:
    """Return whether the first rows have `index:value` pairs that are not times of day."""
    rows = [text.partition("#")[0][:1000] for text in head if not text.startswith("#")]
    matches = [match for match in map(_ROW.match, rows) if match]
    pairs = [pair for match in matches for pair in match["features"].split()]
    is_times = all(re.fullmatch(r"[0-5]?\d:[0-5]\d(?:\.\d+)?", pair) for pair in pairs)
    return not is_times and bool(_ROW.match(rows[0]))


def read_svmlight(lines: Iterator[tuple[int, str]], source: Source) -> RawTable:
    """Return the columns `x1`, `x2` ... (from `x0` if an index is 0), and then `label`."""
    labels, pairs, row_ends, byte_count = [], array("d"), array("q", [0]), 0
    for line, text in lines:
        if not (text := text.partition("#")[0].rstrip()):
            continue
        match = _ROW.match(text)
        if not match or match.end() < len(text):
            token = text[match.end() if match else 0 :].split(None, 1)[:1] or [text]
            expected = "index:value" if match else "a numeric label"
            raise TableError(f"expected {expected}, not {quote(token[0])}", line=line)
        if match["features"].count(":") > MAX_COLUMNS:
            check_column_count(match["features"].count(":"), is_transposable=False)
        numbers = list(map(float, match["features"].replace(":", " ").split()))
        if len({*numbers[::2]}) < len(numbers) // 2:
            raise TableError("a feature index is repeated", line=line)
        if match["query"]:
            source.notes.add("Left out the query identifiers (qid).")
        labels.append(match["label"])
        pairs.extend(numbers)
        row_ends.append(len(pairs) // 2)
        byte_count += 16 * len(numbers) + PYTHON_CELL_BYTES + len(match["label"])
        source.check_memory(byte_count, "decompress it")
    if not labels:
        raise make_empty_error()
    indices, values = np.asarray(pairs[::2], np.int64), np.asarray(pairs[1::2])
    # A file omits its last features if they are all zero, so a model's features extend the range.
    known = [int(n[1:]) for n in source.options.known_names if re.fullmatch(r"x\d{1,6}", n)]
    first = min([int(indices.min(initial=1)), *known])
    last = max([int(indices.max(initial=1)), *known])
    check_column_count(last - first + 2, is_transposable=False)
    matrix = csr_array((values, indices - first, row_ends), (len(labels), last - first + 1))
    variables = {"x": matrix, "label": np.array(labels, np.dtypes.StringDType())}
    names = [*(f"x{index}" for index in range(first, last + 1)), "label"]
    table = make_array_table(lambda: variables, source, names)
    if any("," in label for label in labels):  # several labels for one sample
        table.types[len(names) - 1] = ColumnType.TEXT
    return table
