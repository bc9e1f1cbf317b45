"""Matrix products."""

from __future__ import annotations

import math

import numpy as np

from irc.ir import ops
from irc.runtime.reference.common import Array, activate, deliver, widen
from irc.runtime.reference.summation import accurate_sum
from irc.runtime.registry import kernel


def magnitude(x: Array) -> int:
    return max(-int(x.min(initial=0)), int(x.max(initial=0)))


@kernel(ops.MatMul)
def matmul(a: Array, b: Array, out: Array | None = None) -> Array:
    if a.dtype.kind in "iu":
        # NumPy's integer product is a hundred times slower than the BLAS, and floats are exact this far.
        reach = magnitude(a) * magnitude(b) * a.shape[-1]
        if reach < 2**53:
            exact = np.float32 if reach < 2**24 else np.float64
            return deliver(matmul(a.astype(exact), b.astype(exact)).astype(np.int64).astype(a.dtype), out)
    elif a.dtype == np.float16:
        return deliver(matmul(widen(a), widen(b)).astype(a.dtype), out)
    if b.ndim == 2 and a.ndim > 2 and (out is None or out.flags.c_contiguous):
        # One large product, where NumPy would loop over the leading axes.
        rows = math.prod(a.shape[:-1])
        flat = None if out is None else out.reshape(rows, b.shape[1])
        return np.matmul(a.reshape(rows, a.shape[-1]), b, out=flat).reshape(*a.shape[:-1], b.shape[1])
    return np.matmul(a, b, out=out)


@kernel(ops.Dense)
def dense(
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    activation: str,
    precision: str = "full",
    out: Array | None = None,
) -> Array:
    result = matmul(x, weights, out)
    if bias is not None:
        result += bias
    return activate(result, activation)


@kernel(ops.Einsum)
def einsum(*operands: Array, equation: str) -> Array:
    terms, result = equation.split("->")
    subscripts, factors = terms.split(","), list(operands)
    for index, labels in enumerate(subscripts):
        # NumPy would add term by term along the axes that no other operand has.
        lone = [label for label in labels if equation.count(label) == 1]
        if lone and factors[index].dtype.kind in "fc":
            factors[index] = accurate_sum(factors[index], tuple(map(labels.index, lone)), keepdims=False)
            subscripts[index] = "".join(label for label in labels if label not in lone)
    product = np.einsum(f"{','.join(subscripts)}->{result}", *map(widen, factors), optimize=True)
    return product.astype(operands[0].dtype, copy=False)
