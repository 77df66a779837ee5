"""A streaming pass over a workbook's XML, for what Calamine does not report.

It finds formulas without a saved value and the merged cells of .ods files. It also bounds the
memory that Calamine needs, because Calamine allocates each sheet as a dense grid.
"""

import posixpath
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from xml.parsers import expat

from hebbkit.io.tables.names import find_column
from hebbkit.io.tables.source import PYTHON_CELL_BYTES, Source

type Position = tuple[int, int]  # row and column, from 0
type Attributes = dict[str, str]


@dataclass
class SheetSummary:
    """What the XML says of one sheet. The counts are those of the grid from cell A1."""

    row_count: int = 0
    column_count: int = 0
    text_bytes: int = 0
    unevaluated: list[Position] = field(default_factory=list)
    merged: list[tuple[Position, Position]] = field(default_factory=list)

    @property
    def byte_count(self) -> int:
        return PYTHON_CELL_BYTES * self.row_count * (self.column_count + 1) + 2 * self.text_bytes

    def add_cells(self, last: Position, text_bytes: int, source: Source) -> None:
        """Extend the grid to include `last`, and check its size."""
        self.row_count = max(self.row_count, last[0] + 1)
        self.column_count = max(self.column_count, last[1] + 1)
        self.text_bytes += text_bytes + 8
        source.check_memory(self.byte_count)


def summarize_sheets(source: Source, suffix: str) -> dict[str, SheetSummary]:
    """Return a summary, by name, of each sheet of an .xlsx or .ods file that may be loaded."""
    with zipfile.ZipFile(source.path) as archive:
        source.check_memory(sum(member.file_size for member in archive.infolist()))
        summaries = (_summarize_ods if suffix == ".ods" else _summarize_xlsx)(archive, source)
    source.check_memory(sum(summary.byte_count for summary in summaries.values()))
    return summaries


def _parse_member(
    archive: zipfile.ZipFile,
    member: str,
    on_start: Callable[[str, Attributes], object] = lambda tag, attributes: None,
    on_end: Callable[[str, str], object] = lambda tag, text: None,
) -> None:
    """Call `on_start(tag, attributes)` and `on_end(tag, text since the previous end tag)`."""
    parser = expat.ParserCreate()
    parts: list[str] = []

    def end_element(tag: str) -> None:
        on_end(tag.rpartition(":")[2], "".join(parts))
        parts.clear()

    parser.StartElementHandler = lambda tag, attributes: on_start(
        tag.rpartition(":")[2], attributes
    )
    parser.EndElementHandler, parser.CharacterDataHandler = end_element, parts.append
    parser.buffer_text = True
    with archive.open(member) as stream:
        parser.ParseFile(stream)


def _find_elements(
    archive: zipfile.ZipFile, member: str, name: str, source: Source
) -> list[Attributes]:
    found: list[Attributes] = []

    def collect_element(tag: str, attributes: Attributes) -> None:
        if tag == name:
            found.append(attributes)
            source.check_memory(16 * PYTHON_CELL_BYTES * len(found))

    _parse_member(archive, member, collect_element)
    return found


def _summarize_xlsx(archive: zipfile.ZipFile, source: Source) -> dict[str, SheetSummary]:
    relations = _find_elements(archive, "xl/_rels/workbook.xml.rels", "Relationship", source)
    paths = {r["Id"]: posixpath.join("/xl", r["Target"]).removeprefix("/") for r in relations}
    members = {
        sheet["name"]: paths.get(next(value for key, value in sheet.items() if key.endswith(":id")))
        for sheet in _find_elements(archive, "xl/workbook.xml", "sheet", source)
    }
    if source.options.sheet is not None:
        name = find_column(members, source.options.sheet, kind="sheet")
        members = {name: members[name]}
    string_sizes = [0]

    def measure_string(tag: str, text: str) -> None:
        string_sizes[-1] += len(text)
        if tag == "si":
            string_sizes.append(0)
            source.check_memory(PYTHON_CELL_BYTES * len(string_sizes))

    for member in archive.namelist():
        if member.casefold() == "xl/sharedstrings.xml":
            _parse_member(archive, member, on_end=measure_string)
    settings = _find_elements(archive, "xl/workbook.xml", "calcPr", source)
    is_stale = any(setting.get("fullCalcOnLoad") in ("1", "true") for setting in settings)
    return {
        name: _summarize_xlsx_sheet(archive, member, string_sizes, is_stale, source)
        for name, member in members.items()
        if member
    }


def _summarize_xlsx_sheet(
    archive: zipfile.ZipFile, member: str, string_sizes: list[int], is_stale: bool, source: Source
) -> SheetSummary:
    summary, row, column, cell_type = SheetSummary(), -1, -1, ""
    children: dict[str, str] = {}
    zeros: list[Position] = []

    def on_start(tag: str, attributes: Attributes) -> None:
        nonlocal row, column, cell_type
        if tag == "row":
            row, column = int(attributes.get("r", row + 2)) - 1, -1
        elif tag == "c":
            children.clear()
            cell_type, column = attributes.get("t", "n"), column + 1
            if reference := attributes.get("r"):
                letters = reference.rstrip("0123456789")
                row, column = int(reference[len(letters) :]) - 1, _parse_column_letters(letters)

    def on_end(tag: str, text: str) -> None:
        nonlocal is_stale
        if tag != "c":
            children[tag] = text.strip()
        elif children:
            value = children.get("v", "")
            size = string_sizes[int(value)] if cell_type == "s" and value else 0
            # A number within the grid changes nothing, and the archive's size bounds its XML.
            if (
                size
                or row >= summary.row_count
                or column >= summary.column_count
                or "f" in children
            ):
                summary.add_cells((row, column), size, source)
            if "f" not in children:
                return
            if not value and "is" not in children and (cell_type != "str" or "v" not in children):
                summary.unevaluated.append((row, column))
            elif value == "0":
                zeros.append((row, column))
            else:
                is_stale = False

    _parse_member(archive, member, on_start, on_end)
    # XlsxWriter saves 0 for every formula, and marks the workbook for recalculation.
    summary.unevaluated += zeros if is_stale else []
    return summary


@lru_cache(maxsize=1 << 14)
def _parse_column_letters(letters: str) -> int:
    number = 0
    for letter in letters.upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1


def _summarize_ods(archive: zipfile.ZipFile, source: Source) -> dict[str, SheetSummary]:
    summaries: dict[str, SheetSummary] = {}
    summary, row, column, row_repeat, text_size = SheetSummary(), 0, 0, 1, 0
    cell: Attributes = {}

    def on_start(tag: str, attributes: Attributes) -> None:
        nonlocal summary, row, column, row_repeat, cell, text_size
        if tag == "table":
            summary, row = summaries.setdefault(attributes["table:name"], SheetSummary()), 0
        elif tag == "table-row":
            row_repeat, column = int(attributes.get("table:number-rows-repeated", 1)), 0
        elif tag in ("table-cell", "covered-table-cell"):
            cell, text_size = attributes, len(attributes.get("office:string-value", ""))
        elif tag == "s":  # a run of spaces
            text_size += int(attributes.get("text:c", 1))

    def on_end(tag: str, text: str) -> None:
        nonlocal row, column, text_size
        text_size += len(text)
        if tag == "table-row":
            row += row_repeat
        elif tag in ("table-cell", "covered-table-cell"):
            repeat = int(cell.get("table:number-columns-repeated", 1))
            has_value = any(key.endswith("value") for key in cell)
            if has_value or cell.keys() & {"office:value-type", "table:formula"}:
                last = row + row_repeat - 1, column + repeat - 1
                summary.add_cells(last, text_size * repeat * row_repeat, source)
                if "table:formula" in cell and not has_value and not text_size:
                    summary.unevaluated.append((row, column))
                height = int(cell.get("table:number-rows-spanned", 1))
                width = int(cell.get("table:number-columns-spanned", 1))
                if height * width > 1:
                    summary.merged.append(((row, column), (row + height - 1, column + width - 1)))
            column += repeat

    _parse_member(archive, "content.xml", on_start, on_end)
    return summaries
