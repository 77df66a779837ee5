"""The figure of an associative memory's cues and results."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from hebbkit import validation
from hebbkit.errors import InputError
from hebbkit.memory import coding, find_nearest_patterns
from hebbkit.plot.style import PALETTE, apply_fallback_fonts, new_figure
from hebbkit.plot.text import fit_text

MAX_CUES = 12
OFF, ON, FALSE_NEGATIVE, FALSE_POSITIVE, UNKNOWN = range(5)  # pixel states
STATE_COLORS = ListedColormap(["white", "0.15", "#f8d5b5", PALETTE[1], PALETTE[5]])
STATE_LABELS = {UNKNOWN: "unknown", FALSE_POSITIVE: "extra", FALSE_NEGATIVE: "missing"}


def recalled_patterns(
    patterns: ArrayLike,
    cues: ArrayLike,
    results: ArrayLike,
    *,
    image_shape: tuple[int, int] | None = None,
    names: Sequence[str] | None = None,
) -> Figure:
    """Draw each of the first 12 cues above its result and the nearest stored pattern.

    Args:
        patterns: The stored patterns, (n_patterns, *pattern_shape).
        cues: One cue or a stack of cues. NaN marks an unknown element.
        results: What the memory recalled for `cues`.
        image_shape: (height, width) of the images. Flat patterns default to a near square.
        names: A caption for each stored pattern. The default numbers them from 1.

    Returns:
        A figure with three rows, and a column for each cue.

    Raises:
        InputError: The shapes or lengths of the arguments are inconsistent.
    """
    patterns = np.atleast_2d(validation.as_real_array(patterns, "patterns"))
    cues = _flatten_patterns(cues, "cues", patterns.shape[1:])
    results = _flatten_patterns(results, "results", patterns.shape[1:])
    if not 0 < len(cues) == len(results):
        raise InputError(f"got {len(cues)} cues and {len(results)} results", parameter="results")
    names = [str(index + 1) for index in range(len(patterns))] if names is None else list(names)
    if len(names) != len(patterns):
        raise InputError(f"got {len(names)} names for {len(patterns)} patterns", parameter="names")

    shape = _resolve_image_shape(patterns.shape[1:], image_shape)
    column_count = min(len(cues), MAX_CUES)
    width = float(np.clip(shape[1] / shape[0], 0.9, 3))
    height = float(np.clip(width * shape[0] / shape[1], 0.5, 2.5))
    size = max(0.6 + column_count * (width + 0.1), 3), 3 * height + 1
    figure, axes = new_figure(3, column_count, size=size, squeeze=False)

    levels = coding.detect_levels(results)
    threshold = 0 if levels is None else coding.compute_threshold(levels)
    nearest_indices, distances = find_nearest_patterns(patterns, results[:column_count])
    for column, (cue_ax, result_ax, pattern_ax) in enumerate(axes.T):
        cue, is_on = cues[column], results[column] > 0
        is_expected_on = patterns[nearest_indices[column]].ravel() > 0
        _draw_states(cue_ax, np.where(np.isnan(cue), UNKNOWN, cue > threshold), shape)
        _draw_states(result_ax, is_on + FALSE_NEGATIVE * (is_on != is_expected_on), shape)
        _draw_states(pattern_ax, is_expected_on, shape)
        name = fit_text(names[nearest_indices[column]], width, 9)
        difference = f"{distances[column]:,} apart" if distances[column] else "equal"
        pattern_ax.set_xlabel(f"{name}\n{difference}", size=9)
    for ax, label in zip(axes[:, 0], ["Cue", "Result", "Nearest\nstored"], strict=True):
        ax.set_ylabel(label, size=9, rotation=0, ha="right", va="center")
    _add_state_legend(figure)
    if column_count < len(cues):
        figure.suptitle(f"The first {column_count} of {len(cues):,} cues", size=10)
    return apply_fallback_fonts(figure)


def _flatten_patterns(values: ArrayLike, name: str, shape: tuple[int, ...]) -> np.ndarray:
    return coding.as_rows(validation.as_real_array(values, name), name, shape)[0]


def _resolve_image_shape(
    pattern_shape: tuple[int, ...], image_shape: tuple[int, int] | None
) -> tuple[int, ...]:
    size = math.prod(pattern_shape)
    if image_shape is not None:
        if len(image_shape) != 2 or math.prod(image_shape) != size:
            raise InputError(
                f"patterns of {size} elements cannot be drawn with image_shape={image_shape}",
                parameter="image_shape",
            )
        return image_shape
    if len(pattern_shape) == 2:
        return pattern_shape
    side = math.isqrt(size)
    width = next((divisor for divisor in range(side, side // 2, -1) if size % divisor == 0), side)
    return math.ceil(size / width), width


def _draw_states(ax: Axes, states: np.ndarray, shape: tuple[int, ...]) -> None:
    image = np.full(shape, np.nan)
    image.flat[: len(states)] = states
    ax.imshow(image, cmap=STATE_COLORS, vmin=OFF, vmax=UNKNOWN, interpolation="nearest")
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set(visible=True, color="0.7")


def _add_state_legend(figure: Figure) -> None:
    """List the labeled states that occur in the figure."""
    states = np.unique([np.asarray(ax.images[0].get_array()) for ax in figure.axes])
    handles = [
        Patch(color=STATE_COLORS(state), label=label)
        for state, label in STATE_LABELS.items()
        if state in states
    ]
    if handles:
        figure.legend(
            handles=handles, loc="outside lower center", ncols=3, frameon=False, fontsize=8
        )
