"""Models for the tests of the page."""

import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

BRANCHES = """g (float[2] x, bool c) => (float[2] y) { [choice] y = If(c) <
    then_branch = a () => (float[2] r) { t = Sin(x)  r = Tanh(t) },
    else_branch = b () => (float[2] r) { t = Identity(x)  r = Exp(t) }> }"""

LOOP = """g (float[2] x, int64 n) => (float[2] y) <bool yes = {1}> { [repeat] y = Loop(n, yes, x) <
    body = b (int64 i, bool going, float[2] old) => (bool still, float[2] new) {
        still = Identity(going)  new = Sub(x, old) }> }"""


def write_resnet50(path, width=8):
    """ResNet-50 with an eighth of its channels, and with the names that PyTorch's exporter gives."""
    rng, nodes, weights = np.random.default_rng(0), [], []

    def op(scope, kind, *operands, **attributes):
        name, inputs = f"{scope}/{kind}", []
        for index, operand in enumerate(operands):
            if not isinstance(operand, str):
                weights.append(numpy_helper.from_array(operand.astype(np.float32), f"{scope}.weight{index}"))
            inputs.append(operand if isinstance(operand, str) else weights[-1].name)
        nodes.append(helper.make_node(kind, inputs, [f"{name}_output_0"], name, **attributes))
        return nodes[-1].output[0]

    def normalised(scope, number, x, inputs, outputs, size=1, stride=1):
        kernel = rng.normal(size=(outputs, inputs, size, size))
        x = op(f"{scope}/conv{number}", "Conv", x, kernel, strides=[stride] * 2, pads=[size // 2] * 4)
        return op(f"{scope}/bn{number}", "BatchNormalization", x, *rng.uniform(0.5, 1, (4, outputs)))

    x = op("/relu", "Relu", normalised("", 1, "image", 3, width, 7, 2))
    x, channels = op("/maxpool", "MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), width
    for stage, blocks in enumerate([3, 4, 6, 3]):
        for block in range(blocks):
            scope, inner, stride = f"/layer{stage + 1}/{block}", width << stage, 2 if stage and not block else 1
            y = op(f"{scope}/relu1", "Relu", normalised(scope, 1, x, channels, inner))
            y = op(f"{scope}/relu2", "Relu", normalised(scope, 2, y, inner, inner, 3, stride))
            y = normalised(scope, 3, y, inner, 4 * inner)
            shortcut = x if block else normalised(f"{scope}/downsample", "", x, channels, 4 * inner, 1, stride)
            x, channels = op(f"{scope}/relu3", "Relu", op(scope, "Add", y, shortcut)), 4 * inner
    x = op("", "Flatten", op("/avgpool", "GlobalAveragePool", x))
    nodes.append(
        helper.make_node("Identity", [op("/fc", "MatMul", x, rng.normal(size=(channels, 10)))], ["scores"], "end")
    )
    ports = [("image", [1, 3, 224, 224]), ("scores", [1, 10])]
    inputs, outputs = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)] for name, shape in ports)
    graph = helper.make_graph(nodes, "resnet", inputs, outputs, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path


def fetch_silero_vad(folder):
    """The model in its makers' wheel, which is not installed since it depends on much else."""
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    subprocess.run([*download, "--dest", folder, "silero-vad==6.2.3"], check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        return Path(wheel.extract("silero_vad/data/silero_vad.onnx", folder))
