"""Recall from cues, in chunks that bound the memory use and the latency of an interrupt."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hebbkit import validation
from hebbkit.arrays import BoolArray, FloatArray, IndexArray
from hebbkit.errors import InputError
from hebbkit.memory import coding, storage
from hebbkit.memory.hopfield import TIE_TOLERANCE, HopfieldNetwork
from hebbkit.memory.state import MemoryState
from hebbkit.memory.steps import RecallTrace, trace_recall

MAX_CHUNK_ELEMENTS = 1 << 18
MAX_CHUNK_MULTIPLICATIONS = 1 << 29


@dataclass(frozen=True)
class Recall:
    """The final network state for each cue. For a single cue, all but `patterns` are scalars.

    Attributes:
        patterns: The result of `Memory.recall`, in the shape of the cues.
        energy: −½·sᵀWs, with s in ±1.
        settled: Whether the state is a fixed point of the units that are not clamped.
        steps: The number of single-unit updates, or of synchronous updates.
    """

    patterns: np.ndarray
    energy: FloatArray
    settled: BoolArray
    steps: IndexArray


def settle_cues(
    state: MemoryState,
    cues: ArrayLike,
    synchronous: bool,
    max_steps: int,
    order: ArrayLike | None = None,
) -> Recall:
    """Run the Hopfield dynamics from each cue.

    Results use the cues' coding or, if the cues are not binary, that of the stored patterns.
    """
    network, order = _get_network(state), _check_order(order, len(state.weights), synchronous)
    cues = validation.as_real_array(cues, "cues")
    cue_rows, batch_shape = _check_cues(cues, state)
    levels = _select_levels(cue_rows, state)
    results = np.empty(cue_rows.shape, levels.dtype)
    energy, settled, steps = (np.empty(len(cue_rows), dtype) for dtype in (float, bool, int))
    for rows in _iter_chunk_slices(len(cue_rows), state):
        unit_states, is_free = _encode_cues(cue_rows[rows], levels)
        energy[rows], settled[rows], steps[rows] = network.settle(
            unit_states, is_free, synchronous, max_steps, order
        )
        results[rows] = levels.take((unit_states > 0).view(np.uint8))
    statistics = (array.reshape(batch_shape)[()] for array in (energy, settled, steps))
    return Recall(results.reshape(cues.shape), *statistics)


def trace_cue(
    state: MemoryState, cue: ArrayLike, synchronous: bool, order: ArrayLike | None
) -> RecallTrace:
    """Run the Hopfield dynamics from one cue, and record every step."""
    network, order = _get_network(state), _check_order(order, len(state.weights), synchronous)
    cue_rows = _check_cues(validation.as_real_array(cue, "cue"), state)[0]
    if len(cue_rows) != 1:
        raise InputError(f"expected one cue, not {len(cue_rows)}", parameter="cue")
    unit_states, is_free = _encode_cues(cue_rows, _select_levels(cue_rows, state))
    return trace_recall(network, unit_states[0], is_free[0], synchronous, order)


def _get_network(state: MemoryState) -> HopfieldNetwork:
    if state.network is None:
        raise InputError("a memory of pairs recalls in one step, so it has no energy or dynamics")
    return state.network


def _check_order(order: ArrayLike | None, unit_count: int, synchronous: bool) -> IndexArray | None:
    if order is None:
        return None
    if synchronous:
        raise InputError("synchronous updates have no order", parameter="order")
    units = np.asarray(order)
    is_integer_vector = units.ndim == 1 and units.dtype.kind in "iu"
    if not (is_integer_vector and np.array_equal(np.unique(units), np.arange(unit_count))):
        reason = f"the order must name each of the {unit_count} units at least once, and no other"
        raise InputError(reason, parameter="order")
    return units


def _encode_cues(cue_rows: np.ndarray, levels: np.ndarray) -> tuple[FloatArray, BoolArray]:
    """Return the states, and which units are free: the missing ones or, if none is missing, all."""
    is_missing = np.isnan(cue_rows, order="C")
    is_free = is_missing | ~is_missing.any(axis=1, keepdims=True)
    return coding.encode_states(cue_rows, levels), is_free


def compute_responses(state: MemoryState, cues: ArrayLike, decay: float) -> np.ndarray:
    """Return W·cue for each cue, thresholded if the stored responses have a binary coding."""
    keys, batch_shape = _check_cues(validation.as_real_array(cues, "cues"), state)
    responses = np.empty((len(keys), len(state.weights)))
    associator = state.bipolar_associator
    associator = associator if associator and associator.is_preferred else None
    for rows in _iter_chunk_slices(len(keys), state):
        if associator:
            responses[rows] = associator.compute_net_inputs(keys[rows])
        else:
            responses[rows] = _compute_net_inputs(state, keys[rows], decay)
    if (levels := coding.detect_levels(state.distinct_values)) is not None:
        threshold = 0 if associator else coding.compute_threshold(levels)
        responses = levels.take(responses >= threshold - TIE_TOLERANCE)
    return responses.reshape(batch_shape + (state.response_shape or ()))


def _compute_net_inputs(state: MemoryState, keys: np.ndarray, decay: float) -> FloatArray:
    """With missing inputs, the correlation rule rescales and the pseudoinverse solves again."""
    keys = keys.astype(float)
    is_missing = np.isnan(keys)
    keys[is_missing] = 0
    net_inputs = keys @ state.weights.T
    if state.summary is None:
        known_counts = (~is_missing).sum(axis=1, keepdims=True)
        return net_inputs * (keys.shape[1] / np.maximum(known_counts, 1))
    for mask in np.unique(is_missing[is_missing.any(axis=1)], axis=0):
        weights = storage.solve_pseudoinverse(storage.mask_inputs(state.summary, mask), decay)
        has_mask = (is_missing == mask).all(axis=1)
        net_inputs[has_mask] = keys[has_mask] @ weights.T
    return net_inputs


def _check_cues(cues: np.ndarray, state: MemoryState) -> tuple[np.ndarray, coding.Shape]:
    cue_rows, batch_shape = coding.as_rows(cues, "cues", state.pattern_shape)
    validation.check_finite(cue_rows, "cues", allow_nan=True)
    return cue_rows, batch_shape


def _select_levels(cue_rows: np.ndarray, state: MemoryState) -> np.ndarray:
    stored_levels = coding.detect_levels(state.distinct_values)
    assert stored_levels is not None  # an autoassociative memory stores only binary patterns
    cue_levels = coding.detect_levels(cue_rows, None if cue_rows.dtype == bool else stored_levels)
    return stored_levels if cue_levels is None else cue_levels


def _iter_chunk_slices(row_count: int, state: MemoryState) -> Iterator[slice]:
    shape = state.weights.shape
    max_elements = min(MAX_CHUNK_ELEMENTS, MAX_CHUNK_MULTIPLICATIONS // min(shape))
    return validation.iter_row_slices(row_count, max(shape), max_elements)
