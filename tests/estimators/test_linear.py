"""The linear classifier and regressor."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, Perceptron
from sklearn.model_selection import RepeatedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hebbkit as hk

# On one split of a small table, either model's score varies by 0.01 with its own seed.
FOLDS = RepeatedKFold(n_splits=5, n_repeats=4, random_state=0)


def load_table(name):
    options = {"scaled": False} if name == "diabetes" else {}
    return getattr(datasets, f"load_{name}")(return_X_y=True, **options)


def create_model_and_baseline(name):
    if name == "diabetes":
        return hk.RuleRegressor(random_state=0), LinearRegression()
    return hk.RuleClassifier(random_state=0), make_pipeline(StandardScaler(), Perceptron())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["wine", "breast_cancer", "digits", "iris", "diabetes"])
def test_defaults_on_raw_tables_match_scikit_learn_with_a_scaler(name):
    (X, y), (model, baseline) = load_table(name), create_model_and_baseline(name)
    baseline_score = cross_val_score(baseline, X, y, cv=FOLDS).mean()
    assert cross_val_score(model, X, y, cv=FOLDS).mean() > baseline_score - 0.02

    train, test = next(FOLDS.split(X))
    classes = {} if name == "diabetes" else {"classes": np.unique(y)}
    for row in np.random.default_rng(0).permutation(np.tile(train, 3)):
        model.partial_fit(X[row : row + 1], y[row : row + 1], **classes)
    assert (
        model.score(X[test], y[test])
        > baseline.fit(X[train], y[train]).score(X[test], y[test]) - 0.05
    )


@pytest.mark.parametrize("rule", ["widrow_hoff", "nlms", "delta", "pseudoinverse"])
def test_weights_are_in_the_units_of_the_data(rule):
    x = np.arange(100.0, 1001, 100)[:, None]
    model = hk.RuleRegressor(rule, random_state=0).fit(x, np.c_[2 * x, 1e6 - x])
    assert_allclose(model.coef_, [[2], [-1]], rtol=1e-3)
    assert_allclose(model.intercept_, [0, 1e6], atol=1)


@pytest.mark.parametrize(
    "labels", [["b", "a", "c"], [True, False, True], [7, -1, 7], [2.0, 4.0, 9.0]]
)
@pytest.mark.parametrize("rule", ["perceptron", "delta", "correlation", "pseudoinverse"])
def test_labels_of_any_type_in_sorted_rows(rng, labels, rule):
    class_indices = np.repeat([0, 1, 2], 40)
    X, y = (
        np.eye(3)[class_indices] * 10 + rng.normal(size=(120, 3)),
        np.array(labels)[class_indices],
    )
    model = hk.RuleClassifier(rule, random_state=0).fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert_allclose(model.decision_function(X), (X @ model.coef_.T + model.intercept_).squeeze())


def test_a_run_that_does_not_converge_warns():
    X, y = load_table("diabetes")
    with pytest.warns(ConvergenceWarning, match="1000 epochs") as caught:
        assert not hk.RuleRegressor(learning_rate=1e-9).fit(X, y).converged_
    assert caught[0].filename == __file__
    assert hk.RuleRegressor().fit(X, y).converged_


@pytest.mark.parametrize("cls", [hk.RuleClassifier, hk.RuleRegressor])
@pytest.mark.parametrize("standardize", [False, True])
def test_sparse_rows_give_the_dense_model(cls, standardize):
    X, y = load_table("digits")
    dense, sparse = (
        cls(epochs=2, standardize=standardize, random_state=0).fit(rows, y)
        for rows in (X, scipy.sparse.csr_matrix(X))
    )
    assert_allclose(sparse.coef_, dense.coef_, atol=1e-8)
    assert_allclose(sparse.predict(scipy.sparse.csr_matrix(X)), dense.predict(X), atol=1e-8)


def test_the_pseudoinverse_in_chunks_is_least_squares():
    X, y = load_table("diabetes")
    model = hk.RuleRegressor("pseudoinverse")
    for rows in np.array_split(np.arange(len(X)), 50):
        model.partial_fit(X[rows], y[rows])
    assert_allclose(model.coef_, LinearRegression().fit(X, y).coef_)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("is_fitted", [False, True])
@pytest.mark.parametrize("task", ["one output", "two outputs", "two classes", "three classes"])
def test_single_row_calls_equal_the_general_update(rng, task, is_fitted, standardize):
    X = rng.normal(5, 3, (60, 4)).astype("float32")
    y, options = {
        "one output": (X[:, 0] * 2, {}),
        "two outputs": (X[:, :2].round().astype(int), {}),
        "two classes": (X[:, 0] > 5, {"classes": [False, True]}),
        "three classes": (np.array(list("abc"))[X[:, :3].argmax(1)], {"classes": list("abc")}),
    }[task]
    cls = hk.RuleClassifier if options else hk.RuleRegressor
    single_row_model, general_model = (
        cls(epochs=2, standardize=standardize, random_state=0) for _ in range(2)
    )
    if is_fitted:
        single_row_model.fit(X, y), general_model.fit(X, y)
    for t in range(len(X)):
        single_row_model.partial_fit(X[t : t + 1], y[t : t + 1], **options)
        general_model.partial_fit(
            hk.Chunked((1, 4), X[t:].__getitem__), y[t : t + 1].tolist(), **options
        )
        assert_allclose(single_row_model.coef_, general_model.coef_, atol=1e-12)
        with pytest.raises(ValueError, match="NaN at row 0, column 0"):
            single_row_model.partial_fit(X[:1] * np.nan, y[:1])
        with pytest.raises(ValueError, match=r"NaN at row 0|label nan"):
            single_row_model.partial_fit(X[:1], np.full(y[:1].shape, np.nan))
    assert_allclose(single_row_model.intercept_, general_model.intercept_, atol=1e-12)
    assert single_row_model.history_ == [pytest.approx(epoch) for epoch in general_model.history_]


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32, float])
@pytest.mark.parametrize("n_classes", [2, 3, 6, 14])
def test_sparse_indices_may_be_unsorted_and_duplicated(rng, threaded, dtype, n_classes):
    columns, y = rng.integers(0, 25, 300 * 6), rng.integers(0, n_classes, 300)
    values = rng.integers(1, 200, len(columns)).astype(dtype)
    X = np.zeros((300, 25))
    np.add.at(X, (np.arange(300).repeat(6), columns), values)
    rows = scipy.sparse.csr_array((values, columns, np.arange(301) * 6), shape=X.shape)
    dense, sparse = (
        hk.RuleClassifier("widrow_hoff", epochs=2, random_state=0).fit(samples, y)
        for samples in (X, rows)
    )
    assert_allclose(sparse.coef_, dense.coef_, atol=1e-11)
    assert (rows.indices == columns).all()


def test_a_sparse_table_past_the_row_cache_limit_gives_the_same_model(rng, monkeypatch):
    X = scipy.sparse.random_array((300, 40), density=0.2, format="csr", rng=rng)
    model, y = hk.RuleRegressor(epochs=3, random_state=0), rng.normal(size=300)
    expected = model.fit(X, y).coef_
    monkeypatch.setattr("hebbkit.data.csr.MAX_CACHED_ROWS", 10)
    assert (model.fit(X, y).coef_ == expected).all()


@pytest.mark.parametrize("rule", ["widrow_hoff", "pseudoinverse"])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("name", ["X", "y"])
def test_a_missing_value_is_located_with_any_solver_and_scaling(rng, rule, standardize, name):
    arrays = {"X": rng.normal(size=(30, 3)), "y": rng.normal(size=(30, 2))}
    arrays[name][17, 1] = np.nan
    with pytest.raises(hk.InputError) as caught:
        hk.RuleRegressor(rule, standardize=standardize).fit(**arrays)
    assert (caught.value.parameter, caught.value.row, caught.value.column) == (name, 17, 1)


@pytest.mark.parametrize("row_count", [3, 30])
def test_an_unknown_label_is_located(rng, row_count):
    X, y = rng.normal(size=(row_count, 2)), np.array(["a", "b", "c"] * (row_count // 3))
    with pytest.raises(hk.InputError, match="unknown label c") as caught:
        hk.RuleClassifier().partial_fit(X, y, classes=["a", "b"])
    assert (caught.value.parameter, caught.value.row) == ("y", 2)
