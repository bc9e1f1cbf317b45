"""Exported programs: our ONNX beside `torch.onnx.export`'s, and `--native` beside eager PyTorch on one thread."""

import time

import onnx
import pytest

import irc
from benchmarks.race import ratio

PUBLISHED = {"pt2-minilm": "sentence-transformers/all-MiniLM-L6-v2", "pt2-dinov2": "facebook/dinov2-small"}


def cpu_seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


def node_count(path):
    return len(onnx.load(path, load_external_data=False).graph.node)


@pytest.mark.parametrize("name", PUBLISHED)
def test_onnx_against_the_exporter(benchmark, record, open_case, tmp_path, name):
    """The exporter starts from the program in memory. We start from that too, and from its archive."""
    torch, onnxruntime = pytest.importorskip("torch"), pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    case, ours, theirs = open_case(name), tmp_path / "ours.onnx", tmp_path / "theirs.onnx"
    program = torch.export.load(case.model)
    writers = {
        "archive": lambda: irc.compile(case.model, "onnx", ours),
        "program": lambda: irc.compile(irc.load(program), "onnx", ours),
        "exporter": lambda: torch.onnx.export(program, f=theirs, verbose=False),
    }
    # The best of two turns each, so that neither side pays for imports.
    seconds = {key: min(cpu_seconds(write) for _ in range(2)) for key, write in writers.items()}
    case.check(dict(zip(case.outputs, onnxruntime.InferenceSession(ours).run(case.outputs, case.feeds), strict=True)))
    record(
        time_from_archive=seconds["archive"] / seconds["exporter"],
        time_from_program=seconds["program"] / seconds["exporter"],
        nodes=node_count(ours) / node_count(theirs),
    )
    benchmark.pedantic(writers["archive"])


@pytest.mark.parametrize("name", PUBLISHED)
def test_native_against_eager(benchmark, record, open_case, tmp_path, name):
    """The peer is the published model, which unlike the exported program pays for no checks."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    case = open_case(name)
    irc.compile(case.model, out=tmp_path / "package", native=True)
    model = irc.load_package(tmp_path / "package").Model(threads=1)
    eager = transformers.AutoModel.from_pretrained(PUBLISHED[name]).eval()
    tensors = {key.removeprefix("inputs_"): torch.from_numpy(array) for key, array in case.feeds.items()}
    torch.set_num_threads(1)

    def ours():
        return model.run(case.feeds)

    @torch.inference_mode()
    def theirs():
        return eager(**tensors)

    case.check(ours())
    case.check({key: theirs()[key].numpy() for key in case.outputs})
    record(latency=ratio(ours, theirs))
    benchmark.pedantic(ours, rounds=5)
