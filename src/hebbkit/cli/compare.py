"""`hebbkit compare`: cross-validate rules and learning rates on the same folds."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from importlib.util import find_spec
from typing import Annotated, Any

from typer import Option
lazy from distributed import Client
lazy from joblib import Parallel, delayed, parallel_config

import hebbkit as hk
from hebbkit.cli import fitting
from hebbkit.cli.common import Json, Seed, check_output_paths, parse_number_or_auto
from hebbkit.cli.console import print_table, print_text, show_progress
from hebbkit.cli.fitting import Method
from hebbkit.cli.table_options import ReadOptions, add_table_options
from hebbkit.errors import InputError
lazy from hebbkit.estimators import scoring
lazy from hebbkit.io.preparation.targets import infer_targets

type Rate = float | str | None
type Run = dict[str, Any]  # an element of "runs" in the JSON output

DEFAULT_RATES = ["auto", "0.001", "0.01", "0.1", "1"]


@add_table_options
def compare_rules(
    data: fitting.Data,
    target: fitting.Target = None,
    ignore: fitting.Ignore = None,
    keep: fitting.Keep = None,
    task: fitting.Task = None,
    rule: Annotated[
        list[str] | None, Option(help="An additional rule, such as my_rules.py:name.")
    ] = None,
    learning_rate: Annotated[
        list[str] | None,
        Option(metavar="RATE", help=f"A rate to try, instead of {', '.join(DEFAULT_RATES)}."),
    ] = None,
    epochs: fitting.Epochs = None,
    standardize: fitting.Standardize = None,
    plot: Annotated[str | None, Option(metavar="FILE", help="Plot the learning curves.")] = None,
    as_json: Json = False,
    jobs: Annotated[int, Option(help="Parallel runs; -1 is one for each core.")] = -1,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    seed: Seed = 0,
    *,
    read_options: ReadOptions,
) -> None:
    """Cross-validate the suitable rules over a range of rates, and rank them."""
    check_output_paths([data, *(rule or ())], [plot])
    if plot is not None:
        hk.plot.check_image_path(plot)
    uses_stderr = fitting.is_stdout_reserved(as_json, plot)
    report = partial(print_text, stderr=uses_stderr)
    extra_methods = [fitting.load_method(text) for text in rule or ()]
    rates = [
        parse_number_or_auto(text, "learning_rate", float)
        for text in learning_rate or DEFAULT_RATES
    ]
    parameters = {
        "epochs": parse_number_or_auto(epochs, "epochs", int),
        "standardize": standardize,
        "random_state": seed,
    }
    with fitting.open_dataset(
        data, read_options, targets=target, ignore=ignore, keep=keep, is_supervised=True
    ) as dataset:
        targets = infer_targets(dataset, task)
        report("\n".join([*dataset.notes, fitting.describe_targets(targets)]))
        sample = dataset.sample_rows(seed)
        X, y = dataset.preparation.apply(sample), targets.encode(sample)
    if len(y) < dataset.row_count:
        report(f"The table is large, so the comparison uses {len(y):,} random rows.")

    candidates = [
        (method, rate)
        for method in dict.fromkeys([*_get_default_methods(targets.task), *extra_methods])
        for rate in _select_rates(method, list(dict.fromkeys(rates)))
    ]
    models = [
        fitting.set_parameters(
            fitting.create_supervised_estimator(method, targets.task),
            learning_rate=rate,
            **parameters,
        )
        for method, rate in candidates
    ]
    folds = scoring.assign_folds(models[0], y, seed)
    with _use_cluster(scheduler) if scheduler else nullcontext(), show_progress("Comparing", None):
        results = Parallel(jobs)(
            delayed(scoring.cross_validate)(model, X, y, folds) for model in models
        )
    runs: list[Run] = [
        {
            "rule": fitting.format_method(method),
            "learning_rate": rate,
            "diverged": result.score is None,
            "score": result.score,
            "epochs": result.epoch_count,
            "converged": result.converged,
            "curve": result.learning_curve,
        }
        for (method, rate), result in zip(candidates, results, strict=True)
    ]
    runs.sort(key=lambda run: (run["diverged"], -(run["score"] or 0)))

    metric = "accuracy" if targets.task == "classify" else "R²"
    if as_json:
        summary = {"rows": len(y), "features": dataset.preparation.features, "task": targets.task}
        print_text(json.dumps(summary | {"runs": runs}, indent=2))
    else:
        report(f"Ranked by {folds.max() + 1}-fold cross-validation:\n")
        header = ["rank", "rule", "rate", metric, "epochs", ""]
        print_table(header, [_format_run(run, runs) for run in runs], "rlrrrl", stderr=uses_stderr)
    if plot is not None:
        hk.plot.save_figure(hk.plot.comparison(runs, metric), plot)
        report(f"Plotted the learning curves in {plot}.")


def _get_default_methods(task: str) -> list[Method]:
    rules = [
        rule
        for rule in hk.rules.BUILT_IN.values()
        if rule.kind == "supervised" and rule.form == "general"
    ]
    if task == "classify":
        return [*rules, *fitting.OTHER_METHODS]
    return [*filter(fitting.is_regression_rule, rules), "pseudoinverse"]


def _select_rates(method: Method, rates: list[Rate]) -> list[Rate]:
    """Return the rates that can change the result, or [None] for a closed form or a plain sum."""
    if method == hk.rules.perceptron:
        return rates[:1]  # starting from zero weights, the rate only scales them
    if method == "lvq":
        return [rate for rate in rates if not isinstance(rate, float) or rate < 1]
    has_rate = not isinstance(method, str) and fitting.is_error_driven(method)
    return rates if has_rate else [None]


@contextmanager
def _use_cluster(address: str) -> Iterator[None]:
    if not find_spec("distributed"):
        raise InputError("--scheduler needs Dask", advice="pip install 'hebbkit[dask]'")
    with Client(address), parallel_config("dask"):
        yield


def _format_run(run: Run, ranked_runs: list[Run]) -> list[str]:
    rate, score = run["learning_rate"], run["score"]
    settings = [run["rule"], f"{rate:g}" if isinstance(rate, float) else rate or "-"]
    if run["diverged"]:
        return ["-", *settings, "-", "-", "diverged"]
    rank = 1 + [other["score"] for other in ranked_runs].index(score)  # ties share a rank
    score_text = f"{score:.3f}" if score > -100 else f"{score:.1e}"
    status = "" if run["converged"] else "unconverged"
    return [str(rank), *settings, score_text, str(run["epochs"]), status]
