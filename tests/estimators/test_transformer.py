"""The unsupervised feature transformer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import skew
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.feature_extraction.image import extract_patches_2d

import hebbkit as hk


@pytest.mark.parametrize("name", ["digits", "iris", "wine", "breast_cancer"])
def test_sanger_agrees_with_exact_pca_on_raw_tables(name):
    X = getattr(datasets, f"load_{name}")().data
    model, exact = hk.RuleTransformer(n_components=3, random_state=0).fit(X), PCA(3).fit(X)
    assert_allclose(np.abs(model.components_ @ exact.components_.T), np.eye(3), atol=0.05)
    assert_allclose(model.explained_variance_ratio_, exact.explained_variance_ratio_, rtol=0.01)
    assert_allclose(model.explained_variance_, model.transform(X).var(axis=0, ddof=1))
    error, exact_error = (
        np.square(estimator.inverse_transform(estimator.transform(X)) - X).mean()
        for estimator in (model, exact)
    )
    assert error < 1.01 * exact_error


def test_a_stream_that_starts_with_single_rows(rng):
    X = rng.normal(size=(20_000, 5)) * [1, 5, 0.5, 3, 1] + 100
    model = hk.RuleTransformer(random_state=0)
    for rows in np.split(X, [*range(1, 50), *range(100, 20_000, 100)]):
        model.partial_fit(rows)
    assert_allclose(np.abs(model.components_), np.eye(5)[[1, 3]], atol=0.1)


@pytest.mark.parametrize("chunk_count", [1, 100])
def test_one_long_row_does_not_throttle_the_rate(rng, chunk_count):
    X = rng.normal(size=(20_000, 5)) * [1, 5, 0.5, 3, 1]
    corrupted, model = X.copy(), hk.RuleTransformer(n_components=3, random_state=0)
    corrupted[300] *= 1000
    for rows in np.split(corrupted, chunk_count):
        model.fit(rows) if chunk_count == 1 else model.partial_fit(rows)
    assert model.transform(X).var(axis=0).sum() > 0.95 * X.var(axis=0).sum()


def test_a_stream_has_no_explained_variance(rng):
    X = rng.normal(size=(1000, 10)) + np.repeat(5 * np.eye(5, 10), 200, axis=0)
    model = hk.RuleTransformer(random_state=0).fit(X[:200])
    assert hasattr(model, "explained_variance_ratio_")
    for group in np.split(X, 5):
        model.partial_fit(group)
    for restored in model, hk.RuleTransformer.from_state(model.get_state()):
        assert not hasattr(restored, "explained_variance_")
        assert not hasattr(restored, "explained_variance_ratio_")


def count_distinct_units(weights):
    directions = weights / np.linalg.norm(weights, axis=1, keepdims=True)
    return np.count_nonzero(np.triu(directions @ directions.T, 1).max(axis=0) < 0.99)


@pytest.mark.parametrize("scale", [1e-3, 1 / 16, 1])
def test_soft_hebb_keeps_distinct_units_at_any_scale(scale):
    X = datasets.load_digits().data * scale
    model = hk.RuleTransformer("soft_hebb", 30, epochs=10, random_state=0).fit(X)
    assert count_distinct_units(model.components_) == 30


def test_a_krotov_hopfield_layer_uses_its_units_on_uncentered_images():
    X = datasets.load_digits().data / 16
    weights = hk.Layer("krotov_hopfield", 30, random_state=0).learn(X, epochs=5).weights
    assert len(np.unique((X @ weights.T).argmax(axis=1))) >= 15
    assert count_distinct_units(weights) == 30


def test_bcm_learns_skewed_filters_from_image_patches():
    image = datasets.load_sample_image("china.jpg").mean(axis=2)
    X = extract_patches_2d(image, (8, 8), max_patches=5000, random_state=0).reshape(-1, 64)
    X = PCA(whiten=True).fit_transform(X)
    initial = hk.RuleTransformer("bcm", 8, learning_rate=0, epochs=1, random_state=0).fit(X)
    model = hk.RuleTransformer("bcm", 8, random_state=0).fit(X)
    assert skew(model.transform(X)).mean() > skew(initial.transform(X)).mean() + 0.5
    assert count_distinct_units(model.components_) >= 6  # the units do not inhibit each other


@pytest.mark.parametrize(
    "rule", [name for name, rule in hk.rules.BUILT_IN.items() if rule.kind == "unsupervised"]
)
def test_every_unsupervised_rule_gives_named_features(rule):
    frame = datasets.load_digits(as_frame=True).data
    model = hk.RuleTransformer(rule, 4, random_state=0).set_output(transform="pandas")
    features = model.fit_transform(frame)
    assert list(features) == [f"ruletransformer{i}" for i in range(4)]
    assert_allclose(features, (frame - frame.mean()).to_numpy() @ model.components_.T, atol=1e-9)
    assert (features.std() > 0.01).all()
    assert hasattr(model, "inverse_transform") == (rule == "sanger")


def test_repeated_rows_do_not_give_duplicate_units(rng):
    X = rng.normal(size=(2000, 30)) * (rng.random((2000, 1)) < 0.3)
    units = hk.RuleTransformer("soft_hebb", 12, epochs=1, random_state=0).fit(X).components_
    units = units / np.linalg.norm(units, axis=1, keepdims=True)
    assert np.triu(units @ units.T, 1).max() < 0.99
