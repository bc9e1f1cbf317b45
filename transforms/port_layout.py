"""`--layout`: moves the channel axis of inputs and outputs, by transposes that the optimiser then cancels."""

from __future__ import annotations

import collections
import json
import warnings
from collections.abc import Iterator, Mapping
from typing import TypeAlias

import attrs

from irc.ir import Builder, Module, Node, Op, OptionError, TensorType, Value, ops
from irc.ir.errors import CompileWarning, suggest
from irc.ir.op import Perm
from irc.transforms.permute import compose, data_operands

_Axes: TypeAlias = tuple[int | None, ...]
"""For each axis of a value, the axis of the input or output that it is, if any."""

_LAYOUTS = ("nhwc", "nchw")
_METADATA_PREFIX = "source_axes."


@attrs.frozen
class PortOrders:
    """By name, for the inputs and outputs that changed: axis `i` was axis `perm[i]`."""

    inputs: Mapping[str, Perm] = attrs.Factory(dict)
    outputs: Mapping[str, Perm] = attrs.Factory(dict)


def set_port_layouts(module: Module, layouts: Mapping[str, str]) -> PortOrders:
    """Edit the module in place. A name that an input and an output share means both."""
    if not isinstance(layouts, Mapping):
        raise OptionError("layout takes the names of inputs and outputs with 'nhwc' or 'nchw', as in {'x': 'nhwc'}")
    inputs: dict[str, Perm] = {}
    outputs: dict[str, Perm] = {}
    for name, given in layouts.items():
        layout, ports = str(given).lower(), [*module.input_names, *module.output_names]
        if name not in ports:
            hint = suggest(str(name), ports) or f"; it has {ports}"
            raise OptionError(f"--layout names {name!r}, but the model has no such input or output{hint}")
        if layout not in _LAYOUTS:
            raise OptionError(f"the layout of {name!r} must be nhwc or nchw, not {given!r}")
        if name in (*module.state, *module.state.values()):
            raise OptionError(f"{name!r} is state, which stays inside the model, so it takes no --layout")
        if name in module.inputs and (perm := _order(name, module.inputs[name], layout, is_input=True)):
            inputs[name] = perm
        if name in module.outputs and (perm := _order(name, module.outputs[name], layout, is_input=False)):
            outputs[name] = perm
    for name, perm in inputs.items():
        _transpose_input(module, name, perm)
    for name, perm in outputs.items():
        index = module.output_names.index(name)
        module.body.terminator.set_operand(index, Builder(module).transpose(module.body.results[index], perm))
    for name, perm in (inputs | outputs).items():
        earlier = source_axes(module, name) or tuple(range(len(perm)))
        module.metadata[_METADATA_PREFIX + name] = json.dumps(compose(earlier, perm))
    return PortOrders(inputs, outputs)


def source_axes(module: Module, name: str) -> Perm | None:
    """The order of a port's axes, if it is not the one that the rest of the module's metadata describes."""
    port = module.inputs.get(name) or module.outputs[name]
    rank = len(port.type.shape or ())
    orders = (_channels_last(rank), ops.Transpose(_channels_last(rank)).inverse) if rank > 2 else ()
    return next((perm for perm in orders if module.metadata.get(_METADATA_PREFIX + name) == json.dumps(perm)), None)


def _channels_last(rank: int) -> Perm:
    return (0, *range(2, rank), 1)


def _order(name: str, port: Value, layout: str, is_input: bool) -> Perm | None:
    """The transpose that gives the port this layout, or None if the model shows that it has it."""
    if not isinstance(port.type, TensorType) or port.rank < 3:
        raise OptionError(f"--layout needs batch, channel and spatial axes, but {name!r} is {port.type}")
    to_last, channels = _channels_last(port.rank), _channel_axis(port, is_input)
    if channels == 0:
        raise OptionError(f"--layout needs a batch axis, but the first axis of {name!r} holds its channels")
    if channels == (port.rank - 1 if layout == "nhwc" else 1):
        warnings.warn(f"{name!r} is {layout} already, so --layout leaves it", CompileWarning, stacklevel=1)
        return None
    return to_last if layout == "nhwc" else ops.Transpose(to_last).inverse


def _transpose_input(module: Module, name: str, perm: Perm) -> None:
    b, old = Builder(module), module.inputs[name]
    new = Value(TensorType(old.dtype, [old.shape[axis] for axis in perm]), name=name)
    module.body.arguments[module.input_names.index(name)] = new
    with b.before(next(iter(module.body), module.body.terminator)):
        old.replace_uses_with(b.transpose(new, ops.Transpose(perm).inverse))
    if name in module.defaults:
        module.defaults[name] = module.defaults[name].transpose(perm)


def _channel_axis(port: Value, is_input: bool) -> int | None:
    """The port's axis that the nearest spatial op takes for its channels."""
    seen, pending = {port}, collections.deque[tuple[Value, _Axes]]([(port, tuple(range(port.rank)))])
    while pending:
        value, axes = pending.popleft()
        nodes = [user for user, index in value.uses if index < max(len(data_operands(user)), 1)]
        for node in nodes if is_input else filter(None, [value.node]):
            if isinstance(node.op, ops.Spatial):
                return axes[node.op.channel_axis(value.rank)]
            for other, other_axes in _across(node, axes, is_input):
                if other not in seen:
                    seen.add(other)
                    pending.append((other, other_axes))
    return None


def _across(node: Node[Op], axes: _Axes, is_forward: bool) -> Iterator[tuple[Value, _Axes]]:
    """The values on the node's other side whose axes can be told from `axes`."""
    op = node.op
    if isinstance(op, ops.Transpose | ops.Squeeze | ops.Unsqueeze):
        other = node.result if is_forward else node.operands[0]
        if isinstance(op, ops.Transpose):
            yield other, tuple(axes[axis] for axis in (op.perm if is_forward else op.inverse))
        elif other.rank < len(axes):
            yield other, tuple(source for axis, source in enumerate(axes) if axis not in op.axes)
        else:
            sources = iter(axes)
            yield other, tuple(None if axis in op.axes else next(sources) for axis in range(other.rank))
    elif (data := data_operands(node)) and op.permutes_results():
        yield from ((other, axes) for other in (node.results if is_forward else data) if other.rank == len(axes))
