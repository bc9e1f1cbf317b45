"""Runs written graphs on TensorFlow."""

import os

os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"  # oneDNN runs more than the plain CPU kernels do

import tensorflow as tf


def read(report):
    return tf.compat.v1.GraphDef.FromString(report.out.read_bytes())


def load(report):
    """A function from feeds, by their source names, to the list of outputs."""
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(read(report), name="")
    session = tf.compat.v1.Session(graph=graph)
    inputs = {port.source_name: _tensor(port) for port in report.inputs}
    outputs = [_tensor(port) for port in report.outputs]
    return lambda feeds: session.run(outputs, {inputs[name]: array for name, array in feeds.items()})


def _tensor(port):
    return port.name if ":" in port.name else f"{port.name}:0"
