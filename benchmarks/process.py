"""Measures whole processes."""

import os
import signal
import statistics
import subprocess
import sys
from resource import RLIM_INFINITY
from typing import NamedTuple

# A child starts with its parent's peak memory, so a small launcher stands between it and the test process.
LAUNCHER = """
import os, resource, subprocess, sys, time
resource.setrlimit(resource.RLIMIT_CPU, (int(sys.argv[1]),) * 2)
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[2:], stdout=subprocess.DEVNULL).pid, 0)
seconds = time.perf_counter() - start
busy = min(seconds, usage.ru_utime + usage.ru_stime)
print(os.waitstatus_to_exitcode(status), seconds, usage.ru_maxrss / 1024, busy)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    busy_seconds: float
    """The lesser of wall and CPU time, which charges neither for a shared core nor for threads."""


def python(*arguments, stopped_after=None):
    """The cost of one run of Python with these arguments, with bytecode caching on as it is for users.

    A run that takes over `stopped_after` whole seconds of CPU time is stopped, and costs what it had taken by then.
    """
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-S", "-c", LAUNCHER, stopped_after or RLIM_INFINITY, sys.executable, *arguments]
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment, check=True)
    status, *cost = map(float, finished.stdout.split())
    assert status == 0 or (stopped_after and status == -signal.SIGKILL), finished.stderr
    return Cost(*cost)


def compare(ours, theirs, rounds=3):
    """The median cost of each of two argument lists, run turn and turn about after a round that warms the caches."""
    costs = [(python(*ours), python(*theirs)) for _ in range(rounds + 1)][1:]
    return [Cost(*map(statistics.median, zip(*side, strict=True))) for side in zip(*costs, strict=True)]
