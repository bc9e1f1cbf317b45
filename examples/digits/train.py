"""Trains the digit classifier and freezes it as model.pb. Needs TensorFlow; takes under a minute."""

from pathlib import Path

import keras
import tensorflow as tf
from handwriting import SIDE, sample
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2


def main() -> None:
    keras.utils.set_random_seed(0)
    layers = keras.layers
    model = keras.Sequential(name="digits")
    model.add(keras.Input((SIDE, SIDE, 1)))
    for index, channels in enumerate((8, 16), 1):
        model.add(layers.Conv2D(channels, 3, padding="same", use_bias=False, name=f"conv{index}"))
        model.add(layers.BatchNormalization(momentum=0.9, name=f"norm{index}"))
        model.add(layers.ReLU(name=f"relu{index}"))
        model.add(layers.MaxPooling2D(name=f"pool{index}"))
    model.add(layers.Flatten(name="flatten"))
    model.add(layers.Dense(10, activation="softmax", name="scores"))
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(*sample(8000, seed=0), batch_size=64, epochs=5, validation_data=sample(1000, seed=1), verbose=2)

    classify = tf.function(lambda image: tf.identity(model(image, training=False), name="probabilities"))
    traced = classify.get_concrete_function(tf.TensorSpec([None, SIDE, SIDE, 1], name="image"))
    frozen = convert_variables_to_constants_v2(traced).graph.as_graph_def()
    graph = tf.compat.v1.graph_util.extract_sub_graph(frozen, ["probabilities"])
    graph.ClearField("debug_info")  # it holds the paths of this machine
    Path(__file__).with_name("model.pb").write_bytes(graph.SerializeToString())


if __name__ == "__main__":
    main()
