"""Ops between `dequantize` and `quantize`, on every runtime, against the formula."""

import zlib

import numpy as np
import pytest

import irc
from irc import ir
from irc.backends.tflite.integer.table import KERNELS
from irc.ir import ops
from irc.runtime import run
from tests.support.cases.case_builder import ints, op, weights
from tests.support.cases.op_cases import CASES
from tests.support.passes import graph
from tests.support.runtimes.tflite import RUNTIMES, float_tensors, operators
from tests.support.tflite.integer_cases import Scheme, only_op

LITERT = ("reference", "optimised", "xnnpack")
ROWS, IMAGE = "float32[4, 67]", "float32[2, 6, 8, 19]"
CONV = op("conv strides=[1, 1]", IMAGE, weights(3, 3, 19, 17), weights(17))
DENSE = op("dense", ROWS, weights(67, 33), weights(33))
ADD, MUL = op("add", ROWS, "float32[67]"), op("mul", ROWS, ROWS)
SAME_POOL = op("avg_pool window=[3, 3], strides=[1, 1], pads=[[1, 1], [1, 1]]", IMAGE)
SIGMOID, SOFTMAX = op("sigmoid", ROWS), op("softmax axis=1", "float32[40, 3]")
SINGLE_OPS = [case for case in CASES if "%x0: float32" in case.text and "det" not in case.op_names]

# Each case with the operator that does its work.
KERNEL_CASES = [
    ("CONV_2D", CONV),
    ("CONV_2D", op("conv strides=[2, 2], pads=[[2, 0], [1, 3]]", IMAGE, weights(3, 3, 19, 5))),
    ("CONV_2D", op("conv strides=[1, 1], groups=2", "float32[1, 6, 6, 16]", weights(3, 3, 8, 6))),
    ("CONV_2D", op('conv layout="channels_first", strides=[2], pads=[[1, 2]]', "float32[1, 4, 9]", weights(6, 4, 3))),
    ("DEPTHWISE_CONV_2D", op("conv strides=[1, 1], groups=19, dilations=[2, 2]", IMAGE, weights(3, 3, 1, 38))),
    ("TRANSPOSE_CONV", op("conv_transpose strides=[2, 2], pads=[[2, 1], [0, 0]]", IMAGE, weights(3, 3, 5, 19))),
    ("FULLY_CONNECTED", DENSE),
    ("FULLY_CONNECTED", op("matmul", "float32[2, 3, 67]", weights(67, 5))),
    ("BATCH_MATMUL", op("matmul", "float32[2, 1, 9, 67]", "float32[3, 67, 5]")),
    ("ADD", ADD),
    ("SUB", op("sub", np.float32(0.3), IMAGE)),
    ("MUL", MUL),
    ("MUL", op("div", ROWS, np.float32(-0.3))),
    ("MUL", op("neg", ROWS)),
    ("MAXIMUM", op("max", ROWS, ROWS)),
    ("PRELU", op("prelu", IMAGE, weights(19))),
    ("LEAKY_RELU", op("leaky_relu alpha=0.1", ROWS)),
    ("LOGISTIC", SIGMOID),
    *((name.upper(), op(name, ROWS)) for name in ("tanh", "hard_swish", "abs", "elu", "gelu")),
    *(("GATHER", op(call, ROWS)) for call in ("exp", "silu", "erf", "hard_sigmoid alpha=0.2, beta=0.5")),
    ("GATHER", op("pow", ROWS, np.float32(2))),
    ("QUANTIZE", op("relu", ROWS)),
    ("QUANTIZE", op("clip low=-0.5, high=0.3", ROWS)),
    ("SOFTMAX", SOFTMAX),
    ("SOFTMAX", op("softmax axis=0", "float32[3, 40]")),
    ("MEAN", op("reduce_mean axes=[1, 2]", "float32[1, 70, 70, 3]")),
    ("SUM", op("reduce_sum axes=[3], keepdims=true", IMAGE)),
    ("REDUCE_MAX", op("reduce_max axes=[1]", IMAGE)),
    ("MEAN", op("avg_pool window=[6, 8], strides=[1, 1]", IMAGE)),
    ("DEPTHWISE_CONV_2D", op("avg_pool window=[3, 2], strides=[2, 2], pads=[[1, 1], [0, 0]], count_pads=true", IMAGE)),
    ("PADV2", op("max_pool window=[3, 3], strides=[2, 2], pads=[[2, 0], [1, 1]]", IMAGE)),
    ("RESIZE_BILINEAR", op('resize axes=[1, 2], mode="linear"', IMAGE, ints(12, 16))),
    (
        "RESIZE_NEAREST_NEIGHBOR",
        op('resize axes=[1, 2], coordinates="asymmetric", rounding="floor"', IMAGE, ints(12, 16)),
    ),
    ("CONCATENATION", op("concat axis=1", *["float32[2, 3]"] * 12)),
    ("PAD", op("pad", ROWS, ints([0, 1], [2, 0]))),
    ("MIRROR_PAD", op('pad mode="reflect"', ROWS, ints([0, 1], [2, 0]))),
    ("DEPTH_TO_SPACE", op("depth_to_space block=2", "float32[1, 3, 2, 8]")),
    ("TRANSPOSE", op("transpose perm=[1, 0]", ROWS)),
]


def check(module, feeds, folder, runtimes=tuple(RUNTIMES), level=2):
    """Every runtime is within one step of the formula. Gives the report."""
    report, want = irc.compile(module, "tflite", folder / "m.tflite", level=level), run(module, feeds)["y"]
    for name in runtimes:
        got = RUNTIMES[name](report.out, feeds)["y"]
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        assert np.abs(got.astype(np.float64) - want).max(initial=0) <= 1, name
    return report


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize(("operator", "case"), KERNEL_CASES, ids=[case.name for _, case in KERNEL_CASES])
def test_op_runs_on_integers(operator, case, dtype, tmp_path):
    on_micro = operator != "GELU" and dtype == "int8"
    report = check(*Scheme(dtype, result_gain=1.1)(case), tmp_path, RUNTIMES if on_micro else LITERT)
    assert operator in operators(report.out)
    assert (float_tensors(report.out), report.float_ops) == (0, ())


def test_every_kernel_has_a_case():
    tested = {type(only_op(case).op) for _, case in KERNEL_CASES} | {ops.LogSoftmax}
    assert [kind for kind in KERNELS if not any(issubclass(other, kind) for other in tested)] == []


@pytest.mark.parametrize("case", [CONV, ADD, SIGMOID], ids=lambda case: case.name)
@pytest.mark.parametrize("clamp", [ops.Relu(), ops.Clip(0, 6), ops.Clip(-1, 1), ops.Clip(0.2, 0.4)], ids=str)
def test_clamp_stays_on_integers(case, clamp, tmp_path):
    report = check(*Scheme(input_gain=4, clamp=clamp)(case), tmp_path, level=0)
    assert not float_tensors(report.out)
    if case is not SIGMOID and clamp != ops.Clip(0.2, 0.4):
        assert len(operators(report.out)) == 1


@pytest.mark.parametrize("case", [CONV, DENSE, ADD, MUL, SIGMOID, SOFTMAX], ids=lambda case: case.name)
@pytest.mark.parametrize(("input_gain", "result_gain"), [(1e-7, 1), (1e4, 1), (1, 3e-3), (1, 1e-8), (1, 1e9)])
def test_extreme_scales_give_right_values(case, input_gain, result_gain, tmp_path):
    check(*Scheme(input_gain=input_gain, result_gain=result_gain)(case), tmp_path)


@pytest.mark.parametrize(("result_gain", "floats"), [(10, []), (0.1, ["avg_pool"])])
def test_padded_average_rounds_twice_only_where_that_is_harmless(result_gain, floats, tmp_path):
    report = check(*Scheme(result_gain=result_gain)(SAME_POOL), tmp_path)
    assert [found.op for found in report.float_ops] == floats


@pytest.mark.slow
@pytest.mark.parametrize("case", SINGLE_OPS, ids=lambda case: case.name)
def test_any_op_between_conversions(case, tmp_path):
    scheme = Scheme() if zlib.crc32(case.name.encode()) % 2 else Scheme("uint8", is_static=False)
    if not only_op(case):
        pytest.skip("not one float32 op")
    check(*scheme(case), tmp_path, ("optimised", "xnnpack"))


GRID, QVALUES = "f'0.05', s'3'", "%x: int8[3, 4]"
READ, STORE = f"%a = dequantize(%x, {GRID})", f"%y = quantize(%b, {GRID}, dtype=int8)"
SIGNED_WEIGHTS = "s'[[1, -128], [127, 4], [-5, 6], [7, 8]]'"
UNSIGNED_WEIGHTS = "u'[[0, 255], [127, 4], [200, 6], [7, 8]]'"


def dense(*weights, bias="f'[0.5, -1]'"):
    return f"{READ}  %w = dequantize({', '.join(weights)}, axis=1)  %b = dense(%a, %w, {bias})  {STORE}"


# Each with the runtimes that take it, and the ops that stay in float.
GRAPHS = {
    "scale-of-zero": (dense(SIGNED_WEIGHTS, "f'[0, 0.01]'"), RUNTIMES, []),
    "subnormal-scale": (dense(SIGNED_WEIGHTS, "f'[1e-42, 0.01]'", bias="f'[0, 1]'"), RUNTIMES, []),
    "centred-uint8-weights": (dense(UNSIGNED_WEIGHTS, "f'[0.002, 0.01]'", "u'[128, 128]'"), RUNTIMES, []),
    "lopsided-weights": (dense(SIGNED_WEIGHTS, "f'0.01'", "s'20'"), LITERT, []),
    "lopsided-channels": (dense(UNSIGNED_WEIGHTS, "f'[0.002, 0.01]'", "u'[3, 250]'"), LITERT, ["dense"]),
    "qvalues-read-in-two-ways": (
        f"{READ}  %c = dequantize(%x, f'0.02', s'-9')  %b = add(%a, %c)  {STORE}",
        RUNTIMES,
        [],
    ),
    "zero-qvalue-as-padding": (
        f"%a = pad(%x, i'[[1, 0], [0, 1]]')  %b = dequantize(%a, f'0.03', s'40')  {STORE}",
        RUNTIMES,
        [],
    ),
    "qvalues-in-arithmetic": (
        f"{READ}  %b = tanh(%a)  %c = quantize(%b, {GRID}, dtype=int8)  %y = sub(%c, s'5')",
        LITERT,
        [],
    ),
    "mask": (f"{READ}  %b = add(%a, f'[0, -1e30, 1e30, -inf]')  {STORE}", RUNTIMES, ["add"]),
    "log-softmax": (
        f"{READ}  %b = log_softmax(%a, axis=1)  %y = quantize(%b, f'0.0625', s'127', dtype=int8)",
        RUNTIMES,
        [],
    ),
}


@pytest.mark.parametrize(("body", "runtimes", "floats"), GRAPHS.values(), ids=GRAPHS)
def test_unusual_graph(body, runtimes, floats, tmp_path):
    feeds = {"x": np.random.default_rng(0).integers(-100, 100, (3, 4), np.int8)}
    report = check(ir.parse(graph(QVALUES, body)), feeds, tmp_path, runtimes, level=0)
    assert [found.op for found in report.float_ops] == floats
    assert bool(float_tensors(report.out)) == bool(floats)


@pytest.mark.parametrize("flag", [True, False])
def test_values_pass_through_a_branch(flag, tmp_path):
    b = ir.Builder(ir.Module())
    qvalues = b.module.add_input("x", ir.TensorType(ir.DType.UINT8, (3, 4)))
    x = b.emit(ops.Dequantize(), qvalues, np.float32(0.05), np.uint8(100))

    def branch(op):
        return lambda: [b.emit(ops.Quantize(ir.DType.UINT8), b.emit(op, x), np.float32(0.04), np.uint8(90))]

    condition = b.module.add_input("flag", ir.TensorType(ir.DType.BOOL, ()))
    b.module.add_output("y", *b.if_(condition, branch(ops.Neg()), branch(ops.Transpose((0, 1)))))
    feeds = {"x": np.arange(0, 240, 20, np.uint8).reshape(3, 4), "flag": np.array(flag)}
    check(b.module, feeds, tmp_path, LITERT, level=0)


def test_a_join_of_many_dynamic_parts(tmp_path):
    check(*Scheme(is_static=False)(op("concat axis=0", *["float32[n, 2]"] * 105)), tmp_path, LITERT)
