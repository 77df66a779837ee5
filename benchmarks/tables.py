"""Tables"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import hebbkit as hk
from benchmarks import data
from benchmarks.measure import Benchmark, Comparison, check_close


def create_table(row_count: int, feature_count: int) -> pd.DataFrame:
    X, y = data.make_clusters(row_count, feature_count, 4)
    return pd.DataFrame(X.round(4)).add_prefix("x").assign(label=np.array(list("abcd"))[y])


def create_benchmarks() -> Iterator[Benchmark]:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        # The two wide tables show whether the time is linear in the columns.
        for row_count, feature_count in (200_000, 30), (100, 10_000), (100, 40_000):
            create_table(row_count, feature_count).to_csv(path, index=False)
            yield Comparison(
                f"`read_table`, CSV of {row_count:,} × {feature_count + 1:,}",
                lambda: hk.read_table(path).iloc[:, :-1],
                "`pandas.read_csv`, given the layout",
                lambda: pd.read_csv(path).iloc[:, :-1],
                check_close,
                target=1.5,
                metric="time_ratio",
            )
        path = Path(directory, "table.parquet")
        create_table(200_000, 30).to_parquet(path)
        yield Comparison(
            "`read_table`, Parquet of 200,000 × 31",
            lambda: hk.read_table(path).iloc[:, :-1],
            "`pandas.read_parquet`",
            lambda: pd.read_parquet(path).iloc[:, :-1],
            check_close,
            metric="time_ratio",
        )
