"""At a fixed rate, each filter equals a NumPy implementation of its formula."""

import numpy as np
import pytest
from numpy.fft import fft, ifft
from numpy.testing import assert_allclose

import hebbkit as hk


def build_windows(x, taps):
    """A row for each sample: channel after channel, each with its newest sample first."""
    x = x.reshape(len(x), -1)
    padded = np.vstack([np.zeros((taps - 1, x.shape[1])), x])
    return np.array([padded[n : n + taps][::-1].T.ravel() for n in range(len(x))])


def create_problem(rng, taps, channels, n=700):
    x = rng.normal(size=(n, channels))
    X = build_windows(x, taps)
    return x, X @ rng.normal(size=taps * channels) + 0.1 * rng.normal(size=n), X


def run_lms(X, d, step, decay):
    w, y = np.zeros(X.shape[1]), np.zeros(len(d))
    for n, x in enumerate(X):
        y[n] = w @ x
        w = (1 - decay) * w + step(d[n] - y[n], x) * x
    return y, w


def run_rls(X, d, forgetting, ridge):
    w, y, P = np.zeros(X.shape[1]), np.zeros(len(d)), np.eye(X.shape[1]) / ridge
    for n, x in enumerate(X):
        y[n] = w @ x
        k = P @ x / (forgetting + x @ P @ x)
        w = w + k * (d[n] - y[n])
        P = (P - np.outer(k, x @ P)) / forgetting
        P = (P + P.T) / 2
    return y, w


def run_multidelay_filter(x, d, taps, block_size, rate, decay):
    partition_count, channels = -(-taps // block_size), x.shape[1]
    X, y, w = build_windows(x, taps), np.zeros(len(d)), np.zeros((channels, taps))
    padded, power = np.vstack([np.zeros((partition_count * block_size, channels)), x]), 0
    for n in range(0, len(d), block_size):
        y[n : n + block_size] = X[n : n + block_size] @ w.ravel()
        if n + block_size > len(d):
            break
        starts = [n + (partition_count - 1 - p) * block_size for p in range(partition_count)]
        spectra = np.array([fft(padded[s : s + 2 * block_size].T) for s in starts])
        total = (abs(spectra) ** 2).sum(axis=(0, 1))
        total += 1e-3 * total[: block_size + 1].mean()
        power = np.maximum(total, 0.9 * power + 0.1 * total)
        error = fft(np.r_[np.zeros(block_size), (d - y)[n : n + block_size]])
        steps = ifft(rate * spectra.conj() * error / power).real[..., :block_size]
        w = (1 - decay) ** block_size * w + np.hstack(steps)[:, :taps]
    return y, w.ravel()


def assert_matches_reference(f, x, d, expected, atol=1e-9):
    output, error = f.process(x, d)
    assert_allclose(output, expected[0], atol=atol)
    assert_allclose(error, d - expected[0], atol=atol)
    assert_allclose(f.weights.ravel(), expected[1], atol=atol)


@hk.rule
def sign_error(s):
    return 1.0 if s.target > s.net else -1.0


@pytest.mark.parametrize(("taps", "channels", "decay"), [(1, 1, 0), (7, 1, 0.01), (5, 3, 0)])
@pytest.mark.parametrize(
    ("rule", "step"),
    [
        ("widrow_hoff", lambda e, x: 0.02 * e),
        ("nlms", lambda e, x: 0.02 * e / (1e-12 + x @ x)),
        (sign_error, lambda e, x: 0.02 * np.sign(e)),
    ],
)
def test_rules(rng, rule, step, taps, channels, decay):
    x, d, X = create_problem(rng, taps, channels)
    f = hk.AdaptiveFilter(taps, rule, learning_rate=0.02, decay=decay)
    assert_matches_reference(f, x, d, run_lms(X, d, step, decay))


@pytest.mark.parametrize(("taps", "channels"), [(1, 1), (19, 1), (5, 3)])
@pytest.mark.parametrize("forgetting", [1, 0.99, 0.9])
def test_rls(rng, taps, channels, forgetting):
    x, d, X = create_problem(rng, taps, channels)
    f = hk.AdaptiveFilter(taps, "rls", forgetting=forgetting)
    assert_matches_reference(f, x, d, run_rls(X, d, forgetting, 1e-3), atol=1e-7)


@pytest.mark.parametrize(
    ("taps", "channels", "block_size", "decay"),
    [(3, 1, 32, 0), (64, 1, 16, 0), (23, 2, 9, 0.001), (4, 1, 1, 0)],
)
def test_frequency_domain(rng, taps, channels, block_size, decay):
    x, d, _ = create_problem(rng, taps, channels)
    options = {"learning_rate": 0.5, "decay": decay, "block_size": block_size}
    f = hk.AdaptiveFilter(taps, "frequency_domain", **options)
    assert_matches_reference(f, x, d, run_multidelay_filter(x, d, taps, block_size, 0.5, decay))


@pytest.mark.parametrize(("scale", "ridge"), [(1, 5.0), (1e-3, 1e-3), (3e4, 1e-3)])
def test_rls_without_forgetting_is_the_pseudoinverse(rng, scale, ridge):
    x, d, X = (scale * part for part in create_problem(rng, 6, 2))
    f = hk.AdaptiveFilter(6, "rls", forgetting=1, ridge=ridge)
    f.process(x, d)
    assert_allclose(f.weights.ravel(), hk.pseudoinverse(X, d, ridge=ridge).weights[0], atol=1e-6)


@pytest.mark.parametrize("forgetting", [0.99, 0.9, "auto"])
@pytest.mark.parametrize("taps", [3, 16])
@pytest.mark.parametrize("amplitude", [0, 1], ids=["silence", "tone"])
def test_rls_does_not_wind_up(rng, forgetting, taps, amplitude):
    weak_excitation = amplitude * np.sin(0.3 * np.arange(80_000 if forgetting == 0.99 else 8000))
    x = np.r_[rng.normal(size=400), weak_excitation, rng.normal(size=400)]
    path = np.r_[0.5, -0.3, 0.1, np.zeros(taps - 3)]
    d = np.convolve(x, path)[: len(x)] + 1e-3 * rng.normal(size=len(x))
    f = hk.AdaptiveFilter(taps, "rls", forgetting=forgetting)
    assert abs(f.process(x, d)[0]).max() < 2 * abs(d).max()
    assert_allclose(f.weights, path, atol=2e-3)


def test_rls_keeps_tracking_during_a_long_tone():
    x = np.sin(0.3 * np.arange(20_000))
    d = x * np.repeat([1.0, -2.0], [18_000, 2000])
    _, error = hk.AdaptiveFilter(8, "rls", forgetting=0.99).process(x, d)
    assert abs(error[-100:]).max() < 1e-6
