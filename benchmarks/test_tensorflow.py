"""irc beside TensorFlow, on one thread."""

import pytest

import irc
from benchmarks import process
from benchmarks.race import ratio


@pytest.mark.parametrize("name", ["tf-resnet50", "tf-mobilenetv2"])
def test_executor_against_tensorflow(benchmark, record, open_case, tmp_path, name):
    tf = pytest.importorskip("tensorflow").compat.v1
    case = open_case(name)
    model = irc.load_package(irc.compile(case.model, out=tmp_path / "model").out).Model(threads=1)
    case.check(model.run(case.feeds))

    config = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    with tf.Graph().as_default(), tf.Session(config=config) as session:
        tf.import_graph_def(tf.GraphDef.FromString(case.model.read_bytes()), name="")
        theirs = session.make_callable([f"{key}:0" for key in case.outputs], [f"{key}:0" for key in case.feeds])
        case.check(dict(zip(case.outputs, theirs(*case.feeds.values()), strict=True)))
        record(time=ratio(lambda: model.run(case.feeds), lambda: theirs(*case.feeds.values())))
    benchmark(model.run, case.feeds)


def test_compiling_against_importing_tensorflow(benchmark, record, open_case, tmp_path):
    command = ["-m", "irc", "compile", open_case("tf-resnet50").model, "--out", tmp_path / "model"]
    ours, theirs = process.compare(command, ["-c", "import tensorflow"])
    record(time=ours.seconds / theirs.seconds, seconds=ours.seconds, megabytes=ours.megabytes)
    benchmark.pedantic(process.python, command)
