"""A filter saved in format version 1 keeps all of its state."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hebbkit as hk

FIXTURES = sorted(Path(__file__).parents[1].glob("serialization/fixtures/v1/AdaptiveFilter*.npz"))


def iter_leaves(state):
    for value in state.values():
        yield from iter_leaves(value) if isinstance(value, dict) else [value]


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_weights_delay_line_and_statistics_survive(path):
    f, expected = hk.load(path), json.loads(path.with_suffix(".json").read_text())
    assert_array_equal(f.weights, expected["weights"])
    assert f.steps == expected["steps"]
    leaves = [leaf for leaf in iter_leaves(f.get_state()) if isinstance(leaf, np.ndarray | float)]
    migrated_values = np.concatenate([np.ravel(leaf) for leaf in leaves])
    with np.load(path) as arrays:
        # The background filter's taps become spectra, and a Layer has its own migration.
        names = [n for n in arrays if not n.endswith((".json", "scout.partitions"))]
        for name in (name for name in names if "layer" not in name):
            assert np.isin(arrays[name], migrated_values).all(), name
    assert_allclose(f.process([1.0], [0.0])[0], expected["output"])


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_a_migrated_filter_learns_a_new_path(path, rng):
    f, x = hk.load(path), rng.normal(size=20_000)
    f.process(x, np.convolve(x, [0.5, -0.3, 0.1])[: len(x)])
    assert_allclose(f.weights, [0.5, -0.3, 0.1], atol=1e-3)
