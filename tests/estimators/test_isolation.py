"""Reads during training do not change its result, and a failed call leaves no trace."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
from estimator_helpers import (
    ESTIMATOR_CLASSES,
    X,
    Y,
    compute_outputs,
    get_weights,
    partial_fit_rows,
)
from numpy.testing import assert_array_equal
from sklearn.datasets import load_digits

import hebbkit as hk

TIMEOUT_SECONDS = 30

for_each_estimator = pytest.mark.parametrize("cls", ESTIMATOR_CLASSES)


def raise_interrupt(_):
    raise KeyboardInterrupt


def test_scoring_in_a_callback_sees_each_epoch_and_changes_nothing():
    samples, labels = load_digits(return_X_y=True)
    model, scores = hk.RuleClassifier("delta", random_state=0), []
    expected = copy.deepcopy(model).fit(samples, labels)
    model.verbose = lambda entry: scores.append(model.score(samples, labels))
    assert_array_equal(model.fit(samples, labels).coef_, expected.coef_)
    assert scores[0] + 0.02 < scores[-1] == model.score(samples, labels)


@for_each_estimator
@pytest.mark.parametrize("method_name", ["fit", "partial_fit"])
def test_another_thread_predicts_with_the_previous_model(cls, method_name):
    model, outputs = partial_fit_rows(cls(epochs=2, random_state=0)), []
    reference = copy.deepcopy(model)
    previous_outputs = compute_outputs(reference)
    with ThreadPoolExecutor(1) as pool:
        model.verbose = lambda entry: outputs.append(
            pool.submit(compute_outputs, model).result(TIMEOUT_SECONDS)
        )
        getattr(model, method_name)(X + 100, Y)
    assert_array_equal(outputs[-1], previous_outputs)
    assert_array_equal(get_weights(model), get_weights(getattr(reference, method_name)(X + 100, Y)))


@for_each_estimator
def test_an_interrupted_refit_keeps_the_previous_model(cls):
    model = cls(epochs=3).fit(X, Y)
    weights = get_weights(model)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(verbose=raise_interrupt).fit(X[:, :2], Y)
    assert_array_equal(get_weights(model), weights)
    assert [entry["epoch"] for entry in model.history_] == [1, 2, 3]


@for_each_estimator
@pytest.mark.parametrize("rows", [slice(None), slice(0, 1)])
@pytest.mark.parametrize("callback_name", ["learning_rate", "verbose"])
def test_an_interrupted_partial_fit_is_rolled_back(cls, rows, callback_name):
    model = partial_fit_rows(cls(random_state=0))
    reference = copy.deepcopy(model)
    with pytest.raises(KeyboardInterrupt):
        partial_fit_rows(model.set_params(**{callback_name: raise_interrupt}), rows, X + 300)
    model = copy.deepcopy(model.set_params(**reference.get_params()))
    assert_array_equal(compute_outputs(model), compute_outputs(reference))
    assert_array_equal(
        get_weights(partial_fit_rows(model)), get_weights(partial_fit_rows(reference))
    )
    assert model.history_ == reference.history_


@pytest.mark.parametrize(("cls", "name"), [(hk.SOM, "weights_"), (hk.LVQ, "prototypes_")])
def test_prototypes_can_be_assigned_but_not_edited_in_place(cls, name):
    model = cls(epochs=1, random_state=0).fit(X, Y)
    prototypes, outputs = getattr(model, name), model.predict(X)
    with pytest.raises(ValueError, match="read-only"):
        prototypes[0] = 0
    setattr(model, name, prototypes + 1000)
    assert_array_equal(model.predict(X + 1000), outputs)


@for_each_estimator
def test_a_failed_call_inside_a_callback_does_not_lose_the_later_epochs(cls):
    def make_invalid_call(entry):
        with pytest.raises(ValueError, match="features"):
            model.partial_fit(X[:, :2], Y)

    model = cls(epochs=3, random_state=0, verbose=make_invalid_call)
    expected = cls(epochs=3, random_state=0).fit(X, Y)
    assert_array_equal(get_weights(model.fit(X, Y)), get_weights(expected))
    assert model.history_ == expected.history_
