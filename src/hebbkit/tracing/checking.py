"""Compare hand-computed answers with a trace, at the precision to which they were typed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hebbkit.arrays import RELATIVE_TOLERANCES
from hebbkit.tracing.answer_sheet import AnswerSheet, Entry, StepAnswers, list_weight_entries
from hebbkit.tracing.arithmetic import append_bias
from hebbkit.tracing.quantities import get_quantities
from hebbkit.tracing.rational import Number, NumberFormat, TypedNumber, recover_fraction
lazy from hebbkit.tracing.trace import Trace

type StepValues = Mapping[str, np.ndarray]  # the quantities of one step

# An answer may hide a small step only if its last digit is this much finer than the largest step.
STEP_RESOLUTION_FACTOR = 10

DESCRIPTIONS = {
    "net": "the net",
    "output": "the output",
    "slope": "the slope",
    "error": "the error",
    "signal": "the signal",
    "change": "the change of the weight on {}",
    "unnormalized": "the unnormalized weight on {}",
    "norm": "the norm",
    "weights": "the weight on {}",
    "bias_change": "the change of the bias",
    "bias": "the bias",
}


@dataclass(frozen=True)
class CheckResult:
    """The result of `Trace.check`. It is true if all the answers agree.

    Attributes:
        step: The first step that differs, or None.
    """

    message: str
    step: int | None = None

    def __bool__(self) -> bool:
        return self.step is None

    def __str__(self) -> str:
        return self.message


def get_value(values: StepValues, entry: Entry) -> Number:
    if entry.quantity == "error":
        return values["target"][entry.unit] - values["output"][entry.unit]
    value = values[entry.quantity][entry.unit]
    return value if entry.input is None else value[entry.input]


def matches_digits(answer: TypedNumber, value: Number, slack: float) -> bool:
    """Return whether `answer` is `value`, rounded or truncated after its last digit, ± `slack`."""
    if not math.isfinite(value):
        return False
    remainder = float(value - answer.value) * (1 if value >= 0 else -1)
    is_rounded = abs(remainder) <= answer.resolution / 2 + slack
    return is_rounded or 0 <= remainder < answer.resolution - slack


class AnswerChecker:
    """Compares the answers of one step with the values of `trace`, or with other values.

    Args:
        tolerance: An absolute tolerance that replaces the precision of the typed digits.
    """

    def __init__(self, trace: Trace, tolerance: float | None = None) -> None:
        self.trace, self.tolerance = trace, tolerance
        self._indices = {step: index for index, step in enumerate(trace.step.tolist())}
        weights = trace.get_weight_history()[1]
        magnitudes = np.fmax.accumulate(np.abs(weights).max(axis=(1, 2)))[-len(trace) :]
        magnitudes = np.fmax(magnitudes, np.abs(trace.net).max(axis=1))
        self._slacks = 10 * RELATIVE_TOLERANCES[np.dtype(trace.config.dtype)] * magnitudes
        with np.errstate(invalid="ignore"):
            before = append_bias(trace.weights_before, trace.bias_before)
            moves = np.abs(weights[-len(trace) :] - before)
        self.largest_step = float(moves[np.isfinite(moves)].max(initial=0))

    def get_values(self, step: int) -> StepValues:
        """Return the trace's quantities at `step`. Step 0 has only the initial weights."""
        index = self._indices.get(step, 0)
        quantities = get_quantities(self.trace, slice(index, index + 1))
        values = {name: array[0] for name, array in quantities.items()}
        return values if step else _get_previous_weights(values)

    def find_mismatch(
        self,
        step: int,
        answers: StepAnswers,
        values: StepValues,
        allowances: Mapping[str, float] | None = None,
    ) -> Entry | None:
        """Return the first entry, in the order of computation, that differs from `values`.

        `allowances` widens the accepted interval of the quantities that it names.
        """
        for entry in sorted(answers, key=lambda entry: list(DESCRIPTIONS).index(entry.quantity)):
            if entry.quantity in values or (entry.quantity == "error" and "target" in values):
                allowance = (allowances or {}).get(entry.quantity, 0.0)
                if not self._matches(step, answers[entry], get_value(values, entry), allowance):
                    return entry
        return None

    def _matches(self, step: int, answer: TypedNumber, value: Number, allowance: float = 0) -> bool:
        slack = self._get_slack(step, value)
        if self.tolerance is not None:
            return abs(float(value - answer.value)) <= self.tolerance + slack < math.inf
        return matches_digits(answer, value, slack + allowance)

    def _get_slack(self, step: int, value: Number) -> float:
        return max(float(self._slacks[self._indices.get(step, 0)]), 1e-14 * abs(float(value)))

    def _find_hidden_step(
        self, step: int, answers: StepAnswers, values: StepValues
    ) -> Entry | None:
        """Return a weight that changed in this step, if the answers also fit the old weights."""
        if self.tolerance is not None or not step:
            return None
        previous = _get_previous_weights(values)
        weights = {entry: answer for entry, answer in answers.items() if entry.quantity in previous}
        if self.find_mismatch(step, weights, previous) is not None:
            return None
        for entry, answer in weights.items():
            value = get_value(values, entry)
            has_moved = abs(float(value - get_value(previous, entry))) > self._get_slack(
                step, value
            )
            if has_moved and answer.resolution * STEP_RESOLUTION_FACTOR > self.largest_step:
                return entry
        return None

    def describe_error(self, step: int, answers: StepAnswers) -> str | None:
        """Return a sentence on the first wrong answer of `step`, or None if all are right."""
        values = self.get_values(step)

        def describe_value(entry: Entry) -> str:
            digits = min(17, max(6, len(answers[entry].text)))
            value = get_value(values, entry)
            value = 0.0 if abs(float(value)) < self._get_slack(step, value) < math.inf else value
            if "/" in answers[entry].text and isinstance(value, float):
                value = recover_fraction(value)
            text = NumberFormat(digits, self.trace.decimals).format_number(value)
            return f"{self.describe_entry(entry)} is {text}"

        if entry := self.find_mismatch(step, answers, values):
            return f"Step {step} differs: {describe_value(entry)}, not {answers[entry].text}."
        if entry := self._find_hidden_step(step, answers, values):
            return (
                f"Step {step} needs more digits: {describe_value(entry)}, and "
                f"{answers[entry].text} also fits its value before the step."
            )
        return None

    def describe_entry(self, entry: Entry) -> str:
        description = DESCRIPTIONS[entry.quantity].format(self.trace.names[entry.input or 0])
        return description + f" of unit {entry.unit + 1}" * (self.trace.weights.shape[1] > 1)


def _get_previous_weights(values: StepValues) -> StepValues:
    return {name: values[f"{name}_before"] for name in ("weights", "bias") if name in values}


def check_answers(trace: Trace, sheet: AnswerSheet) -> CheckResult:
    """Return the first step of `sheet` that differs from `trace`, or how much was checked."""
    checker = AnswerChecker(trace)
    for position, (step, answers) in enumerate(sheet.steps.items()):
        if message := checker.describe_error(step, answers):
            if position == 0 and not sheet.is_numbered:
                message += _suggest_step_numbers(checker, step, answers)
            return CheckResult(message, step)
    required = set(list_weight_entries(trace))
    is_complete = all(answers.keys() >= required for answers in sheet.steps.values())
    checked_count = sum(bool(step and answers) for step, answers in sheet.steps.items())
    message = (
        "The answers agree" if is_complete else "The answers agree, but leave some numbers out"
    )
    if sheet.unknown_columns:
        message += f". Unknown columns, not checked: {', '.join(sheet.unknown_columns)}"
    return CheckResult(f"{message}. Steps checked: {checked_count} of {len(trace)}.")


def _suggest_step_numbers(checker: AnswerChecker, step: int, answers: StepAnswers) -> str:
    """Unnumbered answers often start with the initial weights, or give only the final ones."""
    for other_step in checker.trace.get_weight_history()[0][[0, -1]].tolist():
        values = checker.get_values(other_step)
        is_comparable = other_step != step and all(entry.quantity in values for entry in answers)
        if is_comparable and checker.find_mismatch(other_step, answers, values) is None:
            return f" If that row is meant as step {other_step}, give the step numbers."
    return ""
