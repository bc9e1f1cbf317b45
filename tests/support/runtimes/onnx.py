"""Runs written models on ONNX Runtime."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
import onnxruntime


def load(report):
    """After the full checker, a function from feeds to the list of outputs."""
    onnx.checker.check_model(report.out, full_check=True)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(report.out, options)
    return lambda feeds: session.run(None, feeds)
