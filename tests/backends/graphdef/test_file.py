import numpy as np
import pytest

import irc
from irc import ir
from irc.backends.graphdef import file
from tests.support.cases.composite_cases import COMPOSITE, GUARD
from tests.support.runtimes.graphdef import load, read, tf

X = np.float32([1, 2])


@pytest.fixture
def write(tmp_path):
    return lambda text: irc.compile(ir.parse(text), "graphdef", tmp_path / "m.pb")


def test_forbidden_names_are_replaced_and_reported(write):
    report = write("""
        graph(%a as "/in put": float32[2], %b as "n/in_put": float32[2], %c as "c:1": float32[2]) {
          %y = sub(%a, %b)
          %z = mul(%y, %c)
          return %y as "_y", %z as "n/in_put", %c as "c:1"
        }""")
    assert [port.name for port in report.inputs] == ["n/in_put_1", "n/in_put", "c_1"]
    assert [port.name for port in report.outputs] == ["n_y", "n/in_put_2", "c_1"]
    outputs = load(report)({"/in put": 3 * X, "n/in_put": X, "c:1": -X})
    np.testing.assert_array_equal(outputs, [2 * X, -2 * X * X, -X])


def test_output_ports_are_kept(write):
    report = write("""
        graph(%x: float32[2]) {
          %sizes = constant int64[2] [1, 1]
          %a, %b = split(%x, %sizes, axis=0)
          %c = neg(%x)
          return %b as "parts:1", %a as "parts", %c as "top:2"
        }""")
    assert [port.name for port in report.outputs] == ["parts:1", "parts", "top:2"]
    assert [array.tolist() for array in load(report)({"x": X})] == [[2], [1], [-1, -2]]


def test_default_may_be_left_out_or_overridden(write):
    run = load(write("graph(%x: float32[2], %gain: float32[] = float32[] 3) { %y = mul(%x, %gain)  return %y }"))
    assert run({"x": X})[0].tolist() == [3, 6]
    assert run({"x": X, "gain": np.float32(5)})[0].tolist() == [5, 10]


def test_nodes_come_in_execution_order_and_control_flow_is_functional(write):
    graph = read(write(next(case.text for case in COMPOSITE if "growing" in case.name)))
    for nodes in (graph.node, *(function.node_def for function in graph.library.function)):
        later = {node.name for node in nodes}
        for node in nodes:
            assert not later & {name.lstrip("^").partition(":")[0] for name in node.input}
            later.remove(node.name)
    assert "StatelessWhile" in [node.op for node in graph.node]


def test_failed_guard_fails_the_run(write):
    with pytest.raises(tf.errors.InvalidArgumentError, match="not ok"):
        load(write(GUARD))({"x": X, "ok": False})


def test_random_numbers_in_a_branch_are_fresh_on_each_run(write):
    run = load(
        write("""
        graph(%c: bool[], %x: float32[2]) {
          %size = constant int64[1] [2]
          %y = if(%c) { %r = random(%size, distribution="normal")  yield %r } { yield %x }
          return %y
        }""")
    )
    assert not np.array_equal(*(run({"c": True, "x": X}) for _ in range(2)))


def test_too_many_weights_are_an_error(write, monkeypatch):
    monkeypatch.setattr(file, "LARGEST_FILE", 7)
    with pytest.raises(irc.Error, match="at most 2 GB"):
        write("graph(%x: float32[2]) { %c = constant float32[2] [3, 4]  %y = add(%x, %c)  return %y }")
