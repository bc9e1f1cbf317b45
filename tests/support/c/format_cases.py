"""Layers whose weights are stored in fewer than 32 bits, with sizes on both sides of lines, passes and strips."""

import numpy as np

from irc.ir import DType, ops
from irc.runtime.reference.cast import round_to_bfloat16
from tests.support.c.layer_cases import Maker

STORAGES = ("float16", "bfloat16", "int8", "uint8-by-input", "uint4-blocks")


class StoringMaker(Maker):
    """Its filters are stored as a model's file would hold them."""

    def __init__(self, storage, name):
        super().__init__(f"{storage}-{name}")
        self.storage = storage

    def filters(self, *shape, outputs_last=True):
        weights = super().filters(*shape)
        if not outputs_last and self.storage == "uint4-blocks":
            return self.transpose(self.filters(*shape[:2], shape[3], shape[2]), (0, 1, 3, 2))
        if self.storage == "float16":
            weights.flat[:3] = 2.0**-24, -(2.0**-15), -0.0
            return self.cast(self.const(weights.astype(np.float16)), DType.FLOAT32)
        if self.storage == "bfloat16":
            bits = (weights.view(np.uint32) >> 16).astype(np.uint16)
            return self.cast(self.emit(ops.Unpack(DType.BFLOAT16), bits), DType.FLOAT32)
        return self.const(weights) if self.storage == "float32" else self.scaled(shape, weights.std())

    def scaled(self, shape, spread):
        """Stored with the outputs first, so that a transpose stands between the quantised values and the layer."""
        stored, last = (shape[-1], *shape[:-1]), len(shape) - 1
        qvalues = self.rng.integers(0, 256, stored).astype(np.uint8)
        if self.storage == "int8":
            op, sizes, operands = ops.Dequantize(axis=0), stored[:1], [qvalues.view(np.int8)]
        elif self.storage == "uint8-by-input":
            op, sizes = ops.Dequantize(axis=last), stored[-1:]
            operands = [qvalues, self.rng.integers(100, 150, sizes).astype(np.uint8)]
        else:
            op, sizes = ops.Dequantize(axis=last, block=16), (*stored[:-1], -(-stored[-1] // 16))
            unpacked = self.emit(ops.Unpack(DType.UINT4, stored[-1] % 2), qvalues[..., : -(-stored[-1] // 2)])
            operands = [unpacked, self.const(self.rng.integers(6, 10, sizes).astype(np.uint8), DType.UINT4)]
            spread *= 16
        scales = (self.rng.uniform(0.5, 1, sizes) * spread / 64).astype(np.float32)
        return self.transpose(self.emit(op, operands[0], scales, *operands[1:]), (*range(1, last + 1), 0))


def _halves(storage):
    """Integer weights of these layers have kernels of their own."""
    for depth, columns in [(34, 64), (1030, 150), (131, 70)]:
        b = StoringMaker(storage, f"dense-{depth}")
        weights, bias = b.filters(depth, columns), b.normal(columns)
        sums = [b.emit(ops.Dense(), b.feed(rows, depth), weights, bias) for rows in (1, 2, 3, 5, 7, 9, 26)]
        yield b.done("convolve", *(b.emit(ops.Relu(), b.add(y, b.feed(array=b.normal(1, columns)))) for y in sums))
    b = StoringMaker(storage, "tied")
    table, picks = b.filters(70, 21), b.feed(array=np.int32([[0, 69, -1], [-70, 16, 15]]))
    rows = b.emit(ops.Gather(), table, picks)
    yield b.done("take_columns", rows, b.emit(ops.MatMul(), rows, b.transpose(table, (1, 0))))


def _lookups(storage):
    b = StoringMaker(storage, "lookup")
    picks = b.feed(array=np.int64([[3, -1], [0, 20]]))
    yield b.done("", b.emit(ops.Gather(), b.filters(700, 51), picks), b.emit(ops.Gather(1), b.filters(900, 41), picks))
    b = StoringMaker(storage, "volume")
    yield b.done("widen", b.conv(b.feed(1, 3, 2, 3, 8), (2, 3, 3), 9))
    b = StoringMaker(storage, "on-the-left")
    yield b.done("widen", b.emit(ops.MatMul(), b.filters(2, 150, 129), b.feed(2, 129, 3, dynamic=())))


def _layers(storage):
    convolutions = [
        ((2, 9, 10, 17), (3, 3), 70, {"strides": (2, 1)}),
        ((1, 6, 5, 141), (2, 2), 20, {"dilations": (2, 2)}),
        ((1, 5, 7, 48), (3, 2), 102, {"groups": 3}),
        ((1, 3, 32), (3,), 64, {}),
    ]
    for image, window, outputs, attributes in convolutions:
        b = StoringMaker(storage, f"conv-{image}")
        yield b.done("convolve", b.conv(b.feed(*image), window, outputs, **attributes))
    for width in (7, 30):
        b = StoringMaker(storage, f"over-its-residual-{width}")
        residual = b.emit(ops.Softmax(3), b.feed(1, 1, width, 70))
        yield b.done("convolve", b.emit(ops.Relu(), b.add(b.conv(b.feed(1, 1, width, 300), (1, 1), 70), residual)))
    b = StoringMaker(storage, "transposed")
    op = ops.ConvTranspose(strides=(2, 2), pads=((1, 1), (0, 1)))
    yield b.done("convolve", b.emit(op, b.feed(1, 5, 6, 32), b.filters(4, 4, 32, 32, outputs_last=False), b.normal(32)))
    b = StoringMaker(storage, "lstm")
    operands = b.feed(5, 2, 40), b.filters(40, 128), b.filters(32, 128), b.normal(128)
    yield b.done("recur", *b.emit_all(ops.Lstm(), *operands, *(b.feed(2, 32, dynamic=()) for _ in range(2))))
    for channels in (115, 128):
        b = StoringMaker(storage, f"separable-{channels}")
        y = b.emit(ops.Relu(), b.conv(b.feed(1, 4, 25, 33), (1, 1), channels))
        y = b.emit(ops.Clip(-1, 2), b.conv(y, (3, 3), channels, channels))
        yield b.done("separable", b.conv(y, (1, 1), 19))


def _winograd(storage):
    for size in (13, 25):
        b = StoringMaker(storage, f"winograd-{size}")
        x = b.normal(1, size, size, 48)
        x[0, 3, 4, 5] = np.nan  # whose tiles take the direct sum
        yield b.done("transform_filters", b.conv(b.feed(array=x), (3, 3), 35))


def narrow_cases():
    for storage in STORAGES:
        yield from _layers(storage)
    for storage in STORAGES[:2]:
        yield from (*_halves(storage), *_lookups(storage))
    for storage in ("float16", "int8"):
        yield from _winograd(storage)


def float32_cases():
    return [*_halves("float32"), *_layers("float32")]


def rounded_operands(storage, image, window, outputs, **attributes):
    """A convolution, and the same on operands that were rounded to bfloat16."""
    cases = []
    for rounds in (False, True):
        b = StoringMaker(storage, f"rounded-{image}")
        x, weights = b.feed(*image), b.filters(*window, image[-1] // attributes.get("groups", 1), outputs)
        if rounds:
            b.feeds["x0"] = round_to_bfloat16(b.feeds["x0"])
            weights = b.cast(b.cast(weights, DType.BFLOAT16), DType.FLOAT32)
        op = ops.Conv(strides=(1, 1), pads="same_upper", **attributes)
        cases.append(b.done("convolve", b.emit(op, x, weights, b.normal(outputs))))
    return cases
