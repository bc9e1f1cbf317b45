"""If, Loop and Scan."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from irc.frontends.lowering import Unsupported, normalise_axis
from irc.frontends.onnx.lowering import Fork, SourceNode
from irc.frontends.onnx.ops.common import moves_data, scalar
from irc.ir import Builder, DType, InferenceError, ModelError, Node, Op, SequenceType, Value, checks, dims, ops
from irc.ir.compositions import filled, flipped, move_axis
from irc.ir.sizes import size_of, sizes_of
from irc.runtime.folding import known_array


@moves_data("If")
def if_(b: Builder, node: SourceNode) -> Sequence[Value]:
    condition, then, otherwise = scalar(b, node.input()), node["then_branch"], node["else_branch"]
    checks.common_dtype(condition, kinds=checks.BOOL)
    if (known := known_array(condition)) is not None:
        return list(then() if known else otherwise())
    try:
        return b.if_(condition, then, otherwise)
    except (InferenceError, ModelError) as error:
        raise Fork(condition, then, otherwise) from error


@moves_data("Loop")
def loop(b: Builder, node: SourceNode) -> list[Value]:
    limit, condition = (value and scalar(b, value) for value in (node.optional(0), node.optional(1)))
    state, body = [node.input(index) for index in range(2, len(node.inputs))], node["body"]

    def step(index: Value, proceed: Value, *carried: Value) -> list[Value]:
        counters = [
            b.reshape(x, [1] * (rank or 0)) for x, rank in zip((index, proceed), body.input_ranks, strict=False)
        ]
        proceed, *results = body(*counters, *carried)
        return [scalar(b, proceed), *results]

    return _iterate(b, limit, condition or b.const(True), state, step)


@moves_data("Scan")
def scan(b: Builder, node: SourceNode) -> list[Value]:
    if node.opset >= 9:
        return _scan(b, node, node.operands, node.get("scan_input_directions"))
    if node.optional(0):
        raise Unsupported("sequence_lens of opset 8")
    # Opset 8 scans each entry of a leading batch axis on its own.
    batched = [node.input(index) for index in range(1, len(node.inputs))]

    def entry(index: Value, proceed: Value) -> list[Value]:
        return [proceed, *_scan(b, node, [b.emit(ops.Gather(), x, index) for x in batched], node.get("directions"))]

    return _iterate(b, size_of(b, batched[0], 0), b.const(True), [], entry)


def _scan(b: Builder, node: SourceNode, operands: list[Value], backward: Sequence[int] | None) -> list[Value]:
    count = node["num_scan_inputs"]
    checks.require(0 < count <= len(operands), f"num_scan_inputs must be from 1 to {len(operands)}")
    state, scanned = operands[:-count], []
    for x, axis, reverse in zip(
        operands[-count:], node.get("scan_input_axes") or [0] * count, backward or [0] * count, strict=True
    ):
        scanned.append(_reversed_if(b, reverse, move_axis(b, x, normalise_axis(axis, x.rank), 0)))

    def step(index: Value, proceed: Value, *carried: Value) -> list[Value]:
        return [proceed, *node["body"](*carried, *(b.emit(ops.Gather(), x, index) for x in scanned))]

    results = _iterate(b, size_of(b, scanned[0], 0), b.const(True), state, step)
    stacks, zeros = results[len(state) :], [0] * (len(results) - len(state))
    layouts = zip(
        stacks, node.get("scan_output_axes") or zeros, node.get("scan_output_directions") or zeros, strict=True
    )
    return results[: len(state)] + [
        move_axis(b, _reversed_if(b, reverse, x), 0, normalise_axis(axis, x.rank)) for x, axis, reverse in layouts
    ]


def _reversed_if(b: Builder, reverse: int, x: Value) -> Value:
    return flipped(b, x, 0) if reverse else x


def _iterate(
    b: Builder, limit: Value | None, condition: Value, state: Sequence[Value], step: Callable[..., list[Value]]
) -> list[Value]:
    """The last state, then the stacked extras, where `step(index, true, *state)` gives `[proceed, *state, *extras]`."""
    extras: list[Value] = []
    always_proceeds = False

    def test(index: Value, proceed: Value, *_: Value) -> Value:
        return proceed if limit is None else b.emit(ops.And(), proceed, b.emit(ops.Less(), index, limit))

    def body(index: Value, _: Value, *carried: Value) -> list[Value]:
        nonlocal always_proceeds
        proceed, *results = step(index, b.const(True), *carried)
        always_proceeds = bool(known_array(proceed))
        extras[:] = results[len(state) :]
        return [b.add(index, 1), proceed, *results[: len(state)]]

    count, _, *results = b.while_([b.const(0, DType.INT64), condition, *state], test, body)
    assert count.node  # no builder folds a loop
    sequences = _collect(b, count.node, extras)
    if limit and always_proceeds and known_array(condition):
        count = b.emit(ops.Max(), limit, 0)
    return results + [_stack(b, sequence, count) for sequence in sequences]


def _collect(b: Builder, loop: Node[Op], elements: Sequence[Value]) -> list[Value]:
    """Give a finished loop more state: for each of these values of its body, the sequence of all that it takes.

    Their types are known only once the body is built, and building it again would double the work at each level.
    """
    if not elements:
        return []
    test, body = loop.regions
    outer_symbols = {name for value in loop.reads() for name in _symbols_in(value)}
    sequences = []
    for element in elements:
        sizes = [size if dims.symbols(size) <= outer_symbols else None for size in element.shape]
        type_ = SequenceType(element.dtype, sizes)
        with b.before(loop):
            loop.set_operands([*loop.operands, b.emit(ops.SequenceEmpty(element.dtype))])
        test.arguments.append(Value(type_))
        body.arguments.append(Value(type_))
        with b.inside(body):
            body.results = [*body.results, b.emit(ops.SequenceInsert(), body.arguments[-1], element)]
        sequences.append(Value(type_, loop))
    loop.results += tuple(sequences)
    return sequences


def _symbols_in(value: Value) -> set[str]:
    contents = () if value.contents is None else value.contents.flat
    return {name for size in (*(value.type.shape or ()), *contents) for name in dims.symbols(size)}


def _stack(b: Builder, sequence: Value, count: Value) -> Value:
    """The `count` elements along a new first axis. There may be none."""
    sizes = sequence.type.shape or ()

    def stacked() -> list[Value]:
        return [b.emit(ops.SequenceConcat(0, stack=True), sequence)]

    def nothing() -> list[Value]:
        return [filled(b, [0, *(size if isinstance(size, int) else 0 for size in sizes)], 0, sequence.dtype)]

    (result,) = stacked() if known_array(count) else b.if_(b.emit(ops.Greater(), count, 0), stacked, nothing)
    return b.reshape(result, [count, *sizes_of(b, result, 1)])
