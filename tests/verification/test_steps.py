"""`irc verify` on an integer TFLite file, whose rounding adds up from layer to layer."""

import numpy as np
import pytest

import irc
from irc.frontends.tflite import LOWERINGS
from irc.ir import Builder, DType, Module, TensorType, ops
from irc.verification.comparison import Tolerance, compare
from irc.verification.verdict import verify

WIDTH = 32


def rounded(b, x):
    return b.emit(ops.Dequantize(), b.emit(ops.Quantize(DType.INT8), x, np.float32(1 / 64)), np.float32(1 / 64))


def chain(layers, folder):
    """Each layer magnifies a difference, so that one tipped quantised value reaches all the outputs."""
    b, random = Builder(Module()), np.random.default_rng(0)
    x = rounded(b, b.module.add_input("x", TensorType(DType.FLOAT32, (16, WIDTH))))
    for _ in range(layers):
        weights = b.emit(ops.Dequantize(), random.integers(-127, 128, (WIDTH, WIDTH), np.int8), np.float32(1 / 128))
        x = rounded(b, b.emit(ops.Dense(), x, weights))
    b.module.add_output("y", x)
    return irc.compile(b.module, "tflite", folder / "source.tflite").out


def verdict_on(source):
    report = irc.compile(source, "ir", source.with_name("m.ir"))
    return verify(source, report, {}, {})


def test_rounding_that_adds_up_blames_no_stage(tmp_path):
    verdict = verdict_on(chain(10, tmp_path))
    difference = verdict.outputs["y"]
    assert difference.relative_error > 0.05
    assert (difference.step, verdict.culprit) == (1 / 64, None)
    assert "rounding of integer kernels" in verdict.doubt


def test_a_wrong_lowering_is_still_found(tmp_path, monkeypatch):
    right = LOWERINGS["FULLY_CONNECTED"]
    monkeypatch.setitem(LOWERINGS, "FULLY_CONNECTED", lambda b, *rest: b.emit(ops.Abs(), right(b, *rest)))
    assert verdict_on(chain(3, tmp_path)).culprit.stage == "frontend"


@pytest.mark.parametrize(("error", "noise", "passes"), [(1, 0, True), (2, 0, False), (8, 3, True), (9, 3, False)])
def test_steps_that_pass(error, noise, passes):
    expected = np.float32([0, 0.5, 1])
    difference = compare(expected + error / 2, expected, Tolerance(step=0.5), [expected + noise / 2])
    assert (difference.problem is None) == passes
