"""Convert class labels to numeric targets."""

import math

import numpy as np
from numpy.typing import ArrayLike

from hebbkit.activations import Activation
from hebbkit.errors import InputError


def encode_targets(
    targets: ArrayLike, activation: Activation, n_units: int | None = None
) -> tuple[ArrayLike, str]:
    """Return numeric targets and, if `targets` are text labels, a sentence with their coding.

    Two classes share one unit, unless `n_units` is 2; more get one unit each. Classes are sorted,
    and coded by the limits of `activation`, or by −1 and 1 where it has none.
    """
    if hasattr(targets, "toarray") or np.asarray(targets).dtype.kind not in "OSUT":
        return targets, ""
    labels = np.asarray(targets, object)
    if not any(isinstance(label, str) for label in labels.flat):
        return targets, ""
    if labels.size != len(labels):
        raise InputError("class labels must be a single column", parameter="targets")
    for row, label in enumerate(labels.flat):
        if not (isinstance(label, str) and label):
            raise InputError("the class label is missing", parameter="targets", row=row, column=0)
    classes = sorted(set(labels.flat), key=lambda label: (label == "+", label.casefold(), label))
    if len(classes) == 1:
        raise InputError(f"every sample has the class {classes[0]!r}", parameter="targets")

    low = activation.low if math.isfinite(activation.low) else -1.0
    high = activation.high if math.isfinite(activation.high) else 1.0
    low = low if activation.elementwise else 0.0
    is_member = labels.reshape(-1, 1) == np.array(classes, object)
    if len(classes) == 2 and n_units != 2 and activation.elementwise:
        coding = f"d = {low:g} for {classes[0]}, and {high:g} for {classes[1]}"
        return np.where(is_member[:, 1:], high, low), coding
    units = ", ".join(f"unit {number} for {label}" for number, label in enumerate(classes, 1))
    return np.where(is_member, high, low), f"d = {high:g} at {units}, and {low:g} elsewhere"
