"""Ops at the edges where a runtime's own kernel computes something else: limits, NaNs, many axes, no elements.

The `numpy`, `onnx`, `graphdef` and `tflite` targets must run them all.
"""

import itertools

import numpy as np

from tests.support.cases.case_builder import fed, ints, op, weights

NAN, INF = np.nan, np.inf


def _large_integers():
    for dtype in ("int32", "int64"):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = [high, high - 1, low + 1, low, 0, 1, -3, high // 3 + 2]
        rows = fed([[high, high - 2, high - 1], [low, low + 1, low], [high // 8 + 2, 3, 1]], dtype, "n, m")
        yield from (op(f"reduce_{name} axes=[1]", rows) for name in ("sum", "mean", "prod"))
        yield from (op(f"{name} axis=0", fed(values, dtype)) for name in ("argmax", "argmin"))
        operands = fed(np.c_[values], dtype), fed([value for value in values if value], dtype)
        yield from (op(name, *operands) for name in ("floor_div", "trunc_div", "mod", "rem"))
        yield op("pow", fed([3, 3, -7, 5], dtype), fed([19, 39, 70, 0], dtype))
        yield op("pow", fed(np.c_[[1, -1, 2]], dtype), fed([-3, -2, 0, 5], dtype))
        yield op("pow", fed(values, dtype), np.array(5, dtype))
    yield op("reduce_mean axes=[0]", fed(np.full(70_000, 2**15 - 1), "int16"))
    yield op("reduce_mean axes=[0]", fed([2**32 - 1, 2**32 - 3], "uint32"))
    yield op("identity", fed([2**64 - 1], "uint64"))


def _special_floats():
    values = [NAN, INF, -INF, 0, 1.5, -1e30]
    rows = fed([[NAN, 1, 2], [1, NAN, 2], [1, 2, NAN], [-INF] * 3, [1, -INF, INF], [1, 3, 2]])
    for name in ("min", "max"):
        yield op(f"reduce_{name} axes=[1]", rows)
        yield from (op(name, fed(np.c_[values]), other) for other in (fed(values), fed(1), np.float32(1)))
        yield op(name, fed(values), fed(values[::-1]))
        yield op(name, fed(values), np.float32([1] * 6))
        at = fed([[0], [0], [2], [3], [3]], "int32")
        yield op(f'scatter_nd reduction="{name}"', fed([-INF, -INF, INF, 0, INF]), at, fed([1, 2, -INF, INF, 1]))
    yield from (op(call, fed(values)) for call in ("exp", "sigmoid", "clip low=-0.5, high=0.3"))
    yield op("cosh", fed([89, -89]))


def _scatters():
    indices = fed(np.c_[[0, 1, 0, 0, -1, 0, 0, 1, 3]], "int64", "k, 1")
    updates = np.arange(18).reshape(9, 2) % 5 + 1
    for reduction, dtype in itertools.product(("add", "mul", "max"), ("int64", "float32")):
        call, x = f'scatter_nd reduction="{reduction}"', f"{dtype}[4, 2]"
        yield op(call, x, indices, fed(updates * (2**33 if dtype == "int64" else 1), dtype, "k, 2"))
        yield op(call, x, fed(np.zeros((0, 1)), "int64", "none, 1"), fed(np.zeros((0, 2)), dtype, "none, 2"))


def _many_axes():
    x = "float32[2, n, 2, 1, 3, 2, 2]"
    for perm in ([6, 4, 2, 0, 5, 3, 1], [6, 5, 4, 3, 2, 1, 0], [0, 1, 2, 3, 4, 6, 5]):
        yield op(f"transpose perm={perm}", x)
    yield op("transpose perm=[8, 6, 4, 2, 0, 7, 5, 3, 1]", "int64[2, 2, 2, 2, n, 2, 2, 2, 3]")
    pads = ints([0, 1], [1, 0], [0, 0], [2, 0], [1, 1], [0, 0], [1, 1])
    yield from (op("pad", x, pads, np.float32(3)), op("pad", x, fed(pads - 1, "int64")), op('pad mode="edge"', x, pads))
    yield from (op(call, x) for call in ("reduce_mean axes=[1, 4]", "reduce_max axes=[0, 6], keepdims=true"))
    yield from (op(f"softmax axis={axis}", x) for axis in (2, 6))
    yield from (op("matmul", x, "float32[3, 1, 2, 4]"), op("dense", x, weights(2, 3), weights(3)))
    yield op("concat axis=3", x, x)
    yield op("expand", "float32[2, 1, n, 1, 2, 1]", ints(2, 1, 1, 1, 3, 1, 2, 2, 2))
    yield op("expand", "float32[2, 1, n, 1, 2, 1]", fed([2, 1, 3, 1, 1, 1, 2], "int32"))


def _nothing():
    nothing = fed(np.zeros((2, 0)), shape="2, m")
    yield op("reduce_mean axes=[1]", nothing)
    yield from (op(f"reduce_{name} axes=[1]", fed(nothing.array, "int64", "2, m")) for name in ("sum", "prod"))
    yield op("dense", "float32[2, 0]", weights(0, 3), weights(3))
    yield op("gather_nd", nothing, ints([1], [0]))


def _long_sums():
    shapes = {"1, 4099, 2": [1], "1, 70, 70, 2": [1, 2], "n, h, w, 3": [1, 2], "n, t, 3": [1], "n, t, 1, 5": [1, 2]}
    for (shape, axes), keepdims in itertools.product(shapes.items(), ("true", "false")):
        yield op(f"reduce_mean axes={axes}, keepdims={keepdims}", f"float32[{shape}]")
    for options in ("pads=[[1, 2], [2, 1]]", 'pads="same_upper"', "ceil_mode=true"):
        yield op(f"avg_pool window=[70, 70], strides=[30, 40], {options}", "float32[1, 75, 75, 2]")


EDGE_CASES = [*_large_integers(), *_special_floats(), *_scatters(), *_many_axes(), *_nothing(), *_long_sums()]
EDGE_CASES.append(op("cumprod axis=0, exclusive=true, reverse=true", "float32[n, 2]"))
