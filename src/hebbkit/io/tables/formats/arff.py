"""Weka's Attribute-Relation File Format, dense or sparse."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hebbkit.io.tables.blocks import ColumnType, RawTable, batch_rows
from hebbkit.io.tables.messages import TableError, format_count, quote
from hebbkit.io.tables.names import make_unique_names
from hebbkit.io.tables.source import PYTHON_CELL_BYTES, Source, check_column_count

# A quoted string, a brace, an unquoted word, a comment or an open quote.
_TOKEN = re.compile(
    r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|[{}]|[^\s,{}%'"][^\s,{}%]*|%.*|['"]"""
)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_TYPES = dict.fromkeys(["numeric", "real", "integer"], ColumnType.NUMBER)
_TYPES |= {"string": ColumnType.TEXT, "date": ColumnType.TEXT, "{": ColumnType.TEXT}


class _Attribute(NamedTuple):
    """A column. `categories` has the values of a nominal attribute, in order."""

    name: str
    type: ColumnType
    categories: dict[str, None]


def is_arff(head: Sequence[str]) -> bool:
    """Return whether the first line that is not a comment declares a relation."""
    first = next((text for text in head if not text.startswith("%")), "")
    return bool(re.match(r"(?i)@(?:relation|attribute)(?:\s|$)", first))


def read_arff(lines: Iterator[tuple[int, str]], source: Source) -> RawTable:
    """Return the table in an ARFF file. Nominal attributes are text, and only `?` is missing."""
    attributes, byte_count = [], 0
    for line, text in lines:
        keyword, *tokens = _split_tokens(text, line) or [""]
        if keyword.casefold() == "@data":
            break
        if keyword.casefold() == "@attribute":
            attributes.append(_parse_attribute(tokens, line))
            check_column_count(len(attributes), is_transposable=False)
            byte_count += len(text) + 2 * PYTHON_CELL_BYTES * len(tokens)
            source.check_memory(byte_count)
        elif keyword.casefold() not in ("", "@relation"):
            raise TableError(f"expected @attribute or @data, not {quote(keyword)}", line=line)
    if not attributes:
        raise TableError("the ARFF header declares no attributes")
    names = make_unique_names(attribute.name for attribute in attributes)
    types = {index: attribute.type for index, attribute in enumerate(attributes)}
    return RawTable(names, True, batch_rows(_iter_rows(lines, attributes)), types)


def _split_tokens(text: str, line: int) -> list[str]:
    tokens = _TOKEN.findall(text)
    if "'" in tokens or '"' in tokens:
        raise TableError("a quote is not closed", line=line)
    return tokens[:-1] if tokens and tokens[-1].startswith("%") else tokens


def _decode_token(token: str) -> str:
    if token[0] not in "'\"":
        return "" if token == "?" else token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _parse_attribute(tokens: list[str], line: int) -> _Attribute:
    name, type_name, *values = tokens if len(tokens) > 1 else ["?", ""]
    column_type = _TYPES.get(re.sub(r"[\[(].*", "", type_name.casefold()))  # KEEL adds a range
    if column_type is None:
        reason = f"the attribute type {quote(type_name)} is not numeric, nominal, string or date"
        raise TableError(reason, line=line)
    categories = map(_decode_token, values[:-1] if type_name == "{" else [])
    return _Attribute(_decode_token(name), column_type, dict.fromkeys(categories))


def _iter_rows(
    lines: Iterator[tuple[int, str]], attributes: list[_Attribute]
) -> Iterator[tuple[int, list[str]]]:
    nominal = [(i, attribute) for i, attribute in enumerate(attributes) if attribute.categories]
    # A sparse row omits zeros and the first category.
    defaults = [next(iter(a.categories), "0" * (a.type == ColumnType.NUMBER)) for a in attributes]
    for line, text in lines:
        if not re.search(r"""[\s'"%{?]""", text):
            cells = text.split(",")
        elif not (tokens := _split_tokens(text, line)):
            continue
        elif tokens[0] == "{":
            cells = _expand_sparse_row(tokens, defaults, line)
        else:
            cells = list(map(_decode_token, tokens))
        if len(cells) != len(attributes):
            counts = format_count(len(cells), "value"), format_count(len(attributes), "attribute")
            raise TableError("the row has {} where the header has {}".format(*counts), line=line)
        for index, attribute in nominal:
            if cells[index] and cells[index] not in attribute.categories:
                reason = f"{quote(cells[index])} is not among the attribute's declared values"
                raise TableError(reason, line=line, column=attribute.name)
        yield line, cells


def _expand_sparse_row(tokens: list[str], defaults: list[str], line: int) -> list[str]:
    cells, indices = defaults.copy(), tokens[1:-1:2]
    is_valid = all(i.isdecimal() and len(i) < 10 and int(i) < len(cells) for i in indices)
    if not is_valid or tokens[-1] != "}" or len(tokens) % 2:
        reason = f"expected a sparse row {{index value, ...}} with indices below {len(cells)}"
        raise TableError(reason, line=line)
    for index, token in zip(indices, tokens[2::2], strict=True):
        cells[int(index)] = _decode_token(token)
    return cells
