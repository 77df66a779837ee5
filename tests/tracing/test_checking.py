import numpy as np
import pandas as pd
import pytest

import hebbkit as hk

GATE_INPUTS, AND_TARGETS = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]


@pytest.fixture
def trace():
    """From zero, its weights and bias are (1, 2, 1), (1, 4, 3), (4, 4, 6); its nets 0, 3, 4."""
    return hk.Layer("correlation", bias=0).trace([[1, 2], [0, 1], [1, 0]], [1, 2, 3])


def trace_one_step(*weights):
    """Return a trace that goes from zero to `weights`."""
    return hk.Layer("correlation").trace([weights], [1])


def create_answers(header, *rows):
    return pd.DataFrame([row.split("|") for row in rows], columns=header.split("|"))


@pytest.mark.parametrize(
    "answers, steps, checked_count",
    [
        ([[1, 2, 1], [1, 4, 3], [4, 4, 6]], None, 3),
        ([[1, 2], [1, 4]], None, 2),
        ([[0, 0, 0], [1, 2, 1], [1, 4, 3], [4, 4, 6]], None, 3),
        ([[1, "", None], ["", np.nan, "-"], [4, 4, 6]], None, 2),
        ([[0, 0], [4, 4]], [0, 3], 1),
        (create_answers("Step|b|W(x2)|w_1", "2|3|4|1"), None, 1),
        (create_answers("w|bias", "(1, 2)|1", "[1 4]|3"), None, 2),
        (create_answers("bias|first|second", "1|1|2"), None, 1),
        (create_answers("w₁|w₂|w₀|name", "1|2|1|Ada"), None, 1),
    ],
)
def test_correct_answers_agree(trace, answers, steps, checked_count):
    result = trace.check(answers, steps)
    assert result
    assert str(result).endswith(f"Steps checked: {checked_count} of 3.")


def test_unchecked_numbers_and_columns_are_reported(trace):
    assert str(trace.check([[1, 2, 1]])) == "The answers agree. Steps checked: 1 of 3."
    assert "leave some numbers out" in str(trace.check([[1, 2]]))
    assert "not checked: sum" in str(trace.check(create_answers("sum|w1|w2|b", "9|1|2|1")))


def test_the_first_difference_is_reported(trace):
    result = trace.check([[9, 9, 9], [1, 4, 2], [1, 2, 1]], steps=[3, 2, 1])
    assert not result and result.step == 2
    assert str(result) == "Step 2 differs: the bias is 3, not 2."


@pytest.mark.parametrize(
    "column, correct, description",
    [
        ("net", 3, "the net"),
        ("output", 3, "the output"),
        ("y", 3, "the output"),
        ("f′(net)", 1, "the slope"),
        ("e", -1, "the error"),
        ("r", 2, "the signal"),
        ("Δw2", 2, "the change of the weight on x2"),
        ("dw_x2", 2, "the change of the weight on x2"),
        ("Δbias", 2, "the change of the bias"),
    ],
)
def test_intermediate_columns_are_checked(trace, column, correct, description):
    assert trace.check(create_answers(f"step|{column}|w1|w2|b", f"2|{correct}|1|4|3"))
    result = trace.check(create_answers(f"step|{column}|w1|w2|b", "2|7|1|4|3"))
    assert str(result) == f"Step 2 differs: {description} is {correct}, not 7."


def test_inputs_that_are_named_like_quantities():
    trace = hk.Layer("correlation", bias=0).trace(pd.DataFrame({"a": [5], "b": [7]}), [2])
    assert trace.check(create_answers("a|b|w_a|w_b|bias", "5|7|10|14|2"))
    assert not trace.check(create_answers("w1|w2|b", "10|14|7"))


@pytest.mark.parametrize(
    "answers",
    [
        [[1, 2, -1, 2]],
        create_answers("w11|w12|w21|w22|net1|net2", "1|2|-1|2|0|0"),
        create_answers("step|unit|w1|w2", "1|2|-1|2", "1|1|1|2"),
    ],
)
def test_a_difference_names_its_unit(answers):
    result = hk.Layer("correlation").trace([[1, 2]], [[1, -1]]).check(answers)
    assert str(result) == "Step 1 differs: the weight on x2 of unit 2 is -2, not 2."


def test_an_exported_trace_agrees_with_itself(rng):
    layer = hk.Layer("sanger", 3, bias=0, normalize_weights=True, random_state=0)
    trace = layer.trace(rng.normal(size=(5, 4)))
    assert str(trace.check(trace.to_frame())) == "The answers agree. Steps checked: 5 of 5."


@pytest.mark.parametrize("row, step", [([0, 0, 0], 0), ([4, 4, 6], 3)])
def test_a_first_row_from_another_step_gets_a_hint(trace, row, step):
    result = trace.check([row])
    assert not result and f"meant as step {step}" in str(result)


@pytest.mark.parametrize(
    "text, agrees",
    [
        ("-1.36", True),
        ("-1.35", True),  # truncated
        ("−1,4", True),
        ("－１．３６", True),
        ("-1.358", True),
        ("-13577/10000", True),
        ("-1.4e0", True),
        ("-1", False),
        ("-4/3", False),
        ("-1.37", False),
        ("-1.34", False),
        ("-1.40", False),
        ("1.36", False),
    ],
)
def test_an_answer_is_judged_at_the_precision_typed(text, agrees):
    assert bool(trace_one_step(-1.3577).check([[text]])) is agrees


@pytest.mark.parametrize("learning_rate", [0.5, 0.1, 0.04, 1e-6])
@pytest.mark.parametrize("zero", [0, 0.0, "0", "0.0", "0.00", "-0"])
def test_zeros_never_pass_for_a_perceptron_that_learns(learning_rate, zero):
    layer = hk.Layer("perceptron", bias=0, learning_rate=learning_rate)
    result = layer.trace(GATE_INPUTS, AND_TARGETS).check([[zero] * 3] * 4)
    assert result.step == 1


def test_an_answer_must_tell_a_step_from_no_step():
    trace = hk.Layer("correlation", weights=[0.5], learning_rate=0.01).trace([[2]], [1])
    assert trace.check([["0.52"]])
    assert str(trace.check([["0.5"]], steps=[1])) == (
        "Step 1 needs more digits: the weight on x1 is 0.52, "
        "and 0.5 also fits its value before the step."
    )


def test_the_vanishing_steps_of_a_converged_run_need_no_more_digits():
    trace = hk.Layer("widrow_hoff", learning_rate=0.5).trace([[1]], [1], epochs=30)
    assert trace.check([[f"{1 - 0.5**step:.3f}"] for step in range(1, 31)])


def test_an_exact_answer_ignores_floating_point_residue():
    trace = hk.Layer("correlation", learning_rate=1).trace([[1]] * 3, [0.3, -0.1, -0.2])
    assert trace.weights[-1, 0, 0] != 0
    assert trace.check([["3/10"], ["1/5"], [0]])


def test_an_exact_weight_does_not_pass_for_the_number_below_it():
    assert not trace_one_step(0.3).check([["0.2"]])


def test_no_answer_agrees_with_an_overflow():
    trace = hk.Layer("hebb", weights=[1], learning_rate=1e200).trace([[1]], epochs=2)
    assert trace.check([["1e200"], ["1e300"]]).step == 2


@pytest.mark.parametrize(
    "answers, steps, message",
    [
        ([], None, "no answers"),
        ([["", ""]], None, "no answers"),
        ([[1, 2]] * 5, None, "5 rows, but the trace has 3 steps"),
        ([[1]], None, "needs 2 weights, or 3"),
        ([[1, "two"]], None, "row 1 of the answers: 'two' is not a number"),
        ([[1, "1e999"]], None, "out of range"),
        ([[1, "(2)"]], None, "is not a number"),  # accountants' −2
        ([[1, "1/0"]], None, "divides by zero"),
        ([[1, 2]], [7], "step 7"),
        ([[1, 2]], [1, 2], "2 step numbers"),
        ([[1, 2], [1, 3]], [1, 1], "different values for step 1"),
        (create_answers("step|w1|w2", "1.5|1|2"), None, "step must be an integer"),
        (create_answers("step|unit|w1|w2", "1|2|1|2"), None, "a unit 2"),
        (create_answers("w|b", "(1, 2, 3)|1"), None, "is not 2 numbers"),
    ],
)
def test_answers_that_cannot_be_checked_are_rejected(trace, answers, steps, message):
    with pytest.raises(hk.InputError, match=message):
        trace.check(answers, steps)
