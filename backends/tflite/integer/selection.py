"""Chooses the groups that run on integers, and a kernel and a dtype for each."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence

import attrs

from irc.backends.float_nodes import NO_INTEGER_FORM, NOT_QUANTIZED, computes_with_floats
from irc.backends.tflite import blocks
from irc.backends.tflite.encoding import converted_qvalues, is_encodable
from irc.backends.tflite.integer.table import KERNELS, Call, Kernel
from irc.backends.tflite.model import Model, Subgraph
from irc.ir import DType, Module, Node, Op, Value, ops
from irc.transforms.match import uniform_value
from irc.transforms.passes.complete_groups import moved_operands
from irc.transforms.quantized import Group, covering_group, is_layer, match_group


@attrs.frozen
class Choice:
    """A group, its kernel, and the dtypes in which that can run it."""

    group: Group
    kernel: Kernel
    dtypes: Sequence[DType]

    def write(self, preferred: DType, g: Subgraph) -> Value:
        return self.kernel.emit(Call(g, self.group, preferred if preferred in self.dtypes else self.dtypes[0]))


def _kernels(node: Node[Op]) -> Iterator[Kernel]:
    """Those that take the node, the ones of its own op before those of its family."""
    if any(0 in (value.type.shape or ()) for value in node.operands if value.dtype.is_float):
        return iter(())
    return (kernel for family in type(node.op).__mro__ for kernel in KERNELS.get(family, ()) if kernel.takes(node))


def _choose(group: Group | None) -> Choice | None:
    if group is None:
        return None
    node = group.node
    has_weights = is_layer(node.op) or (isinstance(node.op, ops.MatMul) and group.inputs[1].const is not None)
    activations = group.inputs[:1] if has_weights else group.inputs
    # A region is passed the floats that it reads from outside, not their quantised values.
    sources = (x.producer(ops.Dequantize) for x in node.operands)
    is_local = all(not x or x.block is node.block or x.operands[0].const is not None for x in sources)
    if not is_local or not all(map(is_encodable, (*activations, group.result))):
        return None
    choices = (Choice(group, kernel, kernel.dtypes(group)) for kernel in _kernels(node))
    return next((choice for choice in choices if choice.dtypes), None)


def _starts_norm(node: Node[Op]) -> bool:
    """Whether it makes the squares that a norm sums. In 8 bits, all but the largest of them would be 0."""
    if not isinstance(node.op, ops.Mul | ops.Pow):
        return False
    x, y = node.operands
    is_square = x is y if isinstance(node.op, ops.Mul) else uniform_value(y) == 2
    return is_square and all(isinstance(user.op, ops.ReduceMean | ops.ReduceSum) for user in node.result.users)


def has_integer_form(node: Node[Op]) -> bool:
    if not node.results or node.results[0].dtype != DType.FLOAT32 or _starts_norm(node):
        return False
    return bool(moved_operands(node)) or any(_kernels(node))


def is_covered(node: Node[Op]) -> bool:
    """Whether an integer kernel does the node's work."""
    return _choose(covering_group(node)) is not None


def choose_kernels(module: Module) -> list[Choice]:
    choices: list[Choice] = []
    covered: set[Node[Op]] = set()
    for node in module.walk():
        if node not in covered and (choice := _choose(match_group(node))):
            choices.append(choice)
            covered.update(choice.group.nodes)
    return choices


def float_nodes(module: Module) -> dict[Node[Op], str]:
    if all(_is_stored(tensor.qvalues) for tensor in filter(None, map(converted_qvalues, module.walk()))):
        return {}
    covered = {node for choice in choose_kernels(module) for node in choice.group.nodes}
    others = (node for node in module.walk() if node not in covered and not blocks.is_absorbed(node))
    return {node: _obstacle(node) for node in others if computes_with_floats(node)}


def _is_stored(qvalues: Value) -> bool:
    """Whether they are weights, or rows of a table. A model with no other quantised values is only compressed."""
    lookup = qvalues.producer(ops.Gather)
    return (lookup.operands[0] if lookup else qvalues).const is not None


def _obstacle(node: Node[Op]) -> str:
    if not has_integer_form(node):
        return NO_INTEGER_FORM
    if match_group(node):
        return "TFLite's integer kernel cannot take its scales and zero points"
    return NOT_QUANTIZED


def model_for(module: Module) -> Model:
    """Activations are int8, which all runtimes have, unless the model has weights that only the uint8 kernels take."""
    choices = choose_kernels(module)
    dtype = DType.INT8 if all(DType.INT8 in choice.dtypes for choice in choices) else DType.UINT8
    writers: dict[Node[Op], Callable[[Subgraph], Value] | None] = {}
    for choice in choices:
        writers.update(dict.fromkeys(choice.group.nodes))
        writers[choice.group.nodes[-1]] = functools.partial(choice.write, dtype)
    return Model(writers, dtype)
