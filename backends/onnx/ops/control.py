"""Control flow, and foreign ops."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from irc.backends.onnx import moves
from irc.backends.onnx.graph import EMITTERS, Call, Graph, Tensor
from irc.formats.onnx import DTYPE_CODES, SCHEMA
from irc.ir import Block, DType, Node, TensorType, Type, Value, ops

_BOOL, _INT64 = TensorType(DType.BOOL, ()), TensorType(DType.INT64, ())


def _branch(g: Graph, block: Block) -> Graph:
    branch = g.subgraph()
    branch.outputs = list(zip(branch.emit_block(block), (value.type for value in block.results), strict=True))
    return branch


@EMITTERS.register(ops.If)
def if_(g: Graph, node: Node[ops.If]) -> list[Tensor]:
    then, otherwise = (_branch(g, region) for region in node.regions)
    return g.add_all("If", len(node.results), *node.operands, then_branch=then, else_branch=otherwise)


@attrs.frozen
class _Counter:
    """State that runs from 0 up to `limit` in steps of 1. The loop also ends when `condition` is false."""

    index: int
    limit: Value
    condition: Value | None


def _counter(node: Node[ops.While]) -> _Counter | None:
    test, body = node.regions
    both = test.results[0].producer(ops.And)
    for bound, condition in [both.operands, both.operands[::-1]] if both else [(test.results[0], None)]:
        less = bound.producer(ops.Less)
        if not less or less.operands[0] not in test.arguments or not less.operands[0].dtype.is_integer:
            continue
        index, limit = test.arguments.index(less.operands[0]), less.operands[1]
        first, step = node.operands[index].const, body.results[index].producer(ops.Add)
        others = [value.const for value in step.operands if value is not body.arguments[index]] if step else []
        is_fixed = limit.const is not None or not (limit in test.arguments or (limit.node and limit.node.block is test))
        if is_fixed and first is not None and first == 0 and len(others) == 1 and others[0] == 1:
            return _Counter(index, limit, condition)
    return None


@EMITTERS.register(ops.While)
def while_(g: Graph, node: Node[ops.While]) -> list[Tensor]:
    """Loop tests after its body, so the test is written twice: before the loop, and at the end of the body."""
    (test, body), counter = node.regions, _counter(node)
    condition = counter.condition if counter else test.results[0]

    def goes_on(graph: Graph, state: Sequence[Tensor]) -> Tensor | None:
        graph.emit_block(test, state)
        return graph.tensor(condition) if condition else None

    first = [g.tensor(value) for value in node.operands]
    starts, trips = goes_on(g, first), moves.int64(g, counter.limit) if counter else None
    # The loop's own count serves for the counter, unless the counter's last value is wanted.
    counted = counter.index if counter and len(first) > 1 and not node.results[counter.index].uses else None
    carried = [index for index in range(len(first)) if index != counted]

    step = g.subgraph()
    count, running = step.add_input(_INT64), step.add_input(_BOOL)
    arguments = [
        step.add_input(value.type, value.name) if index != counted else _as(step, count, value.dtype)
        for index, value in enumerate(body.arguments)
    ]
    following = step.emit_block(body, arguments)
    types: list[Type] = [body.results[index].type for index in carried]
    step.outputs = [(goes_on(step, following) or running, _BOOL)]
    step.outputs += zip((following[index] for index in carried), types, strict=True)
    last = g.add_all("Loop", len(carried), trips, starts, *(first[index] for index in carried), body=step)
    results = dict(zip(carried, last, strict=True))
    return [results.get(index, Tensor()) for index in range(len(first))]


def _as(g: Graph, count: Tensor, dtype: DType) -> Tensor:
    return count if dtype == DType.INT64 else g.add("Cast", count, to=DTYPE_CODES[dtype])


@EMITTERS.register(ops.Guard, unless=lambda node: None if isinstance(node.result.type, TensorType) else "of a sequence")
def guard(g: Graph, node: Node[ops.Guard]) -> Tensor:
    """ONNX has no assertion, but an index out of range fails."""
    x, condition = node.operands
    index = g.add("Where", condition, g.const(0, DType.INT64), g.const(1, DType.INT64))
    return g.add("Gather", g.add("Unsqueeze", x, [0]), index, axis=0)


@EMITTERS.register(ops.Opaque, unless=lambda node: None if node.op.format == "onnx" else "")
def opaque(g: Graph, node: Node[ops.Opaque]) -> list[Tensor]:
    template = SCHEMA["NodeProto"].FromString(node.op.payload)
    operands = iter(node.operands)
    inputs = [g.tensor(next(operands)) if name else None for name in template.input]
    return g.append(Call(template.op_type, inputs, {}, domain=template.domain, template=template), len(node.results))
