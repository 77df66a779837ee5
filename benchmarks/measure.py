"""Benchmark types, timing, and checks of a result against the baseline's."""

import os
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

# Short alternating rounds spread a burst of system load over both sides of a comparison.
ROUND_COUNT = 5
MIN_ROUND_SECONDS = 0.2
SINGLE_CALL_SECONDS = 1.0  # a call that takes this long is timed once per round
BLAS_SPIN_SECONDS = 0.15  # idle BLAS threads busy-wait for up to this long

type Record = dict[str, Any]  # one JSON-compatible row of results
type CheckResult = tuple[bool, str]  # whether the check passed, and a summary for the report
type Check = Callable[[Any, Any], CheckResult]  # takes hebbkit's result, then the baseline's


@dataclass(frozen=True)
class Comparison:
    """Time a call to hebbkit against a baseline.

    Attributes:
        name: The job, in Markdown.
        function: Runs the job with hebbkit, and returns its result.
        baseline_name: The baseline, in Markdown.
        baseline: Runs the job with another library, or a part of the job that bounds its time.
        check: Compares the two results.
        target: The minimum speedup, or the maximum time ratio.
        metric: "speedup" is baseline time / hebbkit time, and "time_ratio" is its reciprocal.
        call_count: Number of calls in one run of either side. Times are reported per call.
    """

    name: str
    function: Callable[[], object]
    baseline_name: str
    baseline: Callable[[], object]
    check: Check
    target: float | None = None
    _: KW_ONLY
    metric: Literal["speedup", "time_ratio"] = "speedup"
    call_count: int = 1

    def run(self) -> Record:
        passed, summary = self.check(self.function(), self.baseline())  # also the warm-up
        rounds = [
            (measure_seconds(self.function), measure_seconds(self.baseline))
            for _ in range(ROUND_COUNT)
        ]
        seconds, baseline_seconds = (np.min(rounds, axis=0) / self.call_count).tolist()
        if self.metric == "speedup":
            ratio = baseline_seconds / seconds
            meets_target = self.target is None or ratio >= self.target
        else:
            ratio = seconds / baseline_seconds
            meets_target = self.target is None or ratio <= self.target
        return {
            "name": self.name,
            "seconds": seconds,
            "baseline_name": self.baseline_name,
            "baseline_seconds": baseline_seconds,
            "metric": self.metric,
            "ratio": ratio,
            "target": self.target,
            "check": summary,
            "passed": bool(passed and meets_target),
        }


@dataclass(frozen=True)
class Measurement:
    """Measure one cost that has no baseline, such as a latency or a peak allocation.

    Attributes:
        name: The job, in Markdown.
        function: Returns the value, as a number or as the text of one.
        unit: The value's unit.
        target: The maximum value.
    """

    name: str
    function: Callable[[], float | str]
    unit: str
    target: float | None = None

    def run(self) -> Record:
        value = float(self.function())
        return {
            "name": self.name,
            "value": value,
            "unit": self.unit,
            "target": self.target,
            "passed": self.target is None or value <= self.target,
        }


type Benchmark = Comparison | Measurement


def measure_seconds(function: Callable[[], object]) -> float:
    """Return the minimum wall-clock time of `function` over one round of calls."""
    time.sleep(BLAS_SPIN_SECONDS)
    durations: list[float] = []
    while True:
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
        is_round_complete = len(durations) >= 2 and sum(durations) >= MIN_ROUND_SECONDS
        if is_round_complete or durations[0] >= SINGLE_CALL_SECONDS:
            return min(durations)


def measure_peak_megabytes(function: Callable[[], object]) -> float:
    """Return the peak allocation of `function`, excluding an array that it returns."""
    tracemalloc.start()
    result = function()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return (peak_bytes - getattr(result, "nbytes", 0)) / 1e6


def run_python(*arguments: object, **environment: str) -> str:
    """Run Python in a subprocess with extra environment variables, and return its stdout."""
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(
        command, env=os.environ | environment, capture_output=True, encoding="utf-8"
    )
    if result.returncode:
        raise RuntimeError(f"{command} exited with status {result.returncode}:\n{result.stderr}")
    return result.stdout


def check_close(result: ArrayLike, expected: ArrayLike, tolerance: float = 1e-9) -> CheckResult:
    """Check that the maximum difference is within `tolerance` of the largest expected value."""
    result, expected = np.ravel(result).astype(float), np.ravel(expected).astype(float)
    error = np.abs(result - expected).max() / np.abs(expected).max()
    return error <= tolerance, f"relative error {error:.0e}" if error else "identical"


def create_score_check(
    score_name: str,
    compute_score: Callable[[Any], float],
    tolerance: float = 0.01,
    *,
    greater_is_better: bool = True,
) -> Check:
    """Return a check that hebbkit's score is at most `tolerance` (relative) worse."""

    def check_score(result: object, baseline_result: object) -> CheckResult:
        score, baseline_score = compute_score(result), compute_score(baseline_result)
        deficit = baseline_score - score if greater_is_better else score - baseline_score
        summary = f"{score_name} {score:.3g}, baseline {baseline_score:.3g}"
        return deficit <= tolerance * abs(baseline_score), summary

    return check_score
