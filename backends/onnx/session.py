"""Runs a file on ONNX Runtime, as it was written."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import onnxruntime

from irc.backends.runtime import Session


class OnnxSession(Session):
    def run(self, feeds: Mapping[str, Any], outputs: Sequence[str]) -> Mapping[str, Any]:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_cpu_mem_arena = False  # it grows by doubling, and never shrinks
        session = onnxruntime.InferenceSession(self.path, options, ["CPUExecutionProvider"])
        return dict(zip(outputs, session.run(outputs, feeds), strict=True))
