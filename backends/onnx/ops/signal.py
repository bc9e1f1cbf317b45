"""Fourier transforms as DFT, which keeps a complex number's parts on a last axis."""

from __future__ import annotations

import attrs
import numpy as np

from irc.backends.onnx.graph import EMITTERS, Graph, Tensor
from irc.ir import Builder, DType, Node, Op, TensorType, Value, checks, ops
from irc.transforms.decompositions.signal import complex_parts

DFT_OPSET = 17


@attrs.frozen
class Dft(Op):
    """ONNX's own op, which exists only between legalising and writing."""

    name = "dft"
    operand_range = range(1, 2)

    axis: int
    inverse: bool = False
    onesided: bool = False

    def infer(self, x: Value) -> TensorType:
        bins = x.shape[self.axis] // 2 + 1 if self.onesided else x.shape[self.axis]
        return TensorType(x.dtype, (*checks.with_size(x.shape[:-1], self.axis, bins), 2))


def _whole_spectrum(b: Builder, real: Value, imag: Value, axis: int, length: Value) -> tuple[Value, Value]:
    """The upper bins are the conjugates of the lower. Few runtimes invert half a spectrum."""
    bins = b.emit(ops.Range(), 0, b.cast(length, DType.INT64), 1)
    mirrored = b.sub(b.cast(length, DType.INT64), bins)
    signs = b.unsqueeze(b.cast(b.emit(ops.Sign(), b.sub(mirrored, bins)), imag.dtype), range(1, imag.rank - axis))
    lower = b.emit(ops.Min(), bins, mirrored)
    return b.emit(ops.Gather(axis), real, lower), b.mul(b.emit(ops.Gather(axis), imag, lower), signs)


def to_dft(node: Node[ops.Fourier], b: Builder) -> Value | None:
    """fft(complex(a, b)) = complex(unstack(dft(stack(a, b))))"""
    op, x = node.op, node.operands[0]
    parts = (x,) if isinstance(op, ops.Rfft) else complex_parts(b, x)
    if parts is None:
        return None
    if isinstance(op, ops.Irfft):
        parts = _whole_spectrum(b, parts[0], parts[-1], op.axis, node.operands[1])
    # DFT-17 takes the first axis for a batch.
    added = [0] * (op.axis == 0)
    last = x.rank + len(added)
    stacked = b.concat([b.unsqueeze(part, [*added, last]) for part in parts], last)
    dft = Dft(op.axis + len(added), isinstance(op, ops.Ifft | ops.Irfft), isinstance(op, ops.Rfft))
    spectrum = b.squeeze(b.emit(dft, stacked), added)
    real, imag = (b.emit(ops.Gather(x.rank), spectrum, np.int64(part)) for part in (0, 1))
    return real if isinstance(op, ops.Irfft) else b.emit(ops.Complex(), real, imag)


@EMITTERS.register(Dft)
def dft(g: Graph, node: Node[Dft]) -> Tensor:
    op, (x,) = node.op, node.operands
    flags = {"inverse": op.inverse or None, "onesided": op.onesided or None}
    if g.opset < 20:
        return g.add("DFT", x, axis=op.axis, **flags)
    return g.add("DFT", x, None, g.const(op.axis, DType.INT64), **flags)
