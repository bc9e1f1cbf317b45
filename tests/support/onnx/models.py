"""Builds small models from ONNX's text syntax, and compares irc with ONNX Runtime on them."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime

import irc
from irc.runtime import run


def parse(text, opset=17, **initializers):
    """`text` is a graph, then any functions. The domains `local` and `custom` are imported."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1, "custom": 3]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in initializers.items())
    return model


def save(folder, model):
    path = folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return path


def load(folder, text, opset=17, **options):
    return irc.load(save(folder, parse(text, opset)), **options)


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def onnx_runtime(path, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options)
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feeds), strict=True))


def assert_same(actual, expected):
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        pairs = zip(actual[name], wanted, strict=True) if isinstance(wanted, list) else [(actual[name], wanted)]
        for got, want in pairs:
            assert (got.dtype, got.shape) == (want.dtype, want.shape), name
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, err_msg=name)


def check(folder, model, *feeds):
    """Compile once. On each feed, the imported module and the generated code must agree with ONNX Runtime."""
    path = save(folder, model)
    module = irc.load(path)
    package = irc.load_package(irc.compile(module, "numpy", folder / "package").out)
    for feed in feeds:
        expected = onnx_runtime(path, feed)
        assert_same(run(module, feed), expected)
        assert_same(package.run(feed), expected)
    return module
