"""Prediction on wide tables"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import data
from benchmarks.measure import Benchmark, CheckResult, Comparison, run_python

ROW_COUNT = 100

run_hebbkit = partial(run_python, "-m", "hebbkit")


def create_benchmarks() -> Iterator[Benchmark]:
    with tempfile.TemporaryDirectory() as directory_name:
        predict_wide = partial(predict_table, Path(directory_name), 40_000)
        yield Comparison(
            "`hebbkit predict`, CSV of 100 × 40,000, whole process",
            predict_wide,
            "100 × 10,000",
            partial(predict_table, Path(directory_name), 10_000),
            check_accuracy,
            target=4,  # linear in the columns
            metric="time_ratio",
        )


def predict_table(directory: Path, column_count: int) -> tuple[list[str], Path]:
    """Return the predictions and their table. The warm-up call creates the table and the model."""
    table, model = directory / f"{column_count}.csv", directory / f"{column_count}.npz"
    if not model.exists():
        X, y = data.make_clusters(ROW_COUNT, column_count, 2)
        frame = pd.DataFrame(X.round(3)).add_prefix("x").assign(label=np.array(["a", "b"])[y])
        frame.to_csv(table, index=False)
        run_hebbkit("train", "perceptron", table, "--epochs=5", "-o", model)
    return run_hebbkit("predict", model, table).split()[1:], table


def check_accuracy(result: tuple[list[str], Path], _: object) -> CheckResult:
    predictions, table = result
    accuracy = np.mean(pd.read_csv(table, usecols=["label"])["label"] == predictions)
    return accuracy > 0.95, f"training accuracy {accuracy:.2f}"
