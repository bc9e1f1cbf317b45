"""One compilation under test: how to compute the source's values, and the compiled model's."""

from __future__ import annotations

import contextlib
import functools
import gc
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from irc import api, runtime
from irc.frontends.detect import detect_format
from irc.frontends.registry import expand_foreign_ops
from irc.inspection.findings import Progress, container_options
from irc.ir import Module, read
from irc.report import Report
from irc.verification.child import Child, UnavailableError
from irc.verification.comparison import Difference, Tolerance, compare
from irc.verification.oracles import ORACLES, Feeds, Source, Tap
from irc.verification.runtimes import RUNTIMES

INTERPRETER = "irc's interpreter"
# From this size of weights, a child lives for one call, so that no two runtimes hold the model at once.
_LARGE_BYTES = 2**26


class Trial(contextlib.ExitStack):
    """`options` are those of `irc.compile`. Leaving the `with` block ends the child processes."""

    def __init__(
        self, path: Path, report: Report, options: Mapping[str, Any], tolerance: Tolerance, progress: Progress
    ) -> None:
        super().__init__()
        target = report.target
        if target != "ir" and target not in RUNTIMES:
            raise UnavailableError(f"irc knows no runtime for the {target} target")
        self.path, self.target, self.tolerance, self.progress = path, target, tolerance, progress
        self._is_large = report.weight_bytes_before >= _LARGE_BYTES
        self.load_options = {key: options[key] for key in options.keys() & api.LOAD_OPTIONS}
        self.compile_options = {key: options[key] for key in options.keys() - api.LOAD_OPTIONS - {"name_map"}}
        self.module = self.load()
        chosen = attrs.evolve(
            container_options(options),
            freeze=options.get("freeze") or {},
            input_shapes=options.get("input_shapes") or {},
        )
        self.source = Source(path, options.get("format") or detect_format(path), chosen)
        # IR text has no framework: the interpreter defines what it means.
        self.oracle_title = ORACLES[self.source.format][0] if self.source.format in ORACLES else INTERPRETER
        self.runtime_title = RUNTIMES.get(target, INTERPRETER)
        self._child = functools.cache(lambda title: self.enter_context(Child(title)))

    @property
    def shares_names(self) -> bool:
        """Whether the oracle knows the module's inner values by name. Those of a Keras model are irc's own."""
        return self.source.format in ORACLES and self.source.format != "keras"

    def load(self, **overrides: Any) -> Module:
        return expand_foreign_ops(api.load(self.path, **self.load_options | overrides))

    def ask_oracle(self, feeds: Feeds, taps: Sequence[Tap]) -> dict[Tap, Any]:
        if self.source.format not in ORACLES:
            return {Tap(name): data for name, data in runtime.run(self.module, feeds).items()}
        function = f"irc.verification.oracles.{ORACLES[self.source.format][1]}:run"
        return dict(self._call(self.oracle_title, function, self.source, feeds, taps))

    def run_compiled(self, report: Report, feeds: Feeds) -> dict[str, Any]:
        """The outputs by their source names."""
        if self.target == "ir":
            return runtime.run(read(report.out), feeds)
        renamed = {port.name: feeds[port.source_name] for port in report.inputs}
        function, names = f"irc.verification.runtimes.{self.target}:run", [port.name for port in report.outputs]
        results = self._call(self.runtime_title, function, report.out, renamed, names)
        return {port.source_name: results[port.name] for port in report.outputs}

    def _call(self, title: str, function: str, *arguments: Any) -> Any:
        child = self._child(title)
        if not self._is_large:
            return child.call(function, *arguments)
        gc.collect()  # graphs are cyclic, so those that are done with still hold their weights
        try:
            return child.call(function, *arguments)
        finally:
            child.stop()

    def compare(self, actual: Any, expected: Any, nudged: Sequence[Any] = (), *, compiled: bool = False) -> Difference:
        """Like `compare`, but allows for the shapes that OpenCV and the dtypes that some targets cannot express."""
        if not isinstance(actual, list) and not isinstance(expected, list):
            actual, expected = np.asarray(actual), np.asarray(expected)
            if self.source.format == "caffe" and actual.squeeze().shape == expected.squeeze().shape:
                expected = expected.reshape(actual.shape)
                nudged = [run.reshape(actual.shape) if run.size == actual.size else run for run in nudged]
            if compiled and self.target in ("mnn", "mace"):
                actual = actual.astype(expected.dtype)
        return compare(actual, expected, self.tolerance, nudged)
