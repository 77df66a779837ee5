"""The interface between an estimator and its solver."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hebbkit import validation
from hebbkit.arrays import FloatArray, IndexArray
from hebbkit.data.source import DataSource
from hebbkit.data.targets import LazyTargets
from hebbkit.model import Checkpointable, State

type Targets = np.ndarray | LazyTargets


@dataclass(slots=True)
class Batch:
    """The training data of one call.

    Attributes:
        source: (n_samples, n_features) samples, scaled as they are read.
        targets: (n_samples, n_units) targets of a supervised rule.
        sample_weight: (n_samples,) non-negative weights.
    """

    source: DataSource
    targets: Targets | None = None
    sample_weight: FloatArray | None = None

    def take_targets(self, rows: IndexArray) -> FloatArray:
        """Return the targets of sorted `rows`. Those of a lazy source are read only as slices."""
        targets = self.targets
        assert targets is not None
        if not self.source.is_lazy:
            return targets[rows]
        parts = validation.iter_row_slices(int(rows[-1]) + 1, targets.shape[1])
        return np.concatenate(
            [
                targets[part][rows[(rows >= part.start) & (rows < part.stop)] - part.start]
                for part in parts
            ]
        )


class Solver(Checkpointable, Protocol):
    """Weights in the scaled columns, with the algorithm that trains them in place."""

    def partial_fit(self, batch: Batch, shuffle: bool) -> None:
        """Make one pass over `batch`, continuing from the current state."""

    def iter_epochs(self, batch: Batch, epoch_count: int, shuffle: bool) -> Generator[int]:
        """Train for at most `epoch_count` epochs, and yield the number of each, from 1.

        The weights may be read or set between epochs. Closing the generator ends the run.
        """

    def compute_weights(self) -> tuple[FloatArray, FloatArray]:
        """Return new arrays of the (n_units, n_features) weights and the (n_units,) bias."""

    def get_state(self) -> State:
        """Return an independent copy of the state, with the solver's name under "kind"."""
