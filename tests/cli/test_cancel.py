import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import resample_poly

import hebbkit as hk

SAMPLE_RATE = 8000
COMMAND = ("cancel", "noisy.wav", "reference.wav", "-o", "clean.wav")
TABLE_COMMAND = ("cancel", "ecg.csv", "--column", "ecg", "--sample-rate", 360, "-o", "clean.csv")


def write_pair(rng, sample_count=24_000, delay=0, sample_rate=SAMPLE_RATE):
    """Write a tone under the echo of a noise, and return the tone, the noise and the echo."""
    noise, tone = 0.1 * rng.normal(size=sample_count), 0.02 * np.sin(np.arange(sample_count) / 3)
    echo = np.convolve(noise, np.r_[np.zeros(delay), 0.5, -0.3, 0.1])[:sample_count]
    soundfile.write("noisy.wav", tone + echo, sample_rate, "PCM_24")
    soundfile.write("reference.wav", noise, sample_rate, "FLOAT")
    return tone, noise, echo


def read_samples(path):
    return soundfile.read(path)[0]


def test_cleans_reports_and_plots(hebbkit, rng):
    tone, _, echo = write_pair(rng, delay=480)
    status, out, err = hebbkit(*COMMAND, "--plot", "report.png")
    assert (status, err) == (0, "")
    assert (read_samples("clean.wav") - tone).std() < 0.07 * echo.std()
    assert soundfile.info("clean.wav").subtype == "PCM_24"
    assert "Delay: 60.0 ms. Drift: 0.0 ppm." in out
    reduction = 20 * np.log10(read_samples("noisy.wav").std() / read_samples("clean.wav").std())
    assert float(re.search(r"([\d.]+) dB overall", out)[1]) == pytest.approx(reduction, abs=0.06)
    assert Path("report.png").read_bytes().startswith(b"\x89PNG")


def test_the_best_tenth_shows_the_reduction_that_a_loud_signal_hides(hebbkit, rng):
    tone, _, echo = write_pair(rng)
    is_active = np.arange(len(tone)) % SAMPLE_RATE > SAMPLE_RATE / 2
    soundfile.write("noisy.wav", echo + 20 * tone * is_active, SAMPLE_RATE)
    overall, _, best = map(float, re.findall(r"([\d.]+) dB", hebbkit(*COMMAND).out))
    assert overall < 1 < 30 < best


@pytest.mark.parametrize("suppress", [True, False])
def test_equals_the_library_across_segments(hebbkit, rng, suppress):
    _, noise, _ = write_pair(rng, 45 * 2000, sample_rate=2000)
    soundfile.write("noisy.wav", np.clip(noise, -0.1, 0.1), 2000, "DOUBLE")
    assert hebbkit(*COMMAND, *["--no-suppress"] * (not suppress)).status == 0
    signals = read_samples("noisy.wav"), read_samples("reference.wav")
    expected = hk.cancel_interference(*signals, 2000, suppress=suppress).cleaned
    assert_array_equal(read_samples("clean.wav"), expected)


@pytest.mark.parametrize(
    "options",
    [
        ["--rule", "nlms", "--decay", "1e-6"],
        ["--rule", "rls", "--forgetting", "1"],
        ["--rule", "own.py:lms", "--learning-rate", ".1"],
        ["--learning-rate", ".05"],
        [],
    ],
)
def test_every_rule_gets_an_aligned_reference_and_two_passes(hebbkit, rng, options):
    tone, _, echo = write_pair(rng, delay=300)
    Path("own.py").write_text("import hebbkit\n@hebbkit.rule\ndef lms(s): return s.target - s.net")
    assert "Filter: 8 taps" in hebbkit(*COMMAND, "--taps", 8, *options).out
    residual = read_samples("clean.wav") - tone
    assert max(residual[:2000].std(), residual.std()) < 0.1 * echo.std()


def test_every_channel_is_cleaned_of_every_reference_channel(hebbkit, rng):
    noise = 0.1 * rng.normal(size=(8000, 3))
    soundfile.write("reference.wav", noise, SAMPLE_RATE)
    soundfile.write("noisy.flac", noise @ [[0.5, 0.1], [0.2, -0.4], [0.3, 0.3]], SAMPLE_RATE)
    assert hebbkit("cancel", "noisy.flac", "reference.wav", "-o", "c.flac", "--taps", 8).status == 0
    assert read_samples("c.flac").shape == (8000, 2)
    assert abs(read_samples("c.flac")).max() < 1e-3


@pytest.mark.parametrize(("length", "relation"), [(3000, "shorter"), (9000, "longer")])
def test_different_lengths(hebbkit, rng, length, relation):
    _, noise, _ = write_pair(rng, 6000)
    soundfile.write("reference.wav", np.r_[noise, noise[::-1]][:length], SAMPLE_RATE)
    assert f"The reference is {relation} by 3,000 samples" in hebbkit(*COMMAND).out
    cleaned, noisy = read_samples("clean.wav"), read_samples("noisy.wav")
    assert len(cleaned) == 6000
    assert np.allclose(cleaned[4000:], noisy[4000:], atol=1e-6) == (relation == "shorter")


def test_a_reference_of_another_sample_rate_is_resampled(hebbkit, rng):
    source = 0.1 * resample_poly(rng.normal(size=8000), 2, 1)
    soundfile.write("noisy.wav", 0.5 * source, SAMPLE_RATE)
    soundfile.write("reference.wav", resample_poly(source, 6, 1), 48_000)
    assert "resampled from 48,000 Hz to 8,000 Hz" in hebbkit(*COMMAND).out
    assert read_samples("clean.wav").std() < 0.01 * source.std()


def test_clipping_is_reported(hebbkit, rng):
    x = rng.choice([0.9, -0.9], 4000)
    soundfile.write("reference.wav", x, SAMPLE_RATE)
    soundfile.write("noisy.wav", np.r_[x[:-2], -x[-2:]], SAMPLE_RATE)
    assert "2 samples were clipped" in hebbkit(*COMMAND, "--taps", 2).err
    assert_allclose(read_samples("clean.wav")[-2:], -np.sign(x[-2:]), atol=1e-4)


@pytest.mark.parametrize(("sample_count", "level"), [(5, 0), (16_000, 0.1)])
def test_an_unrelated_reference_is_reported_and_changes_nothing(hebbkit, rng, sample_count, level):
    for name in ("noisy.wav", "reference.wav"):
        soundfile.write(name, level * rng.normal(size=sample_count), SAMPLE_RATE)
    status, _, err = hebbkit(*COMMAND, "--plot", "report.svg")
    assert status == 0
    assert "explains nothing" in err and err.count("\n") == 1
    assert Path("clean.wav").read_bytes() == Path("noisy.wav").read_bytes()


def test_memory_does_not_grow_with_the_length(hebbkit, rng):
    peaks = []
    for sample_count in (1000, 84_000, 170_000):
        write_pair(rng, sample_count, sample_rate=2000)
        tracemalloc.start()
        hebbkit(*COMMAND)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


@pytest.fixture
def ecg_table(hebbkit):
    time = np.arange(3600) / 360
    pulses = 20 + np.exp(-(((time % 0.83 - 0.4) / 0.015) ** 2))
    hum, mains = 0.5 * np.sin(2 * np.pi * 60 * time + 1), np.sin(2 * np.pi * 60 * time)
    table = pd.DataFrame({"time": time.round(4), "ecg": pulses + hum, "mains": mains, "lead": "II"})
    table.to_csv("ecg.csv", index=False)
    return table, pulses


def test_cleans_a_column_of_a_table(hebbkit, ecg_table):
    table, pulses = ecg_table
    assert hebbkit(*TABLE_COMMAND, "--reference-column", "mains").status == 0
    result = pd.read_csv("clean.csv")
    assert (result["ecg"] - pulses).std() < 0.02
    pd.testing.assert_frame_equal(result.drop(columns="ecg"), table.drop(columns="ecg"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--reference-column"),
        (["--reference-column", "main"], "mains"),
        (["--reference-column", "ecg"], "its own reference"),
        (["--reference-column", "lead"], "line 2"),
        (["--reference-column", "time"], "line 9, column 'time'"),
        (["--reference-column", "mains", "-o", "clean.wav"], "suffix .wav"),
        (["--reference-column", "mains", "--sample-rate", "0"], "sample_rate"),
    ],
)
def test_table_errors_name_the_cause(hebbkit, ecg_table, options, message):
    table, _ = ecg_table
    table.loc[7, "time"] = np.nan
    table.to_csv("ecg.csv", index=False)
    status, _, err = hebbkit(*TABLE_COMMAND, *options)
    assert status == 1 and message in err
    assert [path.name for path in Path().iterdir()] == ["ecg.csv"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give a REFERENCE"),
        (["empty.wav"], "empty.wav has no samples"),
        (["absent.wav"], "no such file"),
        (["reference.wav", "-o", "noisy.wav"], "overwrite an input"),
        (["reference.wav", "-o", "clean.csv"], "suffix .csv"),
        (["reference.wav", "--sample-rate", "8000"], "only to a table"),
        (["reference.wav", "--plot", "report.doc"], "cannot draw"),
        (["reference.wav", "--forgetting", "0.9"], "only to rls"),
        (["reference.wav", "--learning-rate", "fast"], "--learning-rate"),
        (["reference.wav", "--learning-rate", "1000"], "diverged"),
    ],
)
def test_errors_take_one_line_and_write_nothing(hebbkit, rng, arguments, message):
    write_pair(rng, 4000)
    soundfile.write("empty.wav", np.zeros(0), SAMPLE_RATE)
    paths = set(Path().iterdir())
    status, _, err = hebbkit("cancel", "-o", "clean.wav", "noisy.wav", *arguments)
    assert status == 1
    assert message in err and err.count("\n") == 1
    assert set(Path().iterdir()) == paths
