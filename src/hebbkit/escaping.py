"""Escape users' text, so that terminals, spreadsheets, LaTeX and Markdown treat it as text."""

import re

_FORMULA_START = re.compile(r"[\t\r]|\s*[=+\-@]")
# Spreadsheets read these literally: a signed number, a run of signs, or one operator.
_SIGNED_LITERAL = re.compile(r"[+-](\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?%?|[+-]+|[=@]")
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def escape_terminal(text: str) -> str:
    """Replace control and bidirectional formatting characters with their escape sequences."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def escape_spreadsheet(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `text` as a formula.

    A formula that already has leading apostrophes gets one more, which makes this invertible.
    """
    return "'" + text if _is_formula(text.lstrip("'")) else text


def unescape_spreadsheet(text: str) -> str:
    """Invert `escape_spreadsheet`."""
    return text.removeprefix("'") if _is_formula(text.lstrip("'")) else text


def escape_latex(text: str) -> str:
    """Escape the characters that are special in LaTeX text mode."""
    return escape_terminal(text).translate(_LATEX_ESCAPES)


def escape_markdown(text: str) -> str:
    """Escape the characters that are special in Markdown text and table cells."""
    return re.sub(r"([\\`*_\[\]<>|&$~!#])", r"\\\1", escape_terminal(text))


def _is_formula(text: str) -> bool:
    return bool(_FORMULA_START.match(text)) and not _SIGNED_LITERAL.fullmatch(text.strip(" "))
