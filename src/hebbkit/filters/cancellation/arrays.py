"""`cancel_interference`: the offline canceller on arrays."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hebbkit import validation
from hebbkit.arrays import FloatArray
from hebbkit.errors import InputError
from hebbkit.filters.adaptive import check_magnitude
from hebbkit.filters.cancellation.canceller import Canceller


@dataclass(frozen=True)
class CancellationResult:
    """The result of `cancel_interference`.

    Attributes:
        cleaned: The recording without the interference, in float64 and of the same shape.
        delay_seconds: The median delay of the interference's strongest path. It is negative if the
            reference lags, and NaN if the reference explains nothing.
        drift_ppm: The growth of the delay, in microseconds per second, or NaN.
        taps: The filter length, or 0 if the reference is tonal or explains nothing.
    """

    cleaned: FloatArray
    delay_seconds: float
    drift_ppm: float
    taps: int


class ArraySource:
    """A `Source` of (n_samples,) or (n_samples, n_channels) values, which it validates."""

    def __init__(self, values: ArrayLike, sample_rate: float, name: str) -> None:
        samples = validation.as_real_array(values, name)
        if samples.ndim not in (1, 2) or samples.size == 0:
            raise InputError(
                f"{name} must be a non-empty array of shape (n_samples,) or "
                f"(n_samples, n_channels), not {samples.shape}",
                parameter=name,
            )
        check_magnitude(samples, name)
        self.shape, self._samples = samples.shape, samples.reshape(len(samples), -1)
        self.frame_count, self.channel_count = self._samples.shape
        if self.channel_count > max(self.frame_count, 8):
            raise InputError(
                f"{name} has {self.channel_count:,} channels of {self.frame_count:,} samples",
                parameter=name,
                advice="transpose it to (n_samples, n_channels)",
            )
        self.sample_rate = sample_rate

    def read(self, start: int, stop: int) -> FloatArray:
        return self._samples[start:stop].astype(float)


def cancel_interference(
    recording: ArrayLike,
    reference: ArrayLike,
    sample_rate: float,
    *,
    suppress: bool = True,
    reference_sample_rate: float | None = None,
    taps: int | None = None,
) -> CancellationResult:
    """Remove the echo or noise that a reference explains, using the whole recording.

    It estimates the delay (up to a second, of either sign), the clock drift and the filter length.
    If the reference explains nothing, it warns and returns the recording unchanged. For a causal,
    streaming filter, see `AdaptiveFilter`.

    Args:
        recording: (n_samples,) or (n_samples, n_channels).
        reference: The source of the interference, with any number of samples and channels.
        sample_rate: Of the recording, in Hz.
        suppress: Whether to attenuate the residual that the linear filter leaves.
        reference_sample_rate: In Hz. The default is `sample_rate`.
        taps: The filter length. By default it is estimated.

    Raises:
        InputError: A signal is empty or not finite, or an argument is out of range.

    Example:
        >>> x = np.random.default_rng(0).normal(size=32_000)
        >>> result = cancel_interference(0.5 * np.r_[np.zeros(960), x[:-960]], x, 16_000)
        >>> result.delay_seconds
        0.06
    """
    reference_rate = sample_rate if reference_sample_rate is None else reference_sample_rate
    source = ArraySource(recording, sample_rate, "recording")
    reference_source = ArraySource(reference, reference_rate, "reference")
    canceller = Canceller(source, reference_source, suppress=suppress, taps=taps)
    cleaned, position = np.empty((source.frame_count, source.channel_count)), 0
    for _, chunk in canceller.iter_chunks():
        cleaned[position : position + len(chunk)] = chunk
        position += len(chunk)
    path = canceller.path
    if not path.times:
        warnings.warn("the reference explains nothing in the recording", stacklevel=2)
    return CancellationResult(
        cleaned.reshape(source.shape), path.delay_seconds, path.drift_ppm, path.weights.shape[1]
    )
