"""A step table or a worked solution that renders as text, Markdown, HTML or LaTeX."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from hebbkit.escaping import escape_markdown, escape_terminal
from hebbkit.tracing.blocks import (
    Block,
    Cell,
    Equation,
    Heading,
    Matrix,
    Paragraph,
    Table,
    format_cell,
)
from hebbkit.tracing.tabulate import (
    escape_html,
    format_html_table,
    format_markdown_table,
    format_text_table,
)
lazy from hebbkit.tracing.latex import format_latex


@dataclass(frozen=True, repr=False)
class Document:
    """A sequence of headings, paragraphs, equations, matrices and tables."""

    blocks: Sequence[Block]

    @property
    def equations(self) -> list[Equation]:
        return [block for block in self.blocks if isinstance(block, Equation)]

    def to_text(self) -> str:
        parts = [_format_text(self.blocks[0])]
        for previous, block in pairwise(self.blocks):
            is_continuation = isinstance(block, Equation) and not isinstance(previous, Matrix)
            parts += ["\n" if is_continuation else "\n\n", _format_text(block)]
        return "".join(parts)

    def to_markdown(self) -> str:
        return "\n\n".join(map(_format_markdown, self.blocks)) + "\n"

    def to_html(self) -> str:
        """Return an ASCII fragment, since a fragment cannot declare an encoding."""
        body = "\n".join(map(_format_html, self.blocks))
        # These classes stop Jupyter from interpreting dollar signs in names as MathJax delimiters.
        fragment = f'<div class="tex2jax_ignore mathjax_ignore">\n{body}\n</div>\n'
        return fragment.encode("ascii", "xmlcharrefreplace").decode()

    def to_latex(self) -> str:
        r"""Return a file that compiles by itself or under `\input`. Line 1 names its engine."""
        return format_latex(self.blocks)

    __repr__ = to_text
    _repr_html_ = to_html


def _format_text(block: Block) -> str:
    match block:
        case Heading(text) | Paragraph(text):
            return "\n".join(map(escape_terminal, text.split("\n")))
        case Equation():
            return f"  {escape_terminal(str(block))}"
        case Matrix(expression, rows):
            return f"{expression} =\n{_format_matrix_rows(rows)}"
        case Table(header, rows, section_starts):
            columns = [_align_vectors(column) for column in zip(*rows, strict=True)]
            lines = []
            for index, row in enumerate(zip(*columns, strict=True)):
                lines += [("",) * len(row), row] if index in section_starts else [row]
            return format_text_table(header, lines, "r" * len(header))


def _align_vectors(column: Sequence[Cell]) -> list[str]:
    vectors = [cell for cell in column if not isinstance(cell, str)]
    widths = [max(map(len, elements)) for elements in zip(*vectors, strict=True)]
    return [
        cell
        if isinstance(cell, str)
        else format_cell(tuple(map(str.rjust, cell, widths, strict=True)))
        for cell in column
    ]


def _format_matrix_rows(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(f"  [ {'  '.join(map(str.rjust, row, widths, strict=True))} ]" for row in rows)


def _format_markdown(block: Block) -> str:
    match block:
        case Heading(text):
            return f"### {escape_markdown(text)}"
        case Paragraph(text):
            return "  \n".join(map(escape_markdown, text.split("\n")))
        case Equation():
            return escape_markdown(str(block))
        case Matrix():
            return f"```text\n{_format_text(block)}\n```"
        case Table(header):
            return format_markdown_table(header, block.format_rows(), "r" * len(header))


def _format_html(block: Block) -> str:
    match block:
        case Heading(text):
            return f"<h3>{escape_html(text)}</h3>"
        case Paragraph(text):
            return f"<p>{'<br/>'.join(map(escape_html, text.split('\n')))}</p>"
        case Equation():
            return f'<p class="equation">{escape_html(str(block))}</p>'
        case Matrix():
            return f"<pre>{'\n'.join(map(escape_html, _format_text(block).split('\n')))}</pre>"
        case Table(header):
            return format_html_table(header, block.format_rows())
