"""Sample weights and class weights."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from hebbkit import validation
from hebbkit.arrays import FloatArray, IndexArray
from hebbkit.data.targets import check_per_sample_values
from hebbkit.errors import InputError

type ClassWeight = Mapping[object, float] | Literal["balanced"] | None


def check_sample_weight(sample_weight: ArrayLike | None, row_count: int) -> FloatArray | None:
    """Return (row_count,) non-negative float64 weights, or None if there are none."""
    if sample_weight is None:
        return None
    return check_per_sample_values(sample_weight, "sample_weight", row_count, 0).astype(float)


def apply_class_weight(
    class_weight: ClassWeight,
    classes: np.ndarray,
    class_indices: IndexArray,
    sample_weight: FloatArray | None,
) -> FloatArray | None:
    """Return `sample_weight` times the weight of each row's class.

    Args:
        class_weight: Weights by label, which default to 1. "balanced" gives each class that occurs
            the same total weight.
        classes: (n_classes,) sorted labels.
        class_indices: (n_samples,) indices into `classes`.
        sample_weight: (n_samples,), or None for equal weights.
    """
    if class_weight is None:
        return sample_weight
    totals = np.bincount(class_indices, sample_weight, len(classes))
    weights = resolve_class_weight(class_weight, classes, totals)
    return weights[class_indices] * (1.0 if sample_weight is None else sample_weight)


def resolve_class_weight(
    class_weight: ClassWeight, classes: np.ndarray, class_totals: np.ndarray
) -> FloatArray:
    """Return the (n_classes,) weights, given each class's sum of sample weights."""
    if class_weight is None:
        return np.ones(len(classes))
    if not isinstance(class_weight, Mapping):
        validation.check_choice(class_weight, "class_weight", ["balanced"])
        divisors = np.where(class_totals > 0, np.count_nonzero(class_totals) * class_totals, np.inf)
        return class_totals.sum() / divisors
    labels = classes.tolist()
    # A fold of a cross-validation may lack a class, so only a likely misspelling is an error.
    if (unknown := class_weight.keys() - labels) and labels - class_weight.keys():
        raise InputError(
            f"class_weight has the unknown label {unknown.pop()!r}",
            parameter="class_weight",
            advice=f"the classes are {classes}",
        )
    values = [class_weight.get(label, 1.0) for label in labels]
    return np.array([validation.check_real(value, "class_weight", 0) for value in values])
