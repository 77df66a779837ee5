"""Simulated devices for echo cancellation: delay, drift, reverberation, clipping and movement."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.signal import butter, fftconvolve, lfilter, resample_poly, sosfilt

SAMPLE_RATE = 16_000


def synthesize_speech(rng, seconds, pitch=120.0, sample_rate=SAMPLE_RATE):
    """Return voiced and unvoiced syllables with random formants, in phrases, at unit RMS."""
    speech, start = np.zeros(round(seconds * sample_rate)), 0
    while start < len(speech):
        length = round(rng.uniform(0.1, 0.3) * sample_rate)
        pitches = pitch * np.geomspace(*rng.uniform(0.8, 1.3, 2), length)
        pulses = np.diff(np.floor(np.cumsum(pitches) / sample_rate), prepend=0)
        syllable = pulses * (rng.random() < 0.8) + 0.02 * rng.normal(size=length)
        for formant in rng.uniform([300, 900, 2200], [800, 2000, 3500]):
            poles = [1, -1.9 * np.cos(2 * np.pi * formant / sample_rate), 0.9025]
            syllable = syllable + lfilter([1, -1], poles, syllable) * 200 / formant
        syllable *= np.hanning(length) ** 0.5 * rng.uniform(0.3, 1) / syllable.std()
        speech[start : start + length] = syllable[: len(speech) - start]
        start += length + round(rng.choice([0.01, 0.05, 0.5], p=[0.5, 0.35, 0.15]) * sample_rate)
    return speech / speech.std()


def create_room_response(rng, reverberation_seconds, sample_rate=SAMPLE_RATE):
    """Return a direct path at index 0 and a diffuse tail that decays by 60 dB, of unit norm."""
    length = round(reverberation_seconds * sample_rate)
    response = rng.normal(size=length) * np.geomspace(1, 1e-3, length)
    response *= 0.7 / np.linalg.norm(response)
    response[0] = 1
    return response / np.linalg.norm(response)


def delay_signal(signal, delays):
    """Return signal[n − delays[n]], by oversampling and a cubic spline."""
    oversampled = resample_poly(signal, 4, 1, window=("kaiser", 8))
    positions = 4 * (np.arange(len(signal)) - delays)
    spline = CubicSpline(np.arange(len(oversampled)), oversampled, extrapolate=False)
    return np.nan_to_num(spline(positions))


@dataclass(frozen=True)
class Device:
    """A loudspeaker and a microphone in a room.

    Attributes:
        delay: In seconds.
        drift_ppm: The growth of the delay.
        reverberation: The time of a 60 dB decay, in seconds.
        saturation: The loudspeaker's limit, in multiples of the signal's RMS.
        movement: The fraction of the path's amplitude that keeps changing.
        jump: The time of a jump in the delay, and its size, in seconds.
        noise: The microphone's noise, relative to the echo's RMS.
    """

    delay: float = 0.06
    drift_ppm: float = 0.0
    reverberation: float = 0.1
    saturation: float | None = None
    movement: float = 0.0
    jump: tuple[float, float] = (0.0, 0.0)
    noise: float = 0.003

    def record(self, reference, rng):
        """Return the echo of `reference`, at unit RMS, and the microphone's noise."""
        time = np.arange(len(reference)) / SAMPLE_RATE
        delays = self.delay + 1e-6 * self.drift_ppm * time + self.jump[1] * (time >= self.jump[0])
        played = delay_signal(reference, SAMPLE_RATE * delays)
        if self.saturation:
            limit = self.saturation * played.std()
            played = limit * np.tanh(played / limit)
        played = sosfilt(butter(2, [150, 6500], "band", fs=SAMPLE_RATE, output="sos"), played)
        gains = [1.0]
        if self.movement:
            gains += [self.movement * np.sin(w * time + w) for w in rng.uniform(1, 3, 2)]
        echo = sum(
            gain * fftconvolve(played, create_room_response(rng, self.reverberation))[: len(time)]
            for gain in gains
        )
        return echo / echo.std(), self.noise * rng.normal(size=len(time))
