"""Our .tflite beside TFLiteConverter's: operators, size, LiteRT latency on one thread, and time to write."""

import time

import pytest

import irc
from benchmarks.race import ratio


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


@pytest.mark.parametrize("name", ["tf-mobilenetv2", "tf-resnet50"])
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
        time_to_write=our_seconds / their_seconds,
    )
    benchmark.pedantic(write_ours)
