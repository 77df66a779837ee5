"""Echo cancellation on real recordings.

`python -m benchmarks.echo DIRECTORY` prints the quality figures as a Markdown table. As a suite of
`python -m benchmarks`, it times the canceller on the directory that HEBBKIT_ECHO_DIRECTORY names,
and is skipped without it.

The directory holds NAME_microphone.wav and NAME_reference.wav for each pair, and frames.json. That
maps each NAME to `far_end_frames` and `near_end_frames`, which are indices of 1,600-sample frames,
and to `peer_erle_db`, with `speex_linear`, `speex_suppressed` and `webrtc_aec3`. Double talk is
mixed from the pairs far_end_only and near_end_only.
"""

import argparse
import json
import os
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

import hebbkit as hk
from benchmarks.measure import Benchmark, Measurement, measure_seconds

FRAME_LENGTH = 1600
MIN_REAL_TIME_FACTOR = 30


class Pair(NamedTuple):
    recording: np.ndarray
    reference: np.ndarray
    sample_rate: int


def read_pair(directory: Path, name: str) -> Pair:
    recording, sample_rate = soundfile.read(directory / f"{name}_microphone.wav")
    return Pair(recording, soundfile.read(directory / f"{name}_reference.wav")[0], sample_rate)


def read_annotations(directory: Path) -> dict[str, dict]:
    return json.loads((directory / "frames.json").read_text("utf-8"))


def create_benchmarks() -> Iterator[Benchmark]:
    if not (directory := os.environ.get("HEBBKIT_ECHO_DIRECTORY")):
        return
    for name in read_annotations(Path(directory)):
        measure = partial(measure_milliseconds_per_second, read_pair(Path(directory), name))
        job = f"`cancel_interference` on {name}, per second of audio"
        yield Measurement(job, measure, "ms", 1000 / MIN_REAL_TIME_FACTOR)


def measure_milliseconds_per_second(pair: Pair) -> float:
    hk.cancel_interference(*pair)  # compiles
    seconds = measure_seconds(partial(hk.cancel_interference, *pair))
    return 1000 * seconds * pair.sample_rate / len(pair.recording)


def compute_ratio_db(
    signal: np.ndarray, other: np.ndarray, frames: list[int] | None = None
) -> float:
    """Return the ratio of two signals' energies, in these frames or overall."""
    is_measured = np.isin(np.arange(len(signal)) // FRAME_LENGTH, frames) if frames else slice(None)
    return 10 * np.log10(np.sum(signal[is_measured] ** 2) / np.sum(other[is_measured] ** 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    warnings.filterwarnings("ignore", "the reference explains nothing")
    print(
        "| Pair | Delay (ms) | Drift (ppm) | ERLE | AEC3 | Speex | `--no-suppress` | Linear Speex |"
    )
    print("|---" * 8 + "|")
    margins, near_end_losses = [], []
    for name, annotation in read_annotations(directory).items():
        pair = read_pair(directory, name)
        result = hk.cancel_interference(*pair)
        if frames := annotation["near_end_frames"]:
            near_end_losses.append(compute_ratio_db(pair.recording, result.cleaned, frames))
        if frames := annotation["far_end_frames"]:
            erle, linear_erle = (
                compute_ratio_db(pair.recording, cleaned, frames)
                for cleaned in (
                    result.cleaned,
                    hk.cancel_interference(*pair, suppress=False).cleaned,
                )
            )
            peers = annotation["peer_erle_db"]
            suppressed_peers = peers["webrtc_aec3"], peers["speex_suppressed"]
            margins.append((erle - max(suppressed_peers), linear_erle - peers["speex_linear"]))
            values = 1000 * result.delay_seconds, result.drift_ppm, erle, *suppressed_peers
            values += linear_erle, peers["speex_linear"]
            print(f"| {name} | " + " | ".join(f"{value:.1f}" for value in values) + " |")
    margin, linear_margin = np.median(margins, axis=0)
    print(f"\nMedian ERLE margin: {margin:+.1f} dB, and {linear_margin:+.1f} dB when linear")
    print(f"Largest near-end loss: {max(near_end_losses):.2f} dB")

    echo, reference, sample_rate = read_pair(directory, "far_end_only")
    speech = np.resize(read_pair(directory, "near_end_only").recording, len(echo))
    speech *= np.linalg.norm(echo) / np.linalg.norm(speech)
    for suppress in (True, False):
        result = hk.cancel_interference(echo + speech, reference, sample_rate, suppress=suppress)
        sdr = compute_ratio_db(speech, result.cleaned - speech)
        print(f"Double-talk SDR with {suppress=}: {sdr:.1f} dB")


if __name__ == "__main__":
    main()
