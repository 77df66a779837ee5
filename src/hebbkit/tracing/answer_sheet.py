"""Parse a table of hand-computed answers: which step and quantity each cell stands for."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hebbkit.errors import InputError
from hebbkit.tracing.rational import TypedNumber, parse_number
lazy from hebbkit.tracing.trace import Trace

type AnswerTable = Iterable[Iterable[object]]  # rows, or a data frame

# Accepted column names, as `normalize_column_name` returns them.
UNIT_COLUMN_NAMES = {
    "net": ("net", "n", "netinput"),
    "output": ("output", "out", "y", "a", "o", "fnet"),
    "slope": ("slope", "f'net", "f'"),
    "error": ("error", "e"),
    "signal": ("signal", "r"),
    "norm": ("norm",),
    "bias_change": ("biaschange", "dbias", "db", "dw0"),
    "bias": ("bias", "b", "w0"),
}
WEIGHT_COLUMN_PREFIXES = {"change": "dw", "unnormalized": "u", "weights": "w"}
GIVEN_COLUMN_NAMES = ("step", "unit", "epoch", "sample", "x", "rate", "η", "target", "d", "t")
BLANK_CELLS = ("", "nan", "<na>", "none", "n/a", "-", "?")


class Entry(NamedTuple):
    """One number of a step. `input` is None unless the quantity has a value for each weight."""

    quantity: str
    unit: int
    input: int | None = None


type StepAnswers = dict[Entry, TypedNumber]


@dataclass(frozen=True)
class AnswerSheet:
    """Parsed answers.

    Attributes:
        steps: The answers by step number, in ascending order. Step 0 is the initial weights.
        is_numbered: Whether the table gave the step numbers.
        unknown_columns: Columns that hold no known quantity.
    """

    steps: dict[int, StepAnswers]
    is_numbered: bool
    unknown_columns: list[str]


def list_weight_entries(trace: Trace, *, include_bias: bool = True) -> list[Entry]:
    """Return the entries of the weights, unit after unit, with each unit's bias last."""
    n_units, n_inputs = trace.weights.shape[1:]
    entries = []
    for unit in range(n_units):
        entries += [Entry("weights", unit, index) for index in range(n_inputs)]
        entries += [Entry("bias", unit)] * (include_bias and trace.bias is not None)
    return entries


def normalize_column_name(name: str) -> str:
    """Map spellings such as `dw_x1`, `ΔW(x1)` and `delta w x1` to one key."""
    key = re.sub(r"[\s_,()\[\]]", "", name.casefold())
    return re.sub("^(δ|∆|delta)", "d", key).translate(str.maketrans("′’₀₁₂₃₄₅₆₇₈₉", "''0123456789"))


def parse_answers(
    trace: Trace,
    answers: AnswerTable,
    steps: Sequence[int] | None = None,
    data_columns: Collection[str] = (),
) -> AnswerSheet:
    """Assign each cell of `answers` to an entry of a step of `trace`.

    Args:
        answers: Rows of weights, or a data frame whose column names identify the quantities.
        steps: The rows' step numbers. By default, a column `step` or the trace's first steps.
        data_columns: Names of the exercise's target columns, which answers may repeat.

    Raises:
        InputError: A cell is not a number, or the layout does not fit the trace.
    """
    names = [str(name) for name in getattr(answers, "columns", ())]
    rows = [list(row) for row in (np.asarray(answers, object) if names else answers)]
    if not rows:
        raise InputError("there are no answers to check")
    keys = [normalize_column_name(name) for name in names]

    def parse_counters(key: str) -> list[int] | None:
        if key not in keys:
            return None
        return [_parse_counter(row[keys.index(key)], key, index) for index, row in enumerate(rows)]

    units = parse_counters("unit")
    steps = parse_counters("step") if steps is None else steps
    step_numbers = _number_rows(trace, len(rows), steps, units)
    layouts: dict[tuple[int, int | None], list[list[Entry] | None]] = {}
    sheet: dict[int, StepAnswers] = {step: {} for step in sorted(step_numbers)}
    for index, (step, row) in enumerate(zip(step_numbers, rows, strict=True)):
        layout_key = len(row), units[index] - 1 if units else None
        if layout_key not in layouts:
            columns = keys or [""] * len(row)
            layouts[layout_key] = _match_columns(trace, columns, layout_key[1], data_columns)
        for entry, cell in _iter_cells(layouts[layout_key], row, index, len(trace.names)):
            if sheet[step].setdefault(entry, cell).value != cell.value:
                raise InputError(f"the answers give different values for step {step}")
    if not any(sheet.values()):
        raise InputError("there are no answers to check")
    layout = next(iter(layouts.values()))
    unknown = [name for name, entries in zip(names, layout, strict=False) if entries is None]
    return AnswerSheet(sheet, steps is not None, unknown)


def _parse_cell(cell: object, row_index: int) -> TypedNumber | None:
    if (text := str(cell).strip()).casefold() in BLANK_CELLS:
        return None
    try:
        return parse_number(text)
    except InputError as error:
        raise InputError(f"row {row_index + 1} of the answers: {error}") from None


def _parse_counter(cell: object, name: str, row_index: int) -> int:
    number = _parse_cell(cell, row_index)
    if number is None or number.value.denominator != 1:
        raise InputError(f"row {row_index + 1} of the answers: the {name} must be an integer")
    return int(number.value)


def _iter_cells(
    layout: list[list[Entry] | None], row: list[object], row_index: int, n_inputs: int
) -> Iterator[tuple[Entry, TypedNumber]]:
    for entries, cell in zip(layout, row, strict=True):
        if not entries or (text := str(cell).strip()).casefold() in BLANK_CELLS:
            continue
        elements = [text]
        if len(entries) == n_inputs and entries[0].input is not None:  # a whole vector
            vector = text.strip("()[] ")
            elements = re.split(";" if ";" in text or n_inputs == 1 else r"[,\s]+", vector)
        if len(elements) != len(entries):
            raise InputError(
                f"row {row_index + 1} of the answers: {text!r} is not {len(entries)} numbers"
            )
        for entry, element in zip(entries, elements, strict=True):
            if number := _parse_cell(element, row_index):
                yield entry, number


def _number_rows(
    trace: Trace, row_count: int, steps: Sequence[int] | None, units: list[int] | None
) -> list[int]:
    """Return each row's step number. One row more than the trace has steps starts at step 0."""
    known_steps = trace.get_weight_history()[0].tolist()
    if steps is not None:
        if len(steps) != row_count:
            raise InputError(
                f"there are {row_count} rows of answers, but {len(steps)} step numbers"
            )
        if unknown := set(steps) - set(known_steps):
            raise InputError(f"the answers have a step {min(unknown)}, but the trace does not")
        return [int(step) for step in steps]
    if units:
        raise InputError("answers with a column 'unit' also need a column 'step'")
    if row_count > len(known_steps):
        raise InputError(
            f"the answers have {row_count} rows, but the trace has {len(trace)} steps",
            advice="give one row for each step, or trace more epochs",
        )
    return known_steps if row_count == len(known_steps) else trace.step[:row_count].tolist()


def _list_column_names(trace: Trace, unit: int | None) -> dict[str, list[Entry]]:
    """Return the entries of each accepted name. With several units, names include the unit."""
    n_units = trace.weights.shape[1]
    is_absent = {
        "net": not trace.uses_net,
        "error": trace.target is None,
        "norm": not trace.config.normalize_weights or trace.is_batched,
        "bias": trace.bias is None,
    }
    is_absent |= {"unnormalized": is_absent["norm"], "bias_change": is_absent["bias"]}
    labels = {index: str(index + 1) for index in range(n_units)}
    if unit is not None or n_units == 1:
        labels = {unit or 0: ""}
    accepted: set[tuple[str, tuple[Entry, ...]]] = set()
    for index, label in labels.items():
        for quantity, names in UNIT_COLUMN_NAMES.items():
            accepted |= {(name + label, (Entry(quantity, index),)) for name in names}
        for quantity, prefix in WEIGHT_COLUMN_PREFIXES.items():
            entries = tuple(Entry(quantity, index, i) for i in range(len(trace.names)))
            accepted.add((prefix + label, entries))
            for i, name in enumerate(trace.names):
                suffixes = str(i + 1), normalize_column_name(name)
                accepted |= {(prefix + label + suffix, entries[i : i + 1]) for suffix in suffixes}
    counts = Counter(name for name, _ in accepted)
    return {
        name: list(entries)
        for name, entries in accepted
        if counts[name] == 1 and not is_absent.get(entries[0].quantity)
    }


def _match_columns(
    trace: Trace, keys: list[str], unit: int | None, data_columns: Collection[str]
) -> list[list[Entry] | None]:
    """Return each column's entries: [] if it repeats given data, and None if it is unknown."""
    if unit is not None and not 0 <= unit < trace.weights.shape[1]:
        raise InputError(f"the answers have a unit {unit + 1}, but the trace does not")
    accepted = _list_column_names(trace, unit)
    inputs = [normalize_column_name(name) for name in trace.names]
    given = {*GIVEN_COLUMN_NAMES, *inputs, *(f"x{name}" for name in inputs)}
    # Data may be named like a quantity, such as the inputs a and b, or the target y.
    copies = {normalize_column_name(name) for name in data_columns}
    copies |= set(inputs) if set(inputs) <= set(keys) else set()
    layout = [
        [] if key in copies - {"bias"} else accepted.get(key, [] if key in given else None)
        for key in keys
    ]

    expected = [entry for entry in list_weight_entries(trace) if unit in (None, entry.unit)]
    weights = [entry for entry in expected if entry.quantity == "weights"]
    named = {entry for entries in layout for entry in entries or ()}
    if None in layout and not named >= set(expected):
        return _assign_by_position(
            layout, weights, weights if named & set(expected) - set(weights) else expected
        )
    if named.isdisjoint(weights) and named <= set(expected) and len(inputs) == len(weights):
        # With no other quantities, columns that are named as the inputs are their weights.
        by_input = {key: [entry] for key, entry in zip(inputs, weights, strict=True)}
        return [by_input.get(key, entries) for key, entries in zip(keys, layout, strict=True)]
    return layout


def _assign_by_position(
    layout: list[list[Entry] | None], weights: list[Entry], with_biases: list[Entry]
) -> list[list[Entry] | None]:
    """Assign `weights` or `with_biases`, in order, to the weight columns and the unknown ones."""
    columns = [
        column
        for column, entries in enumerate(layout)
        if entries is None or (entries and entries[0].quantity == "weights")
    ]
    if len(columns) not in (len(weights), len(with_biases)):
        biases = f", or {len(with_biases)} with each unit's bias last" * (with_biases != weights)
        raise InputError(
            f"a row of answers needs {len(weights)} weights{biases}, not {len(columns)}"
        )
    entries = weights if len(columns) == len(weights) else with_biases
    assigned = dict(zip(columns, entries, strict=True))
    return [[assigned[column]] if column in assigned else old for column, old in enumerate(layout)]
