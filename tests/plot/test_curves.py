import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hebbkit as hk

GATE, AND = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]


def get_curve(ax):
    [line] = ax.lines
    return ax.get_xlabel(), ax.get_ylabel(), line.get_ydata().tolist()


def test_weights_are_drawn_from_step_zero():
    ax = hk.plot.weights(hk.Layer("perceptron", bias=0).trace(GATE, AND))
    assert {line.get_label(): line.get_ydata().tolist() for line in ax.lines} == {
        "w(x1)": [0, 0, 0, 0, 1],
        "w(x2)": [0, 0, 0, 0, 1],
        "bias": [0, -1, -1, -1, 0],
    }


@pytest.mark.parametrize(
    "epochs, expected",
    [
        (6, ("epoch", "mean squared error", [0.5, 0.75, 0.75, 0.5, 0.25, 0])),
        (1, ("step", "squared error", [1, 0, 0, 1])),
    ],
)
def test_the_learning_curve_of_a_supervised_trace(epochs, expected):
    trace = hk.Layer("perceptron", bias=0).trace(GATE, AND, epochs=epochs)
    assert get_curve(hk.plot.learning_curve(trace)) == expected


def test_without_targets_the_curve_is_the_update_norm():
    trace = hk.Layer("instar", weights=[0, 0], learning_rate=0.5).trace([[3, 4]], epochs=3)
    assert get_curve(hk.plot.learning_curve(trace)) == ("epoch", "mean ‖Δw‖", [2.5, 1.25, 0.625])


def test_the_curve_includes_the_growth_in_skipped_steps():
    X = [[1, 0], [0, 0]]  # every recorded step has the zero sample; each other step doubles w
    trace = hk.Layer("hebb", weights=[1, 0], learning_rate=1).trace(X, epochs=153, every=6)
    ax = hk.plot.learning_curve(trace)
    assert_allclose(get_curve(ax)[2][-50:], np.diff(8.0 ** np.arange(1, 52)) / 6)
    assert ax.get_yscale() == "symlog"


def test_the_learning_curve_of_a_fitted_model(rng):
    X = rng.normal(size=(40, 2))
    model = hk.RuleRegressor(epochs=3, random_state=0).fit(X, X @ [1, 2])
    line = hk.plot.learning_curve(model).lines[0]
    assert line.get_xdata().tolist() == [1, 2, 3]
    assert line.get_ydata()[-1] < line.get_ydata()[0]
    with pytest.raises(hk.InputError, match="fitted model"):
        hk.plot.learning_curve(hk.RuleRegressor())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "rule, targets", [("hebb", None), ("widrow_hoff", AND), ("widrow_hoff", [0, 1, 2, 3])]
)
def test_a_run_that_overflows_is_drawn(rule, targets):
    trace = hk.Layer(rule, weights=[1, 1], learning_rate=1e9).trace(GATE, targets, epochs=20)
    assert not np.isfinite(trace.weights[-1]).any()
    figure = hk.plot.trace_overview(trace)
    figure.canvas.draw()
    assert figure.axes[0].get_title() == f"Weights, diverging at step {trace.diverged_at}"


@pytest.mark.filterwarnings("error")
def test_names_are_escaped_and_truncated():
    X = pd.DataFrame(GATE, columns=[r"$\bad{$", "long " * 60])
    figure = hk.plot.trace_overview(hk.Layer("perceptron").trace(X, AND))
    figure.canvas.draw()
    assert figure.axes[2].get_xlabel() == r"\$\bad{\$"
    assert min(ax.get_position().width for ax in figure.axes) > 0.2
