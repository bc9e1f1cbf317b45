"""Keras applications with seeded weights, as frozen TensorFlow graphs."""

import keras
import tensorflow as tf
from tensorflow.python.framework import convert_to_constants

from benchmarks.cases import finish_case, noise

APPLICATIONS = {"resnet50": keras.applications.ResNet50, "mobilenetv2": keras.applications.MobileNetV2}


def build(name, folder):
    keras.utils.set_random_seed(0)
    model, image = APPLICATIONS[name](weights=None, classifier_activation=None), noise(1, 224, 224, 3)
    # As in cnns.py: small gains, and statistics from one batch.
    for norm in (layer for layer in model.layers if isinstance(layer, keras.layers.BatchNormalization)):
        norm.momentum = 0.0
        norm.gamma.assign(keras.random.uniform(norm.gamma.shape, 0.2, 0.5))
        norm.beta.assign(keras.random.uniform(norm.beta.shape, 0.2, 0.6))
    model(noise(4, 224, 224, 3), training=True)

    @tf.function(input_signature=[tf.TensorSpec(image.shape, name="x")])
    def predict(x):
        return model(x)

    function = convert_to_constants.convert_variables_to_constants_v2(predict.get_concrete_function())
    tf.io.write_graph(function.graph, str(folder), "model.pb", as_text=False)
    finish_case(folder / "model.pb", {"x": image}, {function.outputs[0].op.name: predict(image).numpy()}, atol=2e-4)
