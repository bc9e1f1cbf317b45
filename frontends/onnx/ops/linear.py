"""Matrix products."""

from __future__ import annotations

import string

from irc.frontends.onnx.lowering import LOWERINGS, SourceNode
from irc.frontends.onnx.ops._common import at_least_float32, move_axis
from irc.ir import Builder, Value, checks, ops


def _product(b: Builder, x: Value, y: Value) -> Value:
    """NumPy's `x @ y`, which also takes vectors."""
    product = b.emit(ops.MatMul(), b.unsqueeze(x, [0] * (x.rank == 1)), b.unsqueeze(y, [1] * (y.rank == 1)))
    return b.squeeze(product, [product.rank - 2] * (x.rank == 1) + [product.rank - 1] * (y.rank == 1))


@LOWERINGS.register("MatMul")
def matmul(b: Builder, node: SourceNode) -> Value:
    return _product(b, *node.operands)


@LOWERINGS.register("Gemm")
def gemm(b: Builder, node: SourceNode) -> Value:
    def factor(index: int, flag: str) -> Value:
        x = node.input(index)
        if index == 1 or node.opset < 29:
            checks.check_rank(x, 2, "each factor")
        return move_axis(b, x, x.rank - 1, x.rank - 2) if node.get(flag) and x.rank > 1 else x

    alpha, beta, bias = node.get("alpha", 1), node.get("beta", 1), node.optional(2)

    def scaled(x: Value, weight: float) -> Value:
        x = at_least_float32(b, x) if x.dtype.is_integer and (alpha % 1 or beta % 1) else x
        return x if weight == 1 else b.mul(x, weight)

    result = scaled(_product(b, factor(0, "transA"), factor(1, "transB")), alpha)
    if bias and beta:
        checks.check_broadcasts_to(bias, result.shape, "the bias")
        result = b.add(result, scaled(bias, beta))
    return b.cast(result, node.input().dtype)


@LOWERINGS.register("Einsum")
def einsum(b: Builder, node: SourceNode) -> Value:
    equation = node["equation"].replace(" ", "")
    left, arrow, output = equation.partition("->")
    terms = left.split(",")
    checks.require(len(terms) == len(node.inputs), "the equation needs one term per input")
    if not arrow:
        output = "..." + "".join(sorted(label for label in left if label.isalpha() and left.count(label) == 1))
    hidden = [x.rank - len(term) + 3 if "..." in term else 0 for term, x in zip(terms, node.operands, strict=True)]
    spare = "".join(label for label in string.ascii_letters if label not in equation)[: max(hidden)]
    spelled = [term.replace("...", spare[len(spare) - count :]) for term, count in zip(terms, hidden, strict=True)]
    return b.emit(ops.Einsum(f"{','.join(spelled)}->{output.replace('...', spare)}"), *node.operands)
