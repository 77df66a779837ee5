"""Measurement, wrapping and truncation of user-supplied text."""

from bisect import bisect_left
from collections.abc import Callable

from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from hebbkit.escaping import escape_terminal
from hebbkit.plot.style import apply_fallback_fonts, escape_text

MAX_LINE_LENGTH = 300  # in characters; longer text is truncated without being measured
POINTS_PER_INCH = 72
HINTING_MARGIN = 1.06  # glyphs that are snapped to pixels are wider than their outlines


def get_font(text: str, font_size: float) -> FontProperties:
    """Return the font properties with which `text` is drawn, including fallback fonts."""
    return apply_fallback_fonts(Text(text=text, fontsize=font_size)).get_fontproperties()


def measure_width(text: str, font_size: float) -> float:
    """Return the width of one line of text, in inches."""
    font = get_font(text, font_size)
    width, _, _ = text_to_path.get_text_width_height_descent(text, font, ismath=False)
    return HINTING_MARGIN * width / POINTS_PER_INCH


def fit_text(text: object, width: float, font_size: float, max_lines: int = 1) -> str:
    """Escape `text`, and wrap or truncate it to `max_lines` lines of `width` inches."""
    remainder = escape_terminal(str(text))
    lines: list[str] = []
    while len(remainder) > MAX_LINE_LENGTH or measure_width(remainder, font_size) > width:
        if len(lines) == max_lines - 1:
            remainder = _truncate_to_width(_elide_middle, remainder, width, font_size)
            break
        line = _truncate_to_width(_take_prefix, remainder, width, font_size)
        word_end = 1 + max(line.rfind(separator, len(line) // 2) for separator in " _-=")
        lines.append(line[: word_end or None])
        remainder = remainder.removeprefix(lines[-1])
    return "\n".join(escape_text(line.strip()) for line in [*lines, remainder])


def _truncate_to_width(
    truncate: Callable[[str, int], str], text: str, width: float, font_size: float
) -> str:
    """Return `truncate(text, length)` for the largest length that fits in `width` inches."""

    def is_too_wide(length: int) -> bool:
        return measure_width(truncate(text, length), font_size) > width

    lengths = range(1, min(len(text), MAX_LINE_LENGTH) + 1)
    return truncate(text, bisect_left(lengths, True, key=is_too_wide))


def _take_prefix(text: str, length: int) -> str:
    return text[:length]


def _elide_middle(text: str, length: int) -> str:
    """Keep both ends, because long names often differ only in their suffix."""
    return text[: length - length // 2] + "…" + text[len(text) - length // 2 :]
