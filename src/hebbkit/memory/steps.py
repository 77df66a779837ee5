"""The step table of a Hopfield recall."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, cycle

import numpy as np

from hebbkit.arrays import BoolArray, FloatArray, IndexArray
from hebbkit.errors import InputError
from hebbkit.memory.hopfield import HopfieldNetwork
lazy from hebbkit.tracing.blocks import Block, Cell, Matrix, Paragraph, Table
lazy from hebbkit.tracing.document import Document
lazy from hebbkit.tracing.rational import NumberFormat

MAX_TRACE_UNITS = 400
MAX_DISPLAYED_WEIGHT_UNITS = 12


@dataclass(frozen=True, repr=False, eq=False)
class RecallTrace:
    """Every step of the recall of one cue. States are in ±1, with 0 for a missing value.

    Attributes:
        weights: (n_units, n_units).
        units: The unit that each step visits, from 0, (n_steps,). None if updates are synchronous.
        states: The cue, followed by the state after each step, (n_steps + 1, n_units).
        fields: The local fields Ws of each state, (n_steps + 1, n_units).
        energy: −½·sᵀWs of each state, (n_steps + 1,).
        settled: Whether the last state is a fixed point.
    """

    weights: FloatArray
    units: IndexArray | None
    states: FloatArray
    fields: FloatArray
    energy: FloatArray
    settled: bool

    def to_document(self, digits: int = 4) -> Document:
        """Return the step table, after the weights of a small network. Units count from 1."""
        format_number = NumberFormat(digits).format_number

        def format_vector(values: FloatArray) -> tuple[str, ...]:
            return tuple(map(format_number, values.round(11).tolist()))

        states, energies = list(map(format_vector, self.states)), format_vector(self.energy)
        fields = list(map(format_vector, self.fields[:-1]))
        visits: list[list[Cell]] = [[field] for field in fields]
        header = ["step", "net", "s", "energy"]
        if self.units is not None:
            header.insert(1, "unit")
            visits = [[str(unit + 1), fields[step][unit]] for step, unit in enumerate(self.units)]
        visits.insert(0, [""] * (len(header) - 3))
        rows = [[str(i), *visit, states[i], energies[i]] for i, visit in enumerate(visits)]

        caption = (
            "Hopfield recall: net = Ws, and a unit takes the sign of its net unless that is 0."
        )
        blocks: list[Block] = [Paragraph(caption)]
        if len(self.weights) <= MAX_DISPLAYED_WEIGHT_UNITS:
            blocks.append(Matrix("W", list(map(format_vector, self.weights))))
        outcome = "is a fixed point" if self.settled else "is not a fixed point: the states cycle"
        return Document([*blocks, Table(header, rows), Paragraph(f"The last state {outcome}.")])

    def __repr__(self) -> str:
        return self.to_document().to_text()

    def _repr_html_(self) -> str:
        return self.to_document().to_html()


def trace_recall(
    network: HopfieldNetwork,
    cue: FloatArray,
    is_free: BoolArray,
    synchronous: bool,
    order: IndexArray | None,
) -> RecallTrace:
    """Record the dynamics of `HopfieldNetwork.settle` from one state `cue`, (n_units,)."""
    if len(cue) > MAX_TRACE_UNITS:
        raise InputError(f"a step table is limited to {MAX_TRACE_UNITS} units, not {len(cue):,}")
    history = [cue]
    for step_count in count(1):  # a sweep cannot be resumed midway, so each run starts at the cue
        state = cue[None].copy()
        if network.advance(state, is_free[None], synchronous, step_count, order)[1] < step_count:
            break
        history.append(state[0])
    states, units = np.array(history), None
    if not synchronous:
        units = np.nonzero(np.diff(states, axis=0))[1]
    if units is not None and order is not None:
        visits = np.array(list(_iter_visits(order[is_free[order]], units)), int).reshape(-1, 2)
        states, units = states[[0, *visits[:, 1]]], visits[:, 0]
    fields = states @ network.weights
    settled = bool(network.settle(states[-1:].copy(), is_free[None], False, 0)[1][0])
    return RecallTrace(
        network.weights, units, states, fields, -(states * fields).sum(1) / 2, settled
    )


def _iter_visits(order: IndexArray, changed_units: IndexArray) -> Iterator[tuple[int, int]]:
    """Yield each visited unit and the number of changes so far, until a full round changes none."""
    change_count = idle_count = 0
    for unit in cycle(order.tolist()):
        if change_count < len(changed_units) and unit == changed_units[change_count]:
            change_count, idle_count = change_count + 1, 0
        else:
            idle_count += 1
        yield unit, change_count
        if idle_count == len(order):
            return
