"""Result files, and the "Results" section and chart of docs/performance.md."""

import json
import os
import platform
import re
from collections.abc import Iterable, Sequence
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy from matplotlib.figure import Figure

from benchmarks.measure import Record

REPOSITORY = Path(__file__).parents[1]
PAGE_PATH = REPOSITORY / "docs/performance.md"
CHART_PATH = REPOSITORY / "docs/images/performance.png"
RESULTS_HEADING = "## Results\n"
COMPARISON_HEADER = "Job", "hebbkit", "Baseline", "Baseline time", "Result", "Target", "Check"
MEASUREMENT_HEADER = "Job", "Measured", "Target"
LIBRARIES = "hebbkit", "numpy", "numba", "scipy", "scikit-learn", "pandas", "dask"
PASSED_COLOR, MISSED_COLOR = "#0072b2", "#e69f00"

type RecordKey = tuple[str, str | None]


class Results(NamedTuple):
    environment: str
    records: dict[RecordKey, Record]


def get_record_key(record: Record) -> RecordKey:
    """Return what identifies a benchmark across runs."""
    return record["name"], record.get("baseline_name")


def write_results(results: Results, path: Path) -> None:
    content = {"environment": results.environment, "records": list(results.records.values())}
    path.write_text(json.dumps(content, indent=1))


def read_results(paths: Iterable[Path]) -> Results:
    """Merge result files. A later record replaces an earlier one of the same benchmark."""
    contents = [json.loads(path.read_text()) for path in paths]
    environments = dict.fromkeys(content["environment"] for content in contents)
    records = {
        get_record_key(record): record for content in contents for record in content["records"]
    }
    return Results("\n\n".join(environments), records)


def describe_environment() -> str:
    """Return a sentence that names the hardware and the installed library versions."""
    cpu_info = Path("/proc/cpuinfo")
    cpu_names = (
        re.findall(r"model name\s*: (.*)", cpu_info.read_text()) if cpu_info.exists() else []
    )
    installed = {package.name.lower(): package.version for package in distributions()}
    baselines = (REPOSITORY / "benchmarks/requirements.txt").read_text().split()
    versions = ", ".join(
        f"{name} {installed[name.lower()]}"
        for name in (*LIBRARIES, *baselines)
        if name.lower() in installed
    )
    simd = np.show_config("dicts")["SIMD Extensions"]
    simd_level = [*simd["baseline"], *simd.get("found", [])][-1]
    return (
        f"Measured on {os.cpu_count()} cores of {next(iter(cpu_names), platform.processor())} "
        f"(SIMD level {simd_level}), "
        f"under {platform.system()} and Python {platform.python_version()}, with {versions}."
    )


def format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def format_duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{format_number(seconds * scale)} {unit}"


def format_cells(record: Record) -> list[str]:
    """Return a record's cells, in the order of `COMPARISON_HEADER` or `MEASUREMENT_HEADER`."""
    is_speedup = record.get("metric") == "speedup"
    target = ""
    if record["target"] is not None:
        target = f"{'≥' if is_speedup else '≤'} {record['target']:g}"
    if not record["passed"]:
        target += " **missed**"
    if "value" in record:
        return [record["name"], f"{format_number(record['value'])} {record['unit']}", target]
    return [
        record["name"],
        format_duration(record["seconds"]),
        record["baseline_name"],
        format_duration(record["baseline_seconds"]),
        f"{format_number(record['ratio'])}× {'speedup' if is_speedup else 'baseline time'}",
        target,
        record["check"],
    ]


def format_gain(record: Record, previous_record: Record) -> str:
    """Describe the previous cost as a multiple of the current one. Above 1 is an improvement."""
    field = "value" if "value" in record else "seconds"
    cost, previous_cost = record[field], previous_record[field]
    if not cost:
        return f"previously {format_number(previous_cost)}"
    return f"gain {format_number(previous_cost / cost)}×"


def format_table(header: Sequence[str], records: Sequence[Record]) -> str:
    rows = [header, ["---"] * len(header), *map(format_cells, records)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in rows) if records else ""


def write_page(results: Results) -> None:
    """Replace the page from its "Results" heading on, and redraw its chart."""
    records = list(results.records.values())
    paragraphs = [results.environment, "![Speedup over each baseline](images/performance.png)"]
    for suite in dict.fromkeys(record["suite"] for record in records):
        suite_records = [record for record in records if record["suite"] == suite]
        paragraphs += [
            f"### {suite}",
            format_table(COMPARISON_HEADER, [row for row in suite_records if "ratio" in row]),
            format_table(MEASUREMENT_HEADER, [row for row in suite_records if "value" in row]),
        ]
    introduction = PAGE_PATH.read_text("utf-8").partition(RESULTS_HEADING)[0]
    body = "\n\n".join(filter(None, paragraphs))
    PAGE_PATH.write_text(f"{introduction}{RESULTS_HEADING}\n{body}\n", "utf-8")
    if speedups := [row for row in records if row.get("metric") == "speedup" and row["target"]]:
        plot_speedups(speedups).savefig(CHART_PATH, dpi=90)


def plot_speedups(records: Sequence[Record]) -> Figure:
    """Draw a bar for each speedup, with a marker at its target."""
    figure = Figure(figsize=(11, 0.9 + 0.24 * len(records)), layout="constrained")
    axes = figure.subplots()
    positions = np.arange(len(records))
    speedups, targets = np.transpose([(record["ratio"], record["target"]) for record in records])
    colors = [PASSED_COLOR if record["passed"] else MISSED_COLOR for record in records]
    axes.barh(positions, speedups - 1, left=1, color=colors)
    axes.scatter(targets, positions, c="black", marker="|", zorder=3)
    labels = [
        f"{record['name']}; {record['baseline_name'].removeprefix('scikit-learn ')}"
        for record in records
    ]
    axes.set_yticks(positions, [label.replace("`", "") for label in labels], fontsize=8)
    label_offsets = 1.06 * np.maximum(speedups, targets)
    for position, offset, speedup in zip(positions, label_offsets, speedups, strict=True):
        axes.text(offset, position, f"{format_number(speedup)}×", va="center", fontsize=8)
    axes.set(xscale="log", xlim=(min(1, *speedups), 2 * label_offsets.max()))
    axes.set(ylim=(len(records), -1), xlabel="Speedup (marker: target; orange: missed)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.xaxis.set_major_formatter("{x:g}")
    return figure
