"""Exact least squares, accumulated over any number of calls."""

from collections.abc import Generator
from dataclasses import dataclass
from functools import partial
from typing import Self

from hebbkit import validation
from hebbkit.arrays import FloatArray
from hebbkit.estimators.solvers.base import Batch
from hebbkit.linalg.least_squares import LeastSquaresSummary
from hebbkit.model import Checkpoint, State


@dataclass(eq=False)
class PseudoinverseSolver:
    """A `Solver` that keeps sufficient statistics, and solves them when the weights are read.

    Attributes:
        ridge: The penalty on ‖w‖².
        summary: The statistics of all rows so far, or None before the first.
    """

    ridge: float
    summary: LeastSquaresSummary | None = None

    def partial_fit(self, batch: Batch, shuffle: bool) -> None:
        summary = LeastSquaresSummary.from_data(batch.source, batch.targets, batch.sample_weight)
        self.summary = (summary if self.summary is None else self.summary + summary).mix_rows()

    def iter_epochs(self, batch: Batch, epoch_count: int, shuffle: bool) -> Generator[int]:
        """Yield once, because one pass gives the exact solution."""
        self.partial_fit(batch, shuffle)
        yield 1

    def compute_weights(self) -> tuple[FloatArray, FloatArray]:
        assert self.summary is not None
        return self.summary.solve(bias=True, ridge=self.ridge)

    def create_checkpoint(self) -> Checkpoint[Self]:
        return partial(type(self), self.ridge, self.summary)

    def get_state(self) -> State:
        assert self.summary is not None
        return {
            "kind": "pseudoinverse",
            "ridge": self.ridge,
            "weight_sum": self.summary.total_weight,
            "mean": self.summary.mean.copy(),
            "factor": self.summary.factor.copy(),
        }

    @classmethod
    def from_state(cls, state: State, feature_count: int) -> Self:
        """Build a solver for `feature_count` inputs from the result of `get_state`."""
        width = validation.check_integer(len(state["mean"]), "len(mean)", feature_count + 1)
        row_count = validation.check_integer(len(state["factor"]), "len(factor)")
        summary = LeastSquaresSummary(
            feature_count,
            validation.check_real(state["weight_sum"], "weight_sum", min_value=1e-300),
            validation.as_float_array(state["mean"], "mean", (width,)),
            validation.as_float_array(state["factor"], "factor", (row_count, width)),
        )
        return cls(validation.check_real(state["ridge"], "ridge", min_value=0), summary)
