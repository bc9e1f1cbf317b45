"""`irc generate` and the examples, on a tiny decoder beside ONNX Runtime."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import irc
from irc.companions import Companions
from irc.generation import Sampler
from irc.generation.stream import _decode
from tests.support.c.batches import SANITIZED, STRICT
from tests.support.c.folders import call, make
from tests.support.onnx.decoders import CONTEXT, VOCABULARY, OnnxRuntimeDecoder, generate, write_decoder
from tests.support.small_models import write_onnx

EXAMPLES = Path(__file__).parents[2] / "examples" / "generate"
PROMPT = [3, 14, 15, 9, 26]


def words(tokens):
    return " ".join(f"w{token}" for token in tokens)


def write_tokenizer(folder, **parts):
    """As a file, which unlike the library's classes is the same in all its releases."""
    (folder / "tokenizer.json").write_text(json.dumps({"version": "1.0", "added_tokens": [], **parts}))
    return folder / "tokenizer.json"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    vocabulary = {f"w{token}": token for token in range(VOCABULARY)}
    write_tokenizer(
        folder,
        model={"type": "WordLevel", "vocab": vocabulary, "unk_token": "w0"},
        pre_tokenizer={"type": "WhitespaceSplit"},
        truncation={"direction": "Right", "max_length": 8, "strategy": "LongestFirst", "stride": 0},  # must not apply
    )
    (folder / "genai_config.json").write_text(json.dumps({"model": {"context_length": CONTEXT}}))
    return write_decoder(folder / "model.onnx", is_fused=True)


@pytest.fixture(scope="module")
def package(source, tmp_path_factory):
    return irc.compile(source, out=tmp_path_factory.mktemp("package") / "decoder", state="auto").out


@pytest.fixture(scope="module")
def expected(source):
    peer = OnnxRuntimeDecoder(source)
    return generate(peer, peer.inputs, np.int64([PROMPT]), np.ones((1, 5), np.int64), 20).argmax(2)[:, 0].tolist()


@pytest.mark.parametrize("model", ["source", "package"])
def test_greedy_text_is_onnx_runtimes(irc_command, request, model, expected):
    done = irc_command("generate", request.getfixturevalue(model), "--prompt", words(PROMPT), "--max-tokens", "20")
    assert done.stdout == f" {words(expected)}\n"
    assert "prompt: 5 tokens" in done.stderr
    assert "generated: 20 tokens" in done.stderr


def test_a_stop_text_may_span_tokens(package, expected):
    text = f" {words(expected)}"
    stop = words(expected[6:8])[1:]
    generation = irc.generate(package, words(PROMPT), stop=[stop, "never"])
    assert "".join(generation) == text[: text.index(stop)]
    assert generation.ending == "stop"


@pytest.mark.parametrize("file", ["generation_config.json", "tokenizer_config.json"])
def test_the_models_own_stop_token_ends_the_text(package, expected, file, tmp_path):
    shutil.copy(package / "tokenizer.json", tmp_path)
    end = (
        {"eos_token_id": [float(expected[4])]}
        if file.startswith("gen")
        else {"eos_token": {"content": f"w{expected[4]}"}}
    )
    (tmp_path / file).write_text(json.dumps(end), "utf-8-sig")
    text = "".join(irc.generate(package, words(PROMPT), tokenizer=tmp_path))
    assert text.split() == words(expected[: expected.index(expected[4])]).split()


def test_the_text_ends_with_the_context(package):
    generation = irc.generate(package, words([1] * (CONTEXT - 2)))
    assert (len("".join(generation).split()), generation.ending) == (3, "context")


def test_a_long_prompt_is_refused_with_or_without_a_stated_context(package, tmp_path):
    with pytest.raises(irc.Error, match=f"the prompt has 300 tokens, and the model's context holds {CONTEXT}"):
        irc.generate(package, words([1] * 300))
    with pytest.raises(irc.Error, match="fails on 300 tokens; they may be past its context"):
        list(irc.generate(package, words([1] * 300), tokenizer=shutil.copy(package / "tokenizer.json", tmp_path)))


def test_a_seed_repeats_a_sample(package, expected):
    first, again, other = (
        "".join(irc.generate(package, words(PROMPT), max_tokens=20, top_p=0.95, seed=seed)) for seed in (1, 1, 2)
    )
    assert first == again
    assert len({first, other, f" {words(expected)}"}) == 3


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"temperature": 1}, [1, 4, 2, 3, 0]),
        ({"temperature": 0.5}, [1, 16, 4, 9, 0]),
        ({"top_k": 3}, [0, 4, 2, 3, 0]),
        ({"top_p": 0.6}, [0, 4, 0, 3, 0]),
        ({"top_k": 2, "top_p": 0.5}, [0, 1, 0, 0, 0]),
        ({"temperature": 1e-320}, [0, 1, 0, 0, 0]),
        ({}, [0, 1, 0, 0, 0]),
    ],
)
def test_samples_follow_the_distribution(options, weights):
    sampler, logits = Sampler(**options, seed=0), np.float32([*np.log([1, 4, 2, 3]), -np.inf])
    shares = np.bincount([sampler(logits) for _ in range(4000)], minlength=5) / 4000
    np.testing.assert_allclose(shares, np.divide(weights, sum(weights)), atol=0.03)
    assert not shares[np.equal(weights, 0)].any()


def test_a_character_of_several_tokens_comes_whole(tmp_path):
    vocabulary = {f"<0x{byte:02X}>": byte for byte in range(256)}
    model = {"type": "BPE", "vocab": vocabulary, "merges": [], "byte_fallback": True}
    tokenizer = Companions.read(write_tokenizer(tmp_path, model=model, decoder={"type": "ByteFallback"})).tokenizer
    prompt, rest = (tokenizer.encode(text).ids for text in ("a€€", "é😀!"))
    assert list(filter(None, _decode(tokenizer, prompt, rest))) == ["é", "😀", "!"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--prompt", ""], "the prompt is empty"),
        (["--prompt", "w1", "--temperature", "nan"], "--temperature must be"),
        (["--prompt", "w1", "--top-p", "0"], "--top-p above 0"),
        (["--prompt", "w1", "--tokenizer", "model.pb"], "cannot read the tokenizer"),
        (["--prompt", "w1", "--compress", "int8"], "compiled already"),
    ],
)
def test_bad_flags_are_explained(irc_command, package, arguments, message):
    assert message in irc_command("generate", package, *arguments, status=1).stderr


def test_other_models_are_refused(irc_command, source):
    def refusal(model):
        return irc_command("generate", model, "--prompt", "w1", status=1).stderr

    write_onnx("g (int64[n, m] input_ids) => (float[n, m] logits) { logits = Cast<to=1>(input_ids) }", "encoder.onnx")
    assert "no decoder: it has no input 'input_ids'" in refusal("model.pb")
    assert "no decoder with a cache" in refusal("encoder.onnx")
    assert "compile one with --state auto" in refusal(irc.compile(source, out="stateless").out)
    assert "no tokenizer.json lies beside" in refusal(shutil.copy(source, "alone.onnx"))


def test_the_python_example(package, expected):
    command = [sys.executable, EXAMPLES / "generate.py", words(PROMPT)]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(package.parent)}, text=True)
    assert printed == words([*PROMPT, *expected]) + "\n"


def test_the_c_example(source, expected, tmp_path):
    folder = irc.compile(source, "c", tmp_path / "decoder_c", state="auto", isa=["generic"]).out
    make(folder, "static")
    files = EXAMPLES / "generate.c", folder / "build/libdecoder.a"
    call("gcc", *STRICT, *SANITIZED, f"-I{folder}", *files, "-lm", "-pthread", "-o", "generate", cwd=tmp_path)
    assert list(map(int, call("./generate", folder / "weights.bin", *PROMPT, cwd=tmp_path).split())) == expected
