"""Argument validation, random generators and schedules."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hebbkit as hk
from hebbkit import schedules, validation


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (validation.as_real_array, ([[1, 2], [3]], "value")),
        (validation.as_real_array, ([1j], "value")),
        (validation.as_real_array, ([10**400], "value")),
        (validation.as_float_array, ([1, 2], "value", (3,))),
        (validation.check_finite, (np.array(np.inf), "value")),
        (validation.check_integer, (True, "value")),
        (validation.check_integer, (2.0, "value")),
        (validation.check_integer, (11, "value", 1, 10)),
        (validation.check_real, ("1", "value")),
        (validation.check_real, (10**400, "value")),
        (validation.check_real, (2, "value", 0, 1)),
        (validation.check_choice, ("c", "value", ["a", "b"])),
        (schedules.check_schedule, (-1, "value")),
        (schedules.evaluate_schedule, (lambda step: 1.0 - step, 0, 3, "value")),
        (schedules.evaluate_schedule, (lambda step: [1, 2], 0, 3, "value")),
    ],
)
def test_errors_name_the_parameter(function, arguments):
    with pytest.raises(hk.InputError, match="value") as caught:
        function(*arguments)
    assert caught.value.parameter == "value"


def test_check_finite_locates_the_first_invalid_element():
    values = np.zeros((100_000, 3))
    values[[90_000, 95_000], [2, 0]] = np.nan, np.inf
    for allow_nan, expected in (False, (90_010, 2)), (True, (95_010, 0)):
        with pytest.raises(hk.InputError) as caught:
            validation.check_finite(values, "X", allow_nan=allow_nan, row_offset=10)
        assert (caught.value.row, caught.value.column) == expected


def test_the_global_seed_applies_if_random_state_is_none(rng):
    X = rng.normal(size=(20, 3))

    def train_weights():
        return hk.Layer("oja", 2).learn(X, shuffle=True).weights

    np.random.seed(0)
    first, second = train_weights(), train_weights()
    np.random.seed(0)
    assert_array_equal(train_weights(), first)
    assert not np.allclose(first, second)


@pytest.mark.parametrize("create_parent", [np.random.RandomState, np.random.default_rng])
def test_a_generator_is_seeded_by_its_parent_but_not_shared_with_it(create_parent):
    parents = create_parent(0), create_parent(0)
    first, second = map(validation.create_generator, parents)
    parents[0].random()
    assert first.random() == second.random()


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (0.5, [0.5, 0.5, 0.5]),
        (schedules.linear(4, 1, 2), [2.5, 1, 1]),
        (schedules.exponential(4, 1, 2), [2, 1, 1]),
        (schedules.inverse_time(6, 1), [3, 2, 1.5]),
        (schedules.relative(2), [2, 2, 2]),
        (schedules.relative(schedules.linear(0, 3, 3)), [1, 2, 3]),
    ],
)
def test_schedule_values_from_step_1(schedule, expected):
    assert_allclose(schedules.evaluate_schedule(schedule, 1, 3, "learning_rate"), expected)


def test_schedules_reject_a_zero_divisor():
    with pytest.raises(hk.InputError, match="end must be positive"):
        schedules.exponential(1, 0, 10)
    with pytest.raises(hk.InputError, match="half_life must be positive"):
        schedules.inverse_time(1, 0)
