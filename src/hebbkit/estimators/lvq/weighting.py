"""Converts `class_weight` and `sample_weight` into factors on LVQ's learning rate."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from hebbkit import validation
from hebbkit.arrays import FloatArray, IndexArray
from hebbkit.data.targets import check_per_sample_values
from hebbkit.estimators.weighting import ClassWeight, resolve_class_weight
from hebbkit.model import State


class WeightStatistics(NamedTuple):
    """Sums over the rows from the first weighted call on.

    Weights are divided by Σw²/Σw. Their scale then has no effect, and a few heavy rows add no more
    noise to the prototypes than equal weights do.

    Attributes:
        class_totals: (n_classes,) sums of `sample_weight`.
        weight_sum: Σw, where w is the product of a row's sample weight and class weight.
        squared_weight_sum: Σw².
    """

    class_totals: FloatArray
    weight_sum: float = 0.0
    squared_weight_sum: float = 0.0

    @classmethod
    def create(cls, class_count: int) -> Self:
        return cls(np.zeros(class_count))

    def update(
        self,
        classes: np.ndarray,
        class_indices: IndexArray,
        class_weight: ClassWeight,
        sample_weight: ArrayLike | None,
    ) -> tuple[WeightStatistics, FloatArray | None]:
        """Return the statistics with more rows, and their factors, or None if all are 1."""
        if class_weight is None and sample_weight is None and not self.weight_sum:
            return self, None
        sample_weight = 1.0 if sample_weight is None else sample_weight
        weights = check_per_sample_values(sample_weight, "sample_weight", len(class_indices), 0)
        totals = self.class_totals + np.bincount(class_indices, weights, len(classes))
        weights = weights * resolve_class_weight(class_weight, classes, totals)[class_indices]
        weight_sum = self.weight_sum + float(weights.sum())
        squared_sum = self.squared_weight_sum + float(weights @ weights)
        factors = weights * (weight_sum / (squared_sum or 1))
        return WeightStatistics(totals, weight_sum, squared_sum), factors

    @classmethod
    def from_state(cls, state: State, class_count: int) -> Self:
        return cls(
            validation.as_float_array(state["class_totals"], "class_totals", (class_count,)),
            *(validation.check_real(state[key], key, min_value=0) for key in cls._fields[1:]),
        )
