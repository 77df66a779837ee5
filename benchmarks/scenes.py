"""The interference that the default settings remove in simulated scenes, as a Markdown table.

Run `python -m benchmarks.scenes`, with Debian's pocketsphinx-testdata installed. Each cell gives
the worst and the median of the trials, which differ in path, signal level and reference gain.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from scipy.signal import lfilter

import hebbkit as hk

SPEECH_DIRECTORY = Path("/usr/share/pocketsphinx/test/data/librivox")
METHODS = ("cancel", "nlms", "frequency_domain", "rls")  # the offline canceller, and three rules
SAMPLE_RATE, TAPS, PATH_TAPS = 16_000, 256, 200
SAMPLE_COUNT = 25 * SAMPLE_RATE
MIDPOINT = SAMPLE_COUNT // 2
LEVELS = (1.0, 1e-3, 32768.0)  # of both signals
REFERENCE_GAINS = (1.0, 100.0, 0.01, 1.0)


class Scene(NamedTuple):
    reference: np.ndarray
    echo: np.ndarray
    near_end: np.ndarray
    measured_interval: slice = slice(MIDPOINT, None)


def read_speech() -> np.ndarray:
    paths = sorted(SPEECH_DIRECTORY.glob("*.wav"))
    if not paths:
        raise SystemExit(f"no speech in {SPEECH_DIRECTORY}: install pocketsphinx-testdata")
    return np.resize(np.concatenate([soundfile.read(path)[0] for path in paths]), SAMPLE_COUNT)


def simulate_echo(signal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    response = rng.normal(size=PATH_TAPS) * np.exp(-np.arange(PATH_TAPS) / 40)
    return lfilter(0.5 * response / np.linalg.norm(response), 1, signal)


def generate_scenes(speech: np.ndarray, seed: int) -> Iterator[tuple[str, Scene]]:
    rng = np.random.default_rng(seed)
    speech = np.roll(speech, rng.integers(SAMPLE_COUNT))
    noise_floor, hiss, noise = rng.normal(size=(3, SAMPLE_COUNT)) * [[1e-5], [1e-5], [0.05]]
    is_active = np.arange(SAMPLE_COUNT) % (4 * SAMPLE_RATE) < 2.5 * SAMPLE_RATE
    intermittent_noise, rumble = noise * is_active + hiss, lfilter([0.4], [1, -0.9], noise)

    def add_speech(reference: np.ndarray, decibels: float) -> Scene:
        echo = simulate_echo(reference, rng)
        return Scene(reference, echo, speech * echo.std() / speech.std() * 10 ** (decibels / 20))

    speech_echo = simulate_echo(speech, rng)
    yield "An echo of speech, and noise of 1e-5", Scene(speech, speech_echo, noise_floor)
    for decibels in (7, 27):
        title = f"Near-end speech, {decibels} dB above the echo of a noise"
        yield title, add_speech(noise, decibels)
        yield f"{decibels} dB above, and the noise pauses", add_speech(intermittent_noise, decibels)
        yield f"{decibels} dB above, and the noise is a rumble", add_speech(rumble, decibels)
    echo = np.r_[simulate_echo(noise, rng)[:MIDPOINT], simulate_echo(noise, rng)[MIDPOINT:]]
    fourth_second = slice(MIDPOINT + 3 * SAMPLE_RATE, MIDPOINT + 4 * SAMPLE_RATE)
    title = "The echo path of a noise changes: the fourth second after"
    yield title, Scene(noise, echo, noise_floor, fourth_second)


def measure_reduction(scene: Scene, method: str, level: float, reference_gain: float) -> float:
    """Return the echo's energy over that of the result minus the near-end signal, in dB."""
    x, d = level * reference_gain * scene.reference, level * (scene.echo + scene.near_end)
    if method == "cancel":
        cleaned = hk.cancel_interference(d, x, SAMPLE_RATE).cleaned
    else:
        _, cleaned = hk.AdaptiveFilter(TAPS, method).process(x, d)
    echo, residual = (
        signal[scene.measured_interval] for signal in (scene.echo, cleaned / level - scene.near_end)
    )
    return 10 * np.log10(np.sum(echo**2) / np.sum(residual**2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=6)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    options = parser.parse_args()
    speech = read_speech()
    results: dict[str, list[list[float]]] = {}
    for trial in range(options.trials):
        level, gain = LEVELS[trial % len(LEVELS)], REFERENCE_GAINS[trial % len(REFERENCE_GAINS)]
        for title, scene in generate_scenes(speech, trial):
            row = [measure_reduction(scene, method, level, gain) for method in options.methods]
            results.setdefault(title, []).append(row)
    print("| Scene | " + " | ".join(f"`{method}`" for method in options.methods) + " |")
    print("|---" * (1 + len(options.methods)) + "|")
    for title, rows in results.items():
        cells = [f"{min(column):.0f} ({np.median(column):.0f})" for column in np.transpose(rows)]
        print(f"| {title} | " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main()
