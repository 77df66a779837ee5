"""Band-limited interpolation at arbitrary positions, for clock drift and rate conversion."""

import math
from functools import lru_cache

import numpy as np

from hebbkit.arrays import FloatArray
from hebbkit.jit.compiler import compile_kernel

ZERO_CROSSINGS = 32  # of the sinc, on each side
KAISER_BETA = 9.0  # for a stopband of −90 dB
PHASE_COUNT = 256  # tabulated positions between two samples


def get_half_width(cutoff: float) -> int:
    """Return how many samples on each side of a position `interpolate_signal` reads."""
    return math.ceil(ZERO_CROSSINGS / cutoff)


def interpolate_signal(
    signal: FloatArray, positions: FloatArray, cutoff: float = 1.0
) -> FloatArray:
    """Evaluate a signal between its samples. It is zero outside its range.

    Args:
        signal: (sample_count, channel_count).
        positions: Fractional indices, (position_count,).
        cutoff: The bandwidth to keep, as a fraction of the signal's Nyquist frequency.

    Returns:
        (position_count, channel_count). With `cutoff` = 1, integer positions are copied exactly.
    """
    table = _tabulate_sinc(cutoff)
    output = np.zeros((signal.shape[1], len(positions)))
    for channel, channel_output in zip(signal.T, output, strict=True):
        padded = np.pad(channel, table.shape[1])
        compile_kernel(apply_polyphase_filter)(padded, positions, table, cutoff, channel_output)
    return np.ascontiguousarray(output.T)


@lru_cache(maxsize=4)
def _tabulate_sinc(cutoff: float) -> FloatArray:
    half_width = get_half_width(cutoff)
    offsets = (
        np.arange(1 - half_width, half_width + 1) - np.linspace(0, 1, PHASE_COUNT + 1)[:, None]
    )
    window = np.i0(KAISER_BETA * np.sqrt(np.maximum(1 - (offsets / half_width) ** 2, 0)))
    table = window * np.sinc(cutoff * offsets)
    return table / table.sum(axis=1, keepdims=True)


def apply_polyphase_filter(
    padded: FloatArray, positions: FloatArray, table: FloatArray, cutoff: float, output: FloatArray
) -> None:
    """Fill `output` from a signal that is padded with `table.shape[1]` zeros on each side."""
    width = table.shape[1]
    for t in range(len(positions)):
        index = math.floor(positions[t])
        start, phase = index + width // 2 + 1, (positions[t] - index) * PHASE_COUNT
        if start < 0 or start + width > len(padded):
            continue
        if phase == 0 and cutoff == 1:
            output[t] = padded[index + width]
            continue
        row = min(int(phase), PHASE_COUNT - 1)
        window, lower, upper = padded[start : start + width], table[row], table[row + 1]
        lower_sum = upper_sum = 0.0
        for i in range(width):
            lower_sum += lower[i] * window[i]
            upper_sum += upper[i] * window[i]
        output[t] = lower_sum + (phase - row) * (upper_sum - lower_sum)
