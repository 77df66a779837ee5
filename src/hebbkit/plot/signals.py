"""Plots of signals, and of the filters that clean them."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from hebbkit.plot.style import apply_fallback_fonts, escape_text, get_or_create_axes, new_figure
lazy from hebbkit.filters.cancellation.path import PathEstimate
lazy from hebbkit.filters.cancellation.summary import CancellationSummary

LEVEL_RANGE_DB = 100  # silence is drawn this far below the highest level
SPECTROGRAM_RANGE_DB = 80
MAX_MARKED_TAPS = 64


def signal_levels(
    times: ArrayLike, powers: Mapping[str, ArrayLike], ax: Axes | None = None
) -> Axes:
    """Plot the power of signals over time, in dB.

    Args:
        times: In seconds, (n_times,).
        powers: Each signal's mean square at those times, by its label.
        ax: The Axes to draw on. By default, those of a new figure.
    """
    ax = get_or_create_axes(ax)
    levels = _convert_to_decibels(np.array(list(powers.values())), LEVEL_RANGE_DB)
    for label, level in zip(powers, levels, strict=True):
        ax.plot(times, level, linewidth=1, label=escape_text(label))
    ax.set(xlabel="time (s)", ylabel="level (dB)")
    ax.legend(
        loc="lower right", bbox_to_anchor=(1, 1), ncols=len(powers), frameon=False, borderaxespad=0
    )
    return apply_fallback_fonts(ax)


def impulse_response(
    weights: ArrayLike,
    sample_rate: float | None = None,
    ax: Axes | None = None,
    *,
    first_tap_delay: float = 0.0,
) -> Axes:
    """Plot a filter's weights against their delay, with one line for each reference channel.

    Args:
        weights: (taps,) or (n_channels, taps).
        sample_rate: In Hz. Without it, delays are in samples.
        ax: The Axes to draw on. By default, those of a new figure.
        first_tap_delay: In seconds, or in samples without `sample_rate`.
    """
    ax = get_or_create_axes(ax)
    responses = np.atleast_2d(np.asarray(weights))
    delays = first_tap_delay + np.arange(responses.shape[1]) / (sample_rate or 1)
    marker = "." if len(delays) <= MAX_MARKED_TAPS else None
    lines = ax.plot(delays * (1000 if sample_rate else 1), responses.T, linewidth=1, marker=marker)
    if len(lines) > 1:
        ax.legend(lines, [f"reference {index + 1}" for index in range(len(lines))], frameon=False)
    ax.set(xlabel="delay (ms)" if sample_rate else "delay (samples)", ylabel="weight")
    return apply_fallback_fonts(ax)


def cancellation(
    times: ArrayLike, powers: Mapping[str, ArrayLike], weights: ArrayLike, sample_rate: float
) -> Figure:
    """Return a figure of `signal_levels` above `impulse_response`, which take these arguments."""
    figure, (level_ax, response_ax) = new_figure(2, size=(8, 5), height_ratios=(3, 2))
    signal_levels(times, powers, level_ax).set_title("Levels", loc="left")
    impulse_response(weights, sample_rate, response_ax).set_title("Impulse response", loc="left")
    return figure


def draw_cancellation_report(summary: CancellationSummary, path: PathEstimate) -> Figure:
    """Return the figure of `hebbkit cancel --plot`. Without a filter, it omits the last row."""
    heights = (3, 2, 2) if path.weights.size else (3, 2)
    figure, axes = new_figure(len(heights), 2, size=(11, 1 + sum(heights)), height_ratios=heights)
    duration, nyquist = summary.frame_count / summary.sample_rate, summary.sample_rate / 2
    levels = _convert_to_decibels(summary.spectrograms, SPECTROGRAM_RANGE_DB)
    for ax, title, level in zip(axes[0], ("Before", "After"), levels, strict=True):
        image = ax.imshow(
            level.T,
            cmap="magma",
            origin="lower",
            aspect="auto",
            extent=(0, duration, 0, nyquist),
            vmin=levels.max() - SPECTROGRAM_RANGE_DB,
            vmax=levels.max(),
        )
        ax.set(xlabel="time (s)", ylabel="frequency (Hz)")
        ax.set_title(title, loc="left")
    figure.colorbar(image, ax=axes[0, 1], label="power (dB)")

    axes[1, 1].remove()
    level_ax = axes[1, 0]
    level_ax.set_subplotspec(level_ax.get_gridspec()[1, :])
    powers = dict(zip(("before", "after"), summary.powers, strict=True))
    signal_levels(summary.times, powers, level_ax).set_title("Levels", loc="left")
    level_ax.set_xlim(0, duration)
    if path.weights.size:
        _draw_delay(path, axes[2, 0]).set_xlim(0, duration)
        impulse_response(
            path.weights, summary.sample_rate, axes[2, 1], first_tap_delay=path.first_tap_delay
        ).set_title("Impulse response at the end", loc="left")
    return figure


def _draw_delay(path: PathEstimate, ax: Axes) -> Axes:
    delays = 1000 * np.ravel(path.delays)
    padding = max(0.1 * np.ptp(delays), 0.5)
    ax.plot(np.ravel(path.times), delays)
    ax.set(xlabel="time (s)", ylabel="delay (ms)")
    ax.set_ylim(delays.min() - padding, delays.max() + padding)
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set_title("Delay", loc="left")
    return ax


def _convert_to_decibels(powers: np.ndarray, range_db: float) -> np.ndarray:
    floor = (powers.max() or 1.0) * 10 ** (-range_db / 10)
    return 10 * np.log10(np.maximum(powers, floor))
