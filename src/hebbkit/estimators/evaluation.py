"""Held-out predictions, their errors, and the largest weights of a linear model."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning

from hebbkit.arrays import FloatArray, IndexArray
from hebbkit.data.chunked import Chunked

HELD_OUT_FRACTION = 0.2
MAX_HELD_OUT_ROWS = 100_000
MAX_REPORTED_WEIGHTS = 10  # for each output


@dataclass(frozen=True)
class Residuals:
    """The size of one target's prediction errors, in its own units.

    Attributes:
        rmse, mae, max_error: The root mean square, mean and maximum of the absolute errors.
        baseline_rmse: The `rmse` of always predicting the mean.
    """

    target: str
    rmse: float
    mae: float
    max_error: float
    baseline_rmse: float

    @property
    def r2(self) -> float:
        """R². For a constant target it is 1 if the predictions are exact, and otherwise 0."""
        if not self.baseline_rmse:
            return float(not self.rmse)
        ratio = self.rmse / self.baseline_rmse
        return 1 - ratio * ratio


@dataclass(frozen=True)
class FeatureWeight:
    """One weight of a linear model.

    Attributes:
        weight: The change of `output` per unit of `feature`.
        standardized_weight: The change per standard deviation of `feature`.
    """

    output: str
    feature: str
    weight: float
    standardized_weight: float


def predict_out_of_fold(
    model: BaseEstimator,
    X: FloatArray,
    y: np.ndarray,
    folds: IndexArray,
    on_fold_end: Callable[[BaseEstimator], object],
) -> np.ndarray:
    """Predict the samples of each fold with a clone of `model` fitted on the other folds.

    `on_fold_end` receives each fitted clone.
    """
    predictions = np.empty_like(y)
    for fold in range(folds.max() + 1):
        is_held_out = folds == fold
        fitted = _fit_clone(model, X[~is_held_out], y[~is_held_out])
        predictions[is_held_out] = fitted.predict(X[is_held_out])
        on_fold_end(fitted)
    return predictions


def predict_held_out(
    model: BaseEstimator, X: Chunked, y: np.ndarray | Chunked
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a clone of `model` on the first rows, and return the others' targets and predictions."""
    row_count = len(y)
    split = row_count - min(max(int(HELD_OUT_FRACTION * row_count), 1), MAX_HELD_OUT_ROWS)
    y_train, y_test = (
        (y.slice_rows(0, split), y.read(slice(split, row_count)))
        if isinstance(y, Chunked)
        else (y[:split], y[split:])
    )
    fitted = _fit_clone(model, X.slice_rows(0, split), y_train)
    return np.asarray(y_test), fitted.predict(X.slice_rows(split, row_count))


def _fit_clone(model: BaseEstimator, X: FloatArray | Chunked, y: object) -> BaseEstimator:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return clone(model).fit(X, y)


def compute_confusion_matrix(
    y: IndexArray, predictions: IndexArray, class_count: int
) -> IndexArray:
    """Count the samples by actual class index (rows) and predicted class index (columns)."""
    pair_indices = y.astype(np.intp) * class_count + predictions
    return np.bincount(pair_indices, minlength=class_count**2).reshape(class_count, class_count)


def compute_residuals(
    y: FloatArray, predictions: FloatArray, targets: Sequence[str]
) -> list[Residuals]:
    """Summarize the errors of each target. The arrays have shape (n_samples[, n_targets])."""
    y = y.reshape(len(y), -1)
    errors = np.abs(y - predictions.reshape(y.shape))
    # `hypot` sums squares without overflow or underflow.
    rmse, baseline_rmse = np.hypot.reduce([errors, abs(y - y.mean(axis=0))], 1) / np.sqrt(len(y))
    metrics = rmse, errors.mean(axis=0), errors.max(axis=0), baseline_rmse
    rows = np.column_stack(metrics).tolist()
    return [Residuals(target, *row) for target, row in zip(targets, rows, strict=True)]


def find_largest_weights(
    weights: FloatArray, scales: FloatArray, outputs: Sequence[str], features: Sequence[str]
) -> list[FeatureWeight]:
    """Return each output's largest weights, in decreasing order of their standardized size.

    The order therefore does not depend on the units of the features.

    Args:
        weights: Shape (n_outputs, n_features), in the data's own units.
        scales: The standard deviation of each feature.
        outputs, features: The names of the rows and the columns of `weights`.
    """
    weights = np.atleast_2d(weights)
    standardized = weights * scales
    order = np.argsort(-np.abs(standardized), kind="stable")[:, :MAX_REPORTED_WEIGHTS]
    return [
        FeatureWeight(output, features[index], weights[row, index], standardized[row, index])
        for row, output in enumerate(outputs)
        for index in order[row]
    ]
