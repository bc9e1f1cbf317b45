"""Holds one ONNX node against ONNX Runtime, with static shapes and with dynamic ones."""

import tempfile
from pathlib import Path

import attrs
import numpy as np
from onnx import helper, numpy_helper

import irc
from irc.runtime import run
from tests.support.kernels import assert_close
from tests.support.onnx.models import onnx_runtime, save


@attrs.frozen
class Fed:
    """A graph input, where a bare array is an initializer. `names` has a letter per axis: "." for a static one."""

    array: np.ndarray
    names: str = ""

    def declaration(self, name, dynamic):
        labels = (self.names if dynamic else "").ljust(self.array.ndim, ".")
        shape = [size if label == "." else label for size, label in zip(self.array.shape, labels, strict=True)]
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(self.array.dtype), shape)


def node_model(op, inputs, opset, outputs=1, dynamic=True, **attributes):
    named = {f"x{position}": item for position, item in enumerate(inputs)}
    results = [f"y{position}" for position in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, ["" if item is None else name for name, item in named.items()], results, **attributes)],
        op,
        [item.declaration(name, dynamic) for name, item in named.items() if isinstance(item, Fed)],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(np.asarray(x), n) for n, x in named.items() if not isinstance(x, Fed | None)],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def import_model(model):
    with tempfile.TemporaryDirectory() as folder:
        return irc.load(save(Path(folder), model))


def feeds_of(inputs):
    return {f"x{position}": np.asarray(item.array) for position, item in enumerate(inputs) if isinstance(item, Fed)}


def run_onnxruntime(model, inputs):
    return list(onnx_runtime(model.SerializeToString(), feeds_of(inputs)).values())


def check_node(op, inputs, opset, outputs=1, tolerance=1e-5, **attributes):
    """Returns the module with dynamic shapes."""
    for dynamic in (False, True):
        model = node_model(op, inputs, opset, outputs, dynamic, **attributes)
        module = import_model(model)
        for actual, expected in zip(
            run(module, feeds_of(inputs)).values(), run_onnxruntime(model, inputs), strict=True
        ):
            assert_close(actual, expected, tolerance)
    return module


def op_names(module):
    return [node.op.name for node in module.walk() if node.op.name != "constant"]
