import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import irc
from tests.support.onnx.models import onnx_runtime, parse

SIDE, LAYERS = 8192, 12


def write_model(folder):
    """Layers as exporters write them, in a sparse file of 3.2 GB. Only the first weight of each is not zero."""
    steps = " ".join(
        f"g{i} = Gemm<transB = {i % 2}>(h{i}, w{i}) s{i} = Mul(g{i}, two) h{i + 1} = Relu(s{i})" for i in range(LAYERS)
    )
    model = parse(f"g (float[1, {SIDE}] h0) => (float[1, {SIDE}] h{LAYERS}) {{ {steps} }}", two=np.float32(2))
    with (folder / "weights.bin").open("wb") as file:
        for i in range(LAYERS):
            file.seek(offset := i * SIDE * SIDE * 4)
            file.write(np.float32(i + 1).tobytes())
            tensor = model.graph.initializer.add(name=f"w{i}", dims=[SIDE, SIDE], data_type=onnx.TensorProto.FLOAT)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value="weights.bin")
            tensor.external_data.add(key="offset", value=str(offset))
        file.truncate(LAYERS * SIDE * SIDE * 4)
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return folder / "m.onnx"


def peak_anonymous_bytes(command):
    peak = 0
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max(peak, sum(map(int, re.findall(r"(?:RssAnon|RssShmem|VmSwap):\s*(\d+)", status))) * 1024)
            time.sleep(0.005)
    assert process.returncode == 0
    return peak


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("target", ["numpy", "onnx"])
def test_three_gigabytes_compile_in_less_than_one(tmp_path, target):
    out = tmp_path / "out" / "model"
    try:
        command = [sys.executable, "-m", "irc", "compile", write_model(tmp_path), "--target", target, "-o", out]
        peak = peak_anonymous_bytes(command)
        print(f"{target}: {peak / 1e6:.0f} MB")
        assert 0 < peak < 10**9
        feeds = {"h0": np.ones((1, SIDE), np.float32)}
        (y,) = (irc.load_package(out).run(feeds) if target == "numpy" else onnx_runtime(out, feeds)).values()
        np.testing.assert_allclose(y[0, :2], [np.prod(2.0 * np.arange(1, LAYERS + 1)), 0], rtol=1e-6)
    finally:
        shutil.rmtree(tmp_path)
