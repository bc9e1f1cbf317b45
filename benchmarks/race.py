"""Times two programs turn and turn about, so that a drifting machine slows both alike."""

import statistics
import time

ROUNDS = 15
ROUND_SECONDS = 0.15


def best_time(call, pause=0.0):
    time.sleep(pause)
    times, end = [], time.perf_counter() + ROUND_SECONDS
    while time.perf_counter() < end or len(times) < 3:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def ratio(ours, theirs, rounds=ROUNDS, pause=0.0):
    """The median over the rounds of our best time divided by theirs."""
    return statistics.median(best_time(ours, pause) / best_time(theirs, pause) for _ in range(rounds))
