"""Format rows of strings as a text, Markdown or HTML table. Cells are always escaped."""

import html
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from hebbkit.escaping import escape_markdown, escape_terminal

type Row = Sequence[str]


def format_text_table(header: Row, rows: Iterable[Row], align: str = "") -> str:
    """Align columns for a terminal. `align` has "l" (the default) or "r" for each column."""
    lines = [list(map(escape_terminal, row)) for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    alignments = align.ljust(len(widths))
    return "\n".join(
        "  ".join(map(_pad_cell, line, widths, alignments, strict=False)).rstrip() for line in lines
    )


def _pad_cell(cell: str, width: int, alignment: str) -> str:
    padding = " " * (width - cell_len(cell))  # CJK characters occupy two terminal columns
    return padding + cell if alignment == "r" else cell + padding


def format_markdown_table(header: Row, rows: Iterable[Row], align: str = "") -> str:
    """Format a pipe table. `align` has "l" (the default) or "r" for each column."""
    lines = [list(map(escape_markdown, row)) for row in (header, *rows)]
    lines.insert(1, ["---:" if side == "r" else "---" for side in align.ljust(len(header))])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def escape_html(text: str) -> str:
    return html.escape(escape_terminal(text))


def format_html_table(header: Row, rows: Iterable[Row]) -> str:
    def format_row(tag: str, row: Row) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape_html(cell)}</{tag}>' for cell in row)}</tr>\n"

    body = "".join(format_row("td", row) for row in rows)
    return f"<table>\n<thead>{format_row('th', header)}</thead>\n<tbody>\n{body}</tbody>\n</table>"
