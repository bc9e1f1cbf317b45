"""Keras applications, frozen with seeded weights, against TensorFlow running the same graph."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import irc

pytestmark = pytest.mark.slow

SHAPE = (160, 160, 3)


def seeded(name, images):
    """The model with every weight off its initial value, and batch norms fitted to `images`.

    As initialised, the signal dies out or whole branches are scaled to nothing, and any compiler would pass.
    """
    keras.utils.set_random_seed(0)
    generator = np.random.default_rng(0)
    model = getattr(keras.applications, name)(weights=None, input_shape=SHAPE, classifier_activation=None)
    for weight in model.trainable_weights:
        if len(weight.shape) == 1:
            weight.assign(weight.numpy() + generator.uniform(-0.2, 0.2, weight.shape).astype(np.float32))
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            # With half of all units off, a deep random net magnifies rounding so much that TensorFlow's own
            # float32 result strays 1e-4 from its float64 one.
            layer.beta.assign_add(np.full(layer.beta.shape, 0.5, np.float32))
    model(images, training=True)
    return model


@pytest.mark.parametrize("name", ["EfficientNetB0", "InceptionV3", "DenseNet121", "MobileNetV3Small", "ConvNeXtTiny"])
def test_matches_tensorflow(name, tmp_path):
    images = np.random.default_rng(1).uniform(0, 255, (8, *SHAPE)).astype(np.float32)
    model = seeded(name, images)
    traced = tf.function(lambda image: model(image, training=False))
    frozen = convert_variables_to_constants_v2(traced.get_concrete_function(tf.TensorSpec([None, *SHAPE])))
    path = tmp_path / "model.pb"
    path.write_bytes(frozen.graph.as_graph_def().SerializeToString())

    irc.compile(path, target="numpy", out=tmp_path / "compiled")
    package = irc.load_package(tmp_path / "compiled")

    (expected,) = (output.numpy() for output in frozen(tf.constant(images[:3])))
    scale = np.abs(expected).max()
    assert np.abs(expected[0] - expected[1]).max() > 0.01 * scale, "the logits must depend on the image"
    for batch in (1, 3):
        (actual,) = package.run({"image": images[:batch]}).values()
        print(
            f"{name}, batch {batch}: error {np.abs(actual - expected[:batch]).max() / scale:.1e} of the largest logit"
        )
        np.testing.assert_allclose(actual, expected[:batch], rtol=0, atol=1e-4 * scale)
