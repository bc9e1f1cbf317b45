"""int64 and float64 on a runtime that has neither. What is expected comes from ONNX Runtime."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

import irc
from irc.ir import UnsupportedError
from tests.support.runtimes.mnn import load

CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64 factor = {92821}, int64 modulus = {1000}, int64[1] first = {0},
    int64 huge = {5000000000}, int64[1] step = {1}, float[4] table = {5, 6, 7, 8}, double epoch = {1700000000.5},
    double half = {0.5}, bool yes = {1}>"""
LARGE = np.array([-(2**31), -50001, -1, 0, 1, 30001, 2**24 + 1, 2**31 - 1])
MASK = np.array([1, 1, 0, 1])
FLOATS = np.float32([-1e12, -(2**31), -3.7, 0.5, 2, 2**31 - 128, 2**31, 2**32, 5e9])


def save(folder, signature, body):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {signature} {CONSTANTS} {{ {body} }}')
    onnx.save(model, folder / "m.onnx")
    return folder / "m.onnx"


def loop(update):
    return f"""n = ReduceMax<keepdims=0>(x) y = Loop(n, yes, one) <body = b (int64 i, bool c, int64 s) =>
        (bool d, int64 t) {{ d = Identity(c) t = {update} }}>"""


RIGHT = {
    "index": ("float", "y = Gather(table, x)", MASK),
    "positions from a mask": ("float", "c = CumSum(x, zero) p = Sub(c, one) y = Gather(table, p)", MASK),
    "inverted mask": ("float", "m = Sub(one, x) y = Cast<to=1>(m)", LARGE),
    "sum of a mask": ("float", "s = ReduceSum(x) m = Max(s, one) y = Cast<to=1>(m)", MASK),
    "sum beyond 32 bits": ("float", "s = CumSum(x, zero) y = Cast<to=1>(s)", np.array([2**31 - 1] * 3 + [-5])),
    "product of masks": ("bool", "m = Mul(x, x) y = Cast<to=9>(m)", np.array([0, 1, 2**16])),
    "comparison of a product": ("bool", "m = Mul(x, factor) y = Greater(m, x)", LARGE),
    "comparison with a large constant": ("bool", "m = Mul(x, factor) y = Less(m, huge)", LARGE),
    "clamped product": ("int64", "m = Mul(x, factor) l = Max(m, zero) y = Min(l, modulus)", LARGE),
    "clamped magnitude": ("int64", "m = Sub(x, modulus) l = Abs(m) y = Min(l, factor)", LARGE),
    "product cast to int32": ("int32", "m = Mul(x, huge) y = Cast<to=6>(m)", LARGE),
    "product of a remainder": ("int64", "r = Mod(x, modulus) m = Mul(r, factor) y = Mod(m, modulus)", LARGE),
    "count of flags": ("int64", "f = Greater(x, zero) c = Cast<to=7>(f) y = CumSum(c, zero)", LARGE),
    "bound of a slice": ("float", "m = ReduceMax(x) e = Add(m, step) y = Slice(table, first, e)", LARGE),
    "arithmetic on sizes": ("int64", "s = Shape(x) t = Add(s, s) y = Div(t, modulus)", np.zeros(1700, int)),
    "counter": ("int64", loop("Add(s, one)"), np.array([5])),
    "float through int64": ("float", "i = Cast<to=7>(x) y = Cast<to=1>(i)", FLOATS),
    "clamped float": ("int64", "i = Cast<to=7>(x) j = Add(i, one) l = Max(j, zero) y = Min(l, modulus)", FLOATS),
    "float64 that is rounded at once": ("float", "y = Cast<to=1>(x)", np.array([0.1, 1e-3])),
    "one step in float64": ("float", "d = Cast<to=11>(x) e = Add(d, half) y = Cast<to=1>(e)", FLOATS),
    "selection in float64": ("double", "d = Cast<to=11>(x) y = Max(d, half)", FLOATS),
}
REFUSED = {
    "hash": ("int64", "m = Mul(x, factor) y = Mod(m, modulus)", LARGE, r"mul .*32 bits, and mod reads it"),
    "sum as an output": ("int64", "y = Add(x, x)", LARGE, "32 bits, and it is an output"),
    "large constant": ("int64", "y = Max(x, huge)", LARGE, "32 bits"),
    "scaled size": ("int64", "s = Shape(x) t = Mul(s, factor) y = Mod(t, modulus)", LARGE, "--input-shape"),
    "growing state": ("int64", loop("Mul(s, factor)"), LARGE, "32 bits"),
    "float as an output": ("int64", "y = Cast<to=7>(x)", FLOATS, "32 bits"),
    "timestamps": ("double", "y = Sub(x, epoch)", np.zeros(1), "float64 as float32"),
    "float64 passed through": ("double", "y = Identity(x)", np.zeros(1), "input .*float64"),
    "two steps in float64": (
        "float",
        "d = Cast<to=11>(x) e = Add(d, half) f = Sub(e, d) y = Cast<to=1>(f)",
        FLOATS,
        "64",
    ),
    "int32 in float64": ("double", "y = Cast<to=11>(x)", np.int32([1]), "float64 as float32"),
}


def signature(x, result, body):
    given = {"float32": "float", "float64": "double"}.get(x.dtype.name, x.dtype.name)
    return f"({given}[n] x) => ({result}{'' if 'Loop' in body else '[m]'} y)"


@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize("name", RIGHT)
def test_values_are_the_sources(tmp_path, name, level):
    result, body, x = RIGHT[name]
    model = save(tmp_path, signature(x, result, body), body)
    (got,) = load(irc.compile(model, "mnn", tmp_path / "m.mnn", level=level))({"x": x})
    (want,) = onnxruntime.InferenceSession(model).run(None, {"x": x})
    np.testing.assert_allclose(got, want, rtol=2**-23 if want.dtype.kind == "f" else 0)


@pytest.mark.parametrize("name", REFUSED)
def test_what_may_not_fit_is_refused(tmp_path, name):
    result, body, x, message = REFUSED[name]
    with pytest.raises(UnsupportedError, match=message):
        irc.compile(save(tmp_path, signature(x, result, body), body), "mnn", tmp_path / "m.mnn", level=1)


def test_a_default_beyond_32_bits_is_refused(tmp_path):
    module = irc.ir.parse("graph(%x: int64[] = int64[] 5000000000) { %y = equal(%x, %x)  return %y }")
    with pytest.raises(UnsupportedError, match="its default exceeds"):
        irc.compile(module, "mnn", tmp_path / "m.mnn")
