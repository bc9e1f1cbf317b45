"""ONNX's `Backend` interface, on generated code.

A model may feed at run time what the IR holds as an attribute, such as the axes of a reduction. Such a model is
compiled when it runs, for the shapes of its inputs and the values of as few of them as will do.
"""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from irc import api
from irc.backends.base import find_backend
from irc.formats.onnx import DTYPE_CODES, dtype_of
from irc.ir import Error, ExecutionError, Module, OptionError
from irc.ir.errors import look_up

__all__ = ["IrcBackend", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

# Axes, shapes and pads fit in this. A longer input is data, and freezing it would compile anew for each value.
_MAX_ATTRIBUTE_SIZE = 64
# How the frontend says that it lacks a value, or a shape.
_CURABLE = ("known when compiling", "--input-shape")


class _Compiled:
    """A compiled model, called with ONNX's own dtypes where it holds values in wider ones."""

    def __init__(self, module: Module, folder: Path, target: str, level: int) -> None:
        self._inputs = module.input_names
        self._dtypes = {name: value.dtype for name, value in module.outputs.items()}
        runtime = find_backend(target).runtime
        assert runtime
        self._session = runtime.open(api.compile(module, target, folder, level=level).out)

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        given = {name: feeds[name] for name in self._inputs if name in feeds}
        outputs = dict(self._session.run(given, list(self._dtypes)))
        for name, dtype in self._dtypes.items():
            if dtype.is_carried:
                narrow, data = helper.tensor_dtype_to_np_dtype(DTYPE_CODES[dtype]), outputs[name]
                outputs[name] = [x.astype(narrow) for x in data] if isinstance(data, list) else data.astype(narrow)
        return outputs


class _Prepared(BackendRep):
    def __init__(self, model: onnx.ModelProto, target: str, level: int) -> None:
        initialised = {tensor.name for tensor in model.graph.initializer}
        initialised |= {sparse.values.name for sparse in model.graph.sparse_initializer}
        self._declared = [info.name for info in model.graph.input]
        self._required = [name for name in self._declared if name not in initialised]
        self._outputs = [info.name for info in model.graph.output]
        self._target, self._level = target, level
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._path = Path(self._scratch.name, "model.onnx")
        self._path.write_bytes(model.SerializeToString())
        self._serial = itertools.count()
        self._general: _Compiled | None = None
        self._special: dict[Hashable, _Compiled] = {}
        self._frozen: dict[Hashable, list[str]] = {}
        try:
            self._general = self._compile(api.load(self._path, format="onnx"))
        except Error as error:
            if not any(words in str(error) for words in _CURABLE):
                raise

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The outputs, by position or name. `inputs` is a list in the model's order, a dict, or one array."""
        feeds = {name: _carried(data) for name, data in self._named(inputs).items()}
        general = self._general if feeds.keys() == set(self._required) else None
        outputs = (general or self._specialise(feeds)).run(feeds)
        return namedtupledict("Outputs", self._outputs)(*(outputs[name] for name in self._outputs))

    def _named(self, inputs: Any) -> Mapping[str, Any]:
        if not isinstance(inputs, Mapping):
            given = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = self._declared if len(given) == len(self._declared) else self._required
            if len(given) != len(names):
                raise ExecutionError(f"the model takes {len(names)} inputs, {names}, but got {len(given)}")
            inputs = dict(zip(names, given, strict=True))
        if not set(self._required) <= inputs.keys() <= set(self._declared):
            raise ExecutionError(f"the model takes the inputs {self._required}, but got {list(inputs)}")
        return dict(inputs)

    def _compile(self, module: Module) -> _Compiled:
        return _Compiled(module, Path(self._scratch.name, f"model_{next(self._serial)}"), self._target, self._level)

    def _specialise(self, feeds: Mapping[str, Any]) -> _Compiled:
        shapes = {name: _shape(data) for name, data in feeds.items()}

        def load(frozen: Sequence[str]) -> Module:
            freeze = {name: feeds[name] for name in frozen}
            return api.load(self._path, format="onnx", inputs=list(feeds), input_shapes=shapes, freeze=freeze)

        signature = tuple(shapes.items())
        if signature not in self._frozen:
            frozen = [name for name, data in feeds.items() if _could_be_attribute(data)]
            load(frozen)
            for name in list(frozen):
                frozen.remove(name)
                try:
                    load(frozen)
                except Error:
                    frozen.append(name)
            self._frozen[signature] = frozen
        key = signature, *(feeds[name].tobytes() for name in self._frozen[signature])
        if key not in self._special:
            self._special[key] = self._compile(load(self._frozen[signature]))
        return self._special[key]


def _carried(data: Any) -> Any:
    """An input as the generated code takes it."""
    if data is None:
        raise OptionError("the IR has no empty optional values; an optional input must be given")
    if isinstance(data, list):
        return list(map(_carried, data))
    array = numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else np.asarray(data)
    if array.dtype.type.__module__ == "numpy":
        return array
    return array.astype(dtype_of(helper.np_dtype_to_tensor_dtype(array.dtype)).numpy)


def _shape(data: Any) -> tuple[int | None, ...]:
    """That of a tensor, or the rank of a sequence's elements."""
    return (None,) * (data[0].ndim if data else 0) if isinstance(data, list) else tuple(data.shape)


def _could_be_attribute(data: Any) -> bool:
    return isinstance(data, np.ndarray) and data.ndim <= 1 and data.size <= _MAX_ATTRIBUTE_SIZE


class IrcBackend(Backend):
    """`prepare` and `run_model` take `level` and `target`, which is "numpy" or "c", and raise `irc.Error`."""

    @classmethod
    def prepare(
        cls, model: onnx.ModelProto, device: str = "CPU", level: int = 2, target: str = "numpy", **kwargs: Any
    ) -> BackendRep:
        if not cls.supports_device(device):
            raise OptionError(f"generated code runs on the CPU, not on {device!r}")
        look_up("target", target, dict.fromkeys(("numpy", "c")))
        return _Prepared(model, target, level)

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        feeds = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        infos = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feeds.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid(node.domain, kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        model = helper.make_model(helper.make_graph([node], "node", infos, outputs), opset_imports=[opset])
        return cls.run_model(model, feeds, device, **kwargs)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"


is_compatible = IrcBackend.is_compatible
prepare = IrcBackend.prepare
run_model = IrcBackend.run_model
run_node = IrcBackend.run_node
supports_device = IrcBackend.supports_device
