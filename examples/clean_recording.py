"""Remove a loudspeaker's echo from a melody, given the signal that the loudspeaker played.

Usage: python examples/clean_recording.py [IMAGE] [DIRECTORY]

With a directory, it also writes noisy.wav and reference.wav there, to try with `hebbkit cancel`.
"""

import sys
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import lfilter

import hebbkit as hk

SAMPLE_RATE, SECONDS, FRAME_LENGTH = 16_000, 12, 400
rng = np.random.default_rng(0)
time = np.arange(SECONDS * SAMPLE_RATE) / SAMPLE_RATE

semitones = rng.choice([0, 2, 4, 7, 9, 12], 2 * SECONDS).repeat(SAMPLE_RATE // 2)
notes = sum(np.sin(2 * np.pi * k * 220 * 2 ** (semitones / 12) * time) / k**2 for k in (1, 2, 3))
melody = 0.2 * notes * np.exp(-10 * (time % 0.5))

# The playback is 60 ms late, and 20 ms more after a buffer underrun at 6 s.
reference = lfilter([1], [1, -0.7], 0.05 * rng.normal(size=len(time)))
delays = np.where(time < 6, 0.06, 0.08)
played = np.interp(time - delays, time, reference, left=0)
room_response = np.r_[0.6, 0.05 * rng.normal(size=800) * np.exp(-np.arange(800) / 120)]
echo = lfilter(room_response, 1, played)
noisy = melody + echo

result = hk.cancel_interference(noisy, reference, SAMPLE_RATE)

residual = result.cleaned - melody
print(f"Echo removed: {20 * np.log10(echo.std() / residual.std()):.0f} dB")

signals = {"noisy": noisy, "cleaned": result.cleaned, "residual echo": residual}
powers = {name: (s**2).reshape(-1, FRAME_LENGTH).mean(axis=1) for name, s in signals.items()}
image_path = sys.argv[1] if len(sys.argv) > 1 else "levels.png"
hk.plot.save_figure(hk.plot.signal_levels(time[::FRAME_LENGTH], powers), image_path, dpi=90)

if len(sys.argv) > 2:
    soundfile.write(Path(sys.argv[2], "noisy.wav"), noisy, SAMPLE_RATE)
    soundfile.write(Path(sys.argv[2], "reference.wav"), reference, SAMPLE_RATE)
