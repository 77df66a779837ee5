import json
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hebbkit as hk
from hebbkit.exercises import solve_pseudoinverse


def test_the_example_of_hagan_chapter_7():
    solution = solve_pseudoinverse([[1, -1, -1], [1, 1, -1]], [-1, 1], fractions=True)
    matrices = json.loads(solution.to_json())
    assert matrices["gram"] == [[3, 1], [1, 3]]
    assert matrices["pseudoinverse"] == [["1/4", "-1/2", "-1/4"], ["1/4", "1/2", "-1/4"]]
    assert "W = TP⁺ =\n  [ 0  1  0 ]" in repr(solution)
    assert solution.to_csv() == "w_x1,w_x2,w_x3\n0,1,0\n"


@pytest.mark.parametrize("n_samples, n_inputs, rank", [(3, 5, 3), (5, 3, 3), (5, 4, 2), (3, 3, 0)])
@pytest.mark.parametrize("fractions", [False, True])
def test_the_solution_equals_the_pseudoinverse_rule(rng, n_samples, n_inputs, rank, fractions):
    X = rng.integers(-3, 4, (n_samples, rank)) @ rng.integers(-3, 4, (rank, n_inputs))
    targets = rng.integers(-3, 4, (n_samples, 2))
    solution = solve_pseudoinverse(X, targets, fractions=fractions)
    weights = solution.matrices["weights"]
    assert solution.rank == rank
    assert isinstance(weights[0, 0], Fraction) is fractions
    assert_allclose(weights.astype(float), hk.pseudoinverse(X, targets).weights, atol=1e-10)
    assert ("WP = T:" in repr(solution)) is (rank == n_samples)
    for name in {"gram", "correlation"}:
        if (inverse := solution.matrices.get(f"{name}_inverse")) is not None:
            product = (inverse @ solution.matrices[name]).astype(float)
            assert_allclose(product, np.eye(rank), atol=1e-9)


def test_a_bias_is_the_last_column():
    solution = solve_pseudoinverse([[0], [1], [2]], [3, 5, 7], bias=True)
    assert_allclose(solution.matrices["weights"], [[2, 3]])


def test_rounding_is_carried_forward():
    solution = solve_pseudoinverse([[1, 1, 1]], [3], decimals=2)
    assert solution.to_frame().to_numpy().tolist() == [[0.99] * 3]


def test_a_large_problem_is_rejected():
    with pytest.raises(hk.InputError, match="limited to 40"):
        solve_pseudoinverse(np.eye(41), np.ones(41), fractions=True)
