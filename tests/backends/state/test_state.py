"""States that are no decoder's cache."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import irc
from irc.ir import OptionError, parse
from tests.support.c.folders import run_c

KINDS = pytest.mark.parametrize("kind", ["numpy", "native", "c"])
SUM = """graph(%x: float32[2], %pick: int64[1], %sum: float32[2] = float32[2] [10, 20]) {
  %sum_next = add(%sum, %x)
  %y = gather(%sum_next, %pick)
  return %y, %sum_next
}"""
# The batch of the state is not tied to that of the input, as in Silero VAD.
UNTIED = """graph(%x: float32[batch, 2], %grows: bool[], %state: float32[rows, 2]) {
  %stateN = if(%grows) {
    %longer = concat(%state, %x, axis=0)
    yield %longer
  } {
    %sum = add(%state, %x)
    yield %sum
  }
  %y = neg(%stateN)
  return %y, %stateN
}"""
UNSIZED = """graph(%x: float32[], %v: float32[rows, columns]) {
  %v_next = add(%v, %x)
  return %v_next
}"""
WINDOW = """graph(%x: int32[n], %tail: int32[kept]) {
  %y = concat(%tail, %x, axis=0)
  %from = constant int64[1] -3
  %to = constant int64[1] 2147483647
  %tail_next = slice(%y, %from, %to, axes=[0], steps=[1])
  return %y, %tail_next
}"""
HISTORY = """graph(%x: int32[2, n], %all: int32[2, seen]) {
  %all_next = concat(%all, %x, axis=1)
  %y = reduce_sum(%all, axes=[1])
  return %y, %all_next
}"""
SLOTS = """graph(%x: float32[2, 1, 2], %at: int64[2], %pick: int64[1], %slots: float32[2, 3, 2]) {
  %slots_next = update_slice(%slots, %x, %at, axis=1)
  %sums = reduce_sum(%slots_next, axes=[2])
  %y = gather(%sums, %pick)
  return %y, %slots_next
}"""


def ys(model, *feeds):
    return [model.run(feed)["y"].tolist() for feed in feeds]


def summand(x, pick=1):
    return {"x": np.float32(x), "pick": np.int64([pick])}


@KINDS
def test_a_variable_starts_at_its_default_and_survives_a_failed_run(compile_stateful, kind):
    make_model = compile_stateful(parse(SUM), kind)
    model, other = make_model(), make_model()
    assert ys(model, summand([1, 2]), summand([1, 2])) == [[22], [24]]
    with pytest.raises((IndexError, ValueError)):
        model.run(summand([100, 100], pick=5))
    assert ys(model, summand([0, 1])) + ys(other, summand([0, 1])) == [[25], [21]]
    model.reset()
    assert ys(model, summand([1, 2], pick=0)) == [[11]]


@KINDS
def test_an_untied_batch_follows_the_inputs(compile_stateful, kind):
    model = compile_stateful(parse(UNTIED), kind)()
    one, three = ({"x": np.float32([[1, 2]] * rows), "grows": np.False_} for rows in (1, 3))
    assert ys(model, one, one) == [[[-1, -2]], [[-2, -4]]]
    with pytest.raises(ValueError, match="reset"):
        model.run(three)
    model.reset()
    with pytest.raises(ValueError, match="would change"):  # the axis was no batch after all
        model.run(three | {"grows": np.True_})
    assert ys(model, three) == [[[-1, -2]] * 3]


@KINDS
def test_a_window_starts_empty(compile_stateful, kind):
    chunks = ({"x": np.int32(chunk)} for chunk in ([1, 2], [3, 4], [], [5]))
    assert ys(compile_stateful(parse(WINDOW), kind)(), *chunks) == [[1, 2], [1, 2, 3, 4], [2, 3, 4], [2, 3, 4, 5]]


@KINDS
def test_a_cache_that_nothing_reads_until_the_next_run_still_grows(compile_stateful, kind):
    chunks = ({"x": np.int32([[1] * count, [2] * count])} for count in (2, 300, 0, 1))
    assert ys(compile_stateful(parse(HISTORY), kind)(), *chunks) == [[0, 0], [2, 4], [302, 604], [302, 604]]


def slots(value, at, pick):
    return {"x": np.full((2, 1, 2), value, np.float32), "at": np.int64(at), "pick": np.int64([pick])}


@KINDS
def test_a_failed_run_puts_back_what_it_overwrote(compile_stateful, kind):
    model = compile_stateful(parse(SLOTS), kind)()
    assert ys(model, slots(1, [0, 2], 0), slots(2, [1, 1], 1)) == [[[2, 0, 0]], [[0, 4, 2]]]
    for failing in (slots(9, [0, 0], 7), slots(9, [0, 3], 0), slots(9, [0, -1], 0)):
        with pytest.raises((IndexError, ValueError)):
            model.run(failing)
    assert ys(model, slots(3, [2, 0], 0)) == [[[2, 4, 6]]]


def test_the_c_library_undoes_a_failed_run(compile_stateful):
    source = """
        #include <stdio.h>
        #include "net.h"
        int main(int count, char **arguments) {
            net_weights weights;
            net_model *model;
            net_outputs out;
            if (net_load_weights(&weights, arguments[count - 1]) || net_create(&model, &weights, 1)) return 1;
            for (int64_t at = 0; at < 3; at++) {
                net_inputs in = {(float[]){1, 1, 1, 1}, (int64_t[]){at, at}, (int64_t[]){at == 1 ? 7 : 0}};
                if (!net_run(model, &in, &out)) printf("%g%g%g ", out.y.data[0], out.y.data[1], out.y.data[2]);
            }
            net_destroy(model), net_unload_weights(&weights);
        }"""
    assert run_c(source, compile_stateful(parse(SLOTS), "c")().folder) == "200 202 "


def test_a_static_state_lives_in_the_callers_arena(compile_stateful):
    source = """
        #include <stdio.h>
        #include "net.h"
        static char arena[NET_ARENA_BYTES];
        int main(int count, char **arguments) {
            net_weights weights;
            net_model *model;
            net_outputs out;
            if (net_load_weights(&weights, arguments[count - 1])) return 1;
            if (net_create_in(&model, &weights, arena, sizeof arena)) return 2;
            for (int at = 0; at < 3; at++)
                if (!net_run(model, &(net_inputs){(float[]){1, 2}, (int64_t[]){1}}, &out)) printf("%g ", *out.y.data);
            net_unload_weights(&weights);
        }"""
    assert run_c(source, compile_stateful(parse(SUM), "c")().folder) == "22 24 26 "


@pytest.fixture(scope="module")
def summing(tmp_path_factory):
    return irc.load_package(irc.compile(parse(SUM), out=tmp_path_factory.mktemp("sum") / "net", state="auto").out)


def test_the_plain_run_shares_no_state(summing):
    assert ys(summing, summand([1, 2]), summand([1, 2])) == [[22], [22]]


def test_threads_take_turns(summing):
    model = summing.Model()
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda _: model.run(summand([0, 1]))["y"].item(), range(400))
    assert sorted(results) == list(range(21, 421))


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ({"total": np.zeros(2, np.float32)}, "lacks 'sum'"),
        ({"sum": np.zeros(3, np.float32)}, r"state 'sum' must have shape \[2\]"),
        ({"sum": np.zeros(2)}, "state 'sum' must be float32"),
    ],
)
def test_a_state_that_does_not_fit_is_refused(summing, saved, message):
    model = summing.Model()
    model.run(summand([1, 2]))
    with pytest.raises((TypeError, ValueError), match=message):
        model.load_state(saved)
    assert model.save_state()["sum"].tolist() == [11, 22]


@pytest.mark.parametrize("state", ["auto", "sum_next=sum", " sum_next = sum", ["*_next=*"], {"sum_next": "sum"}])
def test_pairs_survive_the_text_form(state, tmp_path):
    report = irc.compile(parse(SUM), "ir", tmp_path / "sum.ir", state=state)
    assert [port.name for port in (*report.inputs, *report.outputs)] == ["x", "pick", "y"]
    assert json.dumps(report.to_json()["state"]).count('"sum_next"') == 2
    assert irc.load(report.out).state == {"sum": "sum_next"}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (SUM, {"state": "sum=sum_next"}, "no output 'sum'; the output comes first"),
        (SUM, {"state": "sum_next=sun"}, "no input 'sun'.*'sum'"),
        (SUM, {"state": "sum_next"}, "auto or OUT=IN"),
        (SUM, {"state": "*_next=sum"}, r"as many \*"),
        (SUM, {"state": "y=sum"}, r"'y' is float32\[1\], 'sum' float32\[2\]"),
        (SUM, {"state": ["sum_next=sum", "sum_next=x"]}, "no other pair"),
        (SUM, {"state": ["sum_next=sum", "y=sum"]}, "feeds both"),
        (SUM, {"state": "auto", "target": "onnx"}, "onnx target keeps no state"),
        (SUM.replace("sum_next", "new"), {"state": "auto"}, "usual names"),
        (UNSIZED, {"state": "auto"}, "--input-shape v=SIZE,SIZE"),
    ],
)
def test_a_wrong_pairing_is_explained(text, options, message, tmp_path):
    with pytest.raises(OptionError, match=message):
        irc.compile(parse(text), out=tmp_path / "net", **options)


def test_inspect_suggests_the_flag(irc_command):
    Path("sum.ir").write_text(SUM)
    assert "sum_next feeds sum; --state auto" in irc_command("inspect", "sum.ir").stdout


@pytest.mark.parametrize("flags", [[], ["--target", "c", "--isa", "generic"]], ids=["numpy", "c"])
def test_verify_checks_the_state_too(irc_command, flags):
    Path("history.ir").write_text(HISTORY)
    assert "ok       all_next" in irc_command("verify", "history.ir", "--state", "auto", *flags).stdout
