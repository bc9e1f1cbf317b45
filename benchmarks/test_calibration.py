"""`--quantize int8` beside TFLiteConverter and ONNX Runtime's quantiser, on trained models and the same samples.

The figures are the signal-to-noise ratios of the logits in dB, on samples that no tool has seen. The peers take irc's
float files, with their default ranges and a scale per channel.
"""

import string
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnxruntime import quantization

import irc
from benchmarks.cases import case_folder
from benchmarks.cases.onnx_models import Samples
from examples.digits import handwriting

COUNT = 64


def digits(seed):
    return handwriting.sample(COUNT, seed)[0]


def text_lines(seed):
    """Random words in OpenCV's fonts, half of them upside down, scaled as PP-OCR's classifier takes them."""
    cv2, rng, lines = pytest.importorskip("cv2"), np.random.default_rng(seed), []
    for index in range(COUNT):
        paper, word = np.full((48, 192, 3), rng.integers(150, 256, 3), np.uint8), rng.choice([*string.ascii_letters], 9)
        cv2.putText(paper, "".join(word), (3, 34), index % 5, 1.0, rng.integers(0, 100, 3).tolist(), 2, cv2.LINE_AA)
        lines.append(np.rot90(paper, 2 * (index % 2)).transpose(2, 0, 1) / 127.5 - 1)
    return np.float32(lines)


MODELS = {
    "digits": (lambda: Path(handwriting.__file__).with_name("model.pb"), digits),
    "ppocr-cls": (lambda: case_folder("onnx-ppocr-cls") / "model.onnx", text_lines),
}
BEYOND_THE_CONVERTER = ["ppocr-cls"]  # what it makes of that graph fails to load, in float too


def logits_of(source, shapes):
    """The model before its softmax, whose outputs of nearly 0 and 1 would hide most errors."""
    module = irc.optimize(irc.load(source, input_shapes=shapes))
    (softmax,) = (node for node in module.walk() if node.op.name == "softmax")
    module.body.results = softmax.operands
    return module


def on_onnx_runtime(path, samples):
    session = onnxruntime.InferenceSession(path)
    return np.concatenate([session.run(None, {session.get_inputs()[0].name: x[None]})[0] for x in samples])


def on_litert(path, samples):
    interpreter, results = pytest.importorskip("ai_edge_litert.interpreter").Interpreter(str(path)), []
    interpreter.allocate_tensors()
    for x in samples:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x[None])
        interpreter.invoke()
        results.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
    return np.concatenate(results)


@pytest.mark.parametrize("name", MODELS)
def test_fidelity(benchmark, record, tmp_path, name):
    lite = pytest.importorskip("tensorflow").compat.v1.lite
    source, draw = MODELS[name]
    given, unseen = draw(seed=0), draw(seed=1)
    (port,) = irc.load(source()).input_names
    module = logits_of(source(), {port: (1, *given.shape[1:])})
    floats = irc.compile(module, "onnx", tmp_path / "float.onnx").out
    frozen = irc.compile(module, "graphdef", tmp_path / "float.pb")

    feeds = Samples({port: x[None]} for x in given)
    quantization.quantize_static(floats, tmp_path / "theirs.onnx", feeds, per_channel=True)
    converter = lite.TFLiteConverter.from_frozen_graph(
        str(frozen.out), [frozen.inputs[0].name], [frozen.outputs[0].name]
    )
    converter.optimizations, converter.representative_dataset = (
        [lite.Optimize.DEFAULT],
        lambda: ([x[None]] for x in given),
    )

    def quantize(target):
        return irc.compile(module, target, tmp_path / f"ours.{target}", quantize="int8", calibrate=given).out

    exact = on_onnx_runtime(floats, unseen)

    def decibels(results):
        return 20 * np.log10(np.linalg.norm(exact) / np.linalg.norm(results - exact))

    converted = {}
    if name not in BEYOND_THE_CONVERTER:
        (tmp_path / "theirs.tflite").write_bytes(converter.convert())
        converted["converter"] = decibels(on_litert(tmp_path / "theirs.tflite", unseen))
    record(
        tflite=decibels(on_litert(benchmark.pedantic(quantize, ["tflite"]), unseen)),
        **converted,
        onnx=decibels(on_onnx_runtime(quantize("onnx"), unseen)),
        quantize_static=decibels(on_onnx_runtime(tmp_path / "theirs.onnx", unseen)),
    )
