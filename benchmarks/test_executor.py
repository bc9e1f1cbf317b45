"""The generated executor beside ONNX Runtime, in one process. `make bench` runs this on one thread and on two."""

import os

import numpy as np
import onnxruntime
import pytest

import irc
from benchmarks import models
from benchmarks.race import ratio

THREADS = int(os.environ.get("OPENBLAS_NUM_THREADS", "1"))


def session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = THREADS, 3
    return onnxruntime.InferenceSession(model, options)


def race(benchmark, record, source, feeds, check, out, **options):
    model = irc.load_package(irc.compile(source, out=out, **options).out).Model(threads=THREADS)
    check(model.run(feeds))
    peer = session(source)
    # With several threads, the other side's spinning workers get time to fall asleep.
    record(
        threads=THREADS, time=ratio(lambda: model.run(feeds), lambda: peer.run(None, feeds), pause=0.3 * (THREADS > 1))
    )
    benchmark.pedantic(model.run, [feeds], rounds=10)


@pytest.mark.parametrize("name", models.LARGE_ONNX)
@pytest.mark.parametrize("kernels", ["numpy", "native"])
def test_large_model(benchmark, record, open_case, tmp_path, kernels, name):
    """NumPy is compiled for the shapes of the test inputs, and native code for those that the model declares."""
    case = open_case(f"onnx-{name}")
    shapes = {key: array.shape for key, array in case.feeds.items()}
    options = {"native": True} if kernels == "native" else {"input_shapes": shapes}
    race(benchmark, record, case.model, case.feeds, case.check, tmp_path / "model", **options)


@pytest.mark.parametrize("name", models.QUANTIZED_ONNX)
def test_quantized_model(benchmark, record, open_case, tmp_path, name):
    case = open_case(f"onnx-{name}")
    race(benchmark, record, case.model, case.feeds, case.check, tmp_path / "model", native=True)


def test_dynamic_minilm(benchmark, record, open_case, tmp_path):
    case = open_case("onnx-minilm")
    race(benchmark, record, case.model, case.feeds, case.check, tmp_path / "model")


def test_small_mlp(benchmark, record, tmp_path):
    source, feeds = models.mlp(tmp_path / "mlp.onnx"), {"x": np.ones((1, 32), np.float32)}

    def check(results):
        np.testing.assert_allclose(list(results.values()), session(source).run(None, feeds), atol=1e-5)

    race(benchmark, record, source, feeds, check, tmp_path / "model")
