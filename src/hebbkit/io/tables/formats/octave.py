"""Octave's default text format: variables, each with `# keyword: value` lines and then data."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
lazy from scipy.sparse import csr_array

from hebbkit.io.tables.blocks import RawTable
from hebbkit.io.tables.formats.arrays import make_array_table, select_variables
from hebbkit.io.tables.messages import TableError, quote
from hebbkit.io.tables.names import make_unique_names
from hebbkit.io.tables.source import PYTHON_CELL_BYTES, Source

_KEYWORD = re.compile(r"[#%] (name|type|rows|columns|ndims|elements|length|nnz): *(.*)")
_DENSE_TYPE = re.compile(r"(?:(?:float|bool|u?int\d+) )?(?:matrix|scalar)|bool")


@dataclass
class _Variable:
    """The lines of one variable. `elements` has those of a cell array."""

    line: int
    keywords: dict[str, str]
    data: list[tuple[int, str]] = field(default_factory=list)
    elements: list[_Variable] = field(default_factory=list)


def is_octave(head: Sequence[str]) -> bool:
    """Return whether the file starts with a variable's `name` and `type` keywords."""
    keywords = [match[1] for match in map(_KEYWORD.fullmatch, head[:4]) if match]
    has_type = any(
        re.search(r"type: .*(?:matrix|scalar|bool|string|cell|range|struct)", t) for t in head[:4]
    )
    return keywords[:2] == ["name", "type"] and has_type


def read_octave(lines: Iterator[tuple[int, str]], source: Source) -> RawTable:
    """Return the table in the selected variables."""
    variables: list[_Variable] = []
    current, byte_count = _Variable(0, {}), 0
    for line, text in lines:
        byte_count += 2 * len(text) + 2 * PYTHON_CELL_BYTES
        source.check_memory(byte_count, "decompress it")
        if not (match := _KEYWORD.fullmatch(text)):
            if text[0] not in "#%" or "length" in current.keywords:
                current.data.append((line, text))
        elif match[1] == "name":
            current = _Variable(line, {"name": match[2]})
            is_element = match[2] == "<cell-element>" and variables
            (variables[-1].elements if is_element else variables).append(current)
        else:
            current.keywords[match[1]] = match[2].removeprefix("global ")
    names = make_unique_names(variable.keywords["name"] for variable in variables)
    by_name, arrays = dict(zip(names, variables, strict=True)), {}
    for name in select_variables(names, source.options):
        try:
            arrays[name] = _parse_variable(by_name[name], source)
        except TableError:
            raise
        except KeyError, IndexError, ValueError, OverflowError, TypeError:
            reason = f"the data of {quote(name)} does not have its declared size"
            raise TableError(reason, line=by_name[name].line) from None
    return make_array_table(lambda: arrays, source)


def _parse_variable(variable: _Variable, source: Source) -> np.ndarray | csr_array:
    keywords, data = variable.keywords, variable.data
    type_name = keywords.get("type", "")
    if "ndims" in keywords:  # the shape is on its own line, and the data is column-major
        shape, order, data = tuple(map(int, data[0][1].split())), "F", data[1:]
    else:
        shape, order = tuple(int(keywords[k]) for k in ("rows", "columns") if k in keywords), "C"
    if min(shape, default=0) < 0:
        raise ValueError(shape)
    if _DENSE_TYPE.fullmatch(type_name):
        return _parse_numbers(data).reshape(shape, order=order)  # type: ignore[call-overload]
    if type_name in ("string", "sq_string", "null_string", "null_sq_string"):
        strings = [text for _, text in data] or [""]
        return np.array(strings, np.dtypes.StringDType()).reshape(
            max(1, int(keywords.get("elements", 1)))
        )
    if type_name == "cell":
        elements = [_parse_variable(element, source) for element in variable.elements]
        if all(isinstance(element, np.ndarray) and element.size <= 1 for element in elements):
            cells = [str(element.item()) if element.size else "" for element in elements]
            return np.array(cells, np.dtypes.StringDType()).reshape(shape, order="F")
    if type_name in ("sparse matrix", "sparse bool matrix"):
        source.check_memory(8 * sum(shape))
        rows, columns, values = _parse_numbers(data).reshape(int(keywords["nnz"]), 3).T
        return csr_array((values, (rows.astype(int) - 1, columns.astype(int) - 1)), shape)
    if type_name in ("range", "double_range"):
        start, stop, step = _parse_numbers(data)[:3].tolist()
        count = math.floor((stop - start) / step + 1e-9) + 1 if step else 0
        source.check_memory(16 * count)
        return (start + step * np.arange(count))[None]
    reason = f"{quote(keywords['name'])} has the type {quote(type_name)}, which is not read"
    raise TableError(reason, line=variable.line, advice="save it as a real matrix")


def _parse_numbers(data: list[tuple[int, str]]) -> np.ndarray:
    rows = [np.empty(0)]
    for line, text in data:
        try:
            rows.append(np.array(text.replace("NA", "NaN").split(), float))
        except ValueError:
            raise TableError(f"expected numbers, not {quote(text)}", line=line) from None
    return np.concatenate(rows)
