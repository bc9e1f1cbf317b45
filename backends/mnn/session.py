"""MNN's Module API. `MNN.tools` is never imported, since it reports its use over the network."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import MNN
import numpy as np

from irc.backends.runtime import Session
from irc.ir import DType, Module, TensorType


class MnnSession(Session):
    def run(self, feeds: Mapping[str, Any], outputs: Sequence[str]) -> Mapping[str, Any]:
        """Without `outputs`, those that the file lists."""
        module = MNN.nn.load_module_from_file(str(self.path), list(feeds), list(outputs))
        arrays = [np.array(x, np.float32 if x.dtype.kind == "f" else np.int32, order="C") for x in feeds.values()]
        variables = module.forward(list(map(_variable, arrays)))
        if not variables:
            raise ValueError("it gave no outputs for these inputs")
        results = [np.array(y.read() if y.size else []).reshape(y.shape) for y in variables]
        return dict(zip(outputs or module.get_info()["outputNames"], results, strict=True))

    def signature(self) -> Module:
        variables, _ = MNN.expr.get_inputs_and_outputs(MNN.expr.load_as_dict(str(self.path)))
        module = Module()
        for name, variable in variables.items():
            module.add_input(name, TensorType(DType.FLOAT32 if variable.dtype == MNN.expr.float else DType.INT32, ()))
        return module


def _variable(array: Any) -> Any:
    dtype = MNN.expr.float if array.dtype.kind == "f" else MNN.expr.int
    return MNN.expr.const(array, list(array.shape), MNN.expr.NCHW, dtype)
