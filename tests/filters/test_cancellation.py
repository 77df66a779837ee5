"""`cancel_interference` on simulated devices."""

import tracemalloc

import numpy as np
import pytest
from echo_devices import SAMPLE_RATE, Device, delay_signal, synthesize_speech
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter, resample_poly

import hebbkit as hk
from hebbkit.filters.cancellation.resampling import interpolate_signal

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def compute_ratio_db(signal, residual):
    return 10 * np.log10(np.sum(signal**2) / np.sum(residual**2))


def cancel_linearly(recording, reference, sample_rate=SAMPLE_RATE, **options):
    return hk.cancel_interference(recording, reference, sample_rate, suppress=False, **options)


@pytest.fixture
def far_end(rng):
    return synthesize_speech(rng, 6)


@pytest.mark.parametrize(
    ("delay", "drift_ppm"), [(0, 0), (0.06, 0), (-0.25, 0), (0.99, 124), (-0.99, -300), (0.03, 900)]
)
def test_finds_the_delay_and_the_drift(rng, far_end, delay, drift_ppm):
    echo, noise = Device(delay, drift_ppm).record(far_end, rng)
    result = cancel_linearly(echo + noise, far_end)
    assert result.delay_seconds == pytest.approx(delay + 3e-6 * drift_ppm, abs=5e-4)
    assert result.drift_ppm == pytest.approx(drift_ppm, rel=0.02)
    assert compute_ratio_db(echo, result.cleaned - noise) > (40 if drift_ppm == 0 else 25)


@pytest.mark.parametrize("jump", [0.0005, 0.01, -0.04, 0.5])
def test_follows_a_jump_in_the_delay(rng, far_end, jump):
    echo, noise = Device(0.1, 50, jump=(2.6, jump)).record(far_end, rng)
    assert compute_ratio_db(echo, cancel_linearly(echo + noise, far_end).cleaned - noise) > 18


def test_the_filter_length_follows_the_reverberation(rng, far_end):
    for reverberation in (0.03, 0.4):
        echo, noise = Device(reverberation=reverberation).record(far_end, rng)
        result = cancel_linearly(echo + noise, far_end)
        assert 0.5 < result.taps / (reverberation * SAMPLE_RATE) < 3
        assert compute_ratio_db(echo, result.cleaned - noise) > 30


def test_the_first_second_is_as_clean_as_the_last(rng):
    reference = rng.normal(size=6 * SAMPLE_RATE)
    echo, noise = Device(noise=0.03).record(reference, rng)
    residual = (cancel_linearly(echo + noise, reference).cleaned - noise).reshape(6, -1)
    assert abs(compute_ratio_db(residual[0], residual[-1])) < 3


def test_tracks_a_moving_path(rng, far_end):
    echo, noise = Device(movement=0.3).record(far_end, rng)
    assert compute_ratio_db(echo, cancel_linearly(echo + noise, far_end).cleaned - noise) > 15


@pytest.mark.parametrize(
    ("device", "min_sdr"),
    [
        (Device(0.1, 120, 0.3, saturation=6.0, movement=0.1, noise=0.01), 8),
        (Device(saturation=2.0), 7),
        (Device(0.1, 120, 0.3, saturation=3.0, movement=0.3, noise=0.01), 5),
    ],
    ids=["typical", "clipping", "clipping and moving"],
)
def test_suppression_removes_the_residual_and_keeps_the_near_end(rng, device, min_sdr):
    far_end, near_end = synthesize_speech(rng, 9), synthesize_speech(rng, 9, pitch=200)
    far_end_only, double_talk, near_end_only = np.arange(len(far_end)).reshape(3, -1)
    far_end[near_end_only] = near_end[far_end_only] = 0
    near_end_only = near_end_only[SAMPLE_RATE // 2 :]  # once the echo has decayed
    echo, noise = device.record(far_end, rng)
    recording = echo + noise + near_end
    linear = cancel_linearly(recording, far_end).cleaned
    cleaned = hk.cancel_interference(recording, far_end, SAMPLE_RATE).cleaned
    assert compute_ratio_db(linear[far_end_only], cleaned[far_end_only]) > 8
    assert compute_ratio_db(near_end[double_talk], (cleaned - near_end)[double_talk]) > min_sdr
    assert compute_ratio_db(recording[near_end_only], cleaned[near_end_only]) < 0.5


@pytest.mark.parametrize("near_end_kind", ["speech", "noise"])
def test_suppression_spares_the_near_end_when_the_filter_is_exact(rng, near_end_kind):
    reference, white_noise = rng.normal(size=(2, 6 * SAMPLE_RATE))
    near_end = synthesize_speech(rng, 6) if near_end_kind == "speech" else 0.1 * white_noise
    recording = lfilter([0, 0.5, -0.3, 0.1], 1, reference) + near_end
    linear = cancel_linearly(recording, reference).cleaned
    cleaned = hk.cancel_interference(recording, reference, SAMPLE_RATE).cleaned
    assert compute_ratio_db(cleaned - near_end, linear - near_end) < 1


@pytest.mark.parametrize("kind", ["speech", "noise", "tone", "silence"])
def test_an_unrelated_reference_leaves_the_recording_unchanged(rng, far_end, kind):
    reference = {
        "speech": synthesize_speech(rng, 6),
        "noise": rng.normal(size=len(far_end)),
        "tone": np.sin(np.arange(len(far_end)) / 20),
        "silence": np.zeros(100),
    }[kind]
    with pytest.warns(UserWarning, match="explains nothing"):
        result = hk.cancel_interference(far_end, reference, SAMPLE_RATE)
    assert_array_equal(result.cleaned, far_end)
    assert np.isnan([result.delay_seconds, result.drift_ppm]).all()


@pytest.mark.parametrize(("up", "down"), [(3, 1), (441, 160), (1, 2)])
def test_resamples_the_reference(rng, up, down):
    source = resample_poly(rng.normal(size=SAMPLE_RATE), 3, 1, window=("kaiser", 9))
    echo, noise = Device().record(source, rng)
    reference = resample_poly(source, up, down, window=("kaiser", 9))
    result = cancel_linearly(echo + noise, reference, reference_sample_rate=SAMPLE_RATE * up / down)
    assert compute_ratio_db(echo, result.cleaned - noise) > 35


@pytest.mark.parametrize(
    ("offset", "reference_offset", "detuning", "min_db"),
    [(0, 0, 0, 25), (20, 0, 0, 25), (2048, 512, 0, 25), (0, 0, 0.2, 25)],
)
def test_removes_mains_hum_from_a_pulse_train(rng, offset, reference_offset, detuning, min_db):
    time = np.arange(30 * 360) / 360
    pulses = np.exp(-(((time % 0.83 - 0.4) / 0.015) ** 2)) + 0.01 * rng.normal(size=len(time))
    hum = 0.5 * np.sin(2 * np.pi * (60 + detuning) * time + 1)
    mains = np.sin(2 * np.pi * 60 * time) + reference_offset
    cleaned = hk.cancel_interference(pulses + offset + hum, mains, 360).cleaned
    assert compute_ratio_db(hum, cleaned - pulses - offset) > min_db


def test_removes_detuned_harmonics_from_speech(rng, far_end):
    phase = 2 * np.pi * np.arange(len(far_end)) / SAMPLE_RATE
    mains = sum(np.sin(50 * k * phase) / k**2 for k in (1, 3, 5)) + 1e-3 * rng.normal(
        size=len(phase)
    )
    hum = sum(np.sin(50.05 * k * phase + k) / k for k in (1, 3, 5))
    result = hk.cancel_interference(far_end + hum, mains, SAMPLE_RATE)
    assert compute_ratio_db(hum, result.cleaned - far_end) > 18
    assert result.taps == 0


def test_an_offset_that_the_reference_explains_is_removed(rng, far_end):
    reference = far_end + 0.5
    echo = lfilter([0.5, 0.3, 0.1], 1, reference)
    cleaned = cancel_linearly(echo + 1e-4 * rng.normal(size=len(echo)), reference).cleaned
    assert compute_ratio_db(echo[1000:], cleaned[1000:]) > 45


def test_a_repetitive_reference_gives_the_true_delay_and_explains_only_its_echo(rng, far_end):
    time = np.arange(len(far_end)) / SAMPLE_RATE
    pitch = 220 * 2 ** (np.resize([0, 4, 7, 4], 12).repeat(SAMPLE_RATE // 2) / 12)
    music = sum(np.sin(2 * np.pi * k * pitch * time) / k for k in range(1, 6)) * np.exp(
        -4 * (time % 0.5)
    )
    echo, noise = Device(0.12).record(music, rng)
    assert cancel_linearly(echo + noise, music).delay_seconds == pytest.approx(0.12, abs=2e-3)
    with pytest.warns(UserWarning, match="explains nothing"):
        cancel_linearly(music, far_end)


def test_a_click_in_the_reference_has_only_a_local_effect(rng, far_end):
    echo, noise = Device().record(far_end, rng)
    far_end[20_000] = 1000
    residual = cancel_linearly(echo + noise, far_end).cleaned - noise
    assert compute_ratio_db(echo[40_000:], residual[40_000:]) > 35
    assert abs(residual).max() <= 3 * abs(echo).max()


def test_segments_join_without_a_seam_as_the_delay_drifts_past_a_second(rng):
    rate = 2000
    reference = lfilter([1, 2, 1], 1, rng.normal(size=130 * rate))
    reference[36 * rate : 59 * rate] = 0  # longer than a segment
    echo = delay_signal(reference, 0.98 * rate + 6e-4 * np.arange(len(reference)))
    near_end = 0.01 * rng.normal(size=len(reference))
    result = hk.cancel_interference(echo + near_end, reference, rate)
    assert result.drift_ppm == pytest.approx(600, rel=0.01)
    residual_by_second = (result.cleaned - near_end).reshape(130, rate).std(axis=1)
    assert residual_by_second.max() < 0.05 * echo.std()


def test_memory_beyond_the_result_does_not_grow_with_the_length(rng):
    peaks = []
    for seconds in (1, 42, 85):
        reference = rng.normal(size=2000 * seconds)
        recording = np.roll(reference, 50)
        tracemalloc.start()
        hk.cancel_interference(recording, reference, 2000)
        peaks.append(tracemalloc.get_traced_memory()[1] - recording.nbytes)
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]


def test_each_channel_is_cleaned_of_all_reference_channels(rng):
    reference = rng.normal(size=(16_000, 2))
    recording = np.roll(reference, 300, axis=0) @ [[0.5, 0, 0.1], [-0.5, 0, 0.4]]
    recording[:300] = 0
    recording[:, 1] = rng.normal(size=16_000)
    cleaned = hk.cancel_interference(recording, reference, 8000).cleaned
    assert_array_equal(cleaned[:, 1], recording[:, 1])
    assert compute_ratio_db(recording[:, ::2], cleaned[:, ::2]) > 40


@pytest.mark.parametrize(("scale", "reference_scale"), [(1e-30, 1e-30), (1e30, 1e-3), (1e-3, 1e30)])
def test_the_result_is_scale_invariant(rng, scale, reference_scale):
    reference = synthesize_speech(rng, 2)
    recording = sum(Device(saturation=3.0).record(reference, rng))
    expected = hk.cancel_interference(recording, reference, SAMPLE_RATE).cleaned
    result = hk.cancel_interference(scale * recording, reference_scale * reference, SAMPLE_RATE)
    assert_allclose(result.cleaned / scale, expected, atol=1e-3)


def test_integers_equal_floats_and_inputs_are_not_written(rng):
    reference = rng.integers(-32768, 32767, 8000, dtype=np.int16)
    floats = np.array([reference // 2, reference], float)
    floats.flags.writeable = False
    expected = hk.cancel_interference(*floats, 8000).cleaned
    assert_array_equal(hk.cancel_interference(reference // 2, reference, 8000).cleaned, expected)


@pytest.mark.filterwarnings("ignore:the reference explains nothing")
@pytest.mark.parametrize("sample_rate", [0.5, 360, 44_100, 1e7])
@pytest.mark.parametrize("sample_count", [1, 2, 33, 700])
def test_short_signals_are_never_amplified(rng, sample_count, sample_rate):
    reference = rng.normal(size=sample_count)
    cleaned = hk.cancel_interference(0.5 * reference, reference, sample_rate).cleaned
    assert cleaned.shape == reference.shape
    assert np.linalg.norm(cleaned) <= 0.5 * np.linalg.norm(reference)


@pytest.mark.parametrize(
    ("arguments", "parameter"),
    [
        ({"recording": []}, "recording"),
        ({"recording": [1, np.nan]}, "recording"),
        ({"recording": np.ones((2, 100))}, "recording"),
        ({"reference": [np.inf]}, "reference"),
        ({"reference": np.ones((2, 2, 2))}, "reference"),
        ({"sample_rate": 0}, "sample_rate"),
        ({"reference_sample_rate": 1e9}, "reference_sample_rate"),
        ({"taps": 10**9}, "taps"),
    ],
)
def test_invalid_arguments_are_named(arguments, parameter):
    defaults = {"recording": [1, 2], "reference": [1, 2], "sample_rate": 8000}
    with pytest.raises(ValueError, match=parameter):
        hk.cancel_interference(**defaults | arguments)


def test_interpolation_matches_a_sinusoid_and_copies_integer_positions(rng):
    signal, positions = np.sin(2.5 * np.arange(300))[:, None], rng.uniform(40, 260, 100)
    assert_allclose(interpolate_signal(signal, positions)[:, 0], np.sin(2.5 * positions), atol=1e-4)
    assert (
        abs(interpolate_signal(signal, positions[abs(positions - 150) < 80], cutoff=0.5)).max()
        < 1e-4
    )
    expected = np.pad(signal, ((100, 100), (0, 0)))
    assert_array_equal(interpolate_signal(signal, np.arange(-100.0, 400)), expected)
