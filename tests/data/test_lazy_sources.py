"""Memory maps, `Chunked` tables and Dask arrays give the in-memory result."""

import os
import tracemalloc

import dask.array as da
import joblib
import numpy as np
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import hebbkit as hk

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(3000, 5)) * [1, 2, 3, 4, 5] + 10
LABELS = np.digitize(X[:, 0] + X[:, 1], [19, 21])
MODELS = [
    hk.RuleClassifier(epochs=2),
    hk.RuleRegressor(epochs=2, shuffle=False),
    hk.RuleRegressor("pseudoinverse"),
    hk.RuleTransformer(epochs=2),
    hk.SOM((4, 5), epochs=2),
    hk.SOM((4, 5), mode="batch", epochs=3),
    hk.LVQ(2, epochs=2),
]


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as local_cluster,
        Client(local_cluster, set_as_default=False) as client,
    ):
        yield client


def compute_output(model, table):
    return (model.transform if hasattr(model, "transform") else model.predict)(table)


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("kind", ["dask", "chunked"])
def test_lazy_tables_give_the_in_memory_model(monkeypatch, model, kind):
    monkeypatch.setattr("hebbkit.data.lazy.CHUNK_ELEMENTS", 4000)
    chunks = ((1000, 0, 1, 1999), (3, 2))
    table = da.from_array(X, chunks) if kind == "dask" else hk.Chunked(X.shape, X.__getitem__)
    eager, lazy = (clone(model).set_params(random_state=0).fit(t, LABELS) for t in (X, table))
    assert isinstance(compute_output(lazy, table), da.Array) == (kind == "dask")
    assert_allclose(np.asarray(compute_output(lazy, table)), compute_output(eager, X), atol=1e-8)


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize(
    "options", [{}, {"shuffle": True}, {"standardize": False}, {"rule": "pseudoinverse"}]
)
def test_chunked_targets_give_the_in_memory_model(monkeypatch, options, n_outputs):
    monkeypatch.setattr("hebbkit.data.lazy.CHUNK_ELEMENTS", 4000)
    y, options = X[:, :n_outputs] ** 2, {"epochs": 1, "shuffle": False, "random_state": 0} | options
    lazy = hk.RuleRegressor(**options).fit(*(hk.Chunked(a.shape, a.__getitem__) for a in (X, y)))
    assert_allclose(lazy.predict(X), hk.RuleRegressor(**options).fit(X, y.squeeze()).predict(X))


def test_chunked_targets_are_checked_and_never_read_whole():
    requested_sizes = []

    def read(rows):
        requested_sizes.append(rows.stop - rows.start)
        return np.arange(rows.start, rows.stop)[:, None] % 7.0

    model, table = hk.RuleRegressor(epochs=2, shuffle=False), hk.Chunked((3_000_000, 1), read)
    assert_allclose(model.fit(table, table).coef_, 1, atol=1e-6)
    assert max(requested_sizes) < len(table)
    invalid = hk.Chunked(table.shape, lambda r: read(r) + (np.nan if r.start else 0))
    with pytest.raises(ValueError, match="y contains NaN at row 262144"):
        model.fit(table, invalid)
    with pytest.raises(ValueError, match="was expected"):
        model.fit(table, hk.Chunked(table.shape, lambda rows: read(rows)[1:]))
    with pytest.raises(ValueError, match="X has 3000000 samples, but y has shape"):
        model.fit(table, table.slice_rows(0, 5))


def test_an_invalid_element_is_reported_with_its_global_row():
    invalid = X.copy()
    invalid[2500, 3] = np.nan
    table = da.from_array(invalid, (1000, 5))
    for function in (
        lambda: hk.Layer("oja").learn(table, shuffle=True),
        lambda: hk.pseudoinverse(table, LABELS),
        lambda: hk.Layer("oja").predict(table).compute(),
    ):
        with pytest.raises(ValueError, match="row 2500, column 3"):
            function()


def test_reductions_run_on_the_workers(cluster):
    client_pid = os.getpid()

    def assert_on_worker(block):
        assert os.getpid() != client_pid
        return block

    table = da.from_array(X, (500, 5)).map_blocks(assert_on_worker, meta=X[:0])
    with cluster.as_current():
        targets = da.from_array(LABELS, 700)
        layer = hk.Layer("correlation", bias=True).learn(table, targets, epochs=2)
        assert_allclose(layer.weights[0], 2 * LABELS @ X)
        assert (layer.steps, layer.bias.item()) == (6000, 2 * LABELS.sum())
        assert_allclose(hk.pseudoinverse(table, targets).weights[0], np.linalg.pinv(X) @ LABELS)
        assert_allclose(layer.predict(table).compute(), layer.predict(X))


def test_a_grid_search_runs_on_the_cluster(cluster):
    search = GridSearchCV(hk.RuleClassifier(epochs=2, random_state=0), {"decay": [0, 0.5]}, cv=2)
    with cluster.as_current(), joblib.parallel_config("dask", client=cluster, n_jobs=2):
        distributed_scores = clone(search).fit(X, LABELS).cv_results_["mean_test_score"]
    assert_array_equal(distributed_scores, search.fit(X, LABELS).cv_results_["mean_test_score"])


def test_a_batch_map_recovers_from_a_worker_crash(cluster, tmp_path):
    trigger_path, client_pid = tmp_path / "trigger", os.getpid()

    def crash_once(block):
        try:
            trigger_path.unlink()
        except FileNotFoundError:
            return block
        assert os.getpid() != client_pid
        os._exit(1)

    def trigger_crash(epoch):
        if epoch["epoch"] == 2:
            trigger_path.touch()

    initial_pids = set(cluster.run(os.getpid).values())
    table = da.from_array(X, (500, 5)).map_blocks(crash_once, meta=X[:0])
    model = hk.SOM((4, 5), mode="batch", epochs=4, verbose=trigger_crash)
    with cluster.as_current():
        weights = model.fit(table).weights_
    assert initial_pids - set(cluster.run(os.getpid, on_error="ignore").values())
    assert_allclose(weights, hk.SOM((4, 5), mode="batch", epochs=4).fit(X).weights_)


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize(("dtype", "order"), [("uint8", "C"), ("float32", "F")])
def test_a_memory_map_is_never_copied_whole(tmp_path, rng, model, dtype, order):
    np.save(tmp_path / "X.npy", rng.integers(0, 255, (60_000, 200)).astype(dtype, order=order))
    table, labels = np.load(tmp_path / "X.npy", mmap_mode="r"), np.arange(60_000) % 3
    model = clone(model).set_params(epochs=1).fit(table[:500], labels[:500])
    tracemalloc.start()
    model.fit(table, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.size * 8 / 4
