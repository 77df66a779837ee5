"""Everything that a page shows of one run, and its encoding as JSON."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from hebbkit.arrays import FloatArray
from hebbkit.plot.charts.chart import Chart, Mark, compute_limits, compute_symlog_ticks

type JsonObject = dict[str, Any]

MAX_CURVE_BUCKETS = 500
SUPERSCRIPT_DIGITS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Explanation:
    """The arithmetic of one frame. Each equation is a chain of terms that are joined by "="."""

    heading: str
    equations: Sequence[Sequence[str]] = ()
    inputs: Sequence[str] = ()  # such as "x = (0, 1)", shown beside the heading


@dataclass(frozen=True)
class StepTable:
    """A table whose row `i` belongs to the frame `row_frames[i]`."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    row_frames: Sequence[int]


@dataclass(frozen=True)
class PointEditor:
    """Draggable handles on a chart, which edit the first two columns of a setting's rows.

    Attributes:
        setting: Key of the setting.
        name: What a row is, such as "sample".
        rows: The setting's current value.
        chart_index: Index of the chart that has the handles.
        handle_count: Number of leading rows that get a handle. None also allows adding and
            removing rows.
        class_count: If positive, the third column is a class below this, which a click cycles.
        is_normalized: Whether the handles stay on the unit circle.
    """

    setting: str
    name: str
    rows: list[list[float]]
    chart_index: int = 0
    handle_count: int | None = None
    class_count: int = 0
    is_normalized: bool = False


@dataclass(frozen=True)
class PatternRow:
    """A row of small images with values in [-1, 1].

    Attributes:
        images: (n_images, height, width), or (n_frames, n_images, height, width).
        captions: For each frame, or once for all frames, a caption for each image.
        setting: Key of the setting that drawing on the images edits, if any.
        highlights: For each frame, the flat index of a pixel to outline, or -1.
        continues_line: Whether the row stands beside the previous one instead of below it.
    """

    title: str
    images: FloatArray
    captions: Sequence[Sequence[str]] = ()
    setting: str = ""
    highlights: Sequence[int] = ()
    continues_line: bool = False
    is_large: bool = False


@dataclass(frozen=True)
class Scene:
    """A run as a sequence of frames.

    Attributes:
        steps: The step number of each frame.
        charts: The first is the main view, unless there are `patterns`.
        explain_frame: Returns a frame's arithmetic. The lab calls it only for frames that it shows.
        notes: Sentences on how the run went.
        has_warning: Whether the notes report a failure, such as divergence.
        unused_settings: Keys of the controls that had no effect on this run.
    """

    steps: Sequence[int]
    charts: Sequence[Chart]
    table: StepTable
    explain_frame: Callable[[int], Explanation]
    notes: Sequence[str] = ()
    has_warning: bool = False
    patterns: Sequence[PatternRow] = ()
    editors: Sequence[PointEditor] = ()
    unused_settings: Sequence[str] = ()


def encode_scene(scene: Scene) -> JsonObject:
    """Return `scene` as JSON-compatible values, without its explanations."""
    return {
        "steps": list(scene.steps),
        "charts": [encode_chart(chart) for chart in scene.charts],
        "table": vars(scene.table),
        "notes": scene.notes,
        "has_warning": scene.has_warning,
        "patterns": [vars(row) | {"images": _encode_array(row.images)} for row in scene.patterns],
        "editors": [vars(editor) for editor in scene.editors],
        "unused_settings": scene.unused_settings,
    }


def encode_explanation(scene: Scene, frame: int) -> JsonObject:
    """Return the arithmetic of `frame` as JSON-compatible values."""
    return asdict(scene.explain_frame(frame))


def encode_chart(chart: Chart) -> JsonObject:
    """Return `chart` as JSON-compatible values, with explicit limits and a linear y axis.

    Bokeh has no symmetric logarithmic scale, so such values are transformed and get fixed ticks.
    """
    vertices = [
        _downsample_curve(mark) if chart.limits is None else mark.vertices for mark in chart.marks
    ]
    y_ticks = None
    if chart.is_symlog:
        vertices = [np.stack([v[..., 0], _apply_symlog(v[..., 1])], axis=-1) for v in vertices]
        ticks = compute_symlog_ticks(chart)
        y_ticks = list(zip(_apply_symlog(ticks).tolist(), map(_format_power, ticks), strict=True))
    limits = _fit_time_limits(vertices) if chart.limits is None else chart.limits
    return vars(chart) | {
        "marks": [
            vars(mark)
            | {
                "vertices": _encode_array(mark_vertices),
                "visible_counts": _to_list(mark.visible_counts),
            }
            for mark, mark_vertices in zip(chart.marks, vertices, strict=True)
        ],
        "limits": limits.tolist(),
        "has_integer_x": chart.limits is None,
        "y_ticks": y_ticks,
        "cursor": _to_list(chart.cursor),
    }


def _to_list(values: np.ndarray | None) -> list[float] | None:
    return None if values is None else values.tolist()


def _encode_array(values: np.ndarray) -> JsonObject:
    """Encode as base64 of little-endian float64, which is fast and preserves NaN."""
    data = base64.b64encode(np.asarray(values, "<f8").tobytes()).decode()
    return {"shape": values.shape, "data": data}


def _downsample_curve(mark: Mark) -> FloatArray:
    """Keep the ends of a long static curve, and the minimum and maximum of each bucket."""
    vertices = mark.vertices
    is_static = vertices.ndim == 2 and mark.visible_counts is None
    if not is_static or len(vertices) <= 2 * MAX_CURVE_BUCKETS:
        return vertices
    bucket_size = -(-len(vertices) // MAX_CURVE_BUCKETS)
    values = np.pad(vertices[:, 1], (0, -len(vertices) % bucket_size), mode="edge")
    buckets = values.reshape(-1, bucket_size)
    starts = bucket_size * np.arange(len(buckets))
    extrema = [starts + buckets.argmin(axis=1), starts + buckets.argmax(axis=1)]
    return vertices[np.union1d(extrema, [0, len(vertices) - 1])]


def _fit_time_limits(vertices: list[FloatArray]) -> FloatArray:
    """Return limits around all vertices and y = 0."""
    points = np.nan_to_num(np.concatenate([array.reshape(-1, 2) for array in vertices]))
    return compute_limits(np.vstack([points, [points[0, 0], 0]]), margin=0.04)


def _apply_symlog(values: FloatArray) -> FloatArray:
    return np.sign(values) * np.log10(1 + np.abs(values))


def _format_power(value: float) -> str:
    if not value:
        return "0"
    exponent = f"{np.log10(abs(value)):.0f}".translate(SUPERSCRIPT_DIGITS)
    return f"{'−' if value < 0 else ''}10{exponent}"
