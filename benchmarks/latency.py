"""Compilation and interruption

Each job runs in a new process with its own compile cache. Import time is excluded.
"""

import tempfile
from collections.abc import Iterator
from functools import partial

from benchmarks.measure import Benchmark, Measurement, run_python

ESTIMATOR_NAMES = "RuleClassifier", "RuleRegressor", "RuleTransformer", "SOM", "LVQ"

FIRST_FIT = """
import sys, time, numpy as np, hebbkit as hk
X, model = np.random.default_rng(0).normal(size=(1000, 20)), getattr(hk, sys.argv[1])()
start = time.perf_counter()
model.fit(X, X[:, 0] > 0)
print(time.perf_counter() - start)
"""
NEW_RULE = """
import time, numpy as np, hebbkit as hk
X = np.random.default_rng(0).normal(size=(1000, 20))
hk.Layer("oja", 3, compiled=True).learn(X)
start = time.perf_counter()
hk.Layer(hk.rule(lambda s: (s.y, 1.5 * s.y * s.y)), 3, compiled=True).learn(X)
print(time.perf_counter() - start)
"""
CHANGED_NUMBERS = """
import numpy as np, hebbkit as hk
from numba.core.event import install_recorder

def count_compiler_passes(factor):
    X = np.random.default_rng(factor).normal(size=(5000 + factor, 20 + factor))
    options = {"learning_rate": 1e-4 * factor, "random_state": factor}
    with install_recorder("numba:run_pass") as recorder:
        rule = hk.rules.bcm(tau=20 * factor)
        hk.Layer(rule, 2 + factor, decay=1e-5 * factor, compiled=True, **options).learn(X)
        hk.SOM((5, 4 + factor), radius=factor, epochs=1, **options).fit(X)
    return sum(event.is_start for _, event in recorder.buffer)

assert count_compiler_passes(1) > 0
print(count_compiler_passes(2))
"""
INTERRUPTED_FITS = """
import os, signal, threading, time, numpy as np, hebbkit as hk
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores SIGINT
X = np.random.default_rng(0).normal(size=(20_000, 784))
y, latencies = X[:, :10].argmax(axis=1), []
for model in hk.RuleClassifier(), hk.SOM((30, 30)), hk.SOM((30, 30), mode="batch"), hk.LVQ(20):
    model.set_params(epochs=1).fit(X, y).set_params(epochs=1000)
    for delay in 0.3, 0.5, 0.7:
        signal_time = time.perf_counter() + delay
        try:
            threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
            model.fit(X, y)
        except KeyboardInterrupt:
            latencies.append(time.perf_counter() - signal_time)
print(max(latencies))
"""


def create_benchmarks() -> Iterator[Benchmark]:
    for name in ESTIMATOR_NAMES:
        yield Measurement(
            f"First `{name}.fit`, empty cache", partial(run_program, FIRST_FIT, name), "s", 3
        )
        yield Measurement(
            f"First `{name}.fit` in a later process",
            partial(run_program, FIRST_FIT, name, run_count=2),
            "s",
            target=0.5,
        )
    yield Measurement("Compiling a user's new rule", partial(run_program, NEW_RULE), "s", 1.5)
    yield Measurement(
        "Compilation after changing a rate, decay, setting, radius or shape",
        partial(run_program, CHANGED_NUMBERS),
        "compiler passes",
        target=0,
    )
    yield Measurement(
        "Maximum Ctrl-C latency over 12 fits of 20,000 × 784",
        partial(run_program, INTERRUPTED_FITS),
        "s",
        target=0.2,
    )


def run_program(source: str, *arguments: str, run_count: int = 1) -> str:
    """Run `source` repeatedly with one new compile cache, and return the last run's output."""
    with tempfile.TemporaryDirectory() as cache_directory:
        for _ in range(run_count):
            output = run_python("-c", source, *arguments, NUMBA_CACHE_DIR=cache_directory)
    return output
