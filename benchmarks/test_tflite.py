"""Our .tflite beside TFLiteConverter's: operators, size, LiteRT latency on one thread, and time to write."""

import time

import pytest

import irc
from benchmarks import process
from benchmarks.race import ratio

MODELS = ["tf-mobilenetv2", "tf-resnet50"]
CONVERT = """
import pathlib, tensorflow as tf
converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph({model!r}, list({shapes}), {outputs}, {shapes})
pathlib.Path({out!r}).write_bytes(converter.convert())
"""


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


@pytest.mark.parametrize("name", MODELS)
def test_tflite_against_the_converter(benchmark, record, open_case, tmp_path, name):
    lite = pytest.importorskip("tensorflow").compat.v1.lite
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
    case, ours, theirs = open_case(name), tmp_path / "ours.tflite", tmp_path / "theirs.tflite"
    shapes = {key: list(array.shape) for key, array in case.feeds.items()}

    def write_ours():
        irc.compile(case.model, "tflite", ours, input_shapes=shapes, outputs=case.outputs)

    def write_theirs():
        converter = lite.TFLiteConverter.from_frozen_graph(str(case.model), list(shapes), case.outputs, shapes)
        theirs.write_bytes(converter.convert())

    def runner(path):
        interpreter = litert.Interpreter(str(path), num_threads=1)
        interpreter.allocate_tensors()
        for port in interpreter.get_input_details():
            interpreter.set_tensor(port["index"], case.feeds[port["name"]])
        interpreter.invoke()
        case.check({port["name"]: interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()})
        return interpreter.invoke

    def operator_count(path):
        return schema.Model.GetRootAs(path.read_bytes()).Subgraphs(0).OperatorsLength()

    # The best of two turns each, in this process, so that neither side pays for imports.
    our_seconds, their_seconds = map(
        min, zip(*((timed(write_ours), timed(write_theirs)) for _ in range(2)), strict=True)
    )
    record(
        ops=operator_count(ours) / operator_count(theirs),
        size=ours.stat().st_size / theirs.stat().st_size,
        latency=ratio(runner(ours), runner(theirs)),
        warm_time_to_write=our_seconds / their_seconds,
    )
    benchmark.pedantic(write_ours)


@pytest.mark.parametrize("name", MODELS)
def test_writing_as_whole_commands(benchmark, record, open_case, tmp_path, name):
    case, out = open_case(name), str(tmp_path / "model.tflite")
    shapes = {key: list(array.shape) for key, array in case.feeds.items()}
    command = ["-m", "irc", "compile", case.model, "--target", "tflite", "--out", out]
    command += [f"--input-shape={key}={','.join(map(str, shape))}" for key, shape in shapes.items()]
    script = CONVERT.format(model=str(case.model), shapes=shapes, outputs=case.outputs, out=out)
    ours, theirs = process.compare(command, ["-c", script], rounds=1)
    record(time=ours.seconds / theirs.seconds, memory=ours.megabytes / theirs.megabytes)
    benchmark.pedantic(process.python, command)
