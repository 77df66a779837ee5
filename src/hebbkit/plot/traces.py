"""Plots of a trace. `plot.charts` computes their contents."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib import pyplot
from matplotlib.animation import FuncAnimation
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hebbkit.errors import InputError
from hebbkit.io.atomic import PathLike, write_atomically
from hebbkit.plot.charts import curves
from hebbkit.plot.charts.chart import Chart
from hebbkit.plot.charts.plane import create_plane_chart, has_plane_chart
from hebbkit.plot.charts.surface import create_surface_chart
from hebbkit.plot.charts.trajectory import Trajectory
from hebbkit.plot.rendering import draw_chart
from hebbkit.plot.style import get_or_create_axes, new_figure, save_figure
from hebbkit.tracing.trace import Trace

MAX_ANIMATION_FRAMES = 60
PLANE_SIZE = (5.4, 5.8)  # in inches
SLIDE_SIZE, SLIDE_DPI, SLIDE_FONT_SIZE = (40 / 3, 7.5), 144, 16  # 1920 × 1080 pixels


def weights(trace: Trace, ax: Axes | None = None) -> Axes:
    """Draw each weight against the step. Biases are dashed.

    Args:
        trace: The result of `Layer.trace`.
        ax: The Axes to draw on and return. By default, new ones.
    """
    chart = curves.create_weight_chart(Trajectory.from_trace(trace))
    return draw_chart(chart, get_or_create_axes(ax))


def learning_curve(model: object, ax: Axes | None = None) -> Axes:
    """Draw the error in each epoch, or in each step of a trace of one epoch.

    A trace without targets has no error, so its curve is ‖Δw‖.

    Args:
        model: A trace, or a fitted estimator.
        ax: The Axes to draw on and return. By default, new ones.

    Raises:
        InputError: `model` is neither of those.
    """
    if isinstance(model, Trace):
        chart = curves.create_learning_chart(Trajectory.from_trace(model))
    elif history := getattr(model, "history_", None):
        chart = curves.create_history_chart(history)
    else:
        reason = f"expected a trace or a fitted model, got {type(model).__name__} without history_"
        raise InputError(reason, parameter="model")
    return draw_chart(chart, get_or_create_axes(ax))


def boundary(trace: Trace, ax: Axes | None = None, *, step: int | None = None) -> Axes:
    """Draw the samples of a layer with two inputs, and each unit's line net = 0.

    Earlier lines are faint, and a single unit's positive side is shaded. Widrow-Hoff with two
    target values divides the plane halfway between them. A layer that does not divide the plane
    is drawn as its `error_surface` (regression), its mesh (a map) or its weight vectors.

    Args:
        trace: The result of `Layer.trace`.
        ax: The Axes to draw on and return. By default, new ones.
        step: The step after which to draw the weights. The default is the last.

    Raises:
        InputError: The layer does not have two inputs, or `step` was not recorded.
    """
    chart = _create_step_chart(create_plane_chart, trace, step)
    return draw_chart(chart, get_or_create_axes(ax, size=PLANE_SIZE))


def error_surface(trace: Trace, ax: Axes | None = None, *, step: int | None = None) -> Axes:
    """Draw contours of a linear unit's mean squared error, and the path of its weights.

    Args:
        trace: A run of a rule such as `widrow_hoff`, with two inputs, or one input and a bias.
            With two inputs and a bias, each point shows the error at its optimal bias.
        ax: The Axes to draw on and return. By default, new ones.
        step: The step at which the path ends. The default is the last.

    Raises:
        InputError: The trace has no such surface, or `step` was not recorded.
    """
    chart = _create_step_chart(create_surface_chart, trace, step)
    return draw_chart(chart, get_or_create_axes(ax, size=PLANE_SIZE))


def moving_boundary(trace: Trace, ax: Axes | None = None) -> FuncAnimation:
    """Return an animation of `boundary`, with at most 60 evenly spaced steps.

    Args:
        trace: The result of `Layer.trace`.
        ax: The Axes to draw on. By default, new ones.
    """
    trajectory = Trajectory.from_trace(trace, MAX_ANIMATION_FRAMES)
    chart = create_plane_chart(trajectory)
    axes = get_or_create_axes(ax, size=PLANE_SIZE)

    def draw_step(step: int) -> list[Artist]:
        frame = int(np.searchsorted(trajectory.frame_steps, step))
        title = f"{chart.title} after step {step}"
        unit_weights, *other_units = trajectory.weights[trajectory.frames[frame]]
        if not other_units:  # the numbers explain a boundary that is outside the limits
            values, input_count = [f"{value:z.3g}" for value in unit_weights], len(trace.names)
            title += f"\nw = ({', '.join(values[:input_count])})"
            title += "".join(f", bias = {value}" for value in values[input_count:])
        axes.clear()
        draw_chart(replace(chart, title=title), axes, frame)
        return []

    steps = trajectory.frame_steps.tolist()
    return FuncAnimation(axes.figure, draw_step, steps, list, interval=400)  # type: ignore[arg-type]


def trace_overview(trace: Trace) -> Figure:
    """Return a 16:9 slide of `weights`, `learning_curve` and, if it applies, `boundary`."""
    trajectory = Trajectory.from_trace(trace)
    charts = [curves.create_weight_chart(trajectory), curves.create_learning_chart(trajectory)]
    if has_plane_chart(trace):
        charts.append(_create_step_chart(create_plane_chart, trace, None))
    figure = pyplot.figure(figsize=SLIDE_SIZE, layout="constrained")
    figure.get_layout_engine().set(w_pad=0.15, h_pad=0.12)  # type: ignore[union-attr, call-arg]
    cells = figure.add_gridspec(2, len(charts) - 1)
    for chart, cell in zip(charts, [cells[0, -1], cells[1, -1], cells[:, 0]], strict=False):
        ax = figure.add_subplot(cell)
        ax.spines[["top", "right"]].set_visible(False)
        draw_chart(chart, ax, font_size=SLIDE_FONT_SIZE)
    return figure


def save_trace(trace: Trace, path: PathLike) -> None:
    """Write `moving_boundary` to a .gif file, or `trace_overview` to any other image file."""
    if Path(path).suffix.lower() != ".gif":
        save_figure(trace_overview(trace), path, dpi=SLIDE_DPI)
        return
    figure, ax = new_figure(size=PLANE_SIZE)
    try:
        with write_atomically(path) as temporary_path:
            moving_boundary(trace, ax).save(temporary_path, writer="pillow", dpi=120)
    finally:
        pyplot.close(figure)


def _create_step_chart(
    create_chart: Callable[[Trajectory], Chart], trace: Trace, step: int | None
) -> Chart:
    """Return a chart whose only frame is `step`, or the last step."""
    step = int(trace.step[-1]) if step is None else step
    trajectory = Trajectory.from_trace(trace, step=step)
    if not len(trajectory.frames):
        first, last = trajectory.steps[[0, -1]]
        reason = f"the trace has no step {step}: it runs from {first} to {last}"
        raise InputError(reason, parameter="step")
    chart = create_chart(trajectory)
    return replace(chart, title=f"{chart.title} after step {step}")
