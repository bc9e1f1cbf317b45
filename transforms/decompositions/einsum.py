"""Einstein summation as matrix products."""

from __future__ import annotations

import attrs

from irc.ir import Builder, Node, Value, ops
from irc.ir.sizes import size_of
from irc.transforms.decompositions.registry import decomposition


@attrs.frozen
class _Term:
    value: Value
    labels: str

    def axes(self, labels: str) -> list[int]:
        return [self.labels.index(label) for label in labels]

    def among(self, labels: str) -> str:
        return "".join(label for label in self.labels if label in labels)

    def without(self, labels: str) -> str:
        return "".join(label for label in self.labels if label not in labels)


def _diagonal(b: Builder, term: _Term) -> _Term:
    """The term with each label once: a repeated one becomes every `size + 1`-th element of the square."""
    while repeated := next((label for label in term.labels if term.labels.count(label) > 1), ""):
        pair = [term.labels.index(repeated), term.labels.rindex(repeated)]
        others = [axis for axis in range(len(term.labels)) if axis not in pair]
        x = term.value
        flat = b.reshape(b.transpose(x, others + pair), [*(b.size(x, axis) for axis in others), size_of(b, x, *pair)])
        size = size_of(b, x, pair[0])
        diagonal = b.emit(ops.Gather(len(others)), flat, b.mul(b.emit(ops.Range(), 0, size, 1), b.add(size, 1)))
        term = _Term(diagonal, "".join(term.labels[axis] for axis in others) + repeated)
    return term


def _summed_to(b: Builder, term: _Term, needed: str) -> _Term:
    axes = tuple(term.axes(term.without(needed)))
    return _Term(b.emit(ops.ReduceSum(axes), term.value), term.among(needed)) if axes else term


def _matrices(b: Builder, term: _Term, batch: str, rows: str, columns: str) -> Value:
    x = term.value
    ordered = b.transpose(x, term.axes(batch + rows + columns))
    if len(rows) == len(columns) == 1:
        return ordered
    sizes = [b.size(x, axis) for axis in term.axes(batch)]
    return b.reshape(ordered, [*sizes, size_of(b, x, *term.axes(rows)), size_of(b, x, *term.axes(columns))])


def _stretched(b: Builder, term: _Term, other: _Term, labels: str) -> _Term:
    """A matrix product does not broadcast the axes that it sums over."""
    pairs = dict(zip(term.axes(labels), other.axes(labels), strict=True))
    x, y = term.value, other.value
    sizes = [
        b.size(y, pairs[axis]) if axis in pairs and _may_stretch(x, axis, y, pairs[axis]) else 1
        for axis in range(x.rank)
    ]
    return term if set(sizes) <= {1} else _Term(b.expand(x, sizes), term.labels)


def _may_stretch(x: Value, axis: int, y: Value, other_axis: int) -> bool:
    size = x.shape[axis]
    return size != y.shape[other_axis] and (size == 1 or not isinstance(size, int))


def _product(b: Builder, left: _Term, right: _Term, needed: str) -> _Term:
    left, right = _summed_to(b, left, needed + right.labels), _summed_to(b, right, needed + left.labels)
    batch, inner = left.among(right.among(needed)), left.without(needed)
    rows, columns = left.without(right.labels), right.without(left.labels)
    left, right = _stretched(b, left, right, inner), _stretched(b, right, left, inner)
    product = b.emit(ops.MatMul(), _matrices(b, left, batch, rows, inner), _matrices(b, right, batch, inner, columns))
    if not len(rows) == len(columns) == 1:
        sizes = [b.size(product, axis) for axis in range(len(batch))]
        sizes += [b.size(left.value, axis) for axis in left.axes(rows)]
        product = b.reshape(product, sizes + [b.size(right.value, axis) for axis in right.axes(columns)])
    return _Term(product, batch + rows + columns)


@decomposition(ops.Einsum)
def einsum(node: Node[ops.Einsum], b: Builder) -> Value:
    """einsum("bij,bjk->bki", x, y) = transpose(matmul(x, y)), pair by pair from the left"""
    inputs, output = node.op.equation.split("->")
    result, *rest = (_diagonal(b, _Term(*pair)) for pair in zip(node.operands, inputs.split(","), strict=True))
    for index, term in enumerate(rest, 1):
        result = _product(b, result, term, output + "".join(later.labels for later in rest[index:]))
    result = _summed_to(b, result, output)
    return b.transpose(result.value, result.axes(output))
