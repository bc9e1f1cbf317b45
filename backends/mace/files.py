"""Turns a legal module into a MultiNetDef and its data file."""

from __future__ import annotations

import re
from collections import Counter, deque
from pathlib import Path
from typing import Any

import numpy as np

from irc.backends.base import Written
from irc.backends.mace.graph import Argument, Graph, Tensor, shape_of
from irc.backends.names import UniqueNames
from irc.formats import mace
from irc.formats.mace import DataFormat
from irc.ir import Module, OptionError, Value, ops

_TO_CHANNELS_FIRST = ops.Transpose((0, 3, 1, 2))
LARGEST_DATA = 2**31 - 1


def file_name(tensor: str) -> str:
    """What `mace_run` calls the file of an input or output."""
    return re.sub(rb"[^A-Za-z0-9]", b"_", tensor.encode()).decode()


def _allowed(name: str) -> str:
    """`mace_run` takes names in lists."""
    return name.replace(",", "_")


def save(module: Module, folder: Path) -> Written:
    g, names, model = Graph(), UniqueNames(key=file_name), mace.MultiNetDef(version_code=1)
    net = model.net_def.add(name="model", data_type=mace.FLOAT, arg=[_argument("runtime_type", mace.CPU)])
    inputs = {name: names.fresh(_allowed(name)) for name in module.input_names}
    outputs = {name: names.fresh(_allowed(name)) for name in module.output_names}
    model.input_tensor[:], model.output_tensor[:] = inputs.values(), outputs.values()

    named: dict[Tensor, str] = {}
    for name, value in zip(inputs.values(), module.body.arguments, strict=True):
        data_format = _input_format(value)
        net.input_info.add(name=name, dims=value.shape, data_type=mace.FLOAT, data_format=data_format)
        named[_receive(g, value, data_format)] = name
    g.emit_block(module.body)
    for name, value, tensor in zip(outputs.values(), module.body.results, _deliver(g, module), strict=True):
        net.output_info.add(name=name, dims=value.shape, data_type=mace.FLOAT, data_format=DataFormat.NONE)
        named[tensor] = name
    if not g.constants:
        g.constant(np.zeros(1, np.float32))  # the runtime aborts on a model without data

    for tensor in (*(operator.output for operator in g.operators), *g.constants):
        named[tensor] = named.get(tensor) or names.fresh(_allowed(tensor.hint))
    for operator in g.operators:
        arguments = {"T": mace.FLOAT, "data_format": DataFormat.NONE, **operator.arguments}
        net.op.add(
            name=named[operator.output],
            type=operator.type,
            input=[named[tensor] for tensor in operator.inputs],
            output=[named[operator.output]],
            output_shape=[{"dims": operator.output.shape}],
            arg=[_argument(key, value) for key, value in arguments.items()],
        )
    folder.mkdir()
    _write_constants(g, named, net, folder / mace.DATA_FILE)
    (folder / mace.GRAPH_FILE).write_bytes(model.SerializeToString(deterministic=True))
    return Written(inputs, outputs)


def _input_format(x: Value) -> DataFormat:
    """NHWC for an image that is on its way to being put channels first."""
    if x.rank != 4:
        return DataFormat.NONE
    waiting, seen = deque([x]), {x}
    while waiting:
        value = waiting.popleft()
        moved = tuple(value.shape[axis] for axis in _TO_CHANNELS_FIRST.perm)
        for user in value.users:
            # With a single channel, the optimiser has made the transpose a reshape.
            is_reshaped = isinstance(user.op, ops.Reshape) and value.shape[3] == 1 and user.result.shape == moved
            if is_reshaped or user.op == _TO_CHANNELS_FIRST:
                return DataFormat.NHWC
            if isinstance(user.op, ops.Unary | ops.Binary | ops.Pad | ops.Gather) and user.result.rank == 4:
                waiting.extend({user.result} - seen)
                seen.add(user.result)
    return DataFormat.NCHW


def _receive(g: Graph, x: Value, data_format: DataFormat) -> Tensor:
    """The tensor of an input. The runtime itself puts an NHWC image channels first as it copies it in."""
    shape = shape_of(x)
    if data_format != DataFormat.NHWC:
        g.tensors[x] = Tensor(shape, x.name)
        return g.tensors[x]
    image = Tensor(tuple(shape[axis] for axis in _TO_CHANNELS_FIRST.perm), x.name)
    g.tensors.update((user.result, image) for user in x.users if user.op == _TO_CHANNELS_FIRST)
    if any(user.op != _TO_CHANNELS_FIRST for user in x.users):
        g.tensors[x] = image if shape[3] == 1 else g.op("Transpose", [image], shape, dims=_TO_CHANNELS_FIRST.inverse)
    return image


def _deliver(g: Graph, module: Module) -> list[Tensor]:
    """A tensor per output, with memory of its own that no operator reads.

    The runtime plans memory without regard to outputs: it hands on a buffer after its last reader.
    """
    results = [g.view(value) for value in module.body.results]
    reads = Counter([*results, *(tensor for operator in g.operators for tensor in operator.inputs)])
    owners = {operator.output for operator in g.operators if operator.type != "Reshape"}
    return [x if x in owners and reads[x] == 1 else g.op("Identity", [x], x.shape) for x in results]


def _argument(name: str, value: Argument) -> dict[str, Any]:
    if isinstance(value, str):
        return {"name": name, "s": value.encode()}
    return {"name": name, "f" if isinstance(value, float) else "i" if isinstance(value, int) else "ints": value}


def _write_constants(g: Graph, named: dict[Tensor, str], net: Any, path: Path) -> None:
    if 4 * sum(array.size for array in g.constants.values()) > LARGEST_DATA:
        raise OptionError("a MACE model holds at most 2 GB of weights; choose another target")
    with path.open("wb") as file:
        for tensor, array in g.constants.items():
            code, dtype = (mace.FLOAT, "<f4") if array.dtype.kind == "f" else (mace.INT32, "<i4")
            net.tensors.add(
                name=named[tensor], dims=array.shape, data_type=code, offset=file.tell(), data_size=array.size
            )
            file.write(np.ascontiguousarray(array, dtype).data)
        net.data_offset, net.data_size = 0, file.tell()
