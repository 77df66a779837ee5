"""Learning vector quantization."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.model_selection import train_test_split

import hebbkit as hk

VARIANTS = ["lvq1", "lvq2.1", "lvq3", "glvq"]


def compute_rate_factors(variant, distances, is_correct):
    """Return each updated prototype's signed factor on the rate, from the published formulas."""
    a, b = np.argsort(distances)[:2]
    if variant == "lvq1":
        return {a: 1 if is_correct[a] else -1}
    if variant == "glvq":
        correct, wrong = (
            np.where(mask, distances, np.inf).argmin() for mask in (is_correct, ~is_correct)
        )
        correct_distance, wrong_distance = distances[correct] ** 2, distances[wrong] ** 2
        slope = (
            np.cosh(2 * (correct_distance - wrong_distance) / (correct_distance + wrong_distance))
            ** -2
        )
        return {
            correct: 2 * slope * wrong_distance / (correct_distance + wrong_distance),
            wrong: -2 * slope * correct_distance / (correct_distance + wrong_distance),
        }
    if is_correct[a] != is_correct[b] and distances[a] / distances[b] > 0.7 / 1.3:
        return {unit: 1 if is_correct[unit] else -1 for unit in (a, b)}
    return {a: 0.2, b: 0.2} if variant == "lvq3" and is_correct[a] and is_correct[b] else {}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("n_inputs", [3, 40])
def test_each_variant_equals_its_reference(rng, variant, n_inputs):
    X, y = rng.normal(size=(300, n_inputs)), rng.integers(0, 3, 300)
    initial, prototype_labels = rng.normal(size=(12, n_inputs)), np.arange(12) % 3
    expected = initial.copy()
    for x, label in zip(X, y, strict=True):
        for unit, factor in compute_rate_factors(
            variant, np.linalg.norm(expected - x, axis=1), prototype_labels == label
        ).items():
            expected[unit] += 0.05 * factor * (x - expected[unit])
    options = {"learning_rate": 0.05, "epochs": 1, "standardize": False, "shuffle": False}
    model = hk.LVQ(variant=variant, init=(initial, prototype_labels), **options).fit(X, y)
    assert_allclose(model.prototypes_, expected, atol=1e-10)


@pytest.mark.parametrize("variant", VARIANTS)
def test_ten_prototypes_per_class_beat_the_nearest_centroid(variant):
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    centroids = np.array([X[y == digit].mean(axis=0) for digit in range(10)])
    baseline_score = np.mean(
        np.linalg.norm(X_test[:, None] - centroids, axis=2).argmin(axis=1) == y_test
    )
    assert (
        hk.LVQ(10, variant=variant, random_state=0).fit(X, y).score(X_test, y_test)
        > baseline_score + 0.04
    )


@pytest.mark.parametrize("variant", VARIANTS)
def test_one_prototype_per_class_does_not_diverge(variant):
    X, y = load_breast_cancer(return_X_y=True)
    assert hk.LVQ(variant=variant, random_state=0).fit(X, y).score(X, y) > 0.92


def test_a_stream_in_which_classes_arrive_late(rng):
    y = np.repeat(["a", "b", "c"], 40)
    X, model = (
        rng.normal(size=(120, 2)) + np.repeat([[0, 0], [9, 9], [0, 18]], 40, axis=0),
        hk.LVQ(2),
    )
    for row in range(120):
        model.partial_fit(X[row : row + 1], y[row : row + 1], classes=["a", "b", "c"])
    assert model.score(X, y) == 1


def test_lvq1_stays_bounded_when_classes_overlap(rng):
    X, y = rng.normal(size=(20_000, 3)), rng.integers(0, 5, 20_000)
    assert np.abs(hk.LVQ(epochs=3, random_state=0).fit(X, y).prototypes_).max() < 4


def train(model, X, y, method_name, **arrays):
    if method_name == "fit":
        return model.fit(X, y, **arrays)
    for rows in np.array_split(np.arange(len(X)), len(X) // 1000):
        chunk_arrays = {name: values[rows] for name, values in arrays.items()}
        model.partial_fit(X[rows], y[rows], classes=np.unique(y), **chunk_arrays)
    return model


for_each_method = pytest.mark.parametrize("method_name", ["fit", "partial_fit"])


@for_each_method
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("defect", ["flags", "long_tailed_category"])
def test_rare_columns_do_not_displace_a_prototype(rng, variant, defect, method_name):
    X = rng.normal(size=(20_000, 5))
    if defect == "flags":
        rare_columns = np.zeros((len(X), 20))
        rare_columns[7000] = 1
    else:
        frequencies = np.arange(1, 201) ** -1.5
        rare_columns = np.eye(200)[rng.choice(200, len(X), p=frequencies / frequencies.sum())]
    X, y = np.hstack([X, rare_columns]), X.sum(axis=1) > 0
    assert train(hk.LVQ(variant=variant, random_state=0), X, y, method_name).score(X, y) > 0.965


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("standardize", [False, True])
def test_an_outlier_does_not_displace_a_prototype(rng, variant, standardize):
    X = rng.normal(size=(500, 5))
    y = X.sum(axis=1) > 0
    model = hk.LVQ(variant=variant, standardize=standardize, random_state=0)
    clean_score = model.fit(X, y).score(X, y)
    X[7] *= 1e6
    assert model.fit(X, y).score(X, y) > max(clean_score - 0.03, 0.9)


@for_each_method
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_rare_class_is_recalled(rng, variant, method_name):
    X, y = rng.normal(size=(20_000, 5)), rng.random(20_000) < 0.05
    X[y, 0] += 4
    model = train(hk.LVQ(variant=variant, random_state=0), X, y, method_name)
    assert model.predict(X[y]).mean() > 0.9
    assert model.score(X, y) > 0.97


@for_each_method
def test_rows_of_zero_weight_are_ignored(rng, method_name):
    X, weights = rng.normal(size=(4000, 3)), np.arange(4000) % 3 == 0
    y = X[:, 0] > 0
    X_corrupted, y_corrupted = np.where(weights[:, None], X, 50 * X), np.where(weights, y, ~y)
    models = [
        train(hk.LVQ(2, random_state=0), *data, method_name, sample_weight=weights * scale)
        for data, scale in [((X, y), 1), ((X_corrupted, y), 1024), ((X, y_corrupted), 1)]
    ]
    for model in models:
        assert_allclose(model.prototypes_, models[0].prototypes_, atol=1e-6)
    assert models[0].score(X, y) > 0.95


@for_each_method
def test_class_weight_moves_the_boundary(rng, method_name):
    X, y = rng.normal(size=(8000, 2)), np.where(rng.random(8000) < 0.1, "rare", "common")
    X[y == "rare", 0] += 2
    recalls = [
        train(hk.LVQ(class_weight=weight, random_state=0), X, y, method_name).score(
            X[y == "rare"], y[y == "rare"]
        )
        for weight in (None, "balanced", {"rare": 50})
    ]
    assert recalls[0] + 0.03 < recalls[1] < recalls[2]
    assert recalls[1] == pytest.approx(0.84, abs=0.05)  # Φ(1), at the midpoint of the means


def test_a_weighted_stream_resumes_from_a_file(rng, tmp_path):
    X, y = rng.normal(size=(200, 3)), rng.integers(0, 2, 200)
    model = hk.LVQ({0: 1, 1: 2}, class_weight="balanced", random_state=0)
    hk.save(model.partial_fit(X[:100], y[:100], [0, 1]), tmp_path / "model.npz")
    loaded = hk.load(tmp_path / "model.npz").partial_fit(X[100:], y[100:])
    assert_allclose(loaded.prototypes_, model.partial_fit(X[100:], y[100:]).prototypes_)


@pytest.mark.parametrize("counts", [[3, 1, 2], {"c": 2, "a": 3, "b": 1}])
def test_a_prototype_count_for_each_class(rng, counts):
    X, y = rng.normal(size=(90, 2)), np.resize(list("cab"), 90)
    assert "".join(hk.LVQ(counts, epochs=1).fit(X, y).prototype_labels_) == "aaabcc"


@pytest.mark.parametrize("class_count", [2, 4])
def test_decision_function_is_the_negative_distance_to_each_class(rng, class_count):
    X, y = rng.normal(size=(200, 3)), np.arange(200) % class_count
    model = hk.LVQ(init=(X[:11], y[:11]), standardize=False, epochs=1).fit(X, y)
    distances = np.linalg.norm(X[:, None] - model.prototypes_, axis=2)
    expected = np.column_stack(
        [-distances[:, model.prototype_labels_ == label].min(axis=1) for label in model.classes_]
    )
    assert (expected.argmax(axis=1) == model.predict(X)).all()
    expected = expected[:, 1] - expected[:, 0] if class_count == 2 else expected
    assert_allclose(model.decision_function(X), expected, atol=1e-12)


@pytest.mark.parametrize(
    "options",
    [
        {"learning_rate": 1},
        {"window": 0.2},
        {"epsilon": 0.1, "variant": "lvq2.1"},
        {"prototypes_per_class": 3, "init": ([[0], [1]], [0, 1])},
        {"prototypes_per_class": [1, 2, 3]},
        {"prototypes_per_class": {0: 1}},
        {"class_weight": {2: 1}},
        {"class_weight": "balance"},
    ],
)
def test_an_invalid_or_ineffective_setting_is_named(options):
    with pytest.raises(hk.InputError) as caught:
        hk.LVQ(**options).fit([[0], [1]], [0, 1])
    assert caught.value.parameter == next(iter(options))
