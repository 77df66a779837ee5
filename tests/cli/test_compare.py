import json
from pathlib import Path

import joblib
import numpy as np
import pytest
from joblib.parallel import ThreadingBackend

FRUIT = Path(__file__).parents[2] / "examples" / "data" / "fruit.csv"
SHORT_RUN_OPTIONS = ["--epochs", 10, "--learning-rate", "auto", "--learning-rate", 1]


@pytest.fixture
def compare(hebbkit):
    def run_compare(*options, data=FRUIT, jobs=1):
        result = hebbkit("compare", data, *SHORT_RUN_OPTIONS, "--jobs", jobs, "--json", *options)
        assert result.status == 0, result.err
        return json.loads(result.out)["runs"]

    return run_compare


def test_runs_are_ranked_with_diverged_runs_last(hebbkit):
    status, out, _ = hebbkit(
        "compare", FRUIT, *SHORT_RUN_OPTIONS, "--jobs", 1, "--plot", "curves.svg"
    )
    rows = [line.split() for line in out.split("---\n")[1].splitlines()[:-1]]
    scores = [float(row[3]) for row in rows if row[-1] != "diverged"]
    assert status == 0
    assert ["-", "widrow_hoff", "1", "-", "-", "diverged"] in rows[len(scores) :]
    assert scores == sorted(scores, reverse=True)
    assert scores[0] > 0.9
    assert "1: diverged" in Path("curves.svg").read_text()


def test_score_equals_that_of_train(compare, hebbkit):
    runs = {(run["rule"], run["learning_rate"]): run for run in compare()}
    trained = json.loads(hebbkit("train", "delta", FRUIT, "--epochs", 10, "--json").out)
    assert runs["delta", "auto"]["score"] == trained["score"]
    assert len(runs["delta", "auto"]["curve"]) == 10
    assert ("perceptron", 1) not in runs  # it would repeat the first rate's run
    assert {"perceptron", "correlation", "pseudoinverse", "lvq"} < {rule for rule, _ in runs}


def test_large_regression_uses_least_squares_rules_on_a_sample(compare, rng, monkeypatch):
    X = rng.normal(size=(400, 3))
    np.save("table.npy", np.c_[X, X @ [1, 2, 3]])
    monkeypatch.setattr("hebbkit.io.preparation.dataset.MAX_MEMORY_ELEMENTS", 400)
    runs = compare(data="table.npy")
    assert {run["rule"] for run in runs} == {"widrow_hoff", "nlms", "pseudoinverse"}
    assert runs[0]["score"] == pytest.approx(1)


def test_user_defined_rule_runs_in_worker_processes(compare):
    Path("custom.py").write_text(
        "import hebbkit as hk\n\n@hk.rule(rate=0.5)\ndef lms(s):\n    return s.target - s.net\n"
    )
    runs = compare("--rule", "custom.py:lms", jobs=2)
    curves = {run["rule"]: run["curve"] for run in runs if run["learning_rate"] == "auto"}
    assert curves["lms"] == pytest.approx(curves["widrow_hoff"])


def test_active_joblib_backend_is_used(compare):
    class RecordingBackend(ThreadingBackend):
        def configure(self, n_jobs=1, **options):
            job_counts.append(n_jobs)
            return super().configure(n_jobs, **options)

    job_counts = []
    with joblib.parallel_config(RecordingBackend()):
        threaded = compare(jobs=2)
    assert job_counts == [2]
    assert threaded == compare()


def test_runs_on_a_dask_cluster(compare):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 2}
    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        remote = compare("--scheduler", cluster.scheduler_address, jobs=-1)
        assert cluster.scheduler.n_tasks > 0
    assert [run["score"] for run in remote] == [run["score"] for run in compare()]
