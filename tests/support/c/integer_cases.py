"""Quantised ONNX models for the integer kernels, with sizes on both sides of their words, tiles, strips and blocks.

Unless a case is `rough`, its scales have so few bits that ONNX Runtime's float ops between the pairs are exact. Then
every quantised value must be the same, ties included.
"""

import zlib

import attrs
import numpy as np
from onnx import helper, numpy_helper

U8, I8 = np.uint8, np.int8


@attrs.frozen(eq=False)
class Case:
    name: str
    kernels: set
    """Those that it calls, borders aside."""
    model: object
    feeds: dict
    is_rough: bool


@attrs.frozen
class Tensor:
    """Dequantised values."""

    name: str
    scale: np.ndarray
    zero: np.ndarray
    qvalues: str


class Maker:
    def __init__(self, name, dtype=U8, rough=False):
        self.name, self.dtype, self.rough = name, dtype, rough
        self.rng = np.random.default_rng(zlib.crc32(name.encode()))
        self.nodes, self.constants, self.inputs, self.feeds = [], [], [], {}

    def qvalues(self, shape, dtype=None):
        return np.asarray(self.rng.integers(0, 256, shape)).astype(dtype or self.dtype)

    def zero(self, shape=(), dtype=None):
        """Near the middle, so that results spread over all quantised values."""
        dtype = dtype or self.dtype
        return np.asarray(self.rng.integers(108, 148, shape) + np.iinfo(dtype).min).astype(dtype)

    def scale(self, size):
        return np.asarray(size * (self.rng.uniform(0.8, 1.2, np.shape(size)) if self.rough else 1), np.float32)

    def name_of(self, operand):
        if isinstance(operand, Tensor):
            return operand.name
        if isinstance(operand, str):
            return operand
        self.constants.append(numpy_helper.from_array(np.asarray(operand), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def op(self, kind, *operands, results=1, **attributes):
        names = [f"v{len(self.nodes)}_{index}" for index in range(results)]
        self.nodes.append(helper.make_node(kind, list(map(self.name_of, operands)), names, **attributes))
        return names if results > 1 else names[0]

    def feed(self, array, dynamic=(0,)):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = array
        shape = [f"n{size}" if axis in dynamic else size for axis, size in enumerate(array.shape)]
        self.inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape))
        return name

    def dequantize(self, qvalues, scale, zero, **attributes):
        return Tensor(self.op("DequantizeLinear", qvalues, scale, zero, **attributes), scale, zero, qvalues)

    def input(self, *shape, scale=3 / 64, dynamic=(0,)):
        return self.dequantize(self.feed(self.qvalues(shape), dynamic), self.scale(scale), self.zero())

    def pair(self, x, scale=1 / 16, like=None):
        scale, zero = (like.scale, like.zero) if like else (self.scale(scale), self.zero())
        return self.dequantize(self.op("QuantizeLinear", x, scale, zero), scale, zero)

    def weights(self, shape, axis, dtype=I8, per_channel=True, asymmetric=False):
        """Scaled to keep the size of an input."""
        channels = (shape[axis],) if per_channel else ()
        size = 2.0 ** -round(np.log2(200 * np.sqrt(np.prod(shape) / shape[axis])))
        scale = self.scale(size * self.rng.integers(1, 4, channels))
        zero = self.zero(channels, dtype) if asymmetric else np.full(channels, 128 + np.iinfo(dtype).min, dtype)
        return self.dequantize(self.qvalues(shape, dtype), scale, zero, axis=axis)

    def bias(self, x, weights, count):
        qvalues = self.rng.integers(-9000, 9000, count).astype(np.int32)
        scale = np.asarray(x.scale * weights.scale)
        return self.dequantize(qvalues, scale, np.zeros(scale.shape, np.int32), axis=0)

    def conv(self, x, shape, kind="Conv", weights=None, **attributes):
        axis = int(kind == "ConvTranspose")
        filters = self.weights(shape, axis, **weights or {})
        return self.op(kind, x, filters, self.bias(x, filters, shape[axis]), **attributes)

    def done(self, kernels, *outputs):
        ports = [helper.make_empty_tensor_value_info(y.qvalues if isinstance(y, Tensor) else y) for y in outputs]
        graph = helper.make_graph(self.nodes, self.name, self.inputs, ports, self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
        return Case(self.name, set(kernels.split()), model, self.feeds, self.rough)


ASYMMETRIC = {"dtype": U8, "asymmetric": True}
ONE_SCALE = {"dtype": U8, "asymmetric": True, "per_channel": False}
CONVOLUTIONS = {
    "stem": ((2, 3, 21, 18), (35, 3, 7, 7), {"strides": [2, 2], "pads": [3] * 4}),
    "pointwise": ((1, 24, 19, 17), (144, 24, 1, 1), {}),
    "odd-pointwise": ((2, 1, 3, 4), (5, 1, 1, 1), {"weights": ASYMMETRIC}),
    "deep": ((1, 512, 7, 7), (130, 512, 3, 3), {"pads": [1] * 4}),
    "dilated": ((1, 5, 12, 13), (17, 5, 3, 2), {"dilations": [2, 3], "pads": [0, 1, 2, 3], "weights": ONE_SCALE}),
    "grouped": ((2, 18, 6, 7), (57, 6, 3, 3), {"group": 3, "strides": [1, 2], "weights": ASYMMETRIC}),
    "sequence": ((3, 7, 40), (64, 7, 5), {"strides": [3], "pads": [2, 1]}),
    "depthwise": ((2, 83, 9, 31), (83, 1, 3, 3), {"group": 83, "pads": [1] * 4}),
    "depthwise-strided": ((1, 32, 11, 70), (32, 1, 5, 5), {"group": 32, "strides": [2, 2], "weights": ONE_SCALE}),
    "depthwise-dilated": ((1, 48, 12, 9), (48, 1, 4, 2), {"group": 48, "dilations": [2, 3], "weights": ASYMMETRIC}),
    "depthwise-multiplied": ((1, 5, 6, 6), (15, 1, 3, 3), {"group": 5, "pads": [1, 0, 1, 0]}),
    "depthwise-sequence": ((2, 20, 45), (20, 1, 9), {"group": 20, "pads": [4, 4], "weights": ASYMMETRIC}),
    "depthwise-sparse": ((1, 3, 4, 40), (3, 1, 2, 2), {"group": 3, "strides": [1, 11]}),
    "transposed": ((2, 9, 4, 5), (9, 20, 2, 2), {"kind": "ConvTranspose", "strides": [2, 2]}),
    "transposed-cropped": (
        (1, 8, 5, 3),
        (8, 7, 4, 5),
        {
            "kind": "ConvTranspose",
            "strides": [3, 2],
            "pads": [1, 2, 0, 3],
            "output_padding": [2, 1],
            "weights": ASYMMETRIC,
        },
    ),
    "transposed-sequence": ((2, 4, 9), (4, 3, 3), {"kind": "ConvTranspose", "strides": [2], "weights": ONE_SCALE}),
}


def _layers():
    for index, (name, (shape, filters, attributes)) in enumerate(CONVOLUTIONS.items()):
        b = Maker(name, (U8, I8)[index % 2])
        yield b.done("convolve_quantized", b.pair(b.conv(b.input(*shape), filters, **attributes)))

    b = Maker("any-size")
    x = b.input(1, 6, 9, 10, dynamic=(0, 2, 3))
    y = b.pair(b.op("Relu", b.conv(x, (20, 6, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER")))
    y = b.op("Clip", b.conv(y, (20, 1, 3, 3), group=20, pads=[1] * 4), np.float32(-1), np.float32(1.5))
    yield b.done("convolve_quantized", b.pair(y))

    b = Maker("extremes")  # pairs of these products would saturate in 16 bits
    x = b.dequantize(b.feed(np.repeat(np.array([[255], [0], [254]], U8), 256, 1)), np.float32(1), U8(0))
    weights = b.dequantize(np.tile(np.array([-128, 127, -127], I8), (256, 1)), np.float32(1), I8(0))
    yield b.done("convolve_quantized", b.pair(b.op("MatMul", x, weights), 2**17))

    b = Maker("overflow")  # the steps lie beyond int32
    yield b.done("convolve_quantized", b.pair(b.op("MatMul", b.input(5, 40), b.weights((40, 9), 1)), 2**-30))

    for rows, depth, columns, kinds in [(1, 70, 75, {}), (250, 64, 16, ASYMMETRIC), (8, 2101, 49, ONE_SCALE)]:
        b = Maker(f"dense-{rows}", I8)
        x, weights = b.input(rows, depth), b.weights((columns, depth), 0, **kinds)
        yield b.done("convolve_quantized", b.pair(b.op("Gemm", x, weights, b.bias(x, weights, columns), transB=1)))

    for channels in (24, 70):
        b = Maker(f"residual-{channels}", I8)
        x = b.input(2, channels, 5, 9)
        y = b.pair(b.conv(x, (channels, channels, 3, 3), pads=[1] * 4))
        y = b.pair(b.op("Relu", b.op("Add", x, y)), 1 / 8)
        z = b.pair(b.op("Relu", b.conv(y, (channels, 1, 3, 3), group=channels, pads=[1] * 4)), 1 / 32)
        yield b.done("convolve_quantized", b.pair(b.op("Add", z, y), 1 / 8))
    b = Maker("residual-rough", rough=True)
    x = b.input(300, 33)
    yield b.done("convolve_quantized", b.pair(b.op("Add", b.pair(b.op("MatMul", x, b.weights((33, 33), 1))), x), 1 / 8))

    b = Maker("float-results")
    x = b.input(2, 10, 5, 6)
    skip = b.feed(b.qvalues((2, 70, 5, 6), I8).astype(np.float32))
    dense = b.op("Relu", b.op("Add", b.conv(x, (70, 10, 1, 1), weights=ASYMMETRIC), skip))
    yield b.done("scale_sums", dense, b.op("LeakyRelu", b.conv(x, (10, 1, 3, 3), group=10), alpha=0.25))


def _products():
    for name, left, right, dtype in [
        ("heads", (2, 3, 13, 32), (2, 3, 32, 70), U8),
        ("shared", (2, 1, 5, 7), (3, 7, 18), I8),
        ("lone", (300, 66), (66, 129), U8),
    ]:
        b = Maker(f"multiply-{name}", dtype)
        a, other = b.input(*left, dynamic=(0, len(left) - 1)), b.input(*right, scale=1 / 64, dynamic=(len(right) - 2,))
        yield b.done("multiply_quantized", b.pair(b.op("MatMul", a, other), 1 / 2))
    for depth, rough in [(24, False), (10, True)]:
        b = Maker(f"multiply-keys-{depth}", rough=rough)
        queries, keys = (b.input(2, 19, 3, depth, scale=1 / 64) for _ in range(2))
        operands = b.op("Transpose", queries, perm=[0, 2, 1, 3]), b.op("Transpose", keys, perm=[0, 2, 3, 1])
        yield b.done("multiply_quantized", b.pair(b.op("MatMul", *operands), 1 / 4))


def _dynamic():
    for dtype, stored, depth in [(U8, I8, 70), (I8, I8, 64), (U8, U8, 2101)]:
        b = Maker(f"sums-{depth}", dtype)
        x, weights = b.feed(b.qvalues((2, 9, depth))), b.qvalues((depth, 75), stored)
        yield b.done("sum_quantized", b.op("MatMulInteger", x, weights, b.feed(b.qvalues(())), b.qvalues(75, stored)))
    b = Maker("convolved-sums")
    x, zero = b.feed(b.qvalues((2, 6, 7, 8))), b.feed(b.qvalues(()))
    plain = b.op("ConvInteger", x, b.qvalues((19, 6, 3, 3)), zero, b.qvalues(()), pads=[1] * 4)
    yield b.done("sum_quantized", plain, b.op("ConvInteger", x, b.qvalues((6, 1, 3, 3)), zero, group=6, pads=[1] * 4))

    b = Maker("dynamic-layer")
    x = b.feed(b.rng.standard_normal((2, 7, 70), np.float32))
    qvalues, scale, zero = b.op("DynamicQuantizeLinear", x, results=3)
    sums = b.op("Cast", b.op("MatMulInteger", qvalues, b.qvalues((70, 70), I8), zero), to=1)
    y = b.op("Mul", sums, b.op("Mul", scale, b.rng.random(70, np.float32) / 1000))
    y = b.op("Relu", b.op("Add", b.op("Add", y, b.rng.random(70, np.float32)), x))
    yield b.done("quantize_dynamically scale_sums", y, qvalues)


def _between():
    for dtype in (U8, I8):
        b = Maker(f"ends-{dtype.__name__}", dtype)
        x = b.rng.integers(-600, 600, (3, 4500)).astype(np.float32) / 32
        x[0, :4] = np.inf, -np.inf, 1e30, -1e30
        y = b.pair(b.feed(x))
        yield b.done("quantize dequantize", y.name, y)

    for kind, shape, scale in [("Add", (2, 67, 3, 5), 1 / 8), ("Sub", (5,), 1 / 8), ("Mul", (2, 67, 1, 1), 1 / 4)]:
        b = Maker(kind.lower(), I8)
        operands = b.input(2, 67, 3, 5), b.input(*shape, scale=5 / 128, dynamic=())
        yield b.done("combine_quantized", b.pair(b.op(kind, *operands), scale))
    b = Maker("add-constant", I8, rough=True)
    stored = b.dequantize(b.qvalues(130), b.scale(0.02), b.zero())
    yield b.done("combine_quantized", b.pair(b.op("Relu", b.op("Add", stored, b.input(3, 130)))))

    b = Maker("tables", I8, rough=True)
    x = b.dequantize(b.feed(np.arange(600).astype(I8).reshape(2, 300)), b.scale(0.04), b.zero())
    silu = b.pair(b.op("Mul", x, b.pair(b.op("Sigmoid", x), 1 / 100)))
    yield b.done("look_up", silu, b.pair(b.op("HardSwish", x)), b.pair(x, 0.1), b.pair(b.op("Mul", x, np.float32(3))))

    b = Maker("max-pools")
    x = b.input(2, 70, 9, 10)
    plain = b.pair(b.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1), like=x)
    yield b.done("max_pool_quantized look_up", plain, b.pair(b.op("MaxPool", x, kernel_shape=[2, 3], dilations=[2, 1])))

    b = Maker("averages", I8)
    x, window = b.input(2, 70, 8, 10), {"kernel_shape": [2, 2], "pads": [1, 0, 1, 1]}
    pools = [b.op("AveragePool", x, count_include_pad=counts, **window) for counts in (0, 1)]
    yield b.done("average_pool_quantized", *map(b.pair, pools))
    b = Maker("means", rough=True)
    y = b.pair(b.conv(b.input(2, 4, 7, 7), (37, 4, 1, 1)))
    means = b.op("GlobalAveragePool", y), b.op("ReduceMean", b.input(3, 11, 20), np.array([1]), keepdims=0)
    yield b.done("convolve_quantized average_pool_quantized", *(b.pair(mean, 1 / 32) for mean in means))

    b = Maker("moves", I8)
    x = b.pair(b.conv(b.input(1, 4, 5, 6), (8, 4, 1, 1)))
    y = b.pair(b.op("Concat", x, b.pair(b.conv(x, (5, 8, 1, 1)), 1 / 8), axis=1), like=x)
    y = b.pair(b.op("Resize", y, "", np.array([1, 1, 2, 2], np.float32), mode="nearest"), like=x)
    y = b.pair(b.op("Pad", y, np.array([0, 1, 0, 2, 0, 2, 1, 0])), like=x)
    y = b.pair(b.op("Pad", y, np.array([0, 0, 1, 0, 0, 0, 0, 1]), np.float32(0.7)), 1 / 8)
    yield b.done("convolve_quantized look_up", b.pair(b.conv(y, (6, 16, 3, 3))))


CASES = [*_layers(), *_products(), *_dynamic(), *_between()]
