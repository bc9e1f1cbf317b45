"""Small modules that cover every op, for each backend to compile and run. `Case` says how to use one."""

import itertools

import numpy as np

from tests.support.cases.case_builder import Case, fed, ints, op, weights
from tests.support.cases.composite_cases import COMPOSITE
from tests.support.cases.detection_cases import DETECTION
from tests.support.cases.layer_cases import LAYERS

END = 2**63 - 1
X, CUBE, STATIC = "float32[n, 4]", "float32[n, 3, 4]", "float32[2, 3, 4]"
FLOATS = ("float32", "float16", "float64")
SIGNED, UNSIGNED = ("int32", "int64", "int8", "int16"), ("uint8", "uint32", "uint64")
NUMBERS = FLOATS + SIGNED + UNSIGNED
SPECIAL = [0.0, -0.0, 1.5, -2.5, 0.5, np.inf, -np.inf, np.nan]


def _unary():
    everywhere = [
        *("neg", "abs", "sign", "exp", "expm1", "erf", "erfc", "floor", "ceil", "round", "sin", "cos", "atan", "sinh"),
        *("cosh", "tanh", "asinh", "relu", "sigmoid", "silu", "hard_swish", "softplus", "gelu", "elu", "identity"),
        *("gelu approximate=true", "elu alpha=0.3", "leaky_relu alpha=0.1", "leaky_relu alpha=1.5"),
        *("hard_sigmoid alpha=0.2, beta=0.4", "clip low=0, high=6", "clip low=-1, high=1", "clip low=-0.5, high=0.3"),
        *("clip low=-inf, high=0.5", "clip low=0.5, high=inf"),
    ]
    domains = {"sqrt rsqrt log reciprocal acosh": [1, 1.5, 7, 90], "asin acos atanh tan log1p": [-0.9, 0, 1e-4, 0.7]}
    for dtype in FLOATS:
        yield from (op(call, f"{dtype}[n, 4]") for call in everywhere)
        yield from (op(name, fed(values, dtype)) for names, values in domains.items() for name in names.split())
        yield from (op(name, fed(SPECIAL, dtype)) for name in ("is_nan", "is_inf"))
    yield op("round", fed([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 2.6]))
    yield from (op(name, fed([-80, -20, 20, 80])) for name in ("softplus", "sigmoid", "tanh", "expm1", "elu", "silu"))
    for name, dtype in itertools.product(("neg", "abs", "sign", "relu", "not"), SIGNED):
        yield op(name, fed([-7, 0, 5], dtype))
    yield from (op(name, "uint8[5]") for name in ("neg", "abs", "sign", "relu", "not"))
    yield op("not", "bool[n]")


def _binary():
    comparisons = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
    for name, dtype in itertools.product(("add", "sub", "mul", "min", "max", *comparisons), NUMBERS):
        yield op(name, f"{dtype}[n, 1, 4]", f"{dtype}[3, 1]")
    yield from (op(name, fed(SPECIAL), fed(SPECIAL[::-1])) for name in comparisons)
    yield from (op(name, "float32[]", "float32[]") for name in ("add", "max", "less"))
    for name, dtype in itertools.product(("floor_div", "trunc_div", "mod", "rem"), SIGNED + UNSIGNED):
        sign = -1 if dtype in SIGNED else 1
        yield op(name, fed([[7], [7 * sign], [6], [0]], dtype), fed([2, 2 * sign, 3, 9], dtype))
    yield from (op(name, fed([-7, 7, -6], "int64"), np.int64(3)) for name in ("floor_div", "mod"))
    yield op("rem", fed([2**62 + 1, -(2**62) - 3], "int64"), np.int64(10))
    for dtype in FLOATS:
        yield from (op(name, fed([[7.5], [-7.5]], dtype), fed([2, -2, 2.5], dtype)) for name in ("div", "mod", "rem"))
        yield op("pow", fed([[0.5], [2]], dtype), fed([2, -1, 0.5], dtype))
        yield op("atan2", fed([[1], [-2], [0]], dtype), fed([3, -1, 0], dtype))
        yield op("prelu", f"{dtype}[n, 3, 4]", weights(3, 1, dtype=dtype))
    yield from (op("pow", X, np.float32(power)) for power in (2, 3))
    yield from (op("pow", fed([[-3], [2]], dtype), fed([0, 1, 3], dtype)) for dtype in ("int32", "int64"))
    yield op("prelu", "float32[4]", X)
    for name, dtype in itertools.product(("and", "or", "xor"), ("bool", "int32", "uint8")):
        yield op(name, f"{dtype}[n, 4]", f"{dtype}[4]")
    yield from (op(name, "bool[n, 4]", "bool[4]") for name in ("equal", "not_equal"))
    for name, dtype in itertools.product(("shift_left", "shift_right"), ("uint8", "uint32", "int32")):
        yield op(name, fed([1, 200 if dtype[0] == "u" else -200, 77], dtype), fed([0, 1, 3], dtype))
    yield from (op("where", "bool[n, 1]", f"{dtype}[n, 4]", f"{dtype}[]") for dtype in (*NUMBERS, "bool"))
    for source, target in itertools.permutations(("float32", "float16", "int32", "int64", "uint8", "bool"), 2):
        yield op(f"cast dtype={target}", fed([0, 1, 2.7, 100], source))
    yield op("cast dtype=int32", fed([-2.7, -0.5, 3.9]))
    yield op("cast dtype=uint8", fed([-1, 300], "int32"))
    yield op("bitcast dtype=int32", X)
    yield from (op(name, fed([1 + 2j, -3j], "complex64")) for name in ("real", "imag", "abs"))
    yield op("complex", X, X)


def _shapes():
    yield from (op("shape", x) for x in (CUBE, "int8[n, m]"))
    for target in ([-1], [-1, 12], [-1, 2, 2], [1, -1, 1, 4]):
        yield op("reshape", CUBE, ints(*target))
    yield op("reshape", STATIC, ints(4, 6))
    yield op("reshape", "float32[1, 1]", ints())
    yield op("reshape", "float32[]", ints(1))
    yield op("reshape", "float32[3, 0]", ints(0, 5))
    yield from (op("reshape", STATIC, fed([4, -1], dtype)) for dtype in ("int32", "int64"))
    yield op("reshape", fed(np.zeros((3, 0)), shape="n, m"), fed([0, 5], "int64"))
    for dtype in ("float32", "float16", "int64", "uint8", "bool"):
        x = f"{dtype}[n, 1, 4]"
        yield from (op(call, x) for call in ("squeeze axes=[1]", "unsqueeze axes=[0, 4]", "transpose perm=[2, 0, 1]"))
        yield op("expand", x, ints(2, 1, 3, 1))
        yield op("tile", x, ints(2, 3, 1))
        yield op("concat axis=1", x, f"{dtype}[n, m, 4]", x)
        yield op("split axis=2", x, ints(1, 3), results=2)
        yield op("pad", x, ints([0, 1], [2, 0], [1, 1]))
        yield op("slice axes=[0, 2], steps=[1, 2]", x, ints(1, 0), ints(-1, END))
        yield op("gather axis=2", x, ints([0, -1], [2, 2]))
    yield op("transpose perm=[5, 0, 3, 1, 4, 2]", "float32[2, 3, 2, 2, 3, 2]")
    yield op("expand", "float32[3, 1]", fed([2, 1, 4], "int32"))
    yield op("tile", X, fed([2, 3], "int32"))
    yield op("concat axis=0", "float32[0, 4]", X)
    yield op("split axis=1", STATIC, ints(1, 1, 1), results=3)
    yield op("split axis=2", CUBE, fed([3, 1], "int64"), results=2)
    for mode in ("constant", "reflect", "symmetric", "edge", "wrap"):
        call = f'pad mode="{mode}"'
        yield from (op(call, x, ints([0, 0], [1, 2], [2, 0])) for x in (CUBE, STATIC))
        yield op(call, STATIC, ints([0, 0], [7, 4], [0, 0]))
        yield op(call, CUBE, ints([-1, 1], [0, 0], [1, -1]))
        yield op(call, CUBE, fed([[1, 0], [0, 2], [-1, 1]], "int32"))
    yield op("pad", X, ints([1, 0], [0, 2]), np.float32(-3))
    yield op("pad", X, ints([1, 0], [0, 2]), "float32[]")
    for dtype, bounds in [("int32", (1, 9, 3)), ("int64", (5, -2, -2)), ("int64", (5, 2, 1)), ("float32", (0, 1, 0.3))]:
        yield op("range", *(fed(bound, dtype) for bound in bounds))
    yield from (op(f'random distribution="{d}"', ints(100, 100), is_random=True) for d in ("uniform", "normal"))


def _indexing():
    ranges = [
        (1, 3, 1),
        (-3, END, 2),
        (-1, -END, -1),
        (END, 0, -2),
        (3, 1, 1),
        (0, 0, 1),
        (-9, 9, 1),
        (-9, -END, -1),
        (2, END, -1),
    ]
    for start, stop, step in ranges:
        yield from (op(f"slice axes=[0], steps=[{step}]", x, ints(start), ints(stop)) for x in (X, "float32[5, 2]"))
        yield op(f"slice axes=[1], steps=[{step}]", X, fed([start], "int64"), fed([stop], "int64"))
    yield op("slice axes=[2, 0], steps=[-1, 1]", CUBE, fed([2, 1], "int32"), fed([0, 4], "int32"))
    for dtype in ("int32", "int64"):
        yield op("gather", X, fed([[0, -1], [2, 1]], dtype))
        yield op("gather axis=1", CUBE, fed(-2, dtype))
        yield op("gather_elements axis=1", "float32[2, 4]", fed([[3, -1, 0], [1, 1, -4]], dtype))
        yield op("gather_nd", CUBE, fed([[0, -1], [1, 2]], dtype))
    yield op("gather axis=1", CUBE, np.int64(2))
    yield op("gather", weights(9, 4), "int64[n, 3]")
    yield op("gather axis=1, batch_dims=1", "float32[n, 4, 2]", "int32[n, 3]")
    yield op("gather axis=2, batch_dims=1", STATIC, fed([[0, -1], [3, 1]], "int64"))
    yield op("gather_elements axis=1", "float32[n, 4, 3]", "int64[n, 2, 3]")
    yield op("gather_elements axis=0", "float32[4, 5]", "int64[2, 3]")
    yield op("gather_nd batch_dims=1", "float32[n, 4, 2]", "int64[n, 3, 1]")
    for reduction in ("none", "add", "mul", "min", "max"):
        again = 1 if reduction == "none" else 0
        at = fed([[0, again], [-1, 2]], "int64")
        yield op(f'scatter_elements axis=1, reduction="{reduction}"', "float32[2, 4]", at, "float32[2, 2]")
        yield op(f'scatter_nd reduction="{reduction}"', X, fed([[0], [again], [-1]], "int32"), "float32[3, 4]")
    yield op("scatter_nd", "int64[3, 4]", ints([0, 1], [2, -1]), "int64[2]")
    yield from (op("nonzero", f"{dtype}[n, 4]") for dtype in ("bool", "int32", "int8", "float64"))
    for dtype, (axis, largest) in itertools.product(("float32", "int32", "uint8"), [(1, "true"), (0, "false")]):
        yield op(f"top_k axis={axis}, largest={largest}", f"{dtype}[n, 4]", np.int64(3), results=2)
    yield op("top_k axis=1", X, np.int64(0), results=2)
    yield op("top_k axis=1", X, fed(2, "int32"), results=2)
    for dtype, sort in itertools.product(("float32", "int32"), ("true", "false")):
        yield op(f"unique sort={sort}", fed([3, 1, 3, 2, 1, 3], dtype), results=4)
    yield op("unique axis=1", fed([[2, 1, 2], [5, 0, 5]]), results=4)


def _reductions():
    for name in ("reduce_sum", "reduce_mean", "reduce_prod", "reduce_max", "reduce_min"):
        yield from (op(f"{name} axes={axes}", CUBE) for axes in ([1], [0, 2], [0, 1, 2], []))
        yield from (op(f"{name} axes=[1], keepdims=true", f"{dtype}[n, 3, 4]") for dtype in NUMBERS[:-1])
        yield from (op(f"{name} axes={axes}, keepdims=true", "float32[n, 3, 4, 2]") for axes in ([2, 3], [1, 2]))
    yield op("reduce_mean axes=[1]", fed([[-7, 2], [100, 101]], "int8"))
    yield from (op(f"reduce_{name} axes=[1]", "bool[n, 2]") for name in ("max", "min"))
    yield from (op(f"reduce_{name} axes=[1]", "float32[2, 0]") for name in ("sum", "prod", "max"))
    yield from (op(f"reduce_{name} axes=[1]", "int16[2, 0]") for name in ("max", "min"))
    for name in ("argmax", "argmin"):
        yield from (op(f"{name} axis=1", f"{dtype}[n, 4]") for dtype in ("float32", "int32", "int16", "bool"))
        yield op(f"{name} axis=0, keepdims=true, last=true", "int32[n, 4]")
    for name, exclusive, reverse in itertools.product(("cumsum", "cumprod"), ("false", "true"), ("false", "true")):
        yield op(f"{name} axis=1, exclusive={exclusive}, reverse={reverse}", CUBE)
    yield from (op("cumsum axis=0", f"{dtype}[n, 4]") for dtype in ("int64", "uint8", "float16"))


def _linear():
    for dtype in (*FLOATS, "int32", "int64"):
        yield op("matmul", f"{dtype}[n, 4]", f"{dtype}[4, 3]")
    yield op("matmul", CUBE, weights(4, 5))
    yield op("matmul", "float32[n, 1, 3, 4]", "float32[2, 4, m]")
    yield from (op("dense", x, weights(4, 5), weights(5)) for x in ("float32[4]", X, CUBE))
    yield op("dense", X, "float32[4, 5]")
    yield from (op(f'dense activation="{name}"', X, 4 * weights(4, 5), weights(5)) for name in ("relu", "relu6"))
    yield op('einsum equation="bij,bjk->bik"', CUBE, "float32[n, 4, 2]")
    yield op('einsum equation="bij,bjk->bki"', CUBE, "float32[1, 4, 2]")
    yield op('einsum equation="ij,jk,kl->li"', X, "float32[4, 3]", "float32[3, 2]")
    yield op('einsum equation="ii->i"', "float32[3, 3]")
    yield op('einsum equation="abc->ca"', STATIC)
    yield op("det", "float32[n, 3, 3]")
    heads = ["float32[n, 2, 3, 4]", "float32[n, 2, m, 4]", "float32[n, 2, m, 5]"]
    yield from (op("attention scale=0.5", *heads, *mask) for mask in ([], ["float32[n, 1, 1, m]"]))
    grouped = ["float32[2, 4, 3, 4]", "float32[2, 2, 6, 4]", "float32[2, 2, 6, 5]"]
    limits = np.float32(0), fed([3, -1], "int64"), fed([6, 2], "int64")
    yield op("attention scale=0.5, group=2, causal=true", *grouped)
    yield op("attention scale=0.5, group=2, causal=true, window=2, softcap=1.5", *grouped, *limits)
    yield op("rotary", "float32[n, 2, 3, 4]", "float32[n, 1, 3, 4]", "float32[3, 4]")
    yield op("rotary interleaved=true", "float32[n, 3, 6]", "float32[3, 4]", "float32[3, 4]")
    yield op("update_slice axis=1", "float32[n, 5, 2]", "float32[n, 2, 2]", fed(3, "int64"))
    yield op("update_slice axis=2", "float32[2, 3, 5, 2]", "float32[2, 3, 2, 2]", fed([3, 0], "int64"))
    signal = fed(weights(3, 8) + 1j * weights(8, 3).T, "complex64")
    yield from (op(f"{name} axis={axis}", signal) for name in ("fft", "ifft") for axis in (0, 1))
    yield from (op(f"rfft axis={axis}", "float32[5, 8]") for axis in (0, 1))
    yield op("irfft axis=1", signal, np.int64(14))


CASES: list[Case] = [*_unary(), *_binary(), *_shapes(), *_indexing(), *_reductions(), *_linear()]
CASES += [*LAYERS, *DETECTION, *COMPOSITE]
