"""Lay out a document in LaTeX so that it fits the page, with no packages.

Without packages, LaTeX can neither scale a table nor break it across pages. So tables are split
here, from estimated sizes, to fit the text block of the `article` class on any paper.
"""

from collections.abc import Iterator, Sequence
from itertools import batched, zip_longest

from hebbkit.tracing.blocks import Block, Cell, Equation, Heading, Matrix, Paragraph, Table
from hebbkit.tracing.latex_text import (
    CJK_FONT_COMMAND,
    MAX_EXACT_LENGTH,
    UNICODE_FONT_COMMAND,
    convert_formula,
    convert_text,
)

# Widths in points, for tables set at 8 pt.
TEXT_WIDTH = 345.0
COLUMN_PADDING = 6.0
DIGIT_WIDTH = 4.25
CHARACTER_WIDTHS = {"-": 6.7, "+": 10.4, "−": 10.4, "e": 6.7, ".": 2.4, ",": 3.8, " ": 0.0}
CHARACTER_WIDTHS |= {"(": 3.4, ")": 3.4, "w": 7.2, "x": 5.3, "Δ": 7.1, "m": 7.1, "E": 6.8}
MAX_TABLE_LINES = 22  # two such tables fill a page

# The first installed font is used.
FONT_NAMES = {
    UNICODE_FONT_COMMAND: ("DejaVu Serif", "Noto Serif", "Times New Roman", "FreeSerif"),
    CJK_FONT_COMMAND: (
        *("Noto Serif CJK SC", "Noto Sans CJK SC", "WenQuanYi Micro Hei", "Songti SC", "SimSun"),
        *("Microsoft YaHei", "Droid Sans Fallback", "FandolSong"),
    ),
}

# \@nodocument is \relax only after \begin{document}, which is the case under \input.
PROLOGUE = r"""% This file needs no packages. Compile it by itself, or \input it into a document.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\hebbkitEnd{}
\else
  \documentclass{article}
  \def\hebbkitEnd{\end{document}}
  \begin{document}
\fi
\begingroup\raggedright\parskip=4pt\tabcolsep=3pt"""
EPILOGUE = r"\par\endgroup\hebbkitEnd"


def format_latex(blocks: Sequence[Block]) -> str:
    """Return the LaTeX source of `blocks`. Text in non-Latin scripts makes it need LuaLaTeX."""
    body = "\n\n".join(map(_format_block, blocks))
    fonts = [_format_font_selection(command) for command in FONT_NAMES if command in body]
    engine = f"% !TeX program = {'lualatex' if fonts else 'pdflatex'}"
    return "\n".join([engine, PROLOGUE, *fonts, "", body, EPILOGUE, ""])


def _format_font_selection(command: str) -> str:
    if_missing = rf"\ifx{command}\nullfont"
    names = FONT_NAMES[command]
    return "\n".join(
        [
            rf"\suppressfontnotfounderror=1 \let{command}\nullfont",
            *(rf'{if_missing} \font{command}="{name}" at 9pt \fi' for name in names),
            rf"{if_missing} \errmessage{{Install one of these fonts: {', '.join(names)}}}\fi",
        ]
    )


def _format_block(block: Block) -> str:
    match block:
        case Heading(text):
            return rf"\medbreak\textbf{{{convert_text(text)}}}\par\nopagebreak"
        case Paragraph(text):
            return "\\newline\n".join(map(convert_text, text.split("\n")))
        case Equation():
            return rf"\hangindent=3em\quad${convert_formula(str(block))}$"
        case Matrix():
            return _format_matrix(block)
        case Table():
            return _format_table(block)


def _format_matrix(matrix: Matrix) -> str:
    expression, rows = convert_formula(matrix.expression), matrix.rows
    width = _estimate_width(matrix.expression) + 40 + sum(_estimate_column_widths(rows))
    if width * 1.25 > TEXT_WIDTH or len(rows) > MAX_TABLE_LINES:  # matrices are set at 10 pt
        header = ["row", *(str(index + 1) for index in range(len(rows[0])))]
        numbered_rows = [[str(number), *row] for number, row in enumerate(rows, 1)]
        return f"${expression}$:\\par\\nopagebreak\n{_format_table(Table(header, numbered_rows))}"
    body = " \\\\[2pt]\n".join(" & ".join(map(convert_formula, row)) for row in rows)
    array = f"\\begin{{array}}{{{'r' * len(rows[0])}}}\n{body}\n\\end{{array}}"
    return rf"\quad{{\arraycolsep=3pt${expression} = \left[{array}\right]$}}"


def _format_table(table: Table) -> str:
    """Wrap the vectors as little as fits the page, then split the columns and the rows."""
    vectors = (cell for row in table.rows for cell in row if not isinstance(cell, str))
    max_elements = min(max(map(len, vectors), default=1), 16)
    for elements_per_line in range(max_elements, 0, -1):
        rows = [_wrap_row(row, elements_per_line) for row in table.rows]
        widths = _estimate_column_widths([table.header, *(line for row in rows for line in row)])
        if sum(widths) <= TEXT_WIDTH:
            break
    return "\n\n".join(
        _format_tabular([[line[column] for column in columns] for line in (table.header, *lines)])
        for lines in _split_rows(rows)
        for columns in _split_columns(widths)
    )


def _wrap_row(row: Sequence[Cell], elements_per_line: int) -> list[tuple[str, ...]]:
    def wrap_cell(cell: Cell) -> list[str]:
        if isinstance(cell, str):
            return [cell]
        lines = (", ".join(line) for line in batched(cell, elements_per_line, strict=False))
        return f"({',\n'.join(lines)})".split("\n")

    return list(zip_longest(*map(wrap_cell, row), fillvalue=""))


def _estimate_width(text: str) -> float:
    numbers = (number[:MAX_EXACT_LENGTH] for number in text.split())
    width = sum(CHARACTER_WIDTHS.get(c, DIGIT_WIDTH) for number in numbers for c in number)
    return width + 10 * text.count("e-")


def _estimate_column_widths(lines: Sequence[Sequence[str]]) -> list[float]:
    columns = zip(*lines, strict=True)
    return [max(map(_estimate_width, set(column))) + COLUMN_PADDING for column in columns]


def _split_columns(widths: Sequence[float]) -> Iterator[list[int]]:
    """Yield groups of column indices that fit the page. Each repeats column 0, the row's key."""
    columns = [0]
    for column in range(1, len(widths)):
        if len(columns) > 1 and sum(widths[index] for index in (*columns, column)) > TEXT_WIDTH:
            yield columns
            columns = [0]
        columns.append(column)
    yield columns


def _split_rows(rows: Sequence[Sequence[Sequence[str]]]) -> Iterator[list[Sequence[str]]]:
    """Yield at most `MAX_TABLE_LINES` lines at a time, splitting only rows that are longer."""
    lines: list[Sequence[str]] = []
    for row in rows:
        for row_lines in batched(row, MAX_TABLE_LINES, strict=False):
            if len(lines) + len(row_lines) > MAX_TABLE_LINES:
                yield lines
                lines = []
            lines += row_lines
    yield lines


def _format_tabular(lines: Sequence[Sequence[str]]) -> str:
    def format_cell(cell: str) -> str:
        formula = convert_formula(cell, stack_fractions=False).replace(r"\allowbreak ", "")
        return f"${formula}$" if cell else ""

    header, *body = (" & ".join(map(format_cell, line)) + r" \\" for line in lines)
    begin = rf"{{\fontsize{{8}}{{11}}\selectfont\begin{{tabular}}{{{'r' * len(lines[0])}}}"
    return "\n".join([begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}}"])
