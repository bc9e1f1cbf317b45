"""Sizes and indices from data, and types that lie, end a run with a message. The sanitizers see no bad access."""

import numpy as np
import pytest

from irc.ir import ExecutionError, parse
from tests.support.c.batches import Batch

HUGE = 2**62
X, ROWS = np.ones(6, np.float32), np.ones((2, 3), np.float32)


def on(call, *types, results="%y"):
    inputs = ", ".join(f"%x{index}: {type_}" for index, type_ in enumerate(types))
    return f'graph({inputs}) {{ {results} = {call} from "node" return {results} }}'


def ints(*values):
    return np.array(values, np.int64)


GATHER = on("gather(%x0, %x1)", "float32[n]", "int64[k]")
ELEMENTS = on("gather_elements(%x0, %x1, axis=0)", "float32[2, n]", "int64[1, k]")
SCATTER = on("scatter_nd(%x0, %x1, %x2)", "float32[n]", "int64[k, 1]", "float32[m]")
RESHAPE = on("reshape(%x0, %x1)", "float32[n]", "int64[3]")
EXPAND = on("expand(%x0, %x1)", "float32[1]", "int64[3]")
RANGE = on("range(%x0, %x1, %x2)", *["int64[]"] * 3)
SPLIT = on("split(%x0, %x1, axis=0)", "float32[n]", "int64[2]", results="%y, %z")
CASES = {
    "index past the end": (GATHER, [X, ints(6)], "index is out of range"),
    "index before the start": (GATHER, [X, ints(-7)], "index is out of range"),
    "lowest index": (GATHER, [X, ints(-(2**63))], "index is out of range"),
    "index into nothing": (GATHER, [X[:0], ints(0)], "index is out of range"),
    "scatter": (SCATTER, [X, ints([6]), X[:1]], "index is out of range"),
    "updates": (SCATTER, [X, ints([0], [1]), X[:1]], "updates"),
    "elements": (ELEMENTS, [ROWS, ints([0] * 4)], "larger"),
    "other count": (RESHAPE, [X, ints(2, 2, 2)], "another number of elements"),
    "negative sizes": (RESHAPE, [X, ints(-2, -3, 1)], "negative"),
    "count that wraps": (RESHAPE, [X[:0], ints(2**30, 2**30, 16)], "another number of elements"),
    "huge size": (EXPAND, [X[:1], ints(HUGE, 1, 1)], "too large"),
    "huge count": (EXPAND, [X[:1], ints(2**30, 2**30, 2**30)], "too large"),
    "huge tile": (on("tile(%x0, %x1)", "float32[n]", "int64[1]"), [X, ints(2**31 - 1)], "too large"),
    "huge pad": (on("pad(%x0, %x1)", "float32[n]", "int64[1, 2]"), [X, ints([HUGE, HUGE])], "too large"),
    "huge range": (RANGE, list(ints(-HUGE, HUGE - 1, 1)), "too large"),
    "no step": (RANGE, list(ints(0, 1, 0)), "step is zero"),
    "broadcast": (on("add(%x0, %x1)", "float32[n]", "float32[m]"), [X, X[:2]], "do not broadcast"),
    "product": (on("matmul(%x0, %x1)", "float32[2, n]", "float32[m, 3]"), [ROWS, ROWS], "inner sizes"),
    "concat": (on("concat(%x0, %x1, axis=0)", "float32[2, n]", "float32[2, m]"), [ROWS, ROWS[:, :2]], "differ"),
    "squeeze": (on("squeeze(%x0, axes=[0])", "float32[n, 3]"), [ROWS], "not of size 1"),
    "window": (on("max_pool(%x0, window=[4], strides=[1])", "float32[1, n, 3]"), [ROWS[None]], "too small"),
    "empty extreme": (on("argmax(%x0, axis=0)", "float32[n]"), [X[:0]], "empty axis"),
    "declared size": (on("nonzero(%x0) : int64[2, 1]", "float32[n]"), [X], "the model declares"),
    "guard": (on('guard(%x0, %x1, message="no */ luck")', "float32[n]", "bool[]"), [X, np.False_], r"no \*/ luck"),
    "k": (on("top_k(%x0, %x1, axis=0)", "float32[n]", "int64[]", results="%y, %z"), [X, np.int64(7)], "k exceeds"),
    "split": (SPLIT, [X, ints(4, 4)], "do not add up"),
}
SLICE = on("slice(%x0, %x1, %x2, axes=[0], steps=[-2])", "float32[n]", "int64[1]", "int64[1]")
COLLECT = """graph(%x0: float32[1, 50], %x1: int64[]) {
    %zero = constant int64[] 0 %one = constant int64[] 1
    %n, %y = while(%zero, %x0)
      (%i: int64[], %a: float32[p, 50]) { %more = less(%i, %x1) yield %more }
      (%i: int64[], %a: float32[q, 50]) {
        %j = add(%i, %one) %f = cast(%j, dtype=float32) %row = mul(%x0, %f) %b = concat(%a, %row, axis=0) yield %j, %b }
    return %y }"""
SWAP = """graph(%x0: float32[n], %x1: float32[m]) {
    %zero = constant int64[] 0 %one = constant int64[] 1 %five = constant int64[] 5
    %k, %y, %z = while(%zero, %x0, %x1)
      (%i: int64[], %a: float32[p], %b: float32[q]) { %more = less(%i, %five) yield %more }
      (%i: int64[], %a: float32[r], %b: float32[s]) {
        %j = add(%i, %one) %c = concat(%b, %a, axis=0) yield %j, %c, %a }
    return %y, %z }"""


@pytest.fixture(scope="module")
def batch():
    return Batch({text: parse(text) for text in (SLICE, COLLECT, SWAP, *(case[0] for case in CASES.values()))})


def feeds(*arrays):
    return {f"x{index}": array for index, array in enumerate(arrays)}


@pytest.mark.parametrize("name", CASES)
def test_bad_data_is_reported(batch, name):
    text, arrays, message = CASES[name]
    with pytest.raises(ExecutionError, match=f"node: .*{message}"):
        batch.run(text, feeds(*arrays))


def test_bounds_of_a_slice_are_clamped(batch):
    x = np.arange(6, dtype=np.float32)
    for start, stop in [(2**63 - 1, -(2**63)), (-(2**63), 2**63 - 1), (4, 0), (-1, -7), (0, 0)]:
        np.testing.assert_array_equal(batch.run(SLICE, feeds(x, ints(start), ints(stop)))[0], x[start:stop:-2])


def test_a_loop_appends_in_place(batch):
    (y,) = batch.run(COLLECT, feeds(np.ones((1, 50), np.float32), np.int64(300)))
    np.testing.assert_array_equal(y, np.c_[[1, *range(1, 301)]].repeat(50, 1))
    assert batch.code_of(COLLECT).partition("for (;;)")[2].count("irc_reserve") == 1


def test_states_that_change_size_are_assigned_all_at_once(batch):
    a, b = first = np.float32([1, 2]), np.float32([3, 4, 5])
    for _ in range(5):
        a, b = np.concatenate([b, a]), a
    np.testing.assert_equal(batch.run(SWAP, feeds(*first)), [a, b])
