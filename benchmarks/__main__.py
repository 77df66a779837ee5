"""Run benchmark suites. With no arguments, run them all and rewrite docs/performance.md."""

import argparse
import json
import os
import re
import subprocess
import sys
import warnings
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from benchmarks import report
from benchmarks.measure import Record

RECORD_PREFIX = "benchmark record: "  # distinguishes results from what baselines print
# By default glibc unmaps large temporaries at once, and page faults dominate MiniSom's time.
SUITE_ENVIRONMENTS = {
    "maps": {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
}


def find_suites() -> list[str]:
    """Return the modules that define `create_benchmarks`, without importing their baselines."""
    return [
        path.stem
        for path in sorted(Path(__file__).parent.glob("*.py"))
        if re.search(r"^def create_benchmarks\(", path.read_text("utf-8"), re.MULTILINE)
    ]


def run_worker(suite: str, name_filter: str) -> None:
    """Run a suite in this process, and print each record as a line of JSON."""
    warnings.simplefilter("ignore")
    module = import_module(f"benchmarks.{suite}")
    title = module.__doc__.splitlines()[0].removesuffix(".")
    for benchmark in module.create_benchmarks():
        if name_filter in benchmark.name:
            print(RECORD_PREFIX + json.dumps({"suite": title, **benchmark.run()}), flush=True)


def run_suite(suite: str, name_filter: str) -> Iterator[Record]:
    """Run a suite in a subprocess, so that it inherits no other suite's heap or threads."""
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")
    } | SUITE_ENVIRONMENTS.get(suite, {})
    command = [sys.executable, "-m", "benchmarks", suite, f"--only={name_filter}", "--worker"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as worker:
        for line in worker.stdout:
            if RECORD_PREFIX in line:
                yield json.loads(line.partition(RECORD_PREFIX)[2])
    if worker.returncode:
        raise subprocess.CalledProcessError(worker.returncode, command)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", choices=find_suites(), metavar="SUITE", help="%(choices)s")
    add("--only", default="", metavar="TEXT", help="run only the jobs whose name contains TEXT")
    add("--json", type=Path, metavar="FILE", help="write the results to FILE")
    add("--compare", type=Path, metavar="FILE", help="print each job's gain over a --json file")
    add(
        "--render",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="run nothing, and rewrite the page from --json files; a job's last result is used",
    )
    add("--worker", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    if options.worker:
        return run_worker(options.suites[0], options.only)
    if options.render:
        return report.write_page(report.read_results(options.render))
    previous = report.read_results([options.compare]).records if options.compare else {}
    results, failed_suites = report.Results(report.describe_environment(), {}), []
    for suite in options.suites or find_suites():
        try:
            for record in run_suite(suite, options.only):
                key, cells = report.get_record_key(record), report.format_cells(record)
                results.records[key] = record
                if key in previous:
                    cells.append(report.format_gain(record, previous[key]))
                print(" | ".join(cells), flush=True)
                if options.json:
                    report.write_results(results, options.json)
        except subprocess.CalledProcessError:
            failed_suites.append(suite)
    if failed_suites:
        raise SystemExit(f"Failed suites: {', '.join(failed_suites)}")
    if not (options.suites or options.only or options.json or options.compare):
        report.write_page(results)


if __name__ == "__main__":
    main()
