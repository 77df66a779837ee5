"""Training by a local rule, one sample per step."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Self

import numpy as np

from hebbkit import validation
from hebbkit.arrays import FloatArray
from hebbkit.errors import InputError
from hebbkit.estimators.inputs import check_type
from hebbkit.estimators.solvers.base import Batch
from hebbkit.layer import Layer
from hebbkit.model import Checkpoint, State


@dataclass(eq=False)
class OnlineSolver:
    """A `Solver` that trains a `Layer`. Subclasses rebind their other fields to change them."""

    layer: Layer

    def partial_fit(self, batch: Batch, shuffle: bool) -> None:
        source, targets, sample_weight = batch.source, batch.targets, batch.sample_weight
        if source.shape[0] == 1 and type(source.table) is np.ndarray and not source.allow_nan:
            # The layer's single-sample update takes arrays, not lazy views.
            row, target = source.read(slice(None)), None if targets is None else targets[:]
            self.layer.learn(row, target, sample_weight=sample_weight)
        else:
            self.layer.learn(source, targets, shuffle=shuffle, sample_weight=sample_weight)

    def iter_epochs(self, batch: Batch, epoch_count: int, shuffle: bool) -> Generator[int]:
        yield from self.layer.iter_epochs(
            batch.source,
            batch.targets,
            epochs=epoch_count,
            shuffle=shuffle,
            sample_weight=batch.sample_weight,
        )

    def compute_weights(self) -> tuple[FloatArray, FloatArray]:
        return self.layer.readout()

    def create_checkpoint(self) -> Checkpoint[Self]:
        fields, build_layer = self.__dict__.copy(), self.layer.create_checkpoint()
        return lambda: type(self)(**fields | {"layer": build_layer()})

    def get_state(self) -> State:
        return {"kind": "online", "layer": self.layer.create_checkpoint()()}

    @classmethod
    def from_state(cls, state: State, feature_count: int) -> OnlineSolver:
        """Build a solver for `feature_count` inputs from the result of `get_state`."""
        validation.check_choice(state["kind"], "kind", ["online"])
        return cls(restore_layer(state["layer"], feature_count))


def restore_layer(saved: object, feature_count: int) -> Layer:
    """Return a copy of a saved layer, which must have finite weights for `feature_count` inputs."""
    layer = check_type(saved, "layer", Layer).create_checkpoint()()
    weights, _ = layer.readout()
    if weights.shape[1] != feature_count:
        raise InputError(f"layer has {weights.shape[1]} inputs, but {feature_count=}")
    validation.check_finite(weights, "weights")
    return layer
