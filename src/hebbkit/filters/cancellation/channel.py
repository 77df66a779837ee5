"""Cancellation in one channel of the recording, one segment at a time."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hebbkit.arrays import FloatArray
from hebbkit.filters.cancellation import resampling
from hebbkit.filters.cancellation.alignment import Alignment, DelayMap, estimate_alignment
from hebbkit.filters.cancellation.linear import ForwardBackwardFilter, TwoPassFilter, is_significant
from hebbkit.filters.cancellation.path import PathEstimate
from hebbkit.filters.cancellation.postfilter import remove_interference
from hebbkit.filters.cancellation.tones import compute_tonal_fraction, remove_tones
from hebbkit.filters.settings import FilterSettings

# Durations are counted at the analysis rate: the sample rate, limited to this range.
MIN_ANALYSIS_RATE, MAX_ANALYSIS_RATE = 2000, 48_000
MAX_DELAY_SECONDS = 1.02  # at the sample rate
MAX_DELAY_SAMPLES = 2**18
CONTINUITY_SECONDS = 0.004  # a smaller change of delay between segments keeps the filter
UNALIGNED_FILTER_SECONDS = 0.032  # when no delay can be measured
SAMPLE_DOMAIN_FILTER_SECONDS = 0.016  # for the rules whose cost grows with the filter's length
# The fraction of a reference's power in spectral lines above which no delay is searched for, and
# above which it is treated as tonal if none is found.
PURE_TONAL_FRACTION, MIN_TONAL_FRACTION = 0.99, 0.7
SIGNIFICANCE_BLOCK_SECONDS = 0.032


class Segment(NamedTuple):
    """One channel's part of the recording, and the reference around it."""

    recording: FloatArray  # (sample_count,)
    reference: FloatArray  # (sample_count + 2 · margin, channel_count), at the recording's rate
    offsets: FloatArray  # the means that were subtracted from the reference's channels
    start: int  # the index of the first sample in the whole recording
    center: int  # the delay that was applied to the reference
    used: slice  # the samples that no other segment will provide


class ChannelCanceller:
    """Carries the alignment and the filter of one channel from each segment to the next."""

    def __init__(
        self, sample_rate: float, suppress: bool, taps: int | None, filter_options: dict[str, Any]
    ) -> None:
        self.path, self.sample_rate = PathEstimate(), sample_rate
        self.rate = round(min(max(sample_rate, MIN_ANALYSIS_RATE), MAX_ANALYSIS_RATE))
        self.max_delay = min(math.ceil(MAX_DELAY_SECONDS * sample_rate), MAX_DELAY_SAMPLES)
        options: dict[str, Any] = {"rule": "frequency_domain"} | filter_options
        self.settings = FilterSettings(1 if taps is None else taps, **options)
        self._has_default_rule = not filter_options
        if taps is None and self.settings.rule != "frequency_domain":
            taps = round(SAMPLE_DOMAIN_FILTER_SECONDS * self.rate)
        self._taps, self._suppress = taps, suppress
        self._filter: ForwardBackwardFilter | TwoPassFilter
        self._alignment: Alignment | None = None
        self._origin = self._center = 0  # of the segment that `_alignment` describes

    def process(self, segment: Segment) -> FloatArray:
        """Return the segment's cleaned samples."""
        recording, reference, offsets, start, center, used = segment
        margin = (len(reference) - len(recording)) // 2
        previous = self._extrapolate_alignment(start, center)
        initial_delay = previous.delays.offsets[0] if previous else None
        tonal_fraction, found = compute_tonal_fraction(reference[margin:-margin]), None
        if tonal_fraction < PURE_TONAL_FRACTION:
            found = estimate_alignment(
                recording, reference, self.rate, self.max_delay, self._taps, initial_delay
            )
        if not found and tonal_fraction > MIN_TONAL_FRACTION and self._has_default_rule:
            return self._cancel_tones(segment, reference[margin:-margin])

        alignment = self._continue_alignment(previous, found) if previous else None
        is_continued = alignment is not None
        if alignment is None:
            taps = self._taps or round(UNALIGNED_FILTER_SECONDS * self.rate)
            alignment = found or Alignment(DelayMap((0.0,)), 0, taps)
            settings = replace(self.settings, taps=alignment.taps)
            filter_type = ForwardBackwardFilter if settings.is_block_kalman else TwoPassFilter
            self._filter = filter_type(settings, reference.shape[1], self.rate)

        indices = alignment.lead + np.arange(-self._filter.history_length, len(recording))
        positions = margin + indices - alignment.delays.evaluate(indices)
        estimate = self._filter.process(
            resampling.interpolate_signal(reference, positions), recording
        )
        block_length = round(SIGNIFICANCE_BLOCK_SECONDS * self.rate)
        if not is_continued and not is_significant(recording, estimate.first_pass, block_length):
            self._alignment = None
            return recording
        self._alignment, self._origin, self._center = alignment, start, center
        self._record_path(alignment.delays, used)
        self.path.weights = self._filter.weights
        self.path.first_tap_delay = self.path.delays[-1][1] - alignment.lead / self.sample_rate
        # The suppressor would mistake a constant tone for an echo that masks everything else.
        suppress = self._suppress and tonal_fraction <= MIN_TONAL_FRACTION
        cleaned = remove_interference(recording, estimate, self.rate, suppress)
        # The result keeps the recording's offset, unless the reference's offset explains it.
        offset, explained_offset = cleaned.mean(), self._filter.weights.sum(axis=1) @ offsets
        return cleaned - offset if abs(offset - explained_offset) < 0.5 * abs(offset) else cleaned

    def _cancel_tones(self, segment: Segment, reference: FloatArray) -> FloatArray:
        cleaned = remove_tones(segment.recording, reference, self.sample_rate)
        if cleaned is None:
            return segment.recording
        self._alignment, self._origin, self._center = None, segment.start, segment.center
        self._record_path(DelayMap((0.0,)), segment.used)
        return cleaned

    def _extrapolate_alignment(self, start: int, center: int) -> Alignment | None:
        """Return the last segment's alignment in the coordinates of the next."""
        if self._alignment is None:
            return None
        delays = self._alignment.delays.extrapolate(start - self._origin)
        return replace(self._alignment, delays=delays.shift(self._center - center))

    def _continue_alignment(self, previous: Alignment, found: Alignment | None) -> Alignment | None:
        """Return the alignment under which the last segment's filter still applies, if any."""
        if found is None:
            return previous
        difference = previous.delays.offsets[0] - found.delays.offsets[0]
        is_continuous = abs(difference) <= CONTINUITY_SECONDS * self.rate
        self.path.jump_count += not is_continuous
        if not is_continuous or found.taps > 1.5 * previous.taps or found.lead > 2 * previous.lead:
            return None
        return replace(previous, delays=found.delays.shift(difference))

    def _record_path(self, delays: DelayMap, used: slice) -> None:
        path, rate = self.path, self.sample_rate
        jumps = [index for index in delays.jump_indices if used.start < index < used.stop]
        for first, stop in zip([used.start, *jumps], [*jumps, used.stop], strict=True):
            first_delay, last_delay = self._center + delays.evaluate(np.array([first, stop - 1]))
            path.times.append(((self._origin + first) / rate, (self._origin + stop) / rate))
            path.delays.append((first_delay / rate, last_delay / rate))
            path.drifts.append(delays.drift)
        path.jump_count += len(jumps)
