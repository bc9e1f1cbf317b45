"""Layers and lookups with compressed weights, and what they must give by the formula `(q - zero) * scale`."""

import attrs
import numpy as np

from irc import ir
from irc.ir import DType, ops
from irc.ir.packing import packed_rows


@attrs.frozen
class Layer:
    """One table, which a lookup reads and a dense layer multiplies by. A `block` of 0 gives one scale per row."""

    dtype: str
    block: int
    rows: int = 70
    depth: int = 150
    zeros: str = "none"
    short_scales: bool = False
    rounds: bool = False
    by_columns: bool = False

    def __str__(self):
        return "-".join(map(str, attrs.astuple(self)))

    def arrays(self):
        rng, (low, high) = np.random.default_rng(self.rows), DType(self.dtype).limits
        qvalues = rng.integers(low, high + 1, (self.rows, self.depth))
        per_block = self.rows, -(-self.depth // (self.block or self.depth))
        scales = rng.uniform(-1, 1, per_block).astype(np.float32) / (high - low)
        if self.short_scales:
            scales = (scales.view(np.uint32) & 0xFFFF0000).view(np.float32)
        zeros = {"none": 0, "middle": (high + low + 1) // 2, "own": rng.integers(low, high + 1, per_block)}[self.zeros]
        return qvalues, scales, np.broadcast_to(zeros, per_block)

    def weights(self):
        qvalues, scales, zeros = self.arrays()
        block_of = np.arange(self.depth) // (self.block or self.depth)
        return (qvalues - zeros[:, block_of]).astype(np.float32) * scales[:, block_of]

    def table(self, b):
        dtype, (qvalues, scales, zeros) = DType(self.dtype), self.arrays()
        if self.by_columns:
            qvalues, scales, zeros = qvalues.T, scales.T, zeros.T
        bits = int(self.dtype[-1])
        fields = np.pad(qvalues % 2**bits, [(0, 0), (0, -qvalues.shape[1] % (8 // bits))]).reshape(
            len(qvalues), -1, 8 // bits
        )
        stored = packed_rows(b, (fields << np.arange(0, 8, bits)).sum(-1).astype(np.uint8), dtype, qvalues.shape[1])
        if not self.block:
            scales, zeros = scales.ravel(), zeros.ravel()
        op = ops.Dequantize(axis=int(self.by_columns != bool(self.block)), block=self.block)
        table = b.emit(op, stored, scales, *([] if self.zeros == "none" else [b.const(zeros, dtype)]))
        return b.transpose(table, (1, 0)) if self.by_columns else table

    def module(self):
        module = ir.parse(
            f"graph(%x: float32[n, {self.depth}], %r: float32[n, {self.rows}], %ids: int32[m]) {{ return }}"
        )
        b, (x, residual, ids) = ir.Builder(module), module.body.arguments
        table, dense = self.table(b), ops.Dense(precision="int8" if self.rounds else "full")
        weights = b.transpose(table, (1, 0))
        product = b.emit(dense, x, weights, self.bias())
        activated = b.emit(ops.Tanh(), b.add(product, residual))
        rectified = b.emit(ops.Relu(), b.emit(dense, x, weights))
        module.add_output("activated", activated)
        module.add_output("rectified", rectified)
        module.add_output("found", b.emit(ops.Gather(), table, ids))
        return module

    def bias(self):
        return np.linspace(-1, 1, self.rows, dtype=np.float32)

    def feeds(self, count):
        rng = np.random.default_rng(count)
        x, residual = (rng.standard_normal((count, size), np.float32) / 4 for size in (self.depth, self.rows))
        return {"x": x, "r": residual, "ids": np.int32([0, self.rows - 1, -2, 17, 17])}

    def rounded(self, x):
        """Each span of a row as multiples of a 127th of its peak."""
        span = 16 if self.block == 16 else 32
        spans = np.pad(x, [(0, 0), (0, -self.depth % span)]).reshape(len(x), -(-self.depth // span), span)
        peaks = np.abs(spans).max(-1, keepdims=True)
        steps = np.rint(spans * (np.float32(127) / peaks)) * (peaks / 127)
        return steps.reshape(len(x), spans.shape[1] * span)[:, : self.depth]

    def check(self, outputs, feeds, rounds=False):
        x, weights = self.rounded(feeds["x"]) if rounds else feeds["x"], self.weights()
        product = x.astype(np.float64) @ weights.T
        activated, rectified, found = outputs
        np.testing.assert_allclose(activated, np.tanh(product + self.bias() + feeds["r"]), rtol=2e-5, atol=2e-5)
        np.testing.assert_allclose(rectified, np.maximum(product, 0), rtol=2e-5, atol=2e-5)
        np.testing.assert_array_equal(found, weights[feeds["ids"]])


EXACT = [
    Layer("uint4", 32, 96, 128, "middle", short_scales=True),
    Layer("uint4", 16, zeros="own"),
    Layer("int4", 64, 129, 1100, short_scales=True),
    Layer("int4", 24, zeros="own", by_columns=True),
    Layer("int4", 0, 65, 151),
    Layer("uint2", 32, zeros="own"),
    Layer("uint8", 128, zeros="own", short_scales=True),
    Layer("int8", 0, 300, 530),
]
ROUNDED = [attrs.evolve(layer, rounds=True) for layer in EXACT if layer.block != 24]
