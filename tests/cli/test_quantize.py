import json

import numpy as np
import pytest

from examples.digits.handwriting import sample
from irc.backends.onnx.session import OnnxSession
from irc.verification.trial import Trial
from tests.support.small_models import write_onnx

QUANTIZE = ("--quantize", "int8", "--calibrate", "samples.npy")
SMALL = """g (float[1, 2, 4, 4] x) => (float[1, 2, 4, 4] y) <float[2, 2, 1, 1] w = {1, 2, -3, 0.5}> {
    c = Conv(x, w) y = Relu(c) }"""


@pytest.fixture
def small(irc_command):
    write_onnx(SMALL, "small.onnx")
    np.save("samples.npy", np.random.default_rng(0).standard_normal((32, 2, 4, 4), np.float32))
    return lambda command, *flags, **options: irc_command(command, "small.onnx", *QUANTIZE, *flags, **options)


def test_the_digits_are_still_read_from_integer_ports(irc_command):
    np.save("samples.npy", sample(64, seed=1)[0])
    flags = "--target", "onnx", "--integer-io", "--json"
    report = json.loads(irc_command("compile", "model.pb", *QUANTIZE, *flags).stdout)
    (image,), (output,), (images, digits) = report["inputs"], report["outputs"], sample(100, seed=2)
    qvalues = np.int8(np.rint(images / image["scale"] + image["zero_point"]).clip(-128, 127))
    scores = OnnxSession(report["out"]).run({"image": qvalues}, ["probabilities"])["probabilities"]
    assert (image["dtype"], scores.dtype, report["float_ops"]) == ("int8", np.int8, [])
    assert (output["scale"], output["zero_point"]) == (1 / 256, -128)
    assert (scores.argmax(1) == digits).mean() > 0.97
    assert report["quantization"]["fidelity_db"] > 30 and report["quantization"]["worst_layers"]


def test_wrong_requests(irc_command, small):
    assert "has no integer ops" in small("compile", "--target", "graphdef", status=1).stderr
    assert "needs samples" in irc_command("compile", "small.onnx", *QUANTIZE[:2], status=1).stderr
    assert "need --quantize" in irc_command("compile", "small.onnx", *QUANTIZE[2:], status=1).stderr
    small("compile", "--target", "onnx", "-o", "samples.npy", status=1)
    assert np.load("samples.npy").shape == (32, 2, 4, 4)


def test_verify_measures_the_samples_held_aside(small):
    np.save("samples.npy", np.load("samples.npy").transpose(0, 2, 3, 1))
    flags = "--target", "tflite", "--integer-io", "--layout", "x=nhwc", "--verify", "--json"
    report = json.loads(small("compile", *flags).stdout)
    verdict = report["verification"]
    assert verdict["ok"] and verdict["samples"] == 4
    assert verdict["outputs"]["y"]["fidelity_db"] == pytest.approx(report["quantization"]["fidelity_db"], abs=1)


def test_verify_doubts_inputs_unlike_the_samples(small):
    np.save("loud.npy", 10 * np.load("samples.npy")[:1])
    assert "calibrate on more like them" in small("verify", "--input", "loud.npy", status=1).stderr


def test_verify_blames_a_backend_that_falls_short(small, monkeypatch):
    run = Trial.run_compiled

    def faulty(trial, report, feeds):
        return {
            name: y * np.float32(0.7 if report.quantization else 1) for name, y in run(trial, report, feeds).items()
        }

    monkeypatch.setattr(Trial, "run_compiled", faulty)
    result = small("verify", status=1)
    assert "DIFFERS" in result.stdout and "the numpy backend" in result.stderr
