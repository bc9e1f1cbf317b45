"""Tapes are replayed only where that is safe, stay bounded, and survive what threads do."""

import multiprocessing
import sys
import threading

import numpy as np
import pytest

from irc.runtime.numpy import threads
from irc.runtime.numpy.arena import ARENA, SMALL_ARRAY, Arena
from irc.runtime.numpy.tape import recorded

RECORDED = []


@recorded
def doubled(tape, x, *, out=None):
    RECORDED.append(x.shape)
    out = tape.result(out, x.shape)
    tape.add(np.add, x, x, out)
    return out


@pytest.fixture
def arena():
    RECORDED.clear()
    token = ARENA.set(Arena())
    yield ARENA.get()
    ARENA.reset(token)


def test_views_of_a_buffer_are_told_apart_and_replayed(arena):
    b = arena.lay_out((), {"x": (0, "float32", (4, 4)), "y": (1, "float32", (4,))})
    for offset in 0, 100:
        b.x[...] = x = np.arange(16).reshape(4, 4) + offset
        for index in np.s_[0], np.s_[1], np.s_[:, 0]:
            assert doubled(b.x[index], out=b.y).tolist() == (2 * x[index]).tolist()
    assert len(RECORDED) == 3


@pytest.mark.parametrize(("size", "tape_count"), [(5, 1), (SMALL_ARRAY + 1, 3)])
def test_arrays_from_elsewhere_are_neither_kept_nor_overwritten(arena, size, tape_count):
    inputs = [np.full(size, number, np.float32) for number in range(3)]
    references = [sys.getrefcount(x) for x in inputs]
    results = [doubled(x) for x in inputs]
    assert [set(result) for result in results] == [{0}, {2}, {4}]
    assert [sys.getrefcount(x) for x in inputs] == references
    assert len(RECORDED) == tape_count


def test_the_tapes_are_bounded(arena, monkeypatch):
    monkeypatch.setattr("irc.runtime.numpy.tape.CACHED_TAPES", 4)
    for size in range(1, 20):
        assert doubled(np.ones(size, np.float32)).sum() == 2 * size
        assert len(arena.tapes) <= 4


def test_the_caller_takes_the_share_of_a_worker_that_is_held_up():
    began, release, ran_on = threading.Event(), threading.Event(), []
    blocker = threading.Thread(target=threads.run_together, args=([began.wait], [began.set, release.wait]))
    blocker.start()
    began.wait()
    threads.run_together([], [lambda: ran_on.append(threading.current_thread())])
    release.set()
    blocker.join()
    assert ran_on == [threading.current_thread()]


def meet():
    barrier = threading.Barrier(2, timeout=30)
    threads.run_together([barrier.wait], [barrier.wait])


def test_an_error_in_a_worker_reaches_the_caller():
    began = threading.Event()
    with pytest.raises(ZeroDivisionError):
        threads.run_together([began.wait], [began.set, lambda: 1 / 0])
    meet()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_process_has_its_own_workers():
    meet()
    child = multiprocessing.get_context("fork").Process(target=meet)
    child.start()
    child.join()
    assert child.exitcode == 0
