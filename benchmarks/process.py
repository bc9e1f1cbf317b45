"""Measures whole processes."""

import math
import os
import statistics
import subprocess
import sys
from typing import NamedTuple

# A child starts with its parent's peak memory, so a small launcher stands between it and the test process.
LAUNCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def python(*arguments, stopped_after=math.inf):
    """The cost of one run of Python with these arguments, with bytecode caching on as it is for users."""
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-S", "-c", LAUNCHER, sys.executable, *map(str, arguments)]
    finished = subprocess.run(command, capture_output=True, text=True, env=environment)
    cost = Cost(*map(float, finished.stdout.split()))
    assert finished.returncode == 0 or cost.seconds >= stopped_after, finished.stderr
    return cost


def compare(ours, theirs, rounds=3):
    """The median cost of each of two argument lists, run turn and turn about after a round that warms the caches."""
    costs = [(python(*ours), python(*theirs)) for _ in range(rounds + 1)][1:]
    return [Cost(*map(statistics.median, zip(*side, strict=True))) for side in zip(*costs, strict=True)]
