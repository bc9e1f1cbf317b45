"""Runs a compiled model on its target's own runtime. These functions are called in a child process."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from irc.frontends import LoadOptions
from irc.ir import OptionError
from irc.packages import load_package
from irc.verification.child import UnavailableError
from irc.verification.oracles import Feeds, Source, Tap

RUNTIMES = {
    "numpy": "NumPy",
    "onnx": "ONNX Runtime",
    "graphdef": "TensorFlow",
    "tflite": "LiteRT",
    "mnn": "MNN",
    "mace": "MACE",
}
"""By target, the runtime's title. `run_<target>(path, feeds, outputs)` gives the outputs by name."""


def run_numpy(path: Path, feeds: Feeds, outputs: Sequence[str]) -> Mapping[str, Any]:
    return dict(load_package(path).run(feeds))


def run_onnx(path: Path, feeds: Feeds, outputs: Sequence[str]) -> Mapping[str, Any]:
    import onnxruntime  # noqa: PLC0415

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return dict(zip(outputs, session.run(outputs, feeds), strict=True))


def run_graphdef(path: Path, feeds: Feeds, outputs: Sequence[str]) -> Mapping[str, Any]:
    from irc.verification.oracles.tensorflow import run  # noqa: PLC0415

    found = run(Source(path, "graphdef", LoadOptions()), feeds, list(map(Tap, outputs)))
    return {tap.tensor: array for tap, array in found.items()}


def run_tflite(path: Path, feeds: Feeds, outputs: Sequence[str]) -> Mapping[str, Any]:
    from ai_edge_litert.interpreter import Interpreter  # noqa: PLC0415

    return dict(Interpreter(str(path)).get_signature_runner()(**feeds))


def run_mnn(path: Path, feeds: Feeds, outputs: Sequence[str]) -> Mapping[str, Any]:
    """Without `outputs`, those that the file lists."""
    import MNN  # noqa: PLC0415  (never MNN.tools, which reports its use over the network)

    expr = MNN.expr
    module = MNN.nn.load_module_from_file(str(path), list(feeds), list(outputs))
    arrays = [np.array(x, "f4" if x.dtype.kind == "f" else "i4", order="C") for x in feeds.values()]
    values = [expr.const(x, list(x.shape), expr.NCHW, expr.float if x.dtype.kind == "f" else expr.int) for x in arrays]
    results = [np.array(y.read() if y.size else []).reshape(y.shape) for y in module.forward(values)]
    if not results:
        raise ValueError("it gave no outputs for these inputs")
    return dict(zip(outputs or module.get_info()["outputNames"], results, strict=True))


def run_mace(path: Path, feeds: Feeds, outputs: Sequence[str]) -> Mapping[str, Any]:
    from irc.backends.mace.runner import run  # noqa: PLC0415

    try:
        return dict(zip(outputs, run(path, feeds, outputs), strict=True))
    except OptionError as error:  # there is no mace_run, or it cannot take these inputs
        raise UnavailableError(str(error)) from None


def inputs_of_tflite(path: Path) -> dict[str, str]:
    """The dtype of each input."""
    from ai_edge_litert.interpreter import Interpreter  # noqa: PLC0415

    details = Interpreter(str(path)).get_signature_runner().get_input_details()
    return {name: np.dtype(detail["dtype"]).name for name, detail in details.items()}


def inputs_of_mnn(path: Path) -> dict[str, str]:
    """The dtype of each input."""
    import MNN  # noqa: PLC0415

    inputs, _ = MNN.expr.get_inputs_and_outputs(MNN.expr.load_as_dict(str(path)))
    return {name: "float32" if value.dtype == MNN.expr.float else "int32" for name, value in inputs.items()}
