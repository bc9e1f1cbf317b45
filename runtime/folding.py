"""Computes at compile time what does not depend on the inputs."""

from __future__ import annotations

import math

import numpy as np

from irc.ir import Array, Builder, Node, Op, TensorType, Trait, Value, ops
from irc.ir.constant import compact
from irc.runtime.interpreter import evaluate
from irc.runtime.registry import find_kernel

DEFAULT_BUDGET = 2**16
"""The bytes by which folding one node may exceed the operands that it replaces."""

# The transpose of a larger weight stays a node. Storing a smaller one twice costs little.
_TIED_BYTES = 2**22
_VIEWS = (ops.Transpose, ops.Squeeze, ops.Unsqueeze, ops.Identity)


def known_array(value: Value) -> Array | None:
    """The value's elements, if it is a constant or its symbolic contents are all numbers."""
    if (array := value.const) is not None:
        return array
    contents = value.contents
    if contents is not None and all(isinstance(element, int) for element in contents.flat):
        return contents.astype(value.dtype.numpy)
    return None


def fold(node: Node[Op], budget: int = DEFAULT_BUDGET) -> list[Array] | None:
    """The node's results, or None if they are unknown, would fail, or outgrow the operands by over `budget` bytes.

    The sizes are judged before anything is allocated.
    """
    known = known_array(node.results[0]) if len(node.results) == 1 else None
    if known is None and node.operands and known_array(node.operands[0]) is None:
        return None  # the usual case, so it is told first
    if node.regions or isinstance(node.op, ops.Constant) or Trait.EFFECT in node.op.traits:
        return None
    if known is not None:
        return [known]
    operands = [array for value in node.operands if (array := known_array(value)) is not None]
    if len(operands) < len(node.operands) or not find_kernel(node.op):
        return None
    if not isinstance(node.op, _VIEWS):
        distinct = dict(zip(node.operands, operands, strict=True)).values()
        allowance = budget + sum(compact(array).nbytes for array in distinct)
        if _result_bytes(node, operands) > allowance or any(array.nbytes > allowance for array in operands):
            return None
    try:
        with np.errstate(all="ignore"):
            return evaluate(node.op, operands)
    except (ArithmeticError, IndexError, ValueError):
        return None  # it may sit in a branch that never runs


def _result_bytes(node: Node[Op], operands: list[Array]) -> float:
    total: float = 0
    for result in node.results:
        if not isinstance(result.type, TensorType):
            return math.inf
        if (shape := result.static_shape) is not None:
            total += math.prod(shape) * result.dtype.numpy.itemsize
        elif isinstance(node.op, ops.NonZero):
            total += np.count_nonzero(compact(operands[0])) * operands[0].ndim * 8
        elif isinstance(node.op, ops.Range):
            start, stop, step = map(float, operands)
            total += abs((stop - start) / step) * result.dtype.numpy.itemsize if step else math.inf
        else:
            return math.inf
    return math.inf if math.isnan(total) else total


class FoldingBuilder(Builder):
    """A builder that replaces a node by constants where `fold` can.

    Frontends use it, since sources compute axes and sizes that the IR needs as numbers.
    """

    def insert(self, node: Node[Op]) -> list[Value]:
        results = super().insert(node)
        arrays = None if Trait.KEEP_UNFOLDED in node.op.traits else fold(node)
        # Weights may yet get another reader, as tied embeddings do, and would then be stored twice.
        if arrays is None or (isinstance(node.op, ops.Transpose) and compact(arrays[0]).nbytes > _TIED_BYTES):
            return results
        node.erase()
        return [self.const(array, result.dtype) for array, result in zip(arrays, results, strict=True)]
