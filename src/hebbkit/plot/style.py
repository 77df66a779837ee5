"""Figure creation, text escaping and saving. Matplotlib's global settings are never modified."""

import contextlib
import string
from functools import cache
from pathlib import Path
from typing import Any

from matplotlib import font_manager, pyplot
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from hebbkit.errors import InputError
from hebbkit.escaping import escape_terminal
from hebbkit.io.atomic import PathLike, write_atomically

# The Okabe-Ito palette, whose colors stay distinct under color blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
IMAGE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".eps", ".tif", ".tiff", ".webp")


def new_figure(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] = (6.4, 4.4), **options: Any
) -> tuple[Figure, Any]:
    """Create a figure in the style of the other plots.

    Args:
        rows: Number of subplot rows.
        columns: Number of subplot columns.
        size: Width and height in inches.
        **options: Passed to `pyplot.subplots`.

    Returns:
        The figure, and its Axes or array of Axes, as from `pyplot.subplots`.
    """
    figure, axes = pyplot.subplots(rows, columns, figsize=size, layout="constrained", **options)
    for ax in figure.axes:
        ax.set_prop_cycle(color=PALETTE)
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def get_or_create_axes(ax: Axes | None, **options: Any) -> Axes:
    """Return `ax`, or the Axes of `new_figure(**options)` if it is None."""
    return new_figure(**options)[1] if ax is None else ax


def escape_text(text: object) -> str:
    """Escape control characters and mathtext, so that Matplotlib draws `text` literally."""
    return escape_terminal(str(text)).replace("$", r"\$")


def apply_fallback_fonts[A: Artist](artist: A) -> A:
    """Append fonts to each text under `artist` whose glyphs are missing. Return `artist`."""
    for text in artist.findobj(Text):
        families = text.get_fontfamily()
        for character in sorted(set(text.get_text()).difference(string.printable)):
            fonts = (font_manager.FontProperties(family=[family]) for family in families)
            if not any(_has_glyph(font_manager.findfont(font), character) for font in fonts):
                families = [*families, *_find_families_with_glyph(character)]
        text.set_fontfamily(families)
    return artist


def check_image_path(path: PathLike, *extra_suffixes: str) -> None:
    """Raise `InputError` unless `path` ends in an image suffix or one of `extra_suffixes`."""
    suffixes = [*IMAGE_SUFFIXES, *extra_suffixes]
    if Path(path).suffix.lower() not in suffixes:
        raise InputError(f"cannot draw {path}: its suffix must be one of {', '.join(suffixes)}")


def save_figure(figure: Figure | Axes, path: PathLike, *, dpi: float = 120) -> None:
    """Write a figure atomically, and close it.

    Args:
        figure: A figure, or one of its Axes.
        path: The output file. Its suffix selects the format.
        dpi: Resolution of raster formats, in pixels per inch.

    Raises:
        InputError: The suffix is not that of an image format.
    """
    root = figure.get_figure(root=True)
    assert root is not None
    try:
        check_image_path(path)
        with write_atomically(path) as temporary_path:
            image_format = Path(path).suffix[1:].lower()
            apply_fallback_fonts(root).savefig(temporary_path, dpi=dpi, format=image_format)
    finally:
        pyplot.close(root)


def _has_glyph(font_path: str, character: str) -> bool:
    return font_manager.get_font(font_path).get_char_index(ord(character)) != 0


@cache
def _find_families_with_glyph(character: str) -> list[str]:
    """Return at most one installed family that has `character`, preferably a regular sans-serif."""
    _register_new_fonts()
    fonts = sorted(
        (font for font in font_manager.fontManager.ttflist if "Last Resort" not in font.name),
        key=lambda font: (font.weight != 400, "Sans" not in font.name, font.name),
    )
    return next(([font.name] for font in fonts if _has_glyph(font.fname, character)), [])


@cache
def _register_new_fonts() -> None:
    """Register the fonts installed since Matplotlib wrote its font cache."""
    known_paths = {font.fname for font in font_manager.fontManager.ttflist}
    for path in sorted(set(font_manager.findSystemFonts()) - known_paths):
        with contextlib.suppress(OSError, RuntimeError):  # unreadable, or a bitmap font
            font_manager.fontManager.addfont(path)
