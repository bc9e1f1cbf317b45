"""Small models in each format, written to the current folder."""

from pathlib import Path

import numpy as np

from tests.support.caffe import nets
from tests.support.onnx.models import floats, parse

CHAIN = """g (float[n, 4] x) => (float[n, 3] y) {
    [project] a = MatMul(x, w)  [rectify] b = Relu(a)  [bend] c = Tanh(b)  [norm] y = Softmax(c) }"""


def write_onnx(text=CHAIN, name="m.onnx", **initializers):
    model = parse(text, **(initializers or ({"w": floats(4, 3)} if text == CHAIN else {})))
    Path(name).write_bytes(model.SerializeToString())
    return name


def write_caffe(head=None, tail=""):
    text = nets.inputs(data=(1, 2, 4, 4)) if head is None else head
    text += nets.layer("Convolution", "data", "conv", "convolution_param { num_output: 3 kernel_size: 3 }")
    text += nets.layer("ReLU", "conv", "conv", name="relu") + nets.layer("TanH", "conv", "out")
    return nets.write(Path(), text + tail, {"conv": [nets.noise(3, 2, 3, 3), nets.noise(3)]}).name


def placeholder(name="x", dtype="DT_FLOAT", shape="dim { size: 2 }"):
    settings = (
        f"attr {{ key: 'dtype' value {{ type: {dtype} }} }} attr {{ key: 'shape' value {{ shape {{ {shape} }} }} }}"
    )
    return f"node {{ name: '{name}' op: 'Placeholder' {settings} }}\n"


def node(name, op, *inputs, rest="attr { key: 'T' value { type: DT_FLOAT } }"):
    return f"node {{ name: '{name}' op: '{op}' input: {list(inputs)} {rest} }}\n"


def write_graph(*nodes, name="m.pbtxt"):
    Path(name).write_text("".join(nodes) + "versions { producer: 30 }", "utf-8")
    return name


def write_saved_model(folder="saved"):
    import tensorflow as tf  # noqa: PLC0415

    model = tf.Module()
    model.w = tf.Variable(floats(4, 3), name="w")
    function = tf.function(lambda x: {"y": tf.tanh(tf.nn.relu(x @ model.w, name="rectify"))}, autograph=False)
    tf.saved_model.save(model, folder, function.get_concrete_function(tf.TensorSpec([None, 4], name="x")))
    return folder


def write_checkpoint(prefix="run/model.ckpt-7"):
    from tensorflow.compat import v1  # noqa: PLC0415

    with v1.Graph().as_default(), v1.Session() as session:
        w = v1.Variable(np.zeros((4, 3), np.float32), name="w")
        v1.matmul(v1.placeholder(np.float32, [None, 4], "x"), w, name="y")
        session.run(w.initializer, {w.initializer.inputs[1]: floats(4, 3)})
        v1.train.Saver().save(session, prefix)
    return prefix
