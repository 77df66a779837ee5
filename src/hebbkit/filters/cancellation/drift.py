"""Clock drift: the rate of change of the delay that makes successive correlations most coherent."""

import numpy as np

from hebbkit.arrays import FloatArray

MAX_DRIFT = 2e-3
MAX_WINDOW_DISTANCE = 8  # the path may have moved between windows that are further apart
OVERSAMPLING = 8
BAND_COUNT = 24  # frequency bands that count as independent measurements
MIN_STANDARD_ERRORS = 4.0  # a smaller drift is reported as 0, which avoids resampling


def estimate_drift(runs: list[FloatArray], window_length: int) -> float:
    """Return the growth of the delay, in samples per sample.

    Args:
        runs: For each interval without a jump, the correlations around the echo's peak:
            (window_count, channel_count, lag_count).
        window_length: The number of samples from one window to the next.
    """
    lag_count = runs[0].shape[-1]
    distances = np.arange(1, min(MAX_WINDOW_DISTANCE + 1, max(map(len, runs))))
    if len(distances) == 0:
        return 0.0
    spectra = [np.fft.rfft(run * np.hanning(lag_count), 2 * lag_count) for run in runs]
    products = np.array(
        [sum((s[m:] * s[:-m].conj()).sum(axis=(0, 1)) for s in spectra) for m in distances]
    )

    # Search a grid of shifts per window, and refine the best by Newton's method.
    coherences = np.fft.irfft(products, 2 * lag_count * OVERSAMPLING)
    max_index = int(MAX_DRIFT * window_length * OVERSAMPLING * distances[-1])
    shifts = np.arange(-max_index, max_index + 1) / (OVERSAMPLING * distances[-1])
    indices = np.rint(OVERSAMPLING * np.outer(distances, shifts)).astype(int)
    scores = np.take_along_axis(coherences, indices % coherences.shape[1], axis=1).sum(axis=0)
    shift = shifts[scores.argmax()]
    phase_slopes = np.outer(distances, np.linspace(0, np.pi, lag_count + 1))
    for _ in range(3):
        rotated = products * np.exp(1j * phase_slopes * shift)
        gradients = -(phase_slopes * rotated.imag).sum(axis=0)
        curvature = (phase_slopes**2 * rotated.real).sum()
        if curvature <= 0:
            return 0.0
        shift += np.clip(gradients.sum() / curvature, -0.05, 0.05)

    band_gradients = [band.sum() for band in np.array_split(gradients, BAND_COUNT)]
    standard_error = np.linalg.norm(band_gradients) / curvature
    return (
        float(shift / window_length) if abs(shift) > MIN_STANDARD_ERRORS * standard_error else 0.0
    )
