"""SmolLM2-135M with `--native --state auto`, beside ONNX Runtime and llama.cpp."""

import ctypes
import functools
import json
import os

import numpy as np
import pytest

import irc
from benchmarks import process
from benchmarks.cases import case_folder

THREADS = int(os.environ.get("OPENBLAS_NUM_THREADS", "1"))


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    @functools.cache
    def compiled(name, compress=None):
        source, out = case_folder(f"decoder-{name}") / "model.onnx", tmp_path_factory.mktemp(name) / "decoder"
        return irc.compile(source, out=out, native=True, state="auto", compress=compress).out

    return compiled


def race(benchmark, record, ours, peer, prompt_length, scratch, rounds):
    """Records the ratios of each side's best round, and gives both sides' logits."""

    def run(runtime, model):
        cost = process.python("-m", "benchmarks.decode", runtime, model, THREADS, prompt_length, scratch / "out.npz")
        return dict(np.load(scratch / "out.npz"), memory=cost.megabytes)

    runs = []
    benchmark.pedantic(lambda: runs.append((run("irc", ours), run(*peer))), rounds=rounds)
    sides = zip(*runs, strict=True)
    own, other = ({key: min(run[key] for run in side) for key in ("prompt", "step", "memory")} for side in sides)
    ratios = {key: own[key] / other[key] for key in own}
    record(threads=THREADS, **ratios, tokens_per_second=1 / own["step"], megabytes=own["memory"])
    return [run["logits"] - run["logits"].mean(1, keepdims=True) for run in runs[0]]


@pytest.mark.parametrize(
    ("name", "prompt_length"),
    [("smollm2", 128), ("smollm2-fused", 128), ("smollm2-int4", 128), ("smollm2-fused", 2048), ("smollm2-int4", 2048)],
)
def test_beside_onnx_runtime(benchmark, record, package, tmp_path, name, prompt_length):
    peer = "onnxruntime", case_folder(f"decoder-{name}") / "model.onnx"
    ours, theirs = race(
        benchmark, record, package(name), peer, prompt_length, tmp_path, 3 if prompt_length < 1000 else 1
    )
    # With 4-bit weights each side rounds the activations to bytes in its own way.
    assert np.linalg.norm(ours - theirs) <= (0.1 if "int4" in name else 1e-3) * np.linalg.norm(theirs)


@pytest.fixture(scope="module")
def q4_0(tmp_path_factory):
    """A model of SmolLM2's shape for llama.cpp. Its weights are noise, which takes as long as any."""
    gguf, llama = pytest.importorskip("gguf"), pytest.importorskip("llama_cpp")
    shape = json.loads((case_folder("decoder-smollm2-int4") / "genai_config.json").read_text())["model"]
    decoder, folder, rng = shape["decoder"], tmp_path_factory.mktemp("gguf"), np.random.default_rng(0)
    width, keys, hidden = decoder["hidden_size"], decoder["head_size"] * decoder["num_key_value_heads"], 1536
    writer = gguf.GGUFWriter(folder / "floats.gguf", "llama")
    settings = {
        "block_count": decoder["num_hidden_layers"],
        "head_count": decoder["num_attention_heads"],
        "head_count_kv": decoder["num_key_value_heads"],
        "embedding_length": width,
        "feed_forward_length": hidden,
        "context_length": shape["context_length"],
        "vocab_size": shape["vocab_size"],
        "layer_norm_rms_eps": 1e-5,
        "tokenizer_model": "none",
    }
    for key, value in settings.items():
        getattr(writer, f"add_{key}")(value)
    rows = {"attn_q": width, "attn_k": keys, "attn_v": keys, "attn_output": width, "ffn_gate": hidden, "ffn_up": hidden}
    block = {name: (count, width) for name, count in rows.items()}
    block |= {"ffn_down": (width, hidden), "attn_norm": (width,), "ffn_norm": (width,)}
    tensors = [("token_embd", (shape["vocab_size"], width)), ("output_norm", (width,))]
    tensors += [(f"blk.{n}.{name}", sizes) for n in range(settings["block_count"]) for name, sizes in block.items()]
    for name, sizes in tensors:
        writer.add_tensor(f"{name}.weight", (rng.random(sizes, np.float32) - 0.5) / 8)
    for part in ("header", "kv_data", "tensors"):
        getattr(writer, f"write_{part}_to_file")()
    writer.close()
    options = llama.llama_model_quantize_default_params()
    options.ftype, options.pure = llama.LLAMA_FTYPE_MOSTLY_Q4_0, True
    paths = (os.fsencode(folder / name) for name in ("floats.gguf", "q4_0.gguf"))
    assert llama.llama_model_quantize(*paths, ctypes.byref(options)) == 0
    return folder / "q4_0.gguf"


@pytest.mark.parametrize(("name", "compress"), [("smollm2-int4", None), ("smollm2", "int4")])
def test_beside_llama_cpp(benchmark, record, package, q4_0, tmp_path, name, compress):
    """llama.cpp computes the logits of the prompt's last token only, and irc those of all."""
    ours, theirs = race(benchmark, record, package(name, compress), ("llama.cpp", q4_0), 128, tmp_path, 3)
    assert np.isfinite([ours, theirs]).all()
