import random

import numpy as np
import pytest

from irc import ir
from irc.ir import Builder, DType, Module, ParseError, TensorType, dims, ops, parse

CANONICAL = """\
irc 1
meta "author" = "nobody"
graph(%x: float32[batch, "a + b", 3], %in_1 as "in:1": int64[] = int64[] 2) {
  %w = constant float32[3] [0.1, -0.0, inf] from "weights"
  %p = mul(%x, %w) : float32[batch, "a + b", 3] from "scale", "shift"
  %none = sequence_empty(dtype=float32) : sequence<float32>
  %n, %all = while(%in_1, %none) : int64[], sequence<float32[batch, ?, 3]> (%i: int64[], %s: sequence<float32[batch, ?, 3]>) {
    %zero = constant int64[] 0
    %more = greater(%i, %zero) : bool[]
    yield %more
  } (%j: int64[], %t: sequence<float32[batch, ?, 3]>) {
    %one = constant int64[] 1
    %k = sub(%j, %one) : int64[]
    %u = sequence_insert(%t, %p) : sequence<float32[batch, ?, 3]>
    yield %k, %u
  }
  %y = max_pool(%p, strides=[2], pads="same_upper", window=[2]) : float32[batch, floordiv("a + b" + 1, 2), 3]
  return %y, %all as "all:0"
}
"""  # noqa: E501


def holding(*arrays):
    b = Builder(Module())
    for index, array in enumerate(arrays):
        b.module.add_output(f"y{index}", b.const(array))
    return b.module


def test_canonical_text_is_a_fixed_point():
    assert str(parse(CANONICAL)) == CANONICAL


def test_omitted_types_never_borrow_a_later_symbol():
    text = "graph(%x: bool[4]) { %a = nonzero(%x) %b = nonzero(%x) : int64[NAME, 1] return %a, %b }"
    for number in range(12):
        a, b = parse(text.replace("NAME", f"n{number}")).body.results
        assert a.shape[0] != b.shape[0]


@pytest.mark.parametrize("size", [0, 1, 64, 65])
@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "uint64", "float16", "float32", "float64", "complex64"])
def test_constants_keep_their_bits(dtype, size, tmp_path):
    raw = np.random.default_rng(0).integers(2 if dtype == "bool" else 256, size=size * np.dtype(dtype).itemsize)
    array = raw.astype(np.uint8).view(dtype)
    array[array != array] = 0  # text keeps that a number is NaN, not which NaN
    ir.write(holding(array), tmp_path / "m.ir")
    for module in (parse(str(holding(array))), ir.read(tmp_path / "m.ir")):
        assert module.body.results[0].const.tobytes() == array.tobytes()


def test_broadcast_constants_take_no_room():
    module = holding(np.broadcast_to(np.float32(3), (10**5, 10**5)), np.broadcast_to(np.arange(3), (10**9, 3)))
    assert len(str(module)) < 300
    assert parse(str(module)).body.results[1].const[-1].tolist() == [0, 1, 2]


@pytest.mark.parametrize("name", ['a"b', "line\nbreak", "</script>", "return", "%x # y", "größe", "\u2028", ""])
def test_names_stay_text(name):
    b = Builder(Module(metadata={name: name}))
    x = b.module.add_input(name, TensorType(DType.FLOAT32, [dims.symbol(name or "n")]))
    with b.from_source(name):
        b.module.add_output(name, b.emit(ops.Neg(), x))
    again = parse(str(b.module))
    assert (again.input_names, again.output_names, again.metadata) == ([name], [name], {name: name})
    assert [node.sources for node in again.body] == [(name,)]
    assert again.body.arguments[0].type == x.type


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "m.ir").write_text("# a note\n" + CANONICAL, "utf-8-sig", newline="\r\n")
    assert str(ir.read(tmp_path / "m.ir")) == CANONICAL


def test_a_module_can_be_saved_over_the_file_it_came_from(tmp_path):
    ir.write(holding(np.arange(1e5)), path := tmp_path / "m.ir")
    opened = ir.read(path)
    ir.write(opened, path)
    for module in (opened, ir.read(path)):
        np.testing.assert_array_equal(module.body.results[0].const, np.arange(1e5))
    assert sorted(file.name for file in tmp_path.iterdir()) == ["m.ir", "m.ir.weights"]


def test_weights_of_another_module_are_refused(tmp_path):
    ir.write(holding(np.arange(100.0)), tmp_path / "a.ir")
    ir.write(holding(-np.arange(100.0)), tmp_path / "b.ir")
    (tmp_path / "b.ir.weights").replace(tmp_path / "a.ir.weights")
    with pytest.raises(ParseError, match="belongs to another module"):
        ir.read(tmp_path / "a.ir")
    with pytest.raises(ParseError, match="must lie beside it"):
        ir.read(tmp_path / "b.ir")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%y = rellu(%x)", "line 2: unknown op 'rellu'; did you mean 'relu'"),
        ("%y = neg(%z)", "%z is not defined"),
        ("%x = neg(%x)", "%x is defined twice"),
        ("%y = softmax(%x)", "needs the attribute axis"),
        ("%y = softmax(%x, axes=0)", "did you mean 'axis'"),
        ("%y = softmax(%x, axis=0.5)", "axis must be int"),
        ("%y = neg(%x) : float32[3]", r"neg gives \[float32\[2\]\]"),
        ("%y = constant float32[3] [1, 2]", r"does not make a float32\[3\]"),
        ("%y = constant int8[] 300", "does not make a int8"),
        ("%y = constant float32[100] ...", "left out when printing"),
    ],
)
def test_mistakes_are_named(body, message):
    with pytest.raises(ParseError, match=message):
        parse(f"graph(%x: float32[2]) {{\n{body}\nreturn %x }}")


def test_a_newer_version_is_refused():
    with pytest.raises(ParseError, match="upgrade irc"):
        parse("irc 999 graph() { return }")


def test_mutated_text_parses_or_is_refused():
    rng, outcomes = random.Random(0), set()
    pieces = [*'%[](){},:=?"-@ 019', "nan", "true", "none", "1e999", "9" * 25, "float32", "floordiv(", "yield"]
    for _ in range(1500):
        at = rng.randrange(len(CANONICAL))
        try:
            parse(CANONICAL[:at] + rng.choice(pieces) + CANONICAL[at + rng.randrange(4) :])
            outcomes.add("parsed")
        except ir.Error:
            outcomes.add("refused")
    assert outcomes == {"parsed", "refused"}
