"""Values at the edges of an op's domain, held against ONNX Runtime."""

import numpy as np
import pytest

import irc
from irc.ir import DType, ExecutionError
from irc.runtime import run
from irc.transforms import PassManager
from irc.transforms.passes.legalize import Legalize
from tests.support.onnx.models import assert_same, check, floats, onnx_runtime, parse, save

ENDS = [-np.inf, -1, 2, np.inf]


def test_a_float_range_is_counted_in_float64(tmp_path):
    bounds = [(0, 1, 0.01), (0.1, 0.4, 0.1), (0, 0.3, 0.1), (2.5, -1.1, -0.3), (1, 0, 0.5)]
    feeds = [dict(zip("abs", (np.array(x, "f4") for x in row), strict=True)) for row in bounds]
    check(tmp_path, parse("g (float a, float b, float s) => (y) { y = Range(a, b, s) }"), *feeds)
    assert check(tmp_path, parse("g () => (y) { y = Range(a, b, s) }", **feeds[0]), {}).outputs["y"].shape == (101,)


def test_a_range_of_whole_floats_needs_no_float64(tmp_path):
    text = "g (int64 n) => (y) <float a = {1}, float s = {3}> { b = Cast<to=1>(n) y = Range(a, b, s) }"
    module = check(tmp_path, parse(text), *({"n": np.array(n)} for n in (0, 7, 8)))
    assert DType.FLOAT64 not in {value.dtype for node in module.walk() for value in node.results}


@pytest.mark.parametrize(
    ("opset", "call"), [(10, "Clip(x)"), (10, "Clip<min=0.0>(x)"), (13, "Clip(x, , z)"), (13, "Clip(x, z)")]
)
def test_clip_has_finite_bounds_by_default(tmp_path, opset, call):
    model = parse(f"g (float[4] x, float z) => (y) {{ y = {call} }}", opset)
    check(tmp_path, model, {"x": np.float32(ENDS), "z": np.array(0, "f4")})


def test_clip_of_float16_ends_at_its_own_limits(tmp_path):
    check(tmp_path, parse("g (float16[4] x) => (y) { y = Clip(x) }"), {"x": np.float16(ENDS)})


@pytest.mark.parametrize(
    ("name", "x", "exponent"),
    [
        ("float", np.float32([-1, -1, -0.0, 0, -2, -3]), np.int64([2**24 + 1, 2**40, -3, -1, -5, 4])),
        ("float", np.float32([-1, -2, 2]), np.float64([2**24 + 1, 3, 2.5])),
        ("float16", np.float16([-1, 1000]), np.float32([2049, 1.4003])),
        ("int32", np.int32([0, -1, 3]), np.int64([2**32, 2**32 + 1, 4])),
    ],
)
def test_pow_keeps_an_exponent_that_its_base_cannot_hold(tmp_path, name, x, exponent):
    check(tmp_path, parse(f"g ({name}[n] x) => (y) {{ y = Pow(x, e) }}", e=exponent), {"x": x})
    kind = {"float32": "float", "float64": "double", "int64": "int64"}[exponent.dtype.name]
    check(tmp_path, parse(f"g ({name}[n] x, {kind}[n] e) => (y) {{ y = Pow(x, e) }}"), {"x": x, "e": exponent})


@pytest.mark.parametrize("size", [2, "n"])
def test_a_pooling_window_wholly_in_the_padding(tmp_path, size):
    text = f"g (float[1,1,{size}] x) => (y, i) {{ y, i = MaxPool<kernel_shape=[2], dilations=[3], pads=[1,1]>(x) }}"
    check(tmp_path, parse(text), {"x": floats(1, 1, 2)})


def test_a_computed_size_of_zero_copies_in_reshape(tmp_path):
    text = """g (float[b, n, 4] x) => (y) <int64[1] rest = {-1}> {
        n = Shape<start=1, end=2>(x)  sizes = Concat<axis=0>(n, rest)  y = Reshape(x, sizes)
    }"""
    check(tmp_path, parse(text), {"x": floats(1, 0, 4)}, {"x": floats(2, 3, 4)})
    # Here the -1 is worth keeping static, so the run fails where it would have been another.
    static = parse(text.replace("[b,", "[2,"))
    module = check(tmp_path, static, {"x": floats(2, 3, 4)})
    assert module.outputs["y"].shape[1] == 8
    with pytest.raises(ExecutionError, match="has a size of 0"):
        run(module, {"x": floats(2, 0, 4)})


def test_a_computed_size_that_is_zero_only_with_the_inputs_own_stays_symbolic(tmp_path):
    text = """g (float[b, 3, n, 4] x) => (y) <int64[1] heads = {3}, int64[2] rest = {-1, 4}> {
        b = Shape<end=1>(x)  rows = Mul(b, heads)  sizes = Concat<axis=0>(rows, rest)  y = Reshape(x, sizes)
    }"""
    assert str(check(tmp_path, parse(text), {"x": floats(2, 3, 5, 4)}).outputs["y"].type) == "float32[3*b, n, 4]"


def test_a_nan_has_no_part_in_dynamic_quantisation(tmp_path):
    model = parse("g (float[2, 64] x) => (y, s, z) { y, s, z = DynamicQuantizeLinear(x) }")
    x = np.linspace(-1, 3, 128, dtype="f4").reshape(2, 64)
    x[0, 5] = np.nan
    module = check(tmp_path, model, {"x": x})
    PassManager(module).run([Legalize(only="dynamic_quantize")])
    assert_same(run(module, {"x": x}), onnx_runtime(tmp_path / "model.onnx", {"x": x}))


def test_argmax_passes_over_nan(tmp_path):
    model = parse("g (float[2, 3] x) => (y, z) { y = ArgMax<axis=1>(x)  z = ArgMin<axis=1, keepdims=0>(x) }")
    check(tmp_path, model, {"x": np.float32([[1, np.nan, 2], [2, 1, np.nan]])})


STEPS = {
    "steady": ("inner", "", "y{d} = Identity(last{d})"),
    "growing": ("wider", "", "y{d} = Identity(last{d})"),
    "scanning": ("inner", ", all{d}", "y{d} = ReduceSum<keepdims=0>(all{d}, zero)"),
}


def nested_loops(depth, kind):
    nodes = "y0 = Sin(x0)"
    for d in range(1, depth + 1):
        result, scanned, ending = (part.format(d=d) for part in STEPS[kind])
        body = f"""b{d} (int64 i{d}, bool c{d}, float[?] x{d - 1}) => (k{d}, {result}{d}{scanned and f", extra{d}"}) {{
            k{d} = Identity(c{d})  {nodes}  inner{d} = Identity(y{d - 1})  extra{d} = Neg(y{d - 1})
            wider{d} = Concat<axis=0>(y{d - 1}, half)
        }}"""
        nodes = f"fresh{d} = Mul(half, half)  last{d}{scanned} = Loop<body = {body}>(one, , fresh{d})  {ending}"
    constants = {"one": np.array(1), "zero": np.int64([0]), "half": np.float32([0.5])}
    return parse(f"g () => (y{depth}) {{ {nodes} }}", **constants)


@pytest.mark.parametrize("kind", STEPS)
def test_nested_loops_are_built_a_few_times_each(tmp_path, monkeypatch, kind):
    check(tmp_path, nested_loops(3, kind), {})
    regions, region = [], irc.ir.Builder.region
    monkeypatch.setattr(irc.ir.Builder, "region", lambda *arguments: regions.append(1) or region(*arguments))
    irc.load(save(tmp_path, nested_loops(16, kind)))
    assert len(regions) < 16 * (20 if kind == "growing" else 3)
