"""A model file contains no training row or target verbatim, unless rows are the model."""

import json

import numpy as np
import pytest
import scipy.sparse

import hebbkit as hk

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ROW_COUNT = 30
MAX_DELAY_LINE_LENGTH = 256  # of a short filter, which may still buffer whole blocks
LABELS = np.arange(ROW_COUNT) % 3
ESTIMATORS = {
    "RuleClassifier": hk.RuleClassifier,
    "RuleClassifier-pseudoinverse": lambda: hk.RuleClassifier("pseudoinverse"),
    "RuleRegressor": hk.RuleRegressor,
    "RuleRegressor-pseudoinverse": lambda: hk.RuleRegressor("pseudoinverse"),
    "RuleRegressor-unscaled": lambda: hk.RuleRegressor("pseudoinverse", standardize=False),
    "RuleTransformer": hk.RuleTransformer,
    "RuleTransformer-competitive": lambda: hk.RuleTransformer("winner_take_all"),
    "SOM": lambda: hk.SOM((2, 2)),
    "SOM-batch": lambda: hk.SOM((2, 2), mode="batch"),
    "LVQ": hk.LVQ,
}


def read_saved_numbers(model, path):
    """Save `model`, and return the magnitude of every float in its arrays and its manifest."""
    hk.save(model, path)
    numbers = []
    with np.load(path) as archive:
        json.loads(archive["hebbkit.json"], parse_float=lambda text: numbers.append(float(text)))
        for name in archive.keys() - {"hebbkit.json"}:
            if archive[name].dtype.kind == "f":
                numbers.extend(archive[name].flat)
    return np.abs(numbers)


def find_leaked_rows(rows, saved_numbers):
    """Return the rows whose values are all in the file, to rounding, in any order and sign."""
    saved_numbers = np.sort(saved_numbers)
    lower, upper = (np.searchsorted(saved_numbers, abs(rows) * (1 + e)) for e in (-1e-12, 1e-12))
    return np.flatnonzero((upper > lower).reshape(len(rows), -1).all(axis=1)).tolist()


def train_in_chunks(model, X, y, chunk_size):
    options = {"classes": [0, 1, 2]} if y is LABELS else {}
    for start in range(0, ROW_COUNT, chunk_size):
        model.partial_fit(X[start : start + chunk_size], y[start : start + chunk_size], **options)
    return model


@pytest.mark.parametrize("n_features", [4, 100])
@pytest.mark.parametrize("chunk_size", [None, 1, 15], ids=["fit", "rows", "chunks"])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_saves_no_row_or_target(name, chunk_size, n_features, rng, tmp_path):
    X, targets = rng.normal(3, size=(ROW_COUNT, n_features)), rng.normal(size=ROW_COUNT)
    model = ESTIMATORS[name]().set_params(epochs=2, random_state=0)
    y = LABELS if name.startswith(("RuleClassifier", "LVQ")) else targets
    model = train_in_chunks(model, X, y, chunk_size) if chunk_size else model.fit(X, y)
    saved_numbers = read_saved_numbers(model, tmp_path / "model")
    assert find_leaked_rows(X, saved_numbers) == []
    assert find_leaked_rows(targets, saved_numbers) == []


@pytest.mark.parametrize(
    "train",
    [
        lambda X, y: hk.Layer("widrow_hoff", average=True).learn(X, y).learn(X[0], y[0]),
        lambda X, y: hk.Layer("widrow_hoff").learn(X, y, batch_size=7),
        lambda X, y: hk.Layer("widrow_hoff").learn(scipy.sparse.csr_array(X), y),
        lambda X, y: hk.Layer("sanger", 2, random_state=0).learn(X),
        lambda X, y: hk.pseudoinverse(X, y, bias=True),
    ],
    ids=["row", "batches", "sparse", "sanger", "pseudoinverse"],
)
def test_a_layer_saves_no_row_or_target(train, rng, tmp_path):
    X, targets = rng.normal(size=(ROW_COUNT, 100)), rng.normal(size=ROW_COUNT)
    saved_numbers = read_saved_numbers(train(X, targets), tmp_path / "model")
    assert find_leaked_rows(X, saved_numbers) == []
    assert find_leaked_rows(targets, saved_numbers) == []


@pytest.mark.parametrize("rule", ["nlms", "rls", "frequency_domain"])
def test_a_filter_saves_only_its_delay_line_and_peak(rule, rng, tmp_path):
    x, d = rng.normal(size=(2, 1003))
    model = hk.AdaptiveFilter(8, rule)
    model.process(x, d)
    saved_numbers = read_saved_numbers(model, tmp_path / "model")
    assert len(x) - 1 in find_leaked_rows(x, saved_numbers)
    for signal in x, d:
        leaked_samples = find_leaked_rows(signal[:-MAX_DELAY_LINE_LENGTH], saved_numbers)
        assert set(leaked_samples) <= {abs(signal).argmax()}
