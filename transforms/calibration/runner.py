"""Runs a module many times, whole or node by node, and lets the caller compute nodes in its own way."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Protocol, TypeAlias, TypeVar

import numpy as np

from irc.ir import Array, Block, ExecutionError, Module, Node, Op, Value, ops
from irc.runtime.interpreter import Data, evaluate

T = TypeVar("T", covariant=True)

Compute: TypeAlias = Callable[[Node[Op], list[Data]], list[Data]]
"""The results of a node without regions, from its operands."""
Watch: TypeAlias = Callable[[Value, Data], None]
Step: TypeAlias = tuple[Node[Op], list[Value]]
"""A node, and the values of its block that nothing needs after it."""
Progress: TypeAlias = Callable[[str], None]


def compute(node: Node[Op], operands: list[Data]) -> list[Data]:
    try:
        return evaluate(node.op, operands)
    except (ArithmeticError, IndexError, NotImplementedError, ValueError) as error:
        raise ExecutionError(f"the model cannot run on the samples: {node}: {error}") from error


class Counted(Protocol[T]):
    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[T]: ...


def counted(items: Counted[T], activity: str, progress: Progress) -> Iterator[T]:
    for number, item in enumerate(items, 1):
        progress(f"{activity} {number} of {len(items)}")
        yield item


def in_kernel_order(op: Op, weights: Array) -> Array:
    """The same array, laid out so that the kernel need not copy it in each run."""
    if not isinstance(op, ops.Convolution) or op.layout == "channels_last":
        return weights
    window_first = (*range(2, weights.ndim), 1, 0)
    return np.ascontiguousarray(weights.transpose(window_first)).transpose(np.argsort(window_first))


class Runner:
    """Unlike the interpreter it checks no types, and prepares the weights once. The module must not change."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.constants: dict[Value, Data] = {}
        self._steps: dict[Block, list[Step]] = {}
        for node in module.walk():
            if isinstance(node.op, ops.Constant | ops.Dequantize) and all(x in self.constants for x in node.operands):
                (array,) = compute(node, [self.constants[x] for x in node.operands])
                reader = next((user for user, index in node.result.uses if index == 1), None)
                self.constants[node.result] = in_kernel_order(reader.op, array) if reader else array

    def steps(self, block: Block) -> list[Step]:
        """The nodes that have work to do."""
        if block not in self._steps:
            nodes = [node for node in block if not any(result in self.constants for result in node.results)]
            own = {*block.arguments, *(result for node in nodes for result in node.results)} - {*block.results}
            last_use = {value: node for node in nodes for value in (*node.reads(), *node.results) if value in own}
            finished: dict[Node[Op], list[Value]] = {node: [] for node in nodes}
            for value, node in last_use.items():
                finished[node].append(value)
            self._steps[block] = list(finished.items())
        return self._steps[block]

    def arguments(self, feeds: Mapping[str, Array]) -> list[Data]:
        given = {**self.module.defaults, **feeds}
        return [given[name] for name in self.module.input_names]

    def run(self, feeds: Mapping[str, Array], how: Compute = compute, watch: Watch | None = None) -> list[Data]:
        """The outputs, in order. `watch` sees each value but the constants."""
        return self._run_block(self.module.body, self.arguments(feeds), dict(self.constants), how, watch)

    def run_node(
        self, node: Node[Op], data: dict[Value, Data], how: Compute = compute, watch: Watch | None = None
    ) -> list[Data]:
        """`data` must hold the constants and all that the node reads."""
        operands = [data[value] for value in node.operands]
        if isinstance(node.op, ops.If):
            return self._run_block(node.regions[0 if operands[0] else 1], [], data, how, watch)
        if isinstance(node.op, ops.While):
            test, body = node.regions
            while self._run_block(test, operands, data, how, watch)[0]:
                operands = self._run_block(body, operands, data, how, watch)
            return operands
        return how(node, operands)

    def _run_block(
        self, block: Block, arguments: Sequence[Data], data: dict[Value, Data], how: Compute, watch: Watch | None
    ) -> list[Data]:
        _bind(block.arguments, arguments, data, watch)
        self.run_steps(self.steps(block), data, how, watch)
        return [data[value] for value in block.results]

    def run_steps(
        self, steps: Iterable[Step], data: dict[Value, Data], how: Compute = compute, watch: Watch | None = None
    ) -> None:
        for node, finished in steps:
            _bind(node.results, self.run_node(node, data, how, watch), data, watch)
            for value in finished:
                del data[value]


def _bind(values: Sequence[Value], results: Sequence[Data], data: dict[Value, Data], watch: Watch | None) -> None:
    for value, result in zip(values, results, strict=True):
        data[value] = result
        if watch:
            watch(value, result)
