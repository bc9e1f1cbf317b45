"""The cases of `op_cases` for spatial, normalising, recurrent and quantised layers."""

import itertools

import numpy as np

from tests.support.cases.case_builder import fed, ints, op, weights

LAYOUTS = ("channels_last", "channels_first")


def _data(layout, sizes, channels=4, dtype="float32", batch="n"):
    axes = [batch, *sizes, channels] if layout == "channels_last" else [batch, channels, *sizes]
    return f"{dtype}[{', '.join(map(str, axes))}]"


def _filters(layout, window, inner, outer, dtype="float32"):
    shape = (*window, inner, outer) if layout == "channels_last" else (outer, inner, *window)
    return weights(*shape, dtype=dtype)


def _convolutions(layout):
    def conv(attributes, sizes=(7, 6), window=(3, 2), inner=4, outer=6, name="conv", bias=6, dtype="float32"):
        operands = [_data(layout, sizes, dtype=dtype), _filters(layout, window, inner, outer, dtype)]
        biases = [weights(bias, dtype=dtype)] if bias else []
        return op(f'{name} layout="{layout}", {attributes}', *operands, *biases)

    yield from (conv("strides=[1, 1]", dtype=dtype) for dtype in ("float32", "float16", "float64"))
    yield conv("strides=[2, 1], pads=[[1, 1], [0, 1]]", bias=0)
    yield conv("strides=[2, 2], pads=[[2, 0], [1, 3]]")
    yield conv("strides=[1, 1], dilations=[2, 3], pads=[[2, 2], [1, 2]]")
    yield conv("strides=[2, 2], dilations=[2, 1]")
    yield conv("strides=[1, 1], groups=2", inner=2)
    yield from (conv(f"strides={s}, groups=4", inner=1, outer=4, bias=4) for s in ([1, 1], [2, 2], [1, 2]))
    yield conv("strides=[1, 1], groups=4, dilations=[2, 2], pads=[[1, 0], [1, 1]]", inner=1, outer=8, bias=8)
    yield from (conv(f'strides=[1, 1], activation="{name}"') for name in ("relu", "relu6"))
    for rule in ("same_upper", "same_lower"):
        yield conv(f'strides=[2, 2], pads="{rule}"', ("h", "w"))
        yield conv(f'strides=[2, 2], dilations=[2, 2], pads="{rule}"', ("h", "w"))
        yield conv(f'strides=[4, 4], pads="{rule}"', ("h", "w"), (1, 1))
    yield conv("strides=[2], pads=[[1, 2]], dilations=[2]", ("w",), (3,))
    yield conv("strides=[1], groups=4", (7,), (3,), inner=1, outer=4, bias=4)
    yield conv("strides=[1, 2, 1], pads=[[1, 1], [0, 1], [0, 0]]", (4, 5, 3), (3, 2, 2))
    yield op(f'conv layout="{layout}", strides=[1, 1]', _data(layout, (5, 5)), "float32[4, 4, 4, 4]")

    transposed = {"name": "conv_transpose", "inner": 6, "outer": 4}
    yield conv("strides=[1, 1]", **transposed)
    yield conv("strides=[2, 2], pads=[[1, 1], [0, 1]], output_padding=[1, 0]", **transposed)
    yield conv("strides=[2, 3], output_padding=[1, 2]", ("h", "w"), **transposed)
    yield conv("strides=[2, 1], dilations=[2, 2], pads=[[0, 1], [1, 0]]", **transposed)
    yield conv("strides=[2, 2], groups=2", name="conv_transpose", inner=3, outer=4)
    yield conv("strides=[4], pads=[[2, 2]]", ("w",), (8,), **transposed)
    yield conv("strides=[2, 1, 2]", (3, 2, 2), (2, 2, 3), **transposed)

    call = f'conv_integer layout="{layout}", strides=[1, 2], pads=[[1, 0], [1, 1]]'
    qvalues = [_data(layout, (5, 5), dtype="uint8"), _filters(layout, (2, 2), 4, 3, "uint8")]
    yield from (op(call, *qvalues, np.uint8(2), zero) for zero in (np.uint8(9), weights(3, dtype="uint8")))


def _pools(layout):
    geometries = [
        ("window=[2, 2], strides=[2, 2]", (6, 7)),
        ("window=[3, 3], strides=[2, 2], pads=[[1, 1], [0, 1]]", (7, 6)),
        ("window=[3, 2], strides=[1, 2], pads=[[2, 0], [1, 1]]", ("h", "w")),
        ("window=[3, 3], strides=[2, 2], ceil_mode=true", (6, 8)),
        ("window=[3, 3], strides=[2, 2], ceil_mode=true", ("h", "w")),
        ("window=[3, 3], strides=[2, 2], pads=[[1, 1], [1, 1]], ceil_mode=true", (6, 7)),
        ("window=[2, 2], strides=[2, 2], pads=[[1, 1], [1, 1]], ceil_mode=true", (5, 4)),
        ("window=[2, 2], strides=[1, 1], dilations=[2, 2], pads=[[1, 1], [0, 0]]", (6, 6)),
        ('window=[3, 2], strides=[2, 2], pads="same_upper"', ("h", "w")),
        ('window=[3, 2], strides=[2, 2], pads="same_lower"', ("h", "w")),
        ('window=[2, 1], strides=[4, 3], pads="same_upper"', ("h", "w")),
        ("window=[5, 4], strides=[1, 1]", (5, 4)),
        ("window=[3], strides=[2], pads=[[1, 1]]", (8,)),
        ("window=[2, 2, 2], strides=[1, 2, 2], pads=[[0, 1], [0, 0], [1, 0]]", (3, 4, 5)),
    ]
    for name, (geometry, sizes) in itertools.product(("max_pool", "avg_pool", "avg_pool count_pads=true,"), geometries):
        yield op(f'{name} layout="{layout}", {geometry}', _data(layout, sizes))
    for dtype in ("float16", "uint8", "int32"):
        yield op(f'max_pool layout="{layout}", window=[2, 2], strides=[1, 1]', _data(layout, (3, 4), dtype=dtype))
    for dtype in ("float32", "int32"):
        yield op(f'depth_to_space layout="{layout}", block=2', _data(layout, (2, 3), 8, dtype))
        yield op(f'space_to_depth layout="{layout}", block=2', _data(layout, (4, 6), 3, dtype))


def _sampling(layout):
    x, grid = _data(layout, (5, 6), 3, batch=2), "float32[2, 3, 4, 2]"
    for mode, padding, align in [
        ("linear", "zeros", "false"),
        ("nearest", "border", "true"),
        ("cubic", "zeros", "true"),
    ]:
        yield op(f'grid_sample layout="{layout}", mode="{mode}", padding="{padding}", align_corners={align}', x, grid)
    yield op(f'grid_sample layout="{layout}", padding="reflection"', x, grid)
    images, boxes = fed([1, 0], "int32"), fed([[0.4, 0.7, 4.2, 3.1], [1, 0, 5, 4]])
    fractions = fed([[0.1, 0.2, 0.83, 0.9], [-0.2, 0.45, 1.1, 0]])
    for mode in ("linear", "nearest"):
        yield op(f'crop_and_resize layout="{layout}", mode="{mode}", fill=2', x, fractions, images, ints(3, 4))
    for options in ("samples=2", 'aligned=false, mode="max", scale=0.5'):
        yield op(f'roi_align layout="{layout}", sizes=[2, 3], {options}', x, boxes, images)
    yield op(f'roi_pool layout="{layout}", sizes=[2, 2]', x, boxes, images)


def _resizes():
    planes = [("[1, 2]", "float32[n, 4, 5, 3]"), ("[2, 3]", "float32[n, 3, 4, 5]")]
    rules = ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
    for (axes, x), mode, rule in itertools.product(planes, ("nearest", "linear", "cubic"), rules):
        yield op(f'resize axes={axes}, mode="{mode}", coordinates="{rule}"', x, ints(7, 3))
    for (axes, x), sizes in itertools.product(planes, (ints(8, 10), ints(6, 3))):
        for options in (
            'coordinates="asymmetric", rounding="floor"',
            'coordinates="half_pixel", rounding="round_prefer_ceil"',
            'coordinates="align_corners", rounding="round_prefer_ceil"',
            'mode="linear", coordinates="asymmetric"',
            'mode="linear"',
            'mode="cubic", cubic_coefficient=-0.5, exclude_outside=true',
        ):
            yield op(f'resize axes={axes}, convention="tensorflow", {options}', x, sizes)
    x = "float32[1, 2, 4, 5]"
    yield op('resize axes=[2, 3], mode="linear"', "float32[n, 2, h, w]", fed([7, 9], "int32"))
    yield op('resize axes=[2, 3], mode="linear"', x, ints(6, 3), np.float32([1.6, 0.7]))
    yield op('resize axes=[2, 3], mode="linear", antialias=true', x, ints(2, 3))
    yield op('resize axes=[2], mode="linear"', "float32[n, 2, 5]", ints(8))
    yield op('resize axes=[3, 1], rounding="ceil"', "uint8[1, 2, 4, 5]", ints(7, 3))
    crop = [np.float32([0.75, 0.8]), np.float32([[0.1, 0.2], [0.9, 1.3]])]
    yield op('resize axes=[2, 3], mode="linear", coordinates="crop", fill=5', x, ints(3, 4), *crop)


def _norms():
    x = "float32[n, 3, 4, 5]"
    for name, axis in itertools.product(("softmax", "log_softmax"), (0, 1, 3)):
        yield op(f"{name} axis={axis}", x)
    yield from (op("softmax axis=1", f"{dtype}[n, 4]") for dtype in ("float16", "float64"))
    for axis, size in itertools.product((1, 3), (3, 2)):
        yield op(f"lrn axis={axis}, size={size}, alpha=0.2, beta=0.75, bias=2", x)
    for axis, count in ((1, 3), (3, 5)):
        vectors = [weights(count), -weights(count) / 2, weights(count) / 3, weights(count) + 1.5]
        yield op(f"batch_norm axis={axis}, epsilon=0.01", x, *vectors)
    for name in ("layer_norm", "rms_norm"):
        yield from (op(f"{name} axes={axes}, epsilon=0.01", x) for axes in ([3], [2, 3], [1, 2], [1]))
        yield op(f"{name} axes=[3], epsilon=0.01", x, weights(5), weights(1, 5))
        yield op(f"{name} axes=[3], epsilon=0.01", x, "float32[5]", "float32[n, 1, 1, 5]")
        yield op(f"{name} axes=[2, 3], epsilon=0.01", x, weights(3, 1, 1), weights(1, 3, 1, 1))
        yield op(f"{name} axes=[2, 3], epsilon=0.01", x, weights(5), np.float32(2))
        yield from (op(f"{name} axes=[1], epsilon=0.01", f"{dtype}[n, 8]") for dtype in ("float16", "float64"))


def _recurrent():
    lengths = fed([4, 2, 0], "int32")
    for name, gates, bias, states in [("rnn", 1, (5,), 1), ("gru", 3, (2, 15), 1), ("lstm", 4, (20,), 2)]:

        def layer(options="", *optional, steps=4, name=name, gates=gates, bias=bias, states=states):
            parameters = [weights(2, 5 * gates), weights(5, 5 * gates), weights(*bias)]
            operands = [f"float32[{steps}, 3, 2]", *parameters, *["float32[3, 5]"] * states, *optional]
            return op(f"{name} {options}".strip(), *operands, results=1 + states)

        yield from (layer(), layer(steps="n"), layer("reverse=true"), layer("clip=0.5"))
        yield from (layer("", lengths), layer("reverse=true", lengths))
        if name == "gru":
            yield layer("linear_before_reset=true")
            yield layer('functions=[["hard_sigmoid", 0.2, 0.5], ["leaky_relu", 0.1, 0]]')
        if name == "lstm":
            yield from (layer("", lengths, weights(3, 5)), layer("cell_clip=0.3"))


def _quantized():
    x, scales = "float32[n, 4]", np.float32([0.02, 0.05, 0.1, 0.013])
    for dtype in ("uint8", "int8", "int16"):
        zero, qvalues = np.dtype(dtype).type(3), f"{dtype}[n, 4]"
        yield from (op(f"quantize dtype={dtype}", x, np.float32(0.01), *rest) for rest in ([], [zero]))
        yield op(f"quantize dtype={dtype}, axis=1", x, scales, weights(4, dtype=dtype))
        yield op("dequantize", qvalues, np.float32(0.1), zero)
        yield op("dequantize axis=1", qvalues, scales)
    yield op("dequantize axis=1, block=2", "int8[3, 4]", weights(3, 2))
    yield op("dequantize", "int32[n]", np.float32(0.1))
    yield op("dynamic_quantize", x, results=3)
    for a, b in itertools.product(("uint8", "int8"), repeat=2):
        operands = [f"{a}[n, 3, 4]", weights(4, 5, dtype=b)]
        yield op("matmul_integer", *operands)
        yield op("matmul_integer", *operands, np.dtype(a).type(2), weights(5, dtype=b))
    yield op("matmul_integer", "uint8[3, 4]", "uint8[4, 5]", "uint8[3, 1]")


def _others():
    yield op("space_to_batch block=[2, 3]", "float32[n, 4, 6, 2]")
    yield op("batch_to_space block=[2, 3]", "float32[12, n, 2, 3]")
    boxes = np.float32([[0, 0, 1, 1], [0, 0.1, 1, 1.1], [0, 2, 1, 3], [0, 2.1, 1, 3.1], [5, 5, 4, 4]])
    scores, limits = np.float32([0.9, 0.75, 0.6, 0.95, 0.3]), [np.int64(4), np.float32(0.5), np.float32(0.1)]
    yield op("non_max_suppression", fed([boxes]), fed([[scores]]), *limits)
    yield op("non_max_suppression", fed([boxes, boxes[::-1]]), fed([[scores, scores[::-1]]] * 2), *limits)
    yield op("non_max_suppression", "float32[1, 0, 4]", "float32[1, 1, 0]", *limits)
    yield op("soft_non_max_suppression", fed(boxes), fed(scores), *limits, np.float32(0.5), results=2)


LAYERS = [case for family in (_convolutions, _pools, _sampling) for layout in LAYOUTS for case in family(layout)]
LAYERS += [*_resizes(), *_norms(), *_recurrent(), *_quantized(), *_others()]
