"""Levels and spectrograms before and after cancellation, accumulated in bounded memory."""

import math

import numpy as np

from hebbkit.arrays import FloatArray
from hebbkit.filters.algorithms.partitioned import compute_power
from hebbkit.filters.cancellation.stft import compute_stft

MAX_INTERVALS = 1000
MIN_INTERVAL_SECONDS = 0.02
MIN_HOP_LENGTH, MAX_HOP_LENGTH = 16, 256
ENERGY_FLOOR = 1e-300


class CancellationSummary:
    """Sums over at most `MAX_INTERVALS` equal intervals of a recording.

    Attributes:
        energies: (2, interval_count), before and after, averaged over the channels.
    """

    def __init__(self, frame_count: int, sample_rate: float, *, has_spectrograms: bool) -> None:
        self.frame_count, self.sample_rate = frame_count, sample_rate
        self._interval_length = max(
            math.ceil(frame_count / MAX_INTERVALS), math.ceil(MIN_INTERVAL_SECONDS * sample_rate)
        )
        self._boundaries = np.r_[: frame_count : self._interval_length, frame_count]
        self.energies = np.zeros((2, len(self._boundaries) - 1))
        hop_length = min(max(math.isqrt(frame_count), MIN_HOP_LENGTH), MAX_HOP_LENGTH)
        self._hop_length = hop_length
        self._column_length = hop_length * math.ceil(frame_count / hop_length / MAX_INTERVALS)
        column_count = math.ceil(frame_count / self._column_length) if has_spectrograms else 0
        self._power_sums = np.zeros((2, column_count, hop_length + 1))
        self._spectrum_counts = np.zeros(column_count)
        self._position = 0

    def add(self, before: FloatArray, after: FloatArray) -> None:
        """Add the next chunk of both signals, (frame_count, channel_count) each."""
        indices = np.arange(self._position, self._position + len(before))
        self._position += len(before)
        hop_length = self._hop_length
        intervals, columns = (
            indices // self._interval_length,
            indices[::hop_length] // self._column_length,
        )
        for chunk, energies, power_sums in zip(
            (before, after), self.energies, self._power_sums, strict=True
        ):
            energies += np.bincount(intervals, (chunk**2).mean(axis=1), len(energies))
            for channel in chunk.T if len(power_sums) else ():
                scale = np.abs(channel).max() or 1.0
                power = compute_power(compute_stft(channel - channel.mean(), hop_length, scale))
                np.add.at(power_sums, columns, power[: len(columns)].astype(float) * scale**2)
        if len(self._spectrum_counts):
            np.add.at(self._spectrum_counts, columns, before.shape[1] * hop_length)

    @property
    def times(self) -> FloatArray:
        """The middle of each interval, in seconds."""
        return (self._boundaries[:-1] + self._boundaries[1:]) / (2 * self.sample_rate)

    @property
    def powers(self) -> FloatArray:
        return self.energies / np.diff(self._boundaries)

    @property
    def spectrograms(self) -> FloatArray:
        """The mean power, (2, column_count, bin_count). Empty unless `has_spectrograms`."""
        return self._power_sums / np.maximum(self._spectrum_counts, 1)[:, None]

    def compute_reductions(self) -> tuple[float, float, float]:
        """Return the reduction in dB: overall, in the second half and in the best tenth.

        The near-end signal stays, so only its pauses show how far the interference has fallen.
        """
        energies, interval_count = self.energies + ENERGY_FLOOR, self.energies.shape[1]
        best_tenth = (np.log(energies[1]) - np.log(energies[0])).argsort()
        selections = (
            slice(None),
            slice(interval_count // 2, None),
            best_tenth[: math.ceil(interval_count / 10)],
        )
        overall, late, best = (
            -10 * float(np.diff(np.log10(energies[:, selection].sum(axis=1)))[0]) + 0.0
            for selection in selections
        )
        return overall, late, best
