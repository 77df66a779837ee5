"""The pseudoinverse rule, W = TP⁺."""

from numpy.typing import ArrayLike

from hebbkit import validation
from hebbkit.arrays import MatrixLike
from hebbkit.layer.layer import Layer
from hebbkit.linalg.least_squares import LeastSquaresSummary


def pseudoinverse(
    X: MatrixLike,
    targets: MatrixLike,
    *,
    bias: bool = False,
    ridge: float = 0.0,
    sample_weight: ArrayLike | None = None,
) -> Layer:
    """Return the linear layer with the least squared error, and of those the least norm.

    Args:
        X: (n_samples, n_inputs).
        targets: (n_samples, n_units), or 1-D for one unit.
        bias: Whether to fit a bias. It counts neither in the norm nor in the penalty.
        ridge: Adds ridge·‖w‖² to the error.
        sample_weight: (n_samples,).
    """
    validation.check_real(ridge, "ridge", min_value=0)
    summary = LeastSquaresSummary.from_data(X, targets, sample_weight)
    weights, intercept = summary.solve(bias=bias, ridge=ridge)
    return Layer("widrow_hoff", weights=weights, bias=intercept if bias else None)
