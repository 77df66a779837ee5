"""The correlation rule's recall does not depend on the coding of binary pairs."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hebbkit as hk

KEYS = np.array([[1, 0, 1, 0, 1, 0], [1, 1, 1, 0, 0, 0]])
RESPONSES = np.array([[1, 1, 0, 0], [1, 0, 1, 0]])
CODINGS = {
    "0/1": lambda bits: bits,
    "0/255": lambda bits: (255 * bits).astype(np.uint8),
    "bool": lambda bits: bits > 0,
    "±1": lambda bits: 2 * bits - 1,
}


def test_overlapping_keys_in_0_and_1(tmp_path):
    hk.save(hk.Memory("hebb").store(KEYS, RESPONSES), tmp_path / "memory.npz")
    memory = hk.load(tmp_path / "memory.npz")
    assert_array_equal(memory.recall(KEYS), RESPONSES)
    assert_array_equal(memory.recall([np.nan, 0, 1, 0, 1, np.nan]), RESPONSES[0])


@pytest.mark.parametrize("decay", [0, 0.1])
@pytest.mark.parametrize("key_coding", CODINGS)
@pytest.mark.parametrize("response_coding", CODINGS)
def test_recall_equals_the_bipolar_formula(rng, key_coding, response_coding, decay):
    keys, responses, cues = (rng.integers(0, 2, shape) for shape in [(7, 41), (7, 9), (30, 41)])
    encode_keys, encode_responses = CODINGS[key_coding], CODINGS[response_coding]
    memory = hk.Memory("hebb", decay=decay)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for rows in slice(0, 1), slice(1, None):
            memory.store(encode_keys(keys[rows]), encode_responses(responses[rows]))
    overlaps = (2 * cues - 1) @ (2 * keys - 1).T * (1 - decay) ** np.arange(7)[::-1]
    expected = (overlaps @ (2 * responses - 1) >= 0).astype(int)
    assert_array_equal(memory.recall(encode_keys(cues)), encode_responses(expected))


@pytest.mark.parametrize("key_count", [2, 3, 4, 100])
@pytest.mark.parametrize("width", [1, 3])
def test_disjoint_keys_are_recalled_exactly(rng, key_count, width):
    keys, responses = np.eye(key_count).repeat(width, axis=1), rng.integers(0, 2, (key_count, 8))
    assert_array_equal(hk.Memory("hebb").store(keys, responses).recall(keys), responses)


def test_a_real_valued_key_ends_the_bipolar_recall():
    keys, responses = np.vstack([KEYS, [0, 0, 0, 0.5, 0, 2]]), np.vstack([RESPONSES, [0, 0, 0, 1]])
    memory = hk.Memory("hebb").store(keys[:2], responses[:2]).store(keys[2:], responses[2:])
    assert_array_equal(memory.recall(keys), keys @ memory.weights.T >= 0.5)
