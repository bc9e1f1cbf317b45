"""Checks every rule of the IR, in time linear in the module."""

from __future__ import annotations

from collections import Counter

from irc.ir import types
from irc.ir.errors import InferenceError, VerificationError
from irc.ir.graph import Block, Module, Node, Value
from irc.ir.op import Op
from irc.ir.types import DType, TensorType


def verify(module: Module) -> None:
    """Raise a `VerificationError` that names the first offending op and the rule it breaks."""
    _verify_signature(module)
    verify_state(module)
    _verify_block(module.body, set())


def verify_state(module: Module) -> None:
    """Each state's output must be able to feed its input."""
    inputs, outputs, feeds = module.inputs, module.outputs, Counter(module.state.values())
    for name, output in module.state.items():
        if name not in inputs or output not in outputs or feeds[output] > 1:
            raise VerificationError(f"{output!r} and {name!r} must be an output and an input that form no other pair")
        taken, given = inputs[name].type, outputs[output].type
        if not isinstance(taken, TensorType) or not types.compatible(
            types.without_symbols(taken), types.without_symbols(given)
        ):
            raise VerificationError(f"a state is a tensor of one type, but {output!r} is {given}, {name!r} {taken}")


def _verify_signature(module: Module) -> None:
    sides = ("input", module.input_names, module.body.arguments), ("output", module.output_names, module.body.results)
    for side, names, values in sides:
        if len(names) != len(values):
            raise VerificationError(f"the signature names {len(names)} {side}s, but the graph has {len(values)}")
        for name, count in Counter(names).items():
            if count > 1:
                raise VerificationError(f"{side} names must be distinct, but {name!r} appears {count} times")
    inputs = module.inputs
    for name, array in module.defaults.items():
        if name not in inputs:
            raise VerificationError(f"{name!r} has a default but is not an input")
        declared = inputs[name].type
        held = TensorType(DType.of(declared.dtype.numpy), declared.shape or ())
        if not types.compatible(held, TensorType(DType.of(array.dtype), array.shape)):
            raise VerificationError(f"the default of input {name!r} does not have its type, {declared}")


def _verify_block(block: Block, visible: set[Value]) -> None:
    defined = list(block.arguments)
    visible.update(defined)
    for node in block:
        _verify_operands(node, visible)
        for region in node.regions:
            if region.owner is not node:
                raise VerificationError(f"{node}: a region belongs to exactly one node")
            _verify_block(region, visible)
        _verify_types(node)
        visible.update(node.results)
        defined += node.results
    _verify_operands(block.terminator, visible)
    for value in defined:
        _verify_value(value)
    visible.difference_update(defined)


def _verify_operands(node: Node[Op], visible: set[Value]) -> None:
    for index, operand in enumerate(node.operands):
        if operand not in visible:
            rule = "must be defined earlier, in this region or one around it"
            raise VerificationError(f"{node}: operand {index} ({operand}) {rule}")
        if (node, index) not in operand.uses:
            raise VerificationError(f"{node}: operand {index} lacks this use; edit operands with set_operand")


def _verify_types(node: Node[Op]) -> None:
    try:
        inferred = node.op.result_types(node.operands, node.regions)
    except InferenceError as error:
        raise VerificationError(f"{node}: {error}") from None
    if len(inferred) != len(node.results):
        raise VerificationError(f"{node}: has {len(node.results)} results, but the op gives {len(inferred)}")
    for index, (result, type_) in enumerate(zip(node.results, inferred, strict=True)):
        if not types.compatible(result.type, type_):
            raise VerificationError(f"{node}: result {index} is declared {result.type}, but the op gives {type_}")


def _verify_value(value: Value) -> None:
    owner = value.node or "a block argument"
    for size in value.type.shape if isinstance(value.type, TensorType) else ():
        if size is None or (isinstance(size, int) and size < 0):
            raise VerificationError(f"{owner}: each size must be a natural number or symbolic, got {value.type}")
    for user, index in value.uses:
        if user.block is None or index >= len(user.operands) or user.operands[index] is not value:
            raise VerificationError(f"{owner}: its use-list holds {user}, which does not read it or was never inserted")
