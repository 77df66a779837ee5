"""Deterministic subsamples and run lengths."""

import numpy as np

from hebbkit.arrays import IndexArray


def select_spaced_rows(row_count: int, max_count: int) -> IndexArray:
    """Return one row index from each of `max_count` equal strata, or all if there are fewer."""
    if row_count <= max_count:
        return np.arange(row_count)
    edges = np.linspace(0, row_count, max_count + 1).astype(np.intp)
    return edges[:-1] + np.random.default_rng(0).integers(np.diff(edges))


def count_epochs(step_count: int, row_count: int, max_epochs: int) -> int:
    """Return the number of epochs that takes at least `step_count` steps, up to `max_epochs`."""
    return min(-(-step_count // row_count), max_epochs)
