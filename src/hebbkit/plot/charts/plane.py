"""Charts of a layer with two inputs, in the plane of its samples."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from typing import get_args

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Normalize, to_hex

from hebbkit.activations.grid import Grid
from hebbkit.arrays import FloatArray
from hebbkit.errors import InputError
from hebbkit.plot.charts.chart import (
    FOREGROUND_COLOR,
    MUTED_COLOR,
    Chart,
    Mark,
    Marker,
    clip_vertices,
    compute_half_planes,
    compute_limits,
    join_segments,
    select_indices,
)
from hebbkit.plot.charts.surface import create_surface_chart, is_regression
from hebbkit.plot.charts.trajectory import Trajectory
from hebbkit.plot.style import PALETTE
from hebbkit.tracing.trace import Trace

MAX_EARLIER_BOUNDARIES = 20
MAX_PATHS = 24  # more units are drawn without their paths
CLASS_MARKERS: tuple[Marker, ...] = get_args(Marker.__value__)
_ANGLES = np.linspace(0, 2 * np.pi, 121)
UNIT_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def has_plane_chart(trace: Trace) -> bool:
    """Return whether `create_plane_chart` accepts the trace."""
    return len(trace.names) == 2 or is_regression(trace)


def create_plane_chart(trajectory: Trajectory, limits: FloatArray | None = None) -> Chart:
    """Return the view that suits the rule: an error surface, a mesh, boundaries or weight vectors.

    Args:
        trajectory: The run.
        limits: The limits of a chart of the samples. By default, they are fitted.

    Raises:
        InputError: The layer does not have two inputs.
    """
    trace, activation = trajectory.trace, trajectory.trace.config.activation
    if not has_plane_chart(trace):
        raise InputError(f"a boundary can be drawn for two inputs, not for {len(trace.names)}")
    if is_regression(trace):
        return create_surface_chart(trajectory)
    if grid := _get_grid(trace):
        return create_mesh_chart(trajectory, grid, limits)
    if not activation.match and (trace.target is not None or activation.is_threshold):
        return create_boundary_chart(trajectory, limits)
    return create_vector_chart(trajectory, limits)


def create_boundary_chart(trajectory: Trajectory, limits: FloatArray | None = None) -> Chart:
    """Return each unit's decision boundary, with its earlier positions faint."""
    limits = compute_limits(trajectory.samples, margin=0.4) if limits is None else limits
    threshold, unit_count = _get_decision_threshold(trajectory), trajectory.weights.shape[1]
    marks = []
    for unit, color in zip(range(unit_count), get_unit_colors(unit_count), strict=True):
        weights = trajectory.weights[:, unit]
        half_planes = compute_half_planes(weights[trajectory.frames], threshold, limits)
        if unit_count == 1:
            marks.append(Mark("area", half_planes, PALETTE[1], alpha=0.1))
        changes = np.flatnonzero((np.diff(weights, axis=0) != 0).any(axis=1))
        earlier = changes[select_indices(len(changes), MAX_EARLIER_BOUNDARIES)]
        lines = join_segments(compute_half_planes(weights[earlier], threshold, limits)[:, :2])
        counts = 3 * np.searchsorted(earlier, trajectory.frames)
        marks.append(Mark("line", lines, color, size=0.8, alpha=0.18, visible_counts=counts))
        marks.append(Mark("line", half_planes[:, :2], color, size=2.5))
    marks += create_sample_marks(trajectory)
    return _create_chart("Boundary", trajectory, marks, limits)


def create_vector_chart(
    trajectory: Trajectory,
    limits: FloatArray | None = None,
    unit_colors: Sequence[str] | None = None,
) -> Chart:
    """Return each unit's weight vector and its path. Directions are shown on the unit circle."""
    config, weights = trajectory.trace.config, trajectory.weights[:, :, :2]
    is_direction = config.activation.match != "nearest"
    has_circle = (
        config.normalize_weights
        or config.normalize_inputs
        or _has_unit_norm(trajectory.samples)
        or (is_direction and _has_unit_norm(weights[-1]))
    )
    if limits is None:
        extra_points = [np.zeros((int(is_direction), 2)), UNIT_CIRCLE[: None if has_circle else 0]]
        limits = _fit_limits(np.vstack([trajectory.samples, *extra_points]), weights)
    marks = [Mark("line", UNIT_CIRCLE, MUTED_COLOR, size=1.2, is_dashed=True)] * has_circle
    marks += create_sample_marks(trajectory)
    unit_colors = unit_colors or get_unit_colors(weights.shape[1])
    positions = clip_vertices(weights[trajectory.frames], limits)
    if weights.shape[1] > MAX_PATHS:
        marks.append(Mark("points", positions, unit_colors, size=10, marker="star"))
    for unit, color in enumerate(unit_colors if weights.shape[1] <= MAX_PATHS else ()):
        marks.append(trajectory.create_path(weights[:, unit], limits, color))
        if is_direction:
            marks.append(Mark("arrows", positions[:, [unit]], color, size=2.5))
        else:
            marks.append(Mark("points", positions[:, [unit]], color, size=22, marker="star"))
    return _create_chart("Weights", trajectory, marks, limits, has_circle)


def create_mesh_chart(
    trajectory: Trajectory, grid: Grid, limits: FloatArray | None = None
) -> Chart:
    """Return a map's prototypes, with a line between each pair of neighbors on `grid`."""
    weights = trajectory.weights[:, :, :2]
    limits = _fit_limits(trajectory.samples, weights) if limits is None else limits
    positions = clip_vertices(weights[trajectory.frames], limits)
    edges = np.column_stack(grid.list_edges())
    marks = [
        *create_sample_marks(trajectory),
        Mark("line", join_segments(positions[:, edges[edges[:, 0] < edges[:, 1]]]), PALETTE[0]),
        Mark("points", positions, PALETTE[0], size=8 if grid.size <= 150 else 3),
    ]
    return _create_chart("Map", trajectory, marks, limits)


def create_sample_marks(trajectory: Trajectory) -> list[Mark]:
    """Return the samples, styled by their targets, and a ring around the current one."""
    samples, targets = trajectory.samples, trajectory.targets
    size = 12 if len(samples) < 20 else 9 if len(samples) < 100 else 5
    current = Mark("points", trajectory.current_samples[:, None], size=size + 11, is_hollow=True)
    if targets is None:
        return [Mark("points", samples, MUTED_COLOR, size=size), current]
    classes = np.unique(targets, axis=0)
    if len(classes) > len(CLASS_MARKERS):
        colors = [to_hex(color) for color in colormaps["cividis"](Normalize()(targets[:, 0]))]
        return [Mark("points", samples, colors, size=size), current]
    if classes.shape[1] == 1 and np.isin(classes, range(len(CLASS_MARKERS))).all():
        classes = np.arange(float(len(CLASS_MARKERS)))[:, None]  # a class index selects its style
    marks = []
    for target, color, marker in zip(classes, PALETTE, CLASS_MARKERS, strict=False):
        label = "target " + ", ".join(f"{value:g}" for value in target)
        if len(members := samples[(targets == target).all(axis=1)]):
            marks.append(Mark("points", members, color, label, size, marker=marker))
    return [*marks, current]


def _create_chart(
    title: str,
    trajectory: Trajectory,
    marks: list[Mark],
    limits: FloatArray,
    has_equal_axes: bool = False,
) -> Chart:
    """Equal axes are also used if the two inputs have similar ranges."""
    (x_label, y_label, *_), spans = [*trajectory.trace.names, "", ""], np.ptp(limits, axis=0)
    has_equal_axes = has_equal_axes or bool(spans.max() < 3 * spans.min())
    return Chart(title, x_label, y_label, marks, limits, has_equal_axes)


def _get_grid(trace: Trace) -> Grid | None:
    """Return the grid of a `Neighborhood` activation, without wrap-around edges."""
    grid = trace.config.activation.grid
    return grid and replace(grid, toroidal=False)


def get_unit_colors(unit_count: int) -> list[str]:
    """Return the color of each unit."""
    colors = cycle(PALETTE if unit_count > 1 else [FOREGROUND_COLOR])
    return [next(colors) for _ in range(unit_count)]


def _has_unit_norm(vectors: FloatArray) -> bool:
    return bool(np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=0.1))


def _fit_limits(points: FloatArray, weights: FloatArray) -> FloatArray:
    """Return limits around `points` and the weights, omitting those far from `points`."""
    positions = weights.reshape(-1, 2)
    max_magnitude = 3 * max(np.abs(points).max(), 1)
    nearby = positions[np.abs(positions).max(axis=1) <= max_magnitude]
    return compute_limits(np.vstack([points, nearby]), margin=0.12)


def _get_decision_threshold(trajectory: Trajectory) -> float:
    """Return the net that separates the classes: 0, or halfway if the net fits two targets."""
    fits_net = {"target", "net"} <= trajectory.trace.config.rule.used_signals
    if trajectory.targets is None or not fits_net:
        return 0.0
    values = np.unique(trajectory.targets)
    return float(values.mean()) if len(values) == 2 else 0.0
