"""One compilation under test: how to compute the source's values, and the compiled model's."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from irc import api, runtime
from irc.backends.base import find_backend
from irc.backends.runtime import Runtime
from irc.frontends.oracle import Feeds, Oracle, Probe, Source
from irc.frontends.registry import frontend_for
from irc.inspection.findings import Progress, container_options
from irc.ir import DType, Module, ops
from irc.ir.errors import UnavailableError
from irc.plugins import named_plugins
from irc.report import Port, Report
from irc.runtime.interpreter import evaluate
from irc.transforms.quantized import has_quantized_layers, quantized
from irc.verification.child import Child
from irc.verification.comparison import Difference, Tolerance, compare
from irc.verification.inputs import reordered
from irc.verification.steps import step_of

INTERPRETER = "irc's interpreter"
# From this size of weights, a child lives for one call, so that no two runtimes hold the model at once.
_LARGE_BYTES = 2**26
_FIXED_POINT_LOSS = 0.05  # as for int8 weights
_QVALUE_DTYPES = (np.int8, np.uint8, np.int16)


class Trial(contextlib.ExitStack):
    """`options` are those of `irc.compile`. Leaving the `with` block ends the child processes."""

    def __init__(
        self, path: Path, report: Report, options: Mapping[str, Any], tolerance: Tolerance, progress: Progress
    ) -> None:
        super().__init__()
        target = report.target
        if not (compiled_runtime := find_backend(target).runtime):
            raise UnavailableError(f"irc knows no runtime for the {target} target")
        self.path, self.target, self.runtime, self.progress = path, target, compiled_runtime, progress
        self.tolerance = attrs.evolve(tolerance, least_rtol=self.runtime.least_rtol)
        self._is_large = report.weight_bytes_before >= _LARGE_BYTES
        self.load_options = {key: options[key] for key in options.keys() & api.load_keywords()}
        self.compile_options = {
            key: options[key] for key in options.keys() - api.load_keywords() - {"name_map", "state", "layout"}
        }
        self.module = self.load()
        chosen = attrs.evolve(
            container_options(options),
            freeze=options.get("freeze") or {},
            input_shapes=options.get("input_shapes") or {},
        )
        frontend = frontend_for(path, options.get("format"))
        self.source, self.oracle = Source(path, frontend.name, chosen), frontend.oracle
        self.oracle_title, self.runtime_title = self.oracle.title if self.oracle else INTERPRETER, self.runtime.title
        self._children: dict[str, Child] = {}
        quantizes = any(quantized(y) for node in self.module.walk() for y in node.results)
        dequantizes = any(isinstance(node.op, ops.Dequantize) for node in self.module.walk())
        self.is_in_fixed_point = dequantizes and bool(self.oracle and self.oracle.has_integer_kernels)
        self.is_in_fixed_point |= has_quantized_layers(self.module)
        self.is_in_fixed_point |= self.runtime.has_integer_kernels and quantizes
        self._steps = {name: step_of(y) for name, y in self.module.outputs.items() if self.is_in_fixed_point}
        may_round = any(isinstance(node.op, ops.Dense) and node.op.precision == "int8" for node in self.module.walk())
        if self.is_in_fixed_point or may_round:
            self.tolerance = attrs.evolve(self.tolerance, loss=max(self.tolerance.loss, _FIXED_POINT_LOSS))

    @property
    def shares_names(self) -> bool:
        """Whether the oracle knows the module's inner values by name."""
        return self.oracle is not None and self.oracle.knows_inner_names

    def load(self, **overrides: Any) -> Module:
        return api.load(self.path, **self.load_options | overrides)

    def ask_oracle(self, feeds: Feeds, probes: Sequence[Probe]) -> dict[Probe, Any]:
        if not self.oracle:
            return {Probe(name): data for name, data in runtime.run(self.module, feeds).items()}
        return dict(self._call(self.oracle, "run_source", self.source, feeds, probes))

    def run_compiled(self, report: Report, feeds: Feeds) -> dict[str, Any]:
        """The outputs by their source names."""
        renamed = {port.name: _encoded(feeds[port.source_name], port) for port in report.inputs}
        names = [port.name for port in report.outputs]
        results = self._call(self.runtime, "run_compiled", self.target, report.out, renamed, names)
        return {port.source_name: _decoded(results[port.name], port) for port in report.outputs}

    @contextlib.contextmanager
    def keeping_child(self) -> Iterator[None]:
        """For many calls of one runtime in a row, whose child then lives until the last."""
        is_large, self._is_large = self._is_large, False
        try:
            yield
        finally:
            self._is_large = is_large
            for child in self._children.values() if is_large else ():
                child.stop()

    def _call(self, owner: Oracle | Runtime, name: str, *given: Any) -> Any:
        if owner.title not in self._children:
            self._children[owner.title] = self.enter_context(Child(owner.title, owner.extra))
        child, function = self._children[owner.title], f"irc.verification.remote:{name}"
        arguments = named_plugins(), *given
        if not self._is_large:
            return child.call(function, *arguments)
        gc.collect()  # graphs are cyclic, so those that are done with still hold their weights
        try:
            return child.call(function, *arguments)
        finally:
            child.stop()

    def compare(
        self, actual: Any, expected: Any, nudged: Sequence[Any] = (), *, compiled: bool = False, output: str = ""
    ) -> Difference:
        """Like `compare`, on results that are `aligned`. `output` is the module's output that this is, if any."""
        actual, expected = self.aligned(actual, expected, compiled=compiled)
        if not isinstance(expected, list) and self.oracle and not self.oracle.keeps_unit_axes:
            nudged = [run.reshape(expected.shape) if run.size == expected.size else run for run in nudged]
        step = self._steps.get(output, 0.0)
        difference = compare(actual, expected, attrs.evolve(self.tolerance, step=step), nudged)
        return attrs.evolve(difference, step=step or None)

    def aligned(self, actual: Any, expected: Any, *, compiled: bool) -> tuple[Any, Any]:
        """Both, allowing for the shapes and dtypes that some oracles and runtimes cannot express."""
        if not isinstance(actual, list) and not isinstance(expected, list):
            actual, expected = np.asarray(actual), np.asarray(expected)
            if self.oracle and not self.oracle.keeps_unit_axes and actual.squeeze().shape == expected.squeeze().shape:
                expected = expected.reshape(actual.shape)
            if compiled and not self.runtime.keeps_dtypes:
                actual = actual.astype(expected.dtype)
            if self.is_in_fixed_point and actual.dtype == expected.dtype and actual.dtype in _QVALUE_DTYPES:
                actual, expected = actual.astype(np.float32), expected.astype(np.float32)
        return actual, expected


def _encoded(data: Any, port: Port) -> Any:
    """An input of the source as the result takes it, after `--layout` and `--integer-io`."""
    if port.scale is not None:
        dtype = DType(port.dtype)
        operands = [data, np.asarray(port.scale, np.float32), np.asarray(port.zero_point, dtype.numpy)]
        (data,) = evaluate(ops.Quantize(dtype), operands)
    return reordered(data, port.source_axes)


def _decoded(data: Any, port: Port) -> Any:
    if port.scale is not None:
        data = np.asarray((np.asarray(data, np.float32) - np.float32(port.zero_point)) * np.float32(port.scale))
    return reordered(data, port.result_axes)
