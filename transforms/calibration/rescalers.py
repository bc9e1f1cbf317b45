"""Float multiplications at the edges of integer stretches, which let channels be equalised where no layer could.

A transformer needs them: a few of its channels are a hundred times the rest, between norms and residual sums.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from irc.ir import Builder, Module, Node, Op, Value, ops
from irc.transforms.calibration.channels import PINNED, ChannelMap, channel_axis, is_adjustable
from irc.transforms.calibration.selection import Selection
from irc.transforms.edit import replace_node


def add_rescalers(module: Module, selection: Selection, channels: ChannelMap) -> dict[Node[Op], int]:
    """Multiply by ones at each edge whose channels cannot change otherwise. Gives each new node's channel axis."""
    b, rescalers = Builder(module), dict[Node[Op], int]()

    def is_stuck(value: Value) -> bool:
        return value not in channels.tensors or bool((channels.tensors[value].numbers == PINNED).all())

    for node in selection.integer:
        for y in selection.results(node):
            readers = [user for user in y.users if user in selection.floats and y in user.operands]
            if readers and y in channels.tensors and is_stuck(y):
                axis = channels.tensors[y].axis
                rescalers[_interpose(b, y, axis, readers, readers[0].sources)] = axis
    for node in selection.floats:
        for x in filter(is_stuck, node.results):
            layers = [user for user in x.users if user in selection.integer and is_adjustable(user)]
            axes = {channel_axis(layer.op, x.rank) for layer in layers}
            if len(axes) == 1 and isinstance(x.shape[axis := axes.pop()], int):
                rescalers[_interpose(b, x, axis, layers, node.sources)] = axis
    return rescalers


def _interpose(b: Builder, value: Value, axis: int, readers: Sequence[Node[Op]], sources: tuple[str, ...]) -> Node[Op]:
    size = value.shape[axis]
    assert value.node and isinstance(size, int)
    with b.before(value.node), b.from_source(*sources):
        ones = b.const(np.ones((size, *[1] * (value.rank - 1 - axis)), np.float32))
        product = b.emit(ops.Mul(), value, ones)
    assert ones.node and product.node
    value.node.move_before(ones.node)
    for reader, index in list(value.uses):
        if reader in readers:
            reader.set_operand(index, product)
    return product.node


def remove_idle(rescalers: Iterable[Node[Op]]) -> list[Node[Op]]:
    """Erase those that still multiply by ones, and give the others."""
    working = []
    for node in rescalers:
        x, factors = node.operands
        if np.all(factors.const == 1):
            replace_node(node, [x])
        else:
            working.append(node)
    return working
