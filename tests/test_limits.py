"""A job that exceeds a documented limit is rejected before its arrays are allocated."""

import subprocess
import sys

import pytest

OVERSIZED_JOBS = {
    "units": "hk.Layer('oja', 10**8)",
    "weights": "hk.Layer('oja', 10**6).learn(np.ones((2, 10**4)))",
    "map": "hk.SOM((10**4, 10**4)).fit(np.eye(3))",
    "prototypes": "hk.LVQ(10**8).fit(np.eye(3), [0, 1, 2])",
    "trace": "hk.Layer('oja', 1000).trace(np.ones((1000, 1000)))",
    "memory": "hk.Memory().store(np.ones((1, 200_000)))",
    "rls": "hk.AdaptiveFilter(100_000, 'rls')",
    "taps": "hk.AdaptiveFilter(10**9)",
    "pseudoinverse": "hk.pseudoinverse(np.broadcast_to(1.0, (10**5, 10**5)), np.ones(10**5))",
    "classes": "hk.RuleClassifier().fit(np.ones((200_000, 1)), np.arange(200_000))",
}
PROGRAM = """
import resource, sys, numpy as np, hebbkit as hk
hk.SOM((2, 2)).fit(np.eye(3)), hk.RuleClassifier().fit(np.eye(3), [0, 1, 2])  # loads the libraries
used_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used_bytes + 300_000_000,) * 2)
for expression in sys.argv[1:]:
    try:
        eval(expression)
        print("accepted")
    except (ValueError, MemoryError) as error:
        print(type(error).__name__, error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the address space's size from /proc")
def test_oversized_jobs_are_rejected_under_a_memory_limit():
    command = [sys.executable, "-c", PROGRAM, *OVERSIZED_JOBS.values()]
    lines = subprocess.check_output(command, text=True).splitlines()
    for name, line in zip(OVERSIZED_JOBS, lines, strict=True):
        assert line.startswith(("ValueError", "InputError")) and "limit" in line, (name, line)
