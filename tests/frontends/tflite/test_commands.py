"""`verify`, `inspect` and `run` on TFLite files."""

import json
from pathlib import Path

import numpy as np
import pytest

from irc.frontends import LoadOptions, Probe, Source
from irc.frontends.tflite import LOWERINGS, load, oracle
from irc.ir import ops
from irc.runtime import run
from tests.support.manual import blocks
from tests.support.tflite.cases import X, custom, fusing, lstm_weights
from tests.support.tflite.files import Graph, Op, assert_same, build, data, op, out, save, variable
from tests.support.tflite.programs import ROW, accumulator, signed
from tests.support.tflite.quantized import integer_cases


@pytest.fixture
def irc(irc_command):
    return irc_command


def lstm(projection):
    parts = [*lstm_weights(projection=projection), variable(2, 3 if projection else 5), variable(2, 5)]
    return op("UNIDIRECTIONAL_SEQUENCE_LSTM", X, *parts, **fusing(4))


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        (lstm(False), ["--target", "numpy"]),
        (lstm(True), ["--target", "onnx"]),
        (lstm(True), ["--target", "tflite"]),
        (build(*accumulator()), []),
        (signed(["encode", "decode"]), ["--signature", "decode", "--freeze", "right=[1,2,3]"]),
        (list(integer_cases("int16"))[5], []),
    ],
)
def test_verify_passes(irc, model, flags):
    verdict = json.loads(irc("verify", str(save(Path(), model)), *flags, "--json").stdout)["verification"]
    assert verdict["ok"]
    assert verdict["oracle"] == "LiteRT"


@pytest.mark.parametrize("model", [signed(), list(integer_cases("int8"))[5]])
def test_verify_finds_a_wrong_lowering(irc, model, monkeypatch):
    monkeypatch.setitem(LOWERINGS, "SUB", lambda b, node, x, y: b.emit(ops.Add(), x, y))
    message = irc("verify", str(save(Path(), model)), status=1).stderr
    assert "frontend" in message
    assert "(SUB)" in message


def test_the_oracle_takes_state_and_cuts(tmp_path):
    def ask(model, feeds, name):
        return oracle.run(Source(save(tmp_path, model), "tflite", LoadOptions()), feeds, [Probe(name)])[Probe(name)]

    assert_same(ask(build(*accumulator()), {"x0": ROW.array, "v": ROW.array}, "v_next"), 2 * ROW.array)
    assert_same(ask(signed(), {"t3": data(4, 3).array}, "result"), data(4, 3).array ** 2)
    cells = data(2, 5).array
    assert not np.allclose(*(ask(lstm(False), {"x0": X.array, "t15": c}, "t15_next") for c in (cells, 0 * cells)))


def test_inspect_outlines_a_model_that_does_not_compile(irc):
    middle, y = out(shape=(3,)), out(shape=(3,))
    save(Path(), Graph([ROW], [y], [Op("NEG", [ROW], [middle]), Op("Mine", [middle], [y])]))
    text = irc("inspect", "model.tflite").stdout
    assert [word for word in ("x0: float32[3]", "NEG", "Mine", "a custom operator") if word not in text] == []


@pytest.mark.parametrize(
    ("model", "names"), [(op("NEG", ROW), ("x0", "y0")), (signed(["a", "b"]), ("right", "result"))]
)
def test_run_takes_a_file_with_no_signature_or_several(irc, model, names):
    fed, result = names
    np.savez("in.npz", **{fed: ROW.array}, **({"left": np.zeros((1, 3), np.float32)} if fed == "right" else {}))
    irc("run", str(save(Path(), model)), "--input", "in.npz", "-o", "out.npz")
    np.testing.assert_array_equal(np.load("out.npz")[result], -ROW.array if fed == "x0" else [ROW.array**2])


def test_the_manual_adds_a_custom_operator(irc, monkeypatch):
    (source,) = blocks("tflite.md", "python")
    monkeypatch.setitem(LOWERINGS, "Gain", None)  # so that it is removed afterwards
    exec(source, {})
    module = load(save(Path(), op("Gain", ROW, **custom(factor=2.5))), LoadOptions())
    assert_same(run(module, {"x0": ROW.array})["y0"], ROW.array * 2.5)
