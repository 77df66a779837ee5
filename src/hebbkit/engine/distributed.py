"""A rule whose steps ignore the weights is a sum over samples, so Dask blocks train in parallel."""

from functools import partial

import numpy as np

from hebbkit import validation
from hebbkit.arrays import FloatArray
from hebbkit.data.source import DataSource
from hebbkit.engine.config import LayerConfig
from hebbkit.engine.state import LayerState
from hebbkit.engine.trainer import Trainer, TrainingJob
from hebbkit.engine.training_data import TrainingData
from hebbkit.model import State

SUMMED_ARRAYS = "weights", "bias", "norm_bound"
SUMMED_TOTALS = "step_count", "total_energy", "shared_norm_bound"


def is_distributed_sum(config: LayerConfig, data: TrainingData) -> bool:
    """Return whether `data` is in Dask, and no step depends on the steps before it."""
    if not validation.is_dask(data.source.table):
        return False
    rate = config.learning_rate
    is_constant = config.compute_auto_rate()[1] == 0 if rate is None else not callable(rate)
    reads_only_targets = config.rule.used_signals == {"target"} and not config.rule.state
    return reads_only_targets and is_constant and config.is_additive and not config.average


def add_distributed_sum(
    config: LayerConfig, state: LayerState, data: TrainingData, epochs: int
) -> None:
    """Train each block from zero weights, and add `epochs` times their sum to `state`."""
    train = partial(_train_block, config, state.weights.shape)
    total = data.source.reduce(train, _merge_states, data.targets, data.sample_weight)
    for name in SUMMED_ARRAYS:
        getattr(state, name)[...] += epochs * total[name]
    for name in SUMMED_TOTALS:
        state.totals[name] += epochs * total[name]
    state.totals["max_energy"] = max(state.totals["max_energy"], total["max_energy"])
    state.squared_norm[:] = np.einsum("ij,ij->i", state.weights, state.weights)


def _train_block(
    config: LayerConfig,
    shape: tuple[int, int],
    source: DataSource,
    targets: FloatArray,
    sample_weight: FloatArray | None,
) -> State:
    state = LayerState(config, *shape)
    job = TrainingJob(TrainingData(source, targets, sample_weight=sample_weight), first_step=0)
    Trainer(config, state, job).run_epoch(np.random.default_rng(0))
    return state.get_state()


def _merge_states(first: State, second: State) -> State:
    sums = {name: first[name] + second[name] for name in SUMMED_ARRAYS + SUMMED_TOTALS}
    return sums | {"max_energy": max(first["max_energy"], second["max_energy"])}
