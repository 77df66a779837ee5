import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_array_equal

from hebbkit.data import shuffling


@pytest.mark.parametrize("n_rows", [1, 4096, 4097, 16_384, 50_001])
def test_the_result_is_a_permutation(rng, n_rows):
    assert_array_equal(np.sort(shuffling.create_permutation(n_rows, rng)), np.arange(n_rows))


def test_permutations_are_uniformly_distributed(rng, monkeypatch):
    monkeypatch.setattr(shuffling, "MAX_NUMPY_SHUFFLE_ROWS", 0)
    permutations = [shuffling.create_permutation(4, rng) for _ in range(4800)]
    counts = np.unique(permutations, axis=0, return_counts=True)[1]
    assert len(counts) == 24
    assert scipy.stats.chisquare(counts).pvalue > 0.001


def test_position_and_row_index_are_independent(rng):
    permutation = shuffling.create_permutation(100_000, rng)
    counts = np.histogram2d(np.arange(100_000), permutation, bins=10)[0]
    assert scipy.stats.chi2_contingency(counts).pvalue > 0.001
