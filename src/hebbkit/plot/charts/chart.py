"""A chart as plain data: marks whose vertices may depend on the animation frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from hebbkit.arrays import FloatArray, IndexArray

FOREGROUND_COLOR, MUTED_COLOR = "#1b2733", "#8a96a3"
MAX_MAGNITUDE = 1e100  # larger values overflow a logarithmic axis

type Marker = Literal["circle", "square", "triangle", "diamond", "inverted_triangle", "star"]


@dataclass(frozen=True)
class Mark:
    """One graphical primitive.

    Attributes:
        kind: A polyline, markers, a filled polygon, or arrows from the origin.
        vertices: (n_vertices, 2), or (n_frames, n_vertices, 2) if they move. NaN breaks a line
            and hides a marker.
        color: A hex color, or for points one for each vertex.
        label: The legend entry, if any.
        size: The line width or the marker diameter, in points.
        visible_counts: If given, frame `i` shows only the first `visible_counts[i]` vertices.
    """

    kind: Literal["line", "points", "area", "arrows"]
    vertices: FloatArray
    color: str | Sequence[str] = FOREGROUND_COLOR
    label: str = ""
    size: float = 2.0
    alpha: float = 1.0
    marker: Marker | None = None
    is_dashed: bool = False
    is_hollow: bool = False
    visible_counts: IndexArray | None = None

    def get_vertices(self, frame: int) -> FloatArray:
        """Return the vertices that are visible in `frame`, (n_vertices, 2)."""
        vertices = self.vertices[frame] if self.vertices.ndim == 3 else self.vertices
        return vertices if self.visible_counts is None else vertices[: self.visible_counts[frame]]


@dataclass(frozen=True)
class Chart:
    """A panel of marks, which are drawn in order. All text is unescaped.

    Attributes:
        limits: [[min_x, min_y], [max_x, max_y]]. None fits the marks, with integer x ticks.
        has_equal_axes: Whether x and y have the same scale. The limits are widened to allow it.
        is_symlog: Whether y is on a symmetric logarithmic scale.
        cursor: For a chart against time, the x coordinate of each frame.
    """

    title: str
    x_label: str
    y_label: str
    marks: list[Mark]
    limits: FloatArray | None = None
    has_equal_axes: bool = False
    is_symlog: bool = False
    cursor: np.ndarray | None = None


def compute_symlog_ticks(chart: Chart) -> FloatArray:
    """Return 0 and up to five evenly spaced powers of ten within the y range of the marks."""
    values = np.nan_to_num(np.concatenate([mark.vertices[..., 1].ravel() for mark in chart.marks]))
    decades = np.log10(np.maximum([-values.min(), values.max()], 1))
    stride = max(np.ceil(decades.sum() / 5), 1)
    below, above = (10 ** np.arange(stride, count + 1e-9, stride) for count in decades)
    return np.concatenate([-below[::-1], [0], above])


def mask_overflow(values: ArrayLike) -> FloatArray:
    """Replace values that are too large to draw with NaN."""
    return np.where(np.abs(values) < MAX_MAGNITUDE, values, np.nan)


def select_indices(length: int, max_count: int) -> IndexArray:
    """Return at most `max_count` evenly spaced indices, including the first and the last."""
    return np.linspace(0, length - 1, min(max_count, length)).round().astype(int)


def join_segments(segments: FloatArray) -> FloatArray:
    """Join (..., n_segments, n_vertices, 2) into one polyline with NaN between the segments."""
    separators = np.full((*segments.shape[:-2], 1, 2), np.nan)
    joined = np.concatenate([segments, separators], axis=-2)
    return joined.reshape(*joined.shape[:-3], joined.shape[-3] * joined.shape[-2], 2)


def compute_limits(points: FloatArray, margin: float) -> FloatArray:
    """Return the bounding box of `points`, widened by the fraction `margin` on each side."""
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    padding = np.where(high > low, margin * (high - low), 1 + 0.1 * np.abs(high))
    return np.array([low - padding, high + padding])


def clip_vertices(vertices: FloatArray, limits: FloatArray) -> FloatArray:
    """Pull distant vertices toward the center of `limits`, so that rasterizers do not overflow."""
    center = limits.mean(axis=0)
    distances = np.abs((vertices - center) / np.ptp(limits, axis=0)).max(axis=-1, keepdims=True)
    return np.where(distances > 50, center + (vertices - center) * 50 / (distances + 1), vertices)


def compute_half_planes(weights: FloatArray, threshold: float, limits: FloatArray) -> FloatArray:
    """Return rectangles that cover the region net > `threshold` in and around `limits`.

    Args:
        weights: (n, 2), or (n, 3) with the bias last.

    Returns:
        Vertices of shape (n, 4, 2). The first two lie on the boundary. If the boundary is far
        outside `limits`, or the weights are 0, they lie outside `limits` too.
    """
    extent = 8.0  # in coordinates in which `limits` span [-1, 1]
    center, scale = limits.mean(axis=0), np.ptp(limits, axis=0) / 2
    gradients = weights[:, :2] * scale
    center_nets = weights[:, :2] @ center + weights[:, 2:].sum(axis=1) - threshold
    norms = np.hypot(*gradients.T)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        normals = np.where(norms[:, None] == 0, [1.0, 0.0], gradients / norms[:, None])
        distances = np.clip(np.nan_to_num(-center_nets / norms, nan=extent), -extent, extent)
    tangents = normals[:, ::-1] * [-1, 1]
    normal_offsets = distances[:, None] + extent * np.array([0, 0, 2, 2])
    tangent_offsets = extent * np.array([[-1], [1], [1], [-1]])
    vertices = normal_offsets[..., None] * normals[:, None] + tangent_offsets * tangents[:, None]
    return center + scale * vertices
