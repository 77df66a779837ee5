"""The estimated path from the reference to the recording, for reports and plots."""

import math
from dataclasses import dataclass, field

import numpy as np

from hebbkit.arrays import FloatArray


@dataclass
class PathEstimate:
    """What has been found about the interference in one channel of the recording.

    Attributes:
        times: The start and end of each interval of steady drift, (interval_count, 2), in seconds.
        delays: The delay at those times, in seconds.
        drifts: The drift in each interval, in seconds per second.
        jump_count: The number of jumps in the delay.
        weights: The last impulse response, (reference channel count, taps). A tonal reference has
            none.
        first_tap_delay: The delay of its first tap, in seconds.
    """

    times: list[tuple[float, float]] = field(default_factory=list)
    delays: list[tuple[float, float]] = field(default_factory=list)
    drifts: list[float] = field(default_factory=list)
    jump_count: int = 0
    weights: FloatArray = field(default_factory=lambda: np.zeros((1, 0)))
    first_tap_delay: float = 0.0

    @property
    def duration(self) -> float:
        """The seconds of the recording in which the reference explains something."""
        return float(np.diff(self.times).sum())

    @property
    def delay_seconds(self) -> float:
        return self._compute_median([sum(pair) / 2 for pair in self.delays])

    @property
    def drift_ppm(self) -> float:
        return 1e6 * self._compute_median(self.drifts)

    def _compute_median(self, values: list[float]) -> float:
        if not values:
            return math.nan
        durations = np.diff(self.times)[:, 0]
        return float(np.quantile(values, 0.5, weights=durations, method="inverted_cdf"))
