"""Complex numbers as pairs of floats, and Fourier transforms of static length as matrix products.

Each rule gives `complex(a, b)`, which the rules for its users open again, until none is left.
"""

from __future__ import annotations

import numpy as np

from irc.ir import Array, Builder, Dim, DType, Node, Op, Value, ops
from irc.transforms.decompositions.registry import decomposition

MAX_LENGTH = 4096
"""The matrices grow with the square of the length."""


def complex_parts(b: Builder, x: Value) -> tuple[Value, Value] | None:
    """The real and imaginary parts, both of the shape of `x`, where they can be had without complex arithmetic."""
    if x.dtype.numpy.kind != "c":
        return None
    if (array := x.const) is not None:
        return b.const(array.real.copy()), b.const(array.imag.copy())
    if (pair := x.producer(ops.Complex)) is None:
        return None
    first, second = pair.operands
    return (
        first if first.shape == x.shape else b.expand(first, b.shape(second)),
        second if second.shape == x.shape else b.expand(second, b.shape(first)),
    )


def _times(b: Builder, x: Value, axis: int, matrix: Array) -> Value:
    """The product with a matrix along one axis."""
    to_last = ops.Transpose((*range(axis), *range(axis + 1, x.rank), axis))
    return b.transpose(b.emit(ops.Dense(), b.transpose(x, to_last.perm), b.const(matrix, x.dtype)), to_last.inverse)


def _waves(length: Dim, rows: Dim, columns: Dim) -> Array | None:
    if not (
        isinstance(length, int) and isinstance(rows, int) and isinstance(columns, int) and 0 < length <= MAX_LENGTH
    ):
        return None
    roots: Array = np.exp(np.arange(length) * (-2j * np.pi / length))
    return roots[np.outer(range(rows), range(columns)) % length]


@decomposition(ops.Rfft)
def rfft(node: Node[ops.Rfft], b: Builder) -> Value | None:
    """rfft(x) = complex(x @ cos, x @ -sin)"""
    axis, (x,) = node.op.axis, node.operands
    if (waves := _waves(x.shape[axis], x.shape[axis], node.result.shape[axis])) is None:
        return None
    return b.emit(ops.Complex(), _times(b, x, axis, waves.real), _times(b, x, axis, waves.imag))


@decomposition(ops.Irfft)
def irfft(node: Node[ops.Irfft], b: Builder) -> Value | None:
    """irfft(complex(a, b)) = (a @ cos - b @ sin) / n, where the bins that stand for two count twice"""
    axis, x = node.op.axis, node.operands[0]
    waves = _waves(node.result.shape[axis], x.shape[axis], node.result.shape[axis])
    if waves is None or (parts := complex_parts(b, x)) is None:
        return None
    length = waves.shape[1]
    waves[1 : (length + 1) // 2] *= 2
    return b.add(_times(b, parts[0], axis, waves.real / length), _times(b, parts[1], axis, waves.imag / length))


@decomposition(ops.Fft, ops.Ifft)
def fft(node: Node[ops.Fourier], b: Builder) -> Value | None:
    """fft(complex(a, b)) = complex(a @ cos + b @ sin, b @ cos - a @ sin)"""
    axis, (x,) = node.op.axis, node.operands
    waves = _waves(*[x.shape[axis]] * 3)
    if waves is None or (parts := complex_parts(b, x)) is None:
        return None
    if isinstance(node.op, ops.Ifft):
        waves = waves.conj() / len(waves)
    (ac, ad), (bc, bd) = ((_times(b, part, axis, waves.real), _times(b, part, axis, waves.imag)) for part in parts)
    return b.emit(ops.Complex(), b.sub(ac, bd), b.add(ad, bc))


@decomposition(ops.Real, ops.Imag, ops.Abs)
def complex_part(node: Node[Op], b: Builder) -> Value | None:
    """real(complex(a, b)) = a, imag(complex(a, b)) = b, abs(complex(a, b)) = sqrt(a * a + b * b)"""
    if (parts := complex_parts(b, node.operands[0])) is None:
        return None
    if isinstance(node.op, ops.Abs):
        return b.emit(ops.Sqrt(), b.add(*(b.mul(part, part) for part in parts)))
    return parts[isinstance(node.op, ops.Imag)]


@decomposition(
    ops.Reshaping, ops.Transpose, ops.Slice, ops.Gather, ops.Expand, ops.Tile, ops.Pad, ops.Neg, ops.ReduceSum
)
def complex_linear(node: Node[Op], b: Builder) -> Value | None:
    """f(complex(a, b)) = complex(f(a), f(b)), for a linear f"""
    x, *rest = node.operands
    if any(operand.dtype == x.dtype for operand in rest) or (parts := complex_parts(b, x)) is None:
        return None
    return b.emit(ops.Complex(), *(b.emit(node.op, part, *rest) for part in parts))


@decomposition(ops.Add, ops.Sub, ops.Concat, ops.Mul)
def complex_combination(node: Node[Op], b: Builder) -> Value | None:
    """complex(a, b) + complex(c, d) = complex(a + c, b + d), and the like"""
    pairs = [parts for operand in node.operands if (parts := complex_parts(b, operand))]
    if len(pairs) < len(node.operands):
        return None
    if isinstance(node.op, ops.Mul):
        (p, q), (r, s) = pairs
        return b.emit(ops.Complex(), b.sub(b.mul(p, r), b.mul(q, s)), b.add(b.mul(p, s), b.mul(q, r)))
    return b.emit(ops.Complex(), *(b.emit(node.op, *parts) for parts in zip(*pairs, strict=True)))


@decomposition(ops.Cast)
def complex_cast(node: Node[ops.Cast], b: Builder) -> Value | None:
    """cast(x) = complex(cast(x), 0) to a complex type, and cast(complex(a, b)) = cast(a) from one"""
    (x,), dtype = node.operands, node.op.dtype
    parts = complex_parts(b, x)
    if dtype.numpy.kind != "c":
        return None if parts is None or dtype == DType.BOOL else b.cast(parts[0], dtype)
    half = DType.FLOAT32 if dtype == DType.COMPLEX64 else DType.FLOAT64
    if x.dtype.numpy.kind != "c":
        return b.emit(ops.Complex(), b.cast(x, half), 0)
    return parts and b.emit(ops.Complex(), *(b.cast(part, half) for part in parts))
