import numpy as np
import pytest
from layer.worked_examples import EXAMPLES
from numpy.testing import assert_allclose

import hebbkit as hk
from hebbkit.exercises import Exercise, solve_pseudoinverse


def parametrize_examples(api):
    examples = [example for example in EXAMPLES if example["api"] == api]
    return pytest.mark.parametrize("example", examples, ids=lambda example: example["name"])


def assert_as_published(actual, expected, example):
    assert_allclose(np.ravel(actual), np.ravel(expected), atol=example["tolerance"], rtol=0)


def assert_trace_as_published(trace, example):
    for name, expected in example["expected"].items():
        values = getattr(trace, name)
        if isinstance(expected, dict):
            for step, step_values in expected.items():
                assert_as_published(values[int(step) - 1], step_values, example)
        else:
            assert_as_published(values[: len(expected)], expected, example)


@parametrize_examples("Layer")
@pytest.mark.parametrize("compiled", [False, True])
def test_layer_reproduces_the_example(example, compiled):
    data, run_options = (example["X"], example["targets"]), example["run_options"]
    trace = hk.Layer(**example["layer_options"], compiled=compiled).trace(*data, **run_options)
    assert_trace_as_published(trace, example)

    layer = hk.Layer(**example["layer_options"], compiled=compiled)
    if example["name"] == "Linear Hebb diverges":
        with pytest.raises(hk.DivergenceError, match=rf"step {trace.diverged_at}\b.*decay"):
            layer.learn(*data, **run_options)
    else:
        assert trace.diverged_at is None
        assert_allclose(layer.learn(*data, **run_options).weights, trace.weights[-1], atol=1e-12)


@parametrize_examples("Layer")
def test_exact_arithmetic_reproduces_the_example(example):
    layer, data = hk.Layer(**example["layer_options"]), (example["X"], example["targets"])
    exercise = Exercise(layer, *data, **example["run_options"], fractions=True)
    assert_trace_as_published(exercise.solution, example)


@parametrize_examples("pseudoinverse")
def test_pseudoinverse_reproduces_the_example(example):
    data, expected = (example["X"], example["targets"]), example["expected"]
    layer = hk.pseudoinverse(*data, bias=example["bias"])
    assert_as_published(layer.weights, expected["weights"], example)
    assert_as_published(layer.predict(example["X"]), expected["predict"], example)
    solution = solve_pseudoinverse(*data, bias=example["bias"])
    assert_as_published(solution.matrices["weights"], expected["weights"], example)


@parametrize_examples("LVQ")
def test_lvq_reproduces_the_example(example):
    model = hk.LVQ(init=example["init"], learning_rate=example["learning_rate"], epochs=1)
    model.fit(example["X"], example["targets"])
    assert_as_published(model.prototypes_, example["expected"]["prototypes"], example)
