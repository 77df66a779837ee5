"""The part of a trace that the charts draw, at selected animation frames."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hebbkit.arrays import FloatArray, IndexArray
from hebbkit.plot.charts.chart import Mark, clip_vertices, mask_overflow, select_indices
from hebbkit.tracing.trace import Trace

MAX_PATH_VERTICES = 1000


@dataclass(frozen=True)
class Trajectory:
    """The weights of a run over time, and its samples.

    Attributes:
        trace: The run.
        steps: The step number of each row of `weights`. Step 0 is the initial state.
        weights: (n_steps, n_units, n_parameters), with any bias last and NaN after an overflow.
        frames: The increasing indices into `steps` that become animation frames.
        samples: (n_samples, n_inputs).
        targets: (n_samples, n_targets), or None.
        current_samples: The sample presented in each frame, or NaN, (n_frames, n_inputs).
    """

    trace: Trace
    steps: IndexArray
    weights: FloatArray
    frames: IndexArray
    samples: FloatArray
    targets: FloatArray | None
    current_samples: FloatArray

    @classmethod
    def from_trace(cls, trace: Trace, max_frames: int = 2, step: int | None = None) -> Self:
        """Select up to `max_frames` evenly spaced frames, or only that of a recorded `step`."""
        steps, weights = trace.get_weight_history()
        frames = (
            select_indices(len(steps), max_frames)
            if step is None
            else np.flatnonzero(steps == step)
        )
        current_samples = trace.x[np.searchsorted(trace.step, steps[frames])].astype(float)
        current_samples[steps[frames] == 0] = np.nan
        weights = mask_overflow(weights.astype(float))
        samples, targets = trace.points, trace.point_targets
        return cls(trace, steps, weights, frames, samples, targets, current_samples)

    @property
    def frame_steps(self) -> IndexArray:
        return self.steps[self.frames]

    def create_path(self, positions: FloatArray, limits: FloatArray, color: str) -> Mark:
        """Return the line through `positions`, (n_steps, 2), up to each frame."""
        indices = np.union1d(select_indices(len(positions), MAX_PATH_VERTICES), self.frames)
        return Mark(
            "line",
            clip_vertices(positions[indices], limits),
            color,
            size=1.3,
            alpha=0.7,
            visible_counts=np.searchsorted(indices, self.frames, side="right"),
        )
