"""Cross-validated scores of classifiers and regressors."""

import warnings
from dataclasses import dataclass, field

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import accuracy_score, r2_score

from hebbkit.arrays import FloatArray, IndexArray, RandomStateLike
from hebbkit.errors import DivergenceError, InputError
from hebbkit.estimators.evaluation import predict_out_of_fold

FOLD_COUNT = 5


@dataclass(frozen=True)
class CrossValidationResult:
    """The result of a cross-validation.

    Attributes:
        score: The accuracy or R² of the pooled out-of-fold predictions, or None if a fit diverged.
        epoch_count: The largest epoch count of any fold.
        converged: Whether every fold converged.
        learning_curve: The first fold's training error in each epoch.
    """

    score: float | None
    epoch_count: int | None = None
    converged: bool = False
    learning_curve: list[float] = field(default_factory=list)


def assign_folds(
    model: BaseEstimator, y: np.ndarray, seed: RandomStateLike, fold_count: int = FOLD_COUNT
) -> IndexArray:
    """Return the (n_samples,) fold indices, stratified by class if `model` is a classifier.

    Unlike scikit-learn's splitters, it accepts classes and tables with fewer rows than folds.

    Raises:
        InputError: There are fewer than 2 rows.
    """
    if len(y) < 2:
        raise InputError("a score needs at least 2 rows", parameter="y")
    order = np.random.default_rng(seed).permutation(len(y))
    if is_classifier(model):
        order = order[np.argsort(y[order], kind="stable")]
    folds = np.empty(len(y), np.intp)
    folds[order] = np.arange(len(y)) % fold_count
    return folds


def cross_validate(
    model: BaseEstimator, X: FloatArray, y: np.ndarray, folds: IndexArray
) -> CrossValidationResult:
    """Cross-validate clones of `model`, and report divergence as a result instead of raising.

    The folds' predictions are scored together, so the score is defined for folds of one row.

    Args:
        model: A classifier or regressor.
        X: (n_samples, n_features).
        y: The labels or targets.
        folds: (n_samples,) fold indices.
    """
    fitted_models: list[BaseEstimator] = []
    try:
        predictions = predict_out_of_fold(model, X, y, folds, fitted_models.append)
    except DivergenceError:
        return CrossValidationResult(None)
    compute_score = accuracy_score if is_classifier(model) else r2_score
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about tiny tables
        score = float(compute_score(y, predictions))
    return CrossValidationResult(
        score=score,
        epoch_count=max(fitted.n_epochs_ for fitted in fitted_models),
        converged=all(getattr(fitted, "converged_", True) for fitted in fitted_models),
        learning_curve=[entry["error"] for entry in fitted_models[0].history_ if "error" in entry],
    )
