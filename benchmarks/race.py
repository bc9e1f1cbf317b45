"""Times two programs turn and turn about, so that a drifting machine slows both alike."""

import statistics
import time

ROUNDS = 15
ROUND_SECONDS = 0.15


def best_time(call, seconds=ROUND_SECONDS):
    times = []
    while sum(times) < seconds or len(times) < 3:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def ratio(ours, theirs, rounds=ROUNDS):
    """The median over the rounds of our best time divided by theirs."""
    return statistics.median(best_time(ours) / best_time(theirs) for _ in range(rounds))
