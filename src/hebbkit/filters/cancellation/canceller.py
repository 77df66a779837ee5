"""Cancellation of a whole recording, in overlapping segments of bounded size."""

import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from hebbkit import validation
from hebbkit.arrays import FloatArray
from hebbkit.filters.cancellation import resampling
from hebbkit.filters.cancellation.channel import ChannelCanceller, Segment
from hebbkit.filters.cancellation.path import PathEstimate

# Durations at the analysis rate of `ChannelCanceller`.
SEGMENT_SECONDS, OVERLAP_SECONDS, CROSSFADE_SECONDS = 20, 2, 0.25
MARGIN_SECONDS = 0.25  # of reference, beyond the largest delay
MAX_RATE_RATIO = 50
MIN_RELATIVE_OFFSET = 0.1  # a reference's mean is subtracted if it exceeds this times its RMS


class Source(Protocol):
    """A signal of `frame_count` samples in each of `channel_count` channels."""

    sample_rate: float
    frame_count: int
    channel_count: int

    def read(self, start: int, stop: int) -> FloatArray:
        """Return the float64 samples in a range within the signal. `start` never decreases."""


class Canceller:
    """Cleans each channel of a recording of all the channels of a reference.

    Args:
        recording: The signal to clean.
        reference: The source of the interference, at any sample rate.
        suppress: Whether to suppress the residual that the linear filter leaves.
        taps: The filter length, or None to estimate it.
        filter_options: Other arguments of `AdaptiveFilter`. The default rule is "frequency_domain".
    """

    def __init__(
        self,
        recording: Source,
        reference: Source,
        *,
        suppress: bool,
        taps: int | None,
        **filter_options: object,
    ) -> None:
        sample_rate = validation.check_real(recording.sample_rate, "sample_rate", 1e-9, 1e12)
        rate_limits = sample_rate / MAX_RATE_RATIO, sample_rate * MAX_RATE_RATIO
        validation.check_real(reference.sample_rate, "reference_sample_rate", *rate_limits)
        self._recording, self._reference = recording, reference
        self._channels = [
            ChannelCanceller(sample_rate, suppress, taps, filter_options)
            for _ in range(recording.channel_count)
        ]
        self._channels[0].settings.create_algorithm(reference.channel_count)  # validates them

    @property
    def path(self) -> PathEstimate:
        """The estimate so far, for the first channel of those with the most interference."""
        return max((channel.path for channel in self._channels), key=lambda path: path.duration)

    def iter_chunks(self) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Yield consecutive chunks of the recording and of the result, (frames, channels) each."""
        rate, frame_count = self._channels[0].rate, self._recording.frame_count
        length, overlap = SEGMENT_SECONDS * rate, OVERLAP_SECONDS * rate
        fade = np.linspace(0, 1, round(CROSSFADE_SECONDS * rate))[:, None]
        start = position = 0  # of the segment, and of the next sample to yield
        previous_tail = None
        while position < frame_count:
            stop = min(start + length, frame_count)
            end = stop if stop == frame_count else stop - (overlap + len(fade)) // 2
            samples = self._recording.read(start, stop)
            cleaned = self._clean_segment(samples, start, slice(position - start, end - start))
            chunk = cleaned[position - start : end - start]
            if previous_tail is not None:
                chunk[: len(fade)] += (1 - fade) * (previous_tail - chunk[: len(fade)])
            previous_tail = cleaned[end - start :][: len(fade)].copy()
            yield samples[position - start : end - start], chunk
            # The last segment starts early if it would be too short to learn from.
            start, position = min(stop - overlap, frame_count - length // 3), end

    def _clean_segment(self, samples: FloatArray, start: int, used: slice) -> FloatArray:
        first = self._channels[0]
        # Once drift has accumulated, the range of delays that is searched moves with it.
        last_delay = self.path.delays[-1][1] * first.sample_rate if self.path.delays else 0.0
        center = round(
            last_delay - np.clip(last_delay, -0.9 * first.max_delay, 0.9 * first.max_delay)
        )
        margin = first.max_delay + round(MARGIN_SECONDS * first.rate)
        reference, offsets = self._read_reference(
            start - center - margin, len(samples) + 2 * margin
        )
        cleaned = np.empty_like(samples)
        for index, channel in enumerate(self._channels):
            cleaned[:, index] = channel.process(
                Segment(samples[:, index], reference, offsets, start, center, used)
            )
        return cleaned

    def _read_reference(self, start: int, length: int) -> tuple[FloatArray, FloatArray]:
        """Return `Segment.reference`, with zeros outside the signal, and `Segment.offsets`."""
        source = self._reference
        ratio = source.sample_rate / self._recording.sample_rate
        cutoff = min(1.0, 1 / ratio)
        padding = 0 if ratio == 1 else resampling.get_half_width(cutoff)
        limits = math.floor(start * ratio) - padding, math.ceil((start + length) * ratio) + padding
        first, stop = (min(max(limit, 0), source.frame_count) for limit in limits)
        samples = source.read(first, stop)
        offsets: FloatArray = np.zeros(source.channel_count)
        if len(samples):
            means = samples.mean(axis=0)
            offsets = means * (np.abs(means) > MIN_RELATIVE_OFFSET * samples.std(axis=0))
        positions = np.arange(start, start + length) * ratio - first
        return resampling.interpolate_signal(samples - offsets, positions, cutoff), offsets
