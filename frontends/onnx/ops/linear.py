"""Matrix products and determinants."""

from __future__ import annotations

from irc.frontends.onnx.lowering import LOWERINGS, SourceNode
from irc.frontends.onnx.ops.common import at_least_float32
from irc.ir import Builder, Value, checks, ops
from irc.ir.compositions import affine, contract, transpose_matrices


def as_matrices(b: Builder, x: Value, y: Value) -> tuple[Value, Value, list[int]]:
    """The operands with vectors made matrices, and the axes of the product that this adds."""
    rank = max(x.rank, y.rank, 2)
    added = [rank - 2] * (x.rank == 1) + [rank - 1] * (y.rank == 1)
    return b.unsqueeze(x, [0] * (x.rank == 1)), b.unsqueeze(y, [1] * (y.rank == 1)), added


def _product(b: Builder, x: Value, y: Value) -> Value:
    """NumPy's `x @ y`, which also takes vectors."""
    x, y, added = as_matrices(b, x, y)
    return b.squeeze(b.emit(ops.MatMul(), x, y), added)


@LOWERINGS.register("MatMul")
def matmul(b: Builder, node: SourceNode) -> Value:
    return _product(b, *node.operands)


@LOWERINGS.register("Gemm")
def gemm(b: Builder, node: SourceNode) -> Value:
    def factor(index: int, flag: str) -> Value:
        x = node.input(index)
        if index == 1 or node.opset < 29:
            checks.check_rank(x, 2, "each factor")
        return transpose_matrices(b, x) if node.get(flag) and x.rank > 1 else x

    alpha, beta, bias = node.get("alpha", 1), node.get("beta", 1), node.optional(2)

    def scaled(x: Value, weight: float) -> Value:
        x = at_least_float32(b, x) if x.dtype.is_integer and (alpha % 1 or beta % 1) else x
        return affine(b, x, weight)

    result = scaled(_product(b, factor(0, "transA"), factor(1, "transB")), alpha)
    if bias and beta:
        checks.check_broadcasts_to(bias, result.shape, "the bias")
        result = b.add(result, scaled(bias, beta))
    return b.cast(result, node.input().dtype)


@LOWERINGS.register("Einsum")
def einsum(b: Builder, node: SourceNode) -> Value:
    return contract(b, node["equation"], node.operands)


@LOWERINGS.register("Det")
def det(b: Builder, node: SourceNode) -> Value:
    return b.emit(ops.Det(), node.input())
