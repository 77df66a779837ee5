"""The figure of `hebbkit compare`: each rule's best score, and its learning curves."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from hebbkit.plot.style import PALETTE, apply_fallback_fonts, escape_text, new_figure

type Run = Mapping[str, Any]
type LearningRate = float | Literal["auto"]

LINE_STYLES = ("-", "--", "-.", ":")
MAX_COLUMNS = 3
MAX_ERROR = 2  # upper axis limit, so that a nearly divergent run does not flatten the others


def comparison(runs: Sequence[Run], metric: str = "score") -> Figure:
    """Draw each rule's best score, and its learning curve at each learning rate.

    Args:
        runs: Mappings as listed by `hebbkit compare --json`, with the keys `rule` (a name),
            `learning_rate` (None for a closed form), `score` (None after divergence) and `curve`
            (the training error of each epoch).
        metric: Name of the score, for the labels.

    Returns:
        A figure with a bar chart, and a panel for each rule that has a learning rate.
    """
    runs_by_rule: dict[str, list[Run]] = {}  # the best run first
    for run in sorted(runs, key=lambda run: (run["score"] is None, -(run["score"] or 0))):
        runs_by_rule.setdefault(run["rule"], []).append(run)
    best_runs = [rule_runs[0] for rule_runs in runs_by_rule.values()]
    iterative_rules = [run["rule"] for run in best_runs if run["learning_rate"] is not None]
    rates = sorted({run["learning_rate"] for run in runs} - {None}, key=_get_sort_key)

    panel_count = 1 + len(iterative_rules)
    column_count = min(panel_count, MAX_COLUMNS)
    row_count = math.ceil(panel_count / column_count)
    figure, _ = new_figure(row_count, column_count, size=(3.8 * column_count, 3.7 * row_count))
    score_ax, *curve_axes = figure.axes
    _draw_scores(score_ax, [run for run in best_runs if run["score"] is not None], metric)
    for ax, rule in zip(curve_axes, iterative_rules, strict=False):
        _draw_curves(ax, runs_by_rule[rule], rates, metric)
    for ax in curve_axes[len(iterative_rules) :]:
        ax.remove()
    return apply_fallback_fonts(figure)


def _get_sort_key(rate: LearningRate) -> float:
    return -1 if rate == "auto" else rate


def _draw_scores(ax: Axes, runs: list[Run], metric: str) -> None:
    scores = [run["score"] for run in runs]
    bars = ax.barh(range(len(runs)), [max(score, 0) for score in scores], height=0.6)
    ax.bar_label(bars, [f"{score:.3f}" for score in scores], padding=3, fontsize="small")
    ax.set_yticks(range(len(runs)), [escape_text(run["rule"]) for run in runs])
    ax.set(title="At the best rate", xlabel=f"cross-validated {metric}")
    ax.set(xlim=(0, 1.2), xticks=[0, 0.5, 1])
    ax.invert_yaxis()


def _draw_curves(ax: Axes, runs: list[Run], rates: list[LearningRate], metric: str) -> None:
    """Draw one rule's runs. A rate's index in `rates` selects its style in every panel."""
    for run in sorted(runs, key=lambda run: _get_sort_key(run["learning_rate"])):
        rate, curve = run["learning_rate"], run["curve"]
        rate_index = rates.index(rate)
        outcome = "diverged" if run["score"] is None else f"{run['score']:.3f}"
        ax.plot(
            range(1, len(curve) + 1),
            curve,
            LINE_STYLES[rate_index % len(LINE_STYLES)] if curve else " ",
            color=PALETTE[rate_index % len(PALETTE)],
            linewidth=1.2,
            marker="o" if len(curve) == 1 else "",
            label=f"{rate if rate == 'auto' else format(rate, 'g')}: {outcome}",
        )
    ax.set_xscale("log")
    ax.xaxis.set_major_locator(LogLocator())
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set_ylim(0, min(1.05 * ax.get_ylim()[1], MAX_ERROR))
    ax.set(title=escape_text(runs[0]["rule"]), xlabel="epoch", ylabel="training error")
    ax.legend(
        title=f"rate: {metric}",
        loc="upper center",
        bbox_to_anchor=(0.5, -0.22),  # below the panel, where it cannot hide a curve
        ncols=2,
        frameon=False,
        fontsize="small",
        title_fontsize="small",
    )
