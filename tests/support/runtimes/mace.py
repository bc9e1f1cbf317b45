"""Reads written models, and runs them on the `mace_run` that MACE_RUN names."""

import math
import os

import pytest

from irc.backends.mace.runner import run
from irc.formats import mace

MACE_RUN = os.environ.get("MACE_RUN")
needs_mace = pytest.mark.skipif(not MACE_RUN, reason="MACE_RUN names no mace_run")


def forward(report, feeds):
    return run(report.out, {x.name: feeds[x.source_name] for x in report.inputs}, [y.name for y in report.outputs])


def read(report):
    """The net, after the checks of order, offsets and shapes that hold for every model."""
    model = mace.MultiNetDef.FromString((report.out / "model.pb").read_bytes())
    (net,) = model.net_def
    assert arguments(net) == {"runtime_type": 0}
    assert model.input_tensor == [x.name for x in net.input_info] == [x.name for x in report.inputs]
    assert model.output_tensor == [y.name for y in net.output_info] == [y.name for y in report.outputs]

    end = 0
    for tensor in net.tensors:
        assert (tensor.offset, tensor.data_size) == (end, math.prod(tensor.dims))
        end += 4 * tensor.data_size
    assert 0 < end == net.data_size == (report.out / "model.data").stat().st_size

    shapes = {tensor.name: tuple(tensor.dims) for tensor in (*net.tensors, *net.input_info)}
    assert len(shapes) == len(net.tensors) + len(net.input_info)
    for op in net.op:
        assert set(op.input) <= shapes.keys() - set(model.output_tensor)
        assert op.output[0] not in shapes
        shapes[op.output[0]] = tuple(op.output_shape[0].dims)
        if op.type in ("Reshape", "Transpose", "Activation", "Softmax", "Identity"):
            assert math.prod(shapes[op.input[0]]) == math.prod(shapes[op.output[0]])
    for info, port in zip(net.output_info, report.outputs, strict=True):
        assert tuple(info.dims) == port.shape
        assert shapes[info.name] == (port.shape or (1,))
    return net


def arguments(message):
    return {argument.name: argument.ListFields()[1][1] for argument in message.arg}
