"""The MATLAB table of docs/moving.md, tested against loops written from the toolbox's formulas.

Formulas keep MATLAB's symbols: weights w, input p and target t.
"""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import hebbkit as hk

RATE, DECAY = 0.1, 0.05
ONE_RAW_EPOCH = {"epochs": 1, "shuffle": False, "standardize": False}
PROTOTYPE_LABELS = np.arange(6) % 2


@pytest.fixture
def X(rng):
    return rng.random((40, 3)) - 0.3


@pytest.fixture
def weights(rng):
    return rng.random((6, 3)) - 0.5


@pytest.fixture(scope="module")
def page_namespace():
    """The names that the page's MATLAB section defines."""
    text = (Path(__file__).parents[1] / "docs" / "moving.md").read_text("utf-8")
    namespace = {"__name__": "__main__"}
    for source in re.findall(r"```python\n(.*?)```", text.split("## MiniSom")[0], re.DOTALL):
        exec(source, namespace)
    return namespace


def compute_distances(w, p):
    return np.linalg.norm(w - p, axis=1)


def compute_winner_mask(w, p):
    return np.eye(len(w))[compute_distances(w, p).argmin()]


def compute_neighbor_mask(topology, radius):
    """Return a 6 × 6 matrix: whether two units of a 2 × 3 grid are within `radius`."""
    rows, columns = np.divmod(np.arange(6), 3)
    positions = columns + rows * (1j if topology == "rectangular" else np.exp(1j * np.pi / 3))
    return 1.0 * (abs(positions[:, None] - positions) < radius + 1e-9)


def apply_updates(compute_update, w, *per_sample_arrays):
    """Add `compute_update(w, *sample)` for each sample in order, as MATLAB's `adapt` does."""
    for sample in zip(*per_sample_arrays, strict=True):
        w = w + compute_update(w, *sample)
    return w


def append_ones(X):
    return np.c_[X, np.ones(len(X))]


UNSUPERVISED_RULES = {
    "learnh": ("hebb", {}, lambda w, p: RATE * np.outer(w @ p, p)),
    "learnhd": ("hebb", {"decay": DECAY}, lambda w, p: RATE * np.outer(w @ p, p) - DECAY * w),
    "learnk": (
        "winner_take_all",
        {"activation": "nearest"},
        lambda w, p: RATE * compute_winner_mask(w, p)[:, None] * (p - w),
    ),
    "learnis": (
        "instar",
        {"activation": "logsig"},
        lambda w, p: RATE * expit(w @ p)[:, None] * (p - w),
    ),
    "learnos": ("outstar", {}, lambda w, p: RATE * ((w @ p)[:, None] - w) * p),
}


@pytest.mark.parametrize("function_name", UNSUPERVISED_RULES)
def test_unsupervised_rules(X, weights, function_name):
    rule, options, compute_update = UNSUPERVISED_RULES[function_name]
    layer = hk.Layer(rule, weights=weights, learning_rate=RATE, **options).learn(X)
    assert_allclose(layer.weights, apply_updates(compute_update, weights, X))


def test_learnhd_decays_once_per_sample_of_a_batch(X, weights):
    layer = hk.Layer("hebb", weights=weights, learning_rate=RATE, decay=DECAY)
    layer.learn(X[:4], batch_size=4)
    assert_allclose(layer.weights, weights + RATE * weights @ X[:4].T @ X[:4] - 4 * DECAY * weights)


@pytest.mark.parametrize("is_normalized", [False, True], ids=["learnp", "learnpn"])
def test_perceptron_rules(X, weights, rng, page_namespace, is_normalized):
    def compute_update(w, p, t):  # the last element of p is the bias input
        return np.outer(t - (w @ p >= 0), p / np.sqrt(p @ p) if is_normalized else p)

    targets = rng.integers(2, size=(40, 6))
    rule = page_namespace["learnpn"] if is_normalized else "perceptron"
    layer = hk.Layer(rule, weights=weights, bias=1, learning_rate=1).learn(X, targets)
    expected = apply_updates(compute_update, append_ones(weights), append_ones(X), targets)
    assert_allclose(np.c_[layer.weights, layer.bias], expected)


@pytest.mark.parametrize("batch_size", [1, 40], ids=["adapt", "train"])
def test_learnwh(X, weights, rng, batch_size):
    targets = rng.normal(size=(40, 6))
    layer = hk.Layer("widrow_hoff", weights=weights, bias=1, learning_rate=0.01)
    layer.learn(X, targets, batch_size=batch_size)
    expected = apply_updates(
        lambda w, p, t: 0.01 * (t - p @ w.T).T @ p,
        append_ones(weights),
        append_ones(X).reshape(-1, batch_size, 4),
        targets.reshape(-1, batch_size, 6),
    )
    assert_allclose(np.c_[layer.weights, layer.bias], expected)


@pytest.mark.parametrize("topology", ["rectangular", "hexagonal"])
@pytest.mark.parametrize("radius", [1, 2])
def test_learnsom_halves_the_update_of_neighbors_unlike_a_bubble(
    X, weights, page_namespace, topology, radius
):
    def compute_expected(neighborhood):
        def compute_update(w, p):
            return RATE * (neighborhood @ compute_winner_mask(w, p))[:, None] * (p - w)

        return apply_updates(compute_update, weights, X)

    neighbors = compute_neighbor_mask(topology, radius)
    gaussian = hk.Neighborhood((2, 3), radius, topology=topology)
    rule = page_namespace["learnsom"]
    layer = hk.Layer(rule, weights=weights, activation=gaussian, learning_rate=RATE).learn(X)
    assert_allclose(layer.weights, compute_expected(np.maximum(neighbors / 2, np.eye(6))))
    bubble = {"radius": radius, "neighborhood": "bubble", "topology": topology}
    som = hk.SOM((2, 3), init=weights, learning_rate=RATE, **bubble, **ONE_RAW_EPOCH).fit(X)
    assert_allclose(som.weights_.reshape(6, 3), compute_expected(neighbors))


def test_learnsom_passes_check_rule_on_a_grid(page_namespace):
    neighborhood = hk.Neighborhood((2, 3), 1)
    hk.testing.check_rule(page_namespace["learnsom"], activation=neighborhood)
    with pytest.raises(AssertionError, match="moves the weights"):
        hk.testing.check_rule(page_namespace["learnsom"], activation=neighborhood, learning_rate=0)


def test_learnsomb(X):
    som = hk.SOM((2, 3), mode="batch", init=X[:6], radius=1, neighborhood="bubble", **ONE_RAW_EPOCH)
    winners = np.array([compute_winner_mask(X[:6], p) for p in X])
    memberships = compute_neighbor_mask("rectangular", 1) @ winners.T
    expected = memberships @ X / memberships.sum(axis=1, keepdims=True)
    assert_allclose(som.fit(X).weights_.reshape(6, 3), expected)


def compute_learnlv1_update(w, p, label):
    signs = compute_winner_mask(w, p) * np.where(label == PROTOTYPE_LABELS, 1, -1)
    return RATE * signs[:, None] * (p - w)


def compute_learnlv2_update(w, p, label):
    distances, signs = compute_distances(w, p), np.zeros(len(w))
    nearest, second = pair = distances.argsort()[:2]
    is_in_window = distances[nearest] / distances[second] > (1 - 0.25) / (1 + 0.25)
    if is_in_window and PROTOTYPE_LABELS[nearest] != PROTOTYPE_LABELS[second]:
        signs[pair] = np.where(PROTOTYPE_LABELS[pair] == label, 1, -1)
    return RATE * signs[:, None] * (p - w)


@pytest.mark.parametrize(
    ("options", "compute_update"),
    [
        ({"variant": "lvq1"}, compute_learnlv1_update),
        ({"variant": "lvq2.1", "window": 0.25}, compute_learnlv2_update),
    ],
    ids=["learnlv1", "learnlv2"],
)
def test_lvq_rules(X, weights, options, compute_update):
    labels = (X[:, 0] > 0.2).astype(int)
    model = hk.LVQ(init=(weights, PROTOTYPE_LABELS), learning_rate=RATE, **options, **ONE_RAW_EPOCH)
    assert not np.allclose(model.fit(X, labels).prototypes_, weights)
    assert_allclose(model.prototypes_, apply_updates(compute_update, weights, X, labels))


def test_a_conscience_eliminates_dead_units_like_learncon(X, weights):
    X = np.tile(X + 3, (30, 1))
    w, win_frequencies = weights, np.full(6, 1 / 6)
    for p in X:
        outputs = np.eye(6)[(np.e / win_frequencies - compute_distances(w, p)).argmax()]
        w = w + RATE * outputs[:, None] * (p - w)
        win_frequencies = 0.999 * win_frequencies + 0.001 * outputs

    def count_winning_units(w):
        return np.count_nonzero(sum(compute_winner_mask(w, p) for p in X[:40]))

    def train_layer(conscience):
        options = {"activation": hk.activations.nearest(conscience=conscience)}
        return hk.Layer("winner_take_all", weights=weights, learning_rate=RATE, **options).learn(X)

    assert count_winning_units(train_layer(conscience=0).weights) == 1
    assert count_winning_units(train_layer(conscience=1).weights) == count_winning_units(w) == 6


def test_newlind(X, rng):
    targets = rng.normal(size=(40, 2))
    layer = hk.pseudoinverse(X, targets, bias=True)
    assert_allclose(np.c_[layer.weights, layer.bias], np.linalg.lstsq(append_ones(X), targets)[0].T)


@pytest.mark.parametrize("bias", [False, True])
def test_maxlinlr(X, bias):
    inputs = append_ones(X) if bias else X
    rate = 0.9999 / 2 * hk.max_learning_rate(X, bias=bias, batch_size=len(X))
    assert rate == pytest.approx(0.9999 / np.linalg.eigvalsh(inputs.T @ inputs).max())


def test_newhop_patterns_are_fixed_points(rng):
    patterns = rng.choice([-1, 1], size=(30, 5)).T
    assert_array_equal(hk.Memory().store(patterns).recall(patterns), patterns)
