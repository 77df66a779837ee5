import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hebbkit as hk

pytestmark = pytest.mark.filterwarnings("ignore:.*not stable")


def recall_in_order(patterns, cue, order):
    """Return the state after each visit, in integer arithmetic, until a round changes nothing."""
    weights = patterns.T @ patterns - len(patterns) * np.eye(len(cue), dtype=int)
    history = [cue]
    while len(history) <= len(order) or np.ptp(history[-len(order) - 1 :], axis=0).any():
        state, unit = history[-1].copy(), order[(len(history) - 1) % len(order)]
        state[unit] = np.sign(weights[unit] @ state) or state[unit]
        history.append(state)
    return history


@pytest.mark.parametrize("seed", range(5))
def test_a_given_order_matches_the_textbook(seed):
    rng = np.random.default_rng(seed)
    patterns, cues = rng.choice([-1, 1], (4, 11)), rng.choice([-1, 1], (6, 11))
    memory, order = hk.Memory("hebb").store(patterns), [*rng.permutation(11), 3]
    histories = [recall_in_order(patterns, cue, order) for cue in cues]
    assert_array_equal(memory.recall(cues, order=order), [history[-1] for history in histories])
    trace = memory.trace(cues[0], order=order)
    assert_array_equal(trace.states, histories[0])
    assert_array_equal(trace.units, np.resize(order, len(trace.units)))


def test_the_order_decides_between_attractors():
    memory = hk.Memory("hebb").store([1, 1])
    assert memory.recall([1, -1], order=[0, 1]).tolist() == [-1, -1]
    assert memory.recall([1, -1], order=[1, 0]).tolist() == [1, 1]


@pytest.mark.parametrize("options", [{}, {"synchronous": True}, {"order": range(20)}])
@pytest.mark.parametrize("missing_count", [0, 8])
def test_a_trace_ends_where_settle_does(rng, options, missing_count):
    memory = hk.Memory().store(rng.integers(2, size=(3, 20)))
    cue = rng.integers(2, size=20).astype(float)
    cue[:missing_count] = np.nan
    trace, result = memory.trace(cue, **options), memory.settle(cue, **options)
    assert_array_equal(trace.states[-1] > 0, result.patterns)
    assert np.diff(trace.states, axis=0).any(axis=1).sum() == result.steps > 0
    assert_allclose(trace.energy[-1], result.energy)
    assert trace.settled == result.settled
    assert "synchronous" in options or (np.diff(trace.energy) < 1e-12).all()


def test_the_table_shows_each_visit():
    trace = hk.Memory("hebb").store([1, 1, -1, -1]).trace([1, -1, -1, -1], order=[2, 1, 0, 3])
    assert trace.to_document().blocks[2].format_rows()[:3] == [
        ["0", "", "", "(1, -1, -1, -1)", "0"],
        ["1", "3", "-0.25", "(1, -1, -1, -1)", "0"],
        ["2", "2", "0.75", "(1, 1, -1, -1)", "-1.5"],
    ]


def test_a_stable_cue_and_a_synchronous_cycle():
    memory = hk.Memory("hebb").store([1, 1])
    assert repr(memory.trace([1, 1])).endswith("is a fixed point.")
    assert repr(memory.trace([1, -1], synchronous=True)).endswith("the states cycle.")


@pytest.mark.parametrize(
    "options",
    [
        {"order": [0]},
        {"order": [1, 2]},
        {"order": [0.0, 1.0]},
        {"order": [0, 1], "synchronous": True},
    ],
)
def test_an_invalid_order_is_rejected(options):
    with pytest.raises(hk.InputError) as caught:
        hk.Memory().store([1, 1]).recall([1, -1], **options)
    assert caught.value.parameter == "order"
