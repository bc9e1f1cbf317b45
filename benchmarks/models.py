"""Synthetic ONNX and GraphDef models for the benchmarks."""

import itertools

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from irc.formats.tensorflow import GraphDef

LARGE_ONNX = ["resnet50", "mobilenetv2", "minilm", "minilm-int8", "magika", "piper", "ppocr-cls", "silero-vad"]
QUANTIZED_ONNX = ["resnet50-qdq", "mobilenetv2-qdq"]


def save_onnx(nodes, weights, inputs, outputs, path):
    ports = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)] for name, shape in (inputs, outputs)]
    tensors = [numpy_helper.from_array(array.astype(np.float32), name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "model", *ports, tensors)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path


def mlp(path, widths=(32, 64, 64, 8)):
    rng, nodes, weights, x = np.random.default_rng(0), [], {}, "x"
    for layer, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
        if layer:
            nodes.append(helper.make_node("Relu", [x], [x := f"relu{layer}"]))
        weights |= {f"w{layer}": rng.normal(size=(inputs, outputs)) / 8, f"b{layer}": rng.normal(size=outputs)}
        nodes.append(helper.make_node("Gemm", [x, f"w{layer}", f"b{layer}"], [x := f"dense{layer}"]))
    return save_onnx(nodes, weights, ("x", [1, widths[0]]), (x, [1, widths[-1]]), path)


def small_cnn(path, widths=(3, 16, 32, 64)):
    """Three rounds of convolution, ReLU and pooling on a 32x32 image, and a dense layer."""
    rng, nodes, weights, x = np.random.default_rng(0), [], {}, "x"
    for layer, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
        weights[f"w{layer}"] = rng.normal(size=(outputs, inputs, 3, 3)) / np.sqrt(9 * inputs)
        weights[f"b{layer}"] = rng.normal(size=outputs)
        nodes.append(helper.make_node("Conv", [x, f"w{layer}", f"b{layer}"], [x := f"conv{layer}"], pads=[1] * 4))
        nodes.append(helper.make_node("Relu", [x], [x := f"relu{layer}"]))
        nodes.append(helper.make_node("MaxPool", [x], [x := f"pool{layer}"], kernel_shape=[2, 2], strides=[2, 2]))
    weights |= {"w": rng.normal(size=(16 * widths[-1], 10)) / 32, "b": rng.normal(size=10)}
    nodes += [helper.make_node("Flatten", [x], ["flat"]), helper.make_node("Gemm", ["flat", "w", "b"], ["y"])]
    return save_onnx(nodes, weights, ("x", [1, widths[0], 32, 32]), ("y", [1, 10]), path)


def chain(path, length):
    """Alternating sines and tanhs, which no optimiser can shorten. The suffix chooses the format."""
    links = [(("Sin", "Tanh")[index % 2], f"v{index}", f"v{index + 1}") for index in range(length)]
    if path.suffix == ".onnx":
        nodes = [helper.make_node(op, [source], [result]) for op, source, result in links]
        return save_onnx(nodes, {}, ("v0", [8]), (f"v{length}", [8]), path)
    graph = GraphDef()
    source = graph.node.add(name="v0", op="Placeholder")
    source.attr["dtype"].type = 1
    source.attr["shape"].shape.dim.add(size=8)
    for op, source, result in links:
        graph.node.add(name=result, op=op, input=[source]).attr["T"].type = 1
    path.write_bytes(graph.SerializeToString())
    return path
