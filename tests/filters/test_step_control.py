"""The defaults remove interference and preserve the near-end signal, at any level."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import hebbkit as hk

SAMPLE_COUNT, TAPS = 60_000, 32
SECOND_HALF = slice(SAMPLE_COUNT // 2, None)
TIME = np.arange(SAMPLE_COUNT)

pytestmark = pytest.mark.parametrize("rule", ["nlms", "frequency_domain", "rls"])


def synthesize_speech(rng):
    """Resonant noise in syllables, with near silence between them."""
    syllables = np.maximum(np.sin(TIME / 700 + rng.uniform(0, 6)), 0.02)
    speech = lfilter([1], [1, -1.6, 0.7], rng.normal(size=SAMPLE_COUNT)) * syllables
    return speech / speech.std()


def simulate_echo(x, rng):
    path = rng.normal(size=24) * np.exp(-np.arange(24) / 6)
    return lfilter(path / np.linalg.norm(path), 1, x)


def measure_erle(rule, x, echo, near_end, interval=SECOND_HALF):
    output, _ = hk.AdaptiveFilter(TAPS, rule).process(x, echo + near_end)
    return 10 * np.log10(np.sum(echo[interval] ** 2) / np.sum((echo - output)[interval] ** 2))


def test_removes_the_echo_of_a_voice(rng, rule):
    x = synthesize_speech(rng)
    assert measure_erle(rule, x, simulate_echo(x, rng), 1e-5 * rng.normal(size=SAMPLE_COUNT)) > 55


@pytest.mark.parametrize(("near_end_db", "min_erle"), [(7, 20), (27, 5)])
@pytest.mark.parametrize("pause_gain", [1, 1e-4, 0])
def test_keeps_a_louder_voice(rng, rule, near_end_db, min_erle, pause_gain):
    x = rng.normal(size=SAMPLE_COUNT) * np.where(TIME % 16_000 < 6000, pause_gain, 1)
    echo = simulate_echo(x, rng)
    assert (
        measure_erle(rule, x, echo, synthesize_speech(rng) * echo.std() * 10 ** (near_end_db / 20))
        > min_erle
    )


@pytest.mark.parametrize("initial_gain", [1, 0], ids=["changes", "appears"])
def test_tracks_a_path_change(rng, rule, initial_gain):
    x = rng.normal(size=SAMPLE_COUNT)
    echo = np.where(TIME < 40_000, initial_gain * simulate_echo(x, rng), simulate_echo(x, rng))
    assert (
        measure_erle(rule, x, echo, 1e-4 * rng.normal(size=SAMPLE_COUNT), slice(50_000, None)) > 45
    )


def test_removes_a_hum(rng, rule):
    x, hum = np.sin(TIME / 50), np.sin(TIME / 50 + 1)
    assert measure_erle(rule, x, hum, 0.5 * rng.normal(size=SAMPLE_COUNT)) > 15


def test_an_unrelated_reference_gives_a_small_output(rng, rule):
    speech = synthesize_speech(rng)
    output, _ = hk.AdaptiveFilter(TAPS, rule).process(rng.normal(size=SAMPLE_COUNT), speech)
    assert output[SECOND_HALF].std() < 0.03 * speech.std()


def test_a_reference_that_rises_suddenly_gives_a_bounded_output(rng, rule):
    x = rng.normal(size=SAMPLE_COUNT) * np.where(TIME < 20_000, 1e-6, 1)
    d = simulate_echo(x, rng) + synthesize_speech(rng)
    output, _ = hk.AdaptiveFilter(TAPS, rule).process(x, d)
    assert abs(output).max() <= 2 * abs(d).max()


@pytest.mark.parametrize(("x_level", "d_level"), [(1e-9, 1e-9), (1e4, 1e-3), (1e-3, 1e9)])
def test_output_is_scale_invariant(rng, rule, x_level, d_level):
    x = synthesize_speech(rng)[:8000]
    d = simulate_echo(x, rng) + 0.1 * rng.normal(size=8000)
    expected, _ = hk.AdaptiveFilter(TAPS, rule).process(x, d)
    output, _ = hk.AdaptiveFilter(TAPS, rule).process(x_level * x, d_level * d)
    assert_allclose(output / d_level, expected, atol=1e-7)


@pytest.mark.parametrize("is_in_echo", [False, True])
@pytest.mark.parametrize(("length", "gain"), [(1, 1000), (800, 100)], ids=["click", "bump"])
def test_recovers_from_a_transient_in_the_reference(rng, rule, length, gain, is_in_echo):
    x, noise = rng.normal(size=SAMPLE_COUNT), 0.01 * rng.normal(size=SAMPLE_COUNT)
    disturbed = x.copy()
    disturbed[10_000 : 10_000 + length] = gain * rng.choice([-1, 1], length)
    echo, disturbed_echo = simulate_echo(np.stack([x, disturbed]), rng)
    interval = slice(40_000, None)
    expected = measure_erle(rule, x, echo, noise, interval)
    erle = measure_erle(rule, disturbed, disturbed_echo if is_in_echo else echo, noise, interval)
    assert erle > expected - 3


def test_adapts_when_the_echo_stops(rng, rule):
    x, noise = rng.normal(size=SAMPLE_COUNT), 0.01 * rng.normal(size=SAMPLE_COUNT)
    echo = simulate_echo(x, rng) * np.where(TIME < 20_000, 1, 0.05)
    assert measure_erle(rule, x, echo, noise, slice(45_000, None)) > 13


@pytest.mark.parametrize(("offset", "detuning", "min_erle"), [(0, 0, 25), (20, 0, 25), (0, 0.2, 7)])
def test_removes_mains_hum_from_a_pulse_train(rng, rule, offset, detuning, min_erle):
    time = np.arange(30 * 360) / 360
    pulses = np.exp(-(((time % 0.83 - 0.4) / 0.015) ** 2)) + 0.01 * rng.normal(size=len(time))
    hum = 0.5 * np.sin(2 * np.pi * (60 + detuning) * time + 1)
    output, _ = hk.AdaptiveFilter(2, rule).process(
        np.sin(2 * np.pi * 60 * time), hum + pulses + offset
    )
    assert 20 * np.log10(hum.std() / (hum - output)[5000:].std()) > min_erle
