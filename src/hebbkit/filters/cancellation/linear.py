"""The linear estimate of the interference in one segment, from several passes of a filter."""

import math
import sys
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hebbkit.arrays import FloatArray
from hebbkit.filters.adaptive import AdaptiveFilter
from hebbkit.filters.algorithms.base import Signals
from hebbkit.filters.algorithms.block_kalman import BlockKalman
from hebbkit.filters.algorithms.block_kalman_kernels import Blocks
from hebbkit.filters.cancellation.distortion import Distortion, fit_distortion
from hebbkit.filters.centering import center_signals
from hebbkit.filters.settings import FilterSettings

MAX_PARTITIONS = 4  # which bounds the cost per sample
BLOCK_SECONDS = 0.016
MIN_BLOCK_SIZE = 32
MUTE_BLOCK_LENGTH, MAX_OUTPUT_RATIO = 128, 3.0
MIN_T_STATISTIC = 4.0


class LinearEstimate(NamedTuple):
    """A priori outputs, each (sample_count,), of which no sample depends on its own target."""

    forward: FloatArray  # from the weights of the preceding samples
    backward: FloatArray  # from the weights of the following samples
    first_pass: FloatArray  # from a filter that had not seen the segment before


class ForwardBackwardFilter:
    """A frequency-domain Kalman filter that visits a segment's blocks in both orders.

    It carries its state from one segment to the next.
    """

    def __init__(self, settings: FilterSettings, channel_count: int, rate: int) -> None:
        size = max(MIN_BLOCK_SIZE, min(settings.taps, BLOCK_SECONDS * rate))
        block_size = 2 ** math.ceil(math.log2(max(size, settings.taps / MAX_PARTITIONS)))
        algorithm = replace(settings, block_size=block_size).create_algorithm(channel_count)
        assert isinstance(algorithm, BlockKalman)
        self._kalman, self._is_converged = algorithm, False
        self._distortion: Distortion | None = None
        self.history_length = algorithm.history_length - block_size + 1

    @property
    def weights(self) -> FloatArray:
        """(channel_count, taps), in order of increasing delay."""
        return self._kalman.weights.reshape(self._kalman.taps, -1)[::-1].T

    def process(self, reference: FloatArray, recording: FloatArray) -> LinearEstimate:
        """`reference` is (history_length + sample_count, channel_count), aligned at its end."""
        kalman, indices = self._kalman, range(len(recording) // self._kalman.block_size)
        blocks, first_pass = self._prepare_blocks(reference, recording), None
        if not self._is_converged:
            first_pass = self._run_pass(kalman, blocks, indices[::-1], recording)
            self._distortion = fit_distortion(reference, self.weights, recording - first_pass)
            if self._distortion:
                blocks = self._prepare_blocks(reference, recording)
                kalman.statistics["process_noise_scale"] = 1.0
            self._is_converged = True
        forward = self._run_pass(kalman, blocks, indices, recording)
        backward = self._run_pass(kalman.create_checkpoint()(), blocks, indices[::-1], recording)
        return LinearEstimate(forward, backward, forward if first_pass is None else first_pass)

    def _prepare_blocks(self, reference: FloatArray, recording: FloatArray) -> Blocks:
        if self._distortion:
            reference = self._distortion.apply(reference)
        padding = -len(recording) % self._kalman.block_size
        reference = np.pad(reference, ((0, padding), (0, 0)), "edge")
        desired = np.pad(recording, (self.history_length, padding), "mean")
        # The running means start at their final values, as if the stream were already long.
        x, d, means = (
            reference.copy(),
            desired.copy(),
            np.r_[reference.mean(axis=0), desired.mean()],
        )
        center_signals(x, d, means, 0, sys.maxsize // 2, self._kalman.taps)
        return self._kalman.prepare_blocks(Signals(reference, desired, x, d))

    @staticmethod
    def _run_pass(
        kalman: BlockKalman, blocks: Blocks, indices: range, recording: FloatArray
    ) -> FloatArray:
        """Learn from the complete blocks, and return the output for every sample."""
        has_padded_block = len(indices) < len(blocks.targets)
        before = kalman.create_checkpoint()() if has_padded_block and indices.step < 0 else None
        outputs = kalman.learn_blocks(blocks, indices)
        if has_padded_block:  # a copy filters it, so that nothing is learned from the padding
            duplicate = before or kalman.create_checkpoint()()
            outputs[-1] = duplicate.learn_blocks(blocks, [len(indices)])[-1]
        return _mute_harmful_blocks(recording, outputs.ravel()[: len(recording)])


class TwoPassFilter:
    """Any other `AdaptiveFilter`, whose second pass starts from the state after its first."""

    history_length = 0

    def __init__(self, settings: FilterSettings, channel_count: int, rate: int) -> None:
        self._settings, self.weights = settings, np.zeros((channel_count, settings.taps))

    def process(self, reference: FloatArray, recording: FloatArray) -> LinearEstimate:
        first = AdaptiveFilter(**vars(self._settings))
        first_pass, _ = first.process(reference, recording)
        state = first.get_state()
        for history in state["delay_line"].values():
            history.fill(0)
        second = AdaptiveFilter.from_state(state)
        output = _mute_harmful_blocks(recording, second.process(reference, recording)[0])
        self.weights = np.atleast_2d(second.weights)
        return LinearEstimate(output, output, first_pass)


def _mute_harmful_blocks(recording: FloatArray, output: FloatArray) -> FloatArray:
    """Zero the output where it is far above the recording, as after a click in the reference."""
    starts = np.arange(0, max(len(recording) - MUTE_BLOCK_LENGTH // 2, 1), MUTE_BLOCK_LENGTH)
    output_ranges, ranges = (
        np.maximum.reduceat(signal, starts) - np.minimum.reduceat(signal, starts)
        for signal in (output, recording)
    )
    is_kept = output_ranges <= MAX_OUTPUT_RATIO * ranges
    return output * is_kept.repeat(np.diff(starts, append=len(output)))


def is_significant(recording: FloatArray, output: FloatArray, block_length: int) -> bool:
    """Return whether an a priori `output` correlates with the recording by more than chance.

    Blocks count equally, so that the pauses of a loud near-end signal reveal a weak echo.
    """
    block_count = (len(recording) - 1) // block_length
    if block_count < 4:
        return False
    d, y = (
        np.diff(s)[: block_count * block_length].reshape(block_count, -1)
        for s in (recording, output)
    )
    correlations = np.vecdot(d, y) / (
        np.linalg.norm(d, axis=1) * np.linalg.norm(y, axis=1) + 1e-300
    )
    return bool(correlations.mean() * math.sqrt(block_count) > MIN_T_STATISTIC * correlations.std())
