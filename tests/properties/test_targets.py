"""What the backends write computes what the interpreter does."""

import onnx
import onnxruntime
from hypothesis import given
from hypothesis import strategies as st

import irc
from tests.support.properties.graphs import graphs
from tests.support.properties.settings import examples

LEVELS = st.sampled_from([2, 0])


@examples(40)
@given(graphs(), LEVELS)
def test_generated_code_matches_the_interpreter(tmp_path_factory, example, level):
    out = tmp_path_factory.mktemp("numpy") / "model"
    irc.compile(example.module, "numpy", out, level=level)
    package = irc.load_package(out)
    for _ in range(2):  # the second run meets used buffers
        example.check(package.run(example.inputs))


@examples(60)
@given(graphs(), LEVELS)
def test_native_code_matches_the_interpreter(tmp_path_factory, example, level):
    out = tmp_path_factory.mktemp("native") / "model"
    package = irc.load_package(irc.compile(example.module, out=out, level=level, native=True).out)
    package.run({name: x[::-1] if x.ndim and x.dtype.kind == "f" else x for name, x in example.inputs.items()})
    example.check(package.run(example.inputs))


@examples(50)
@given(graphs(), LEVELS)
def test_exported_onnx_matches_on_onnx_runtime(tmp_path_factory, example, level):
    out = tmp_path_factory.mktemp("onnx") / "model.onnx"
    irc.compile(example.module, "onnx", out, level=level)
    onnx.checker.check_model(out, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    outputs = onnxruntime.InferenceSession(out, options).run(list(example.expected), example.inputs)
    example.check(dict(zip(example.expected, outputs, strict=True)))
