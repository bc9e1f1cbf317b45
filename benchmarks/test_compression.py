"""What compressed weights cost SmolLM2-135M in perplexity, and what they take in memory."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import irc
from benchmarks import decode, process
from benchmarks.cases import case_folder
from irc.companions import Companions

# Prose, dialogue and code that were written for this benchmark, so that no model has seen them.
TEXT = Path(__file__).with_name("perplexity.txt").read_text()
ONE_STEP = """
import importlib, sys
import numpy as np
sys.path.insert(0, sys.argv[1])
model = importlib.import_module("decoder").Model()
model.run(dict.fromkeys(model.inputs, np.ones((1, 1), np.int64)))
"""


def compiled(folder, compress, target="numpy", **options):
    source = case_folder("decoder-smollm2") / "model.onnx"
    return irc.compile(source, target, folder / "decoder", state="auto", compress=compress, **options).out


def perplexity(logits, tokens):
    shifted = logits[0, :-1] - logits[0, :-1].max(1, keepdims=True)
    surprises = np.log(np.exp(shifted).sum(1)) - shifted[np.arange(len(shifted)), tokens[1:]]
    return float(np.exp(surprises.mean()))


@pytest.fixture(scope="module")
def tokens():
    tokenizer = Companions.read(case_folder("decoder-smollm2-int4") / "tokenizer.json").tokenizer
    return np.array(tokenizer.encode(TEXT).ids)


@pytest.fixture(scope="module")
def peers(tokens):
    """The perplexities on ONNX Runtime of the float32 file, and of the 4-bit one from its model builder."""
    onnxruntime, found = pytest.importorskip("onnxruntime"), {}
    for label, name in {"float32": "decoder-smollm2", "builder_int4": "decoder-smollm2-int4"}.items():
        session = onnxruntime.InferenceSession(case_folder(name) / "model.onnx")
        names, empty = [port.name for port in session.get_inputs()], (1, decode.KEY_HEADS, 0, decode.HEAD_SIZE)
        feeds = dict.fromkeys(names, np.zeros(empty, np.float32)) | decode.feeds_for(names, tokens, 0)
        found[label] = perplexity(*session.run(["logits"], feeds), tokens)
    return found


@pytest.mark.parametrize("compress", ["float16", "int8", "int4"])
def test_perplexity(benchmark, record, tmp_path, tokens, peers, compress):
    model = irc.load_package(compiled(tmp_path, compress, native=True)).Model()
    results = benchmark.pedantic(model.run, [decode.feeds_for(model.inputs, tokens, 0)])
    own = perplexity(results["logits"], tokens)
    record(perplexity=own, **peers)
    assert own <= peers["builder_int4"]


@pytest.mark.parametrize("compress", ["float16", "int8", "int4"])
@pytest.mark.parametrize("kind", ["numpy", "native", "c"])
def test_resident_memory(benchmark, record, tmp_path, kind, compress):
    """The peak of a process that takes one step, less that of Python with NumPy, over the size of the weights file."""
    if kind == "c":
        out, baseline = compiled(tmp_path, compress, "c"), 0
        subprocess.run(["make", "-s", "-C", out, "run"], check=True)
        np.save(tmp_path / "one.npy", np.ones((1, 1), np.int64))
        command = [out / "run", "--out", tmp_path, *[tmp_path / "one.npy"] * 3]
        arguments = "-S", "-c", "import os, sys; os.execv(sys.argv[1], sys.argv[1:])", *command
    else:
        out, arguments = compiled(tmp_path, compress, native=kind == "native"), ("-c", ONE_STEP, tmp_path)
        baseline = process.python("-c", "import numpy").megabytes
        process.python(*arguments)  # which caches the bytecode, since compiling that takes memory too
    resident = benchmark.pedantic(process.python, arguments).megabytes - baseline
    file_megabytes = (out / "weights.bin").stat().st_size / 2**20
    record(ratio=resident / file_megabytes, megabytes=file_megabytes)
    assert resident <= 1.2 * file_megabytes
