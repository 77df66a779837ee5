"""Charts of a linear unit's regression: its error surface and its fitted line."""

import contourpy
import numpy as np

from hebbkit.arrays import FloatArray
from hebbkit.errors import InputError
from hebbkit.plot.charts.chart import (
    FOREGROUND_COLOR,
    Chart,
    Mark,
    clip_vertices,
    compute_half_planes,
    compute_limits,
)
from hebbkit.plot.charts.trajectory import Trajectory
from hebbkit.plot.style import PALETTE
from hebbkit.tracing.trace import Trace

GRID_SIZE = 121
CONTOUR_COUNT = 12


def has_error_surface(trace: Trace) -> bool:
    """Return whether the units fit their nets to targets, with two parameters to draw."""
    config, input_count = trace.config, len(trace.names)
    signals = config.rule.used_signals
    is_linear = "net" in signals or ("y" in signals and config.activation.name == "linear")
    has_two_parameters = input_count == 2 or (input_count == 1 and trace.bias is not None)
    return trace.target is not None and "target" in signals and is_linear and has_two_parameters


def is_regression(trace: Trace) -> bool:
    """Return whether there is an error surface, and the targets are not two classes in a plane."""
    if trace.point_targets is None or not has_error_surface(trace):
        return False
    return len(trace.names) == 1 or len(np.unique(trace.point_targets)) > 2


def create_surface_chart(trajectory: Trajectory) -> Chart:
    """Return contours of the first unit's mean squared error, and the path of its weights.

    With two inputs and a bias, each point shows the error at the optimal bias for its weights.

    Raises:
        InputError: The trace has no error surface.
    """
    trace = trajectory.trace
    if trajectory.targets is None or not has_error_surface(trace):
        raise InputError(
            "an error surface needs a rule that fits the net to targets, such as widrow_hoff, "
            "and two inputs, or one input and a bias"
        )
    design, targets = trajectory.samples.astype(float), trajectory.targets[:, 0].astype(float)
    title = "Error surface" + " of unit 1" * (trajectory.weights.shape[1] > 1)
    if design.shape[1] == 1:
        design = np.column_stack([design, np.ones(len(design))])
    elif trace.bias is not None:
        design, targets = design - design.mean(axis=0), targets - targets.mean()
        title += " (optimal bias)"

    path = trajectory.weights[:, 0, :2]
    start = np.nan_to_num(path[0])
    minimum = start + np.linalg.lstsq(design, targets - design @ start)[0]  # the nearest minimum
    radius = np.abs(minimum - start).max() or 1.0
    nearby = path[np.abs(path - minimum).max(axis=1) <= 3 * radius]
    corners = minimum + 0.4 * radius * np.array([[-1], [1]])
    limits = compute_limits(np.vstack([nearby, corners]), margin=0.15)

    position = clip_vertices(path[trajectory.frames, None], limits)
    marks = [
        *_create_contours(design, minimum, limits),
        Mark("points", minimum[None], FOREGROUND_COLOR, "least squares", 15, marker="star"),
        trajectory.create_path(path, limits, PALETTE[1]),
        Mark("points", position, PALETTE[1], "weights", 10),
    ]
    labels = [*(f"w({name})" for name in trace.names), "bias"]
    return Chart(title, labels[0], labels[1], marks, limits, has_equal_axes=True)


def create_fit_chart(trajectory: Trajectory, limits: FloatArray | None = None) -> Chart:
    """Return the samples of a unit with one input against their targets, and its net as a line."""
    trace = trajectory.trace
    assert trajectory.targets is not None and trace.target is not None
    points = np.column_stack([trajectory.samples, trajectory.targets[:, 0]])
    limits = compute_limits(points, margin=0.2) if limits is None else limits
    coefficients = np.insert(trajectory.weights[trajectory.frames, 0], 1, -1, axis=1)
    line = compute_half_planes(coefficients, 0, limits)[:, :2]  # w·x − target + bias = 0
    current_targets = trace.target[np.searchsorted(trace.step, trajectory.frame_steps), 0]
    current = np.column_stack([trajectory.current_samples, current_targets])
    marks = [
        Mark("line", line, PALETTE[1], "net", 2.5),
        Mark("points", points, PALETTE[0], "samples", 10 if len(points) < 50 else 5),
        Mark("points", current[:, None], size=20, is_hollow=True),
    ]
    return Chart("Fitted line", trace.names[0], "target", marks, limits)


def _create_contours(design: FloatArray, minimum: FloatArray, limits: FloatArray) -> list[Mark]:
    """Return level sets of the excess error, at equal steps of its square root."""
    correlation = design.T @ design / len(design)

    def compute_excess(points: FloatArray) -> FloatArray:
        offsets = points - minimum
        return np.sqrt(np.maximum(np.sum(offsets @ correlation * offsets, axis=-1), 0))

    # The grid extends beyond `limits`, which a backend widens to get equal axes.
    offsets = np.linspace(-1.3, 1.3, GRID_SIZE) * np.ptp(limits, axis=0).max()
    x, y = limits.mean(axis=0)[:, None] + offsets
    excess = compute_excess(np.stack(np.meshgrid(x, y), axis=-1))
    generator = contourpy.contour_generator(x, y, excess, line_type="ChunkCombinedNan")
    max_level = compute_excess(np.stack(np.meshgrid(*limits.T), axis=-1)).max()
    marks = []
    for index in range(1, CONTOUR_COUNT + 1):
        vertices = generator.lines(float(1.2 * max_level * index / CONTOUR_COUNT))[0][0]
        alpha = 0.75 - 0.5 * index / CONTOUR_COUNT
        vertices = np.empty((0, 2)) if vertices is None else vertices
        marks.append(Mark("line", np.asarray(vertices), PALETTE[0], size=1.1, alpha=alpha))
    return marks
