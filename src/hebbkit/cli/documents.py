"""Select the output format of a step table or a worked solution, and write it."""

from enum import StrEnum
from pathlib import Path

from hebbkit.cli.console import print_text
from hebbkit.errors import InputError
from hebbkit.io.atomic import check_suffix, write_atomically
lazy from hebbkit.tracing.document import Document


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"
    MARKDOWN = "markdown"
    LATEX = "latex"
    HTML = "html"


DOCUMENT_SUFFIXES = {
    ".txt": Format.TABLE,
    ".md": Format.MARKDOWN,
    ".tex": Format.LATEX,
    ".html": Format.HTML,
}
# Format.CSV stands for any of the formats of `write_table`.
DATA_SUFFIXES = {".json": Format.JSON} | dict.fromkeys(
    (".csv", ".tsv", ".xlsx", ".parquet"), Format.CSV
)
BINARY_SUFFIXES = (".xlsx", ".parquet")


def select_format(requested: Format | None, path: Path | None) -> Format:
    """Return the `requested` format, or else the one that the suffix of `path` implies."""
    suffixes = DOCUMENT_SUFFIXES | DATA_SUFFIXES
    if requested is None:
        return suffixes[check_suffix(path or "-", suffixes)]
    if path and path.suffix.lower() in BINARY_SUFFIXES and requested != Format.CSV:
        raise InputError(f"cannot write the format {requested} to {path}", parameter="format")
    return requested


def format_document(document: Document, output_format: Format) -> str:
    formatters = {
        Format.TABLE: lambda: document.to_text() + "\n",
        Format.MARKDOWN: document.to_markdown,
        Format.LATEX: document.to_latex,
        Format.HTML: document.to_html,
    }
    return formatters[output_format]()


def write_text(text: str, path: Path | None) -> None:
    """Replace the file `path` atomically, or print `text` if `path` is None."""
    if path is None:
        print_text(text.removesuffix("\n"))
        return
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
