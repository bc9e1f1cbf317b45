"""Runs any module, node by node."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from irc.ir import Array, Block, ExecutionError, Module, Node, Op, TensorType, Type, Value, dims, ops
from irc.ir.constant import is_huge_broadcast
from irc.runtime.reference.signature import check_sequence, check_tensor, complete_inputs
from irc.runtime.registry import find_kernel

Data: TypeAlias = Any
"""An array, or for a sequence a list of arrays."""
Observer: TypeAlias = Callable[[Node[Op], Sequence[Data]], None]


def run(module: Module, inputs: Mapping[str, Data], observe: Observer | None = None) -> dict[str, Data]:
    """The outputs by name. `observe` is called with each node and its results as they are computed.

    Every result is checked against its value's type, so a wrong inference rule shows as an `ExecutionError`.
    """
    interpreter = _Interpreter(observe)
    try:
        given = complete_inputs(inputs, module.inputs, module.defaults)
        arguments = [interpreter.accept(name, given[name], value.type) for name, value in module.inputs.items()]
    except (TypeError, ValueError) as error:
        raise ExecutionError(str(error)) from None
    with np.errstate(all="ignore"):
        results = interpreter.run_block(module.body, arguments)
    copies = ([np.array(item) for item in data] if isinstance(data, list) else np.array(data) for data in results)
    return dict(zip(module.output_names, copies, strict=True))


def evaluate(op: Op, operands: Sequence[Data]) -> list[Data]:
    """The results of one op without regions. A kernel's own exceptions pass through."""
    if isinstance(op, ops.Constant):
        # The order of a sum follows the strides, which are no part of a module's meaning.
        return [op.value if is_huge_broadcast(op.value) else np.asarray(op.value, order="C")]
    kernel = find_kernel(op)
    if kernel is None:
        raise NotImplementedError(f"{op.op if isinstance(op, ops.Opaque) else op.name} has no kernel")
    results = kernel(*operands, **op.attributes())
    return [
        data if isinstance(data, list) else np.asarray(data)
        for data in (results if isinstance(results, tuple) else (results,))
    ]


def declared_shape(type_: Type) -> tuple[int | str | None, ...] | None:
    """A shape as the input checks take it: ints, names of symbols, and None for anything else."""
    if type_.shape is None:
        return None
    return tuple(size if isinstance(size, int) else dims.symbol_name(size) for size in type_.shape)


@attrs.define
class _Interpreter:
    observe: Observer | None
    data: dict[Value, Data] = attrs.Factory(dict)
    sizes: dict[str, int] = attrs.Factory(dict)

    def accept(self, name: str, given: Data, type_: Type) -> Data:
        dtype, shape = type_.dtype.numpy, declared_shape(type_)
        if isinstance(type_, TensorType):
            return check_tensor(name, given, dtype, shape or (), self.sizes)
        return check_sequence(name, given, dtype, shape, self.sizes)

    def run_block(self, block: Block, arguments: Sequence[Data]) -> list[Data]:
        outer_sizes = len(self.sizes)
        self.bind(block.arguments, arguments)
        last_reader = {value: node for node in (*block, block.terminator) for value in node.reads()}
        for node in block:
            results = self.run_node(node)
            self.bind(node.results, results)
            if self.observe:
                self.observe(node, results)
            for value in node.reads():
                if last_reader[value] is node and value.node and value.node.block is block:
                    self.data.pop(value, None)
        # Symbols that a region binds may take other values in its next run.
        while len(self.sizes) > outer_sizes:
            self.sizes.popitem()
        return [self.data[value] for value in block.results]

    def run_node(self, node: Node[Op]) -> list[Data]:
        operands = [self.data[value] for value in node.operands]
        if isinstance(node.op, ops.If):
            return self.run_block(node.regions[0 if operands[0] else 1], [])
        if isinstance(node.op, ops.While):
            test, body = node.regions
            while self.run_block(test, operands)[0]:
                operands = self.run_block(body, operands)
            return operands
        try:
            return evaluate(node.op, operands)
        except (ArithmeticError, IndexError, MemoryError, NotImplementedError, ValueError) as error:
            raise ExecutionError(f"{node}: {error}") from error

    def bind(self, values: Sequence[Value], results: Sequence[Data]) -> None:
        for value, data in zip(values, results, strict=True):
            if isinstance(value.type, TensorType) and not self.has_type(data, value):
                found = f"{data.dtype}{list(data.shape)}"
                raise ExecutionError(f"{value.node or 'an argument'}: computed {found} where the IR says {value.type}")
            self.data[value] = data

    def has_type(self, array: Array, value: Value) -> bool:
        if array.dtype != value.dtype.numpy or array.ndim != value.rank:
            return False
        for size, actual in zip(value.shape, array.shape, strict=True):
            if name := dims.symbol_name(size):
                self.sizes.setdefault(name, actual)
            expected = size if isinstance(size, int) else dims.substitute(size, self.sizes)
            if isinstance(expected, int) and expected != actual:
                return False
        return True
