"""The Matplotlib backend for charts."""

from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch
from matplotlib.ticker import FixedLocator, MaxNLocator

from hebbkit.arrays import FloatArray
from hebbkit.plot.charts.chart import Chart, Mark, compute_symlog_ticks
from hebbkit.plot.style import apply_fallback_fonts
from hebbkit.plot.text import fit_text

MARKER_CODES = {
    "circle": "o",
    "square": "s",
    "triangle": "^",
    "diamond": "D",
    "inverted_triangle": "v",
    "star": "*",
}


def draw_chart(chart: Chart, ax: Axes, frame: int = -1, font_size: float | None = None) -> Axes:
    """Draw one frame of `chart` on `ax`, and return `ax`.

    Args:
        chart: What to draw.
        ax: Where to draw it.
        frame: Index of the frame.
        font_size: Size of the labels in points. The default is Matplotlib's.
    """
    font_size = font_size or rcParams["font.size"]
    for index, mark in enumerate(chart.marks):
        label = fit_text(mark.label, 0.14 * font_size, 0.85 * font_size)
        _draw_mark(ax, mark, mark.get_vertices(frame), label=label, zorder=2 + index / 1000)
    ax.set_title(chart.title, fontsize=1.2 * font_size)
    ax.set_xlabel(fit_text(chart.x_label, 0.26 * font_size, font_size), fontsize=font_size)
    ax.set_ylabel(fit_text(chart.y_label, 0.26 * font_size, font_size), fontsize=font_size)
    ax.tick_params(labelsize=0.9 * font_size)
    if chart.limits is None:
        _configure_time_axes(ax, chart)
    elif chart.has_equal_axes:
        center, radius = chart.limits.mean(axis=0), np.ptp(chart.limits, axis=0).max() / 2
        x_limits, y_limits = center[:, None] + [-radius, radius]
        ax.set(xlim=x_limits, ylim=y_limits, aspect="equal")
    else:
        ax.set(xlim=chart.limits[:, 0], ylim=chart.limits[:, 1])
    if any(mark.label for mark in chart.marks):
        _add_legend(ax, 0.85 * font_size, is_below=chart.limits is not None)
    return apply_fallback_fonts(ax)


def _draw_mark(ax: Axes, mark: Mark, vertices: FloatArray, **style: Any) -> None:
    x, y = vertices.T
    style["alpha"] = mark.alpha
    marker = MARKER_CODES[mark.marker or "circle"]
    match mark.kind:
        case "line":
            style |= {"marker": marker if mark.marker else None, "markersize": 2.2 * mark.size}
            style["linestyle"] = "--" if mark.is_dashed else "-"
            ax.plot(x, y, color=mark.color, linewidth=mark.size, **style)
        case "points":
            face, edge = ("none", mark.color) if mark.is_hollow else (mark.color, "white")
            style["linewidths"] = 1.5 if mark.is_hollow else 0.6
            ax.scatter(x, y, mark.size**2, marker=marker, facecolors=face, edgecolors=edge, **style)
        case "area":
            ax.fill(x, y, color=mark.color, linewidth=0, **style)
        case "arrows":
            style |= {"arrowstyle": "-|>", "mutation_scale": 18, "shrinkA": 0, "shrinkB": 0}
            for tip in vertices[np.abs(vertices).sum(axis=1) > 0]:
                ax.add_patch(FancyArrowPatch((0, 0), tip, color=mark.color, lw=mark.size, **style))


def _configure_time_axes(ax: Axes, chart: Chart) -> None:
    ax.xaxis.set_major_locator(
        MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
    )
    if chart.is_symlog:
        ax.set_yscale("symlog")
        ax.yaxis.set_major_locator(FixedLocator(compute_symlog_ticks(chart).tolist()))
        ax.autoscale_view()
    if not any((mark.vertices[..., 1] < 0).any() for mark in chart.marks):
        ax.set_ylim(bottom=0)
        for line in ax.lines:
            line.set_clip_on(False)  # markers at 0 lie on the axis


def _add_legend(ax: Axes, font_size: float, is_below: bool) -> None:
    """Add a legend outside the axes, where it cannot hide a mark."""
    style: dict[str, Any] = {"fontsize": font_size, "frameon": False}
    if is_below:
        style |= {"ncols": 3, "columnspacing": 1, "handletextpad": 0.2}
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=3.6, **style)
    else:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), borderaxespad=0, **style)
