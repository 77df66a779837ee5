"""Step control that the automatic algorithms share, as helpers for their kernels.

Each takes a Kalman filter's step, P / (P·‖x‖² + noise), where P is the variance of a weight's error
and the noise is the recent error power. Every constant is a ratio or a number of samples, so the
level of neither signal matters.
"""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from hebbkit.arrays import FloatArray

type Statistics = Any  # a NumPy record of floats, whose fields are attributes

EPSILON = 1e-200  # avoids division by zero, and subnormal averages

# Rates per sample.
NOISE_SMOOTHING = 1 / 32  # fast enough for the first syllable of near-end speech
AUTOCORRELATION_SMOOTHING = 1 / 512
ERROR_RATIO_SMOOTHING = 1 / 2000
PEAK_DECAY = 1e-6

TRANSIENT_SAMPLES = 2000  # a click or a bump in the reference is shorter than this
DIVERGENCE_RATIO = 30.0  # of the error power to the desired signal's
PATH_CHANGE_LOG_RATIO = math.log(2)  # of the error power to the background filter's
MIN_PROCESS_NOISE = 1e-7  # keeps adaptation from stopping entirely

# The tracking gain. Its rates are per update, and updates are at least this many samples apart.
MIN_TRACKING_INTERVAL = 32
VELOCITY_SMOOTHING, STEP_SMOOTHING = 0.25, 0.05
TRACKING_GAIN_RATE = 0.7
ACTIVITY_MARGIN = 4.0  # steps this far below their mean energy, as in a pause, count less
MAX_STEP_ENERGY_RATIO, TRACKING_GAIN_RELEASE = 1000.0, 0.85
MIN_STEP_CORRELATION = 0.08  # the gain falls below this correlation
MAX_LOG_TRACKING_GAIN = 12.0

# The fields that the functions below use. All start at 0.
GUARD_FIELDS = ("divergence_tolerance", "is_muted", "peak_energy", "transient_energy")
SHARED_FIELDS = (*GUARD_FIELDS, "log_tracking_gain", "step_product", "step_energy")
PREEMPHASIS_FIELDS = (
    "reference_power",
    "reference_lag_product",
    "desired_power",
    "desired_lag_product",
)
BACKGROUND_FIELDS = ("log_error_ratio", "process_noise_scale")


def create_statistics(*fields: str) -> np.ndarray:
    """Return an array of one record, in which these fields are 0."""
    return np.zeros(1, (np.record, [(field, float) for field in fields]))


def read_statistics(records: np.ndarray) -> Statistics:
    """Return a copy of the record whose fields are fast to access from interpreted code."""
    return SimpleNamespace(zip(records.dtype.names or (), records.item(), strict=True))


def update_moving_average(average: float, value: float, rate: float) -> float:
    return average + rate * (value + EPSILON - average)


def update_peak_energy(
    statistics: Statistics, energy: float, sample_count: int, taps: int
) -> float:
    """Return the energy of the reference when it is active, given its current `energy`.

    The sustained peak outlasts pauses, and rises only slowly, so that a click leaves it unchanged.
    A second peak follows such transients, and decays quickly.
    """
    rate = sample_count / (taps + TRANSIENT_SAMPLES)
    peak = statistics.peak_energy
    limited_energy = min(energy, peak * (1 + 2 * rate)) if peak > 0 else energy
    statistics.peak_energy = max(limited_energy, peak * (1 - min(PEAK_DECAY * sample_count, 0.5)))
    statistics.transient_energy = max(energy, statistics.transient_energy * (1 - min(rate, 0.5)))
    return max(statistics.peak_energy, statistics.transient_energy)


def compute_preemphasis(
    reference_power: float,
    reference_lag_product: float,
    desired_power: float,
    desired_lag_product: float,
) -> float:
    """Return the a for which s[n] − a·s[n−1] is whitest, from the means of s[n]² and s[n]·s[n−1].

    It is the smaller of the two signals' values, or a low hum would be lost in white noise.
    """
    coefficient = min(
        reference_lag_product / (reference_power + EPSILON),
        desired_lag_product / (desired_power + EPSILON),
    )
    return min(max(coefficient, 0.0), 0.99)


def detect_divergence(
    statistics: Statistics, error_power: float, desired_power: float, sample_count: int, taps: int
) -> bool:
    """Set `is_muted` while the filter is far worse than none, and return whether to reset it.

    A filter that has been reducing the error is muted and frozen for the length of a click in the
    reference. Any other, such as one fitted to the noise floor of the reference, is reset at once.
    """
    statistics.is_muted = 1.0 if error_power > DIVERGENCE_RATIO * desired_power + EPSILON else 0.0
    benefit = (desired_power - error_power) / (desired_power + error_power + EPSILON)
    tolerance = statistics.divergence_tolerance + sample_count * benefit
    statistics.divergence_tolerance = min(max(tolerance, 0.0), taps + 2 * TRANSIENT_SAMPLES)
    return statistics.is_muted > 0 and tolerance <= 0


def detect_path_change(
    statistics: Statistics, error_power: float, background_power: float, sample_count: int
) -> None:
    """Raise `process_noise_scale` to 1 when the background filter has been clearly better.

    The ratio of error powers is averaged as a logarithm, so that quiet intervals count in full.
    """
    log_ratio = min(math.log((error_power + EPSILON) / (background_power + EPSILON)), 3.0)
    rate = min(sample_count * ERROR_RATIO_SMOOTHING, 0.2)
    average = update_moving_average(statistics.log_error_ratio, log_ratio, rate)
    statistics.log_error_ratio = max(average, 0.0)
    if average > PATH_CHANGE_LOG_RATIO:
        statistics.process_noise_scale, statistics.log_error_ratio = 1.0, 0.0


def update_tracking_gain(statistics: Statistics, weights: FloatArray, trend: FloatArray) -> float:
    """Adapt `log_tracking_gain`, which multiplies the process noise, and return ‖weights‖².

    The steps of a filter that lags behind a moving path point the same way, and those of a
    converged one do not, so the gain follows the correlation of the steps with their average.

    Args:
        statistics: Updated in place.
        weights: (weight_count,).
        trend: (2, weight_count): the weights at the last call, and the average step. Updated.
    """
    previous_weights, velocity = trend[0], trend[1]
    product = step_norm = velocity_norm = weight_norm = 0.0
    for i in range(len(weights)):
        step = weights[i] - previous_weights[i]
        product += step * velocity[i]
        step_norm += step * step
        velocity_norm += velocity[i] * velocity[i]
        weight_norm += weights[i] * weights[i]
        velocity[i] = update_moving_average(velocity[i], step, VELOCITY_SMOOTHING)
        previous_weights[i] = weights[i]
    s, scale = statistics, 0.5 * (step_norm + velocity_norm)
    if s.step_energy > MAX_STEP_ENERGY_RATIO * scale:  # a past transient must not dominate for long
        s.step_product, s.step_energy = s.step_product / 2, s.step_energy / 2
        s.log_tracking_gain *= TRACKING_GAIN_RELEASE
    s.step_product = update_moving_average(s.step_product, product, STEP_SMOOTHING)
    s.step_energy = update_moving_average(s.step_energy, scale, STEP_SMOOTHING)
    correlation = (s.step_product - EPSILON) / s.step_energy
    rate = TRACKING_GAIN_RATE * min(ACTIVITY_MARGIN * scale / s.step_energy, 1.0)
    log_gain = s.log_tracking_gain + rate * (correlation - MIN_STEP_CORRELATION)
    statistics.log_tracking_gain = min(max(log_gain, 0.0), MAX_LOG_TRACKING_GAIN)
    return weight_norm
