"""Files of releases that computed something else than today's, against the ops that those called."""

import json
import sys

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tf_keras import layers

from irc.frontends import LoadOptions
from irc.frontends.keras import oracle
from irc.frontends.oracle import Probe, Source
from irc.ir import ModelError, UnsupportedError
from irc.ir.errors import UnavailableError
from tests.support.keras.witness import QUIET, assert_same, compute, noise, padded, predict, randomise, save

pytestmark = QUIET

IMAGE = noise(2, 3, 4, 2)


def chain(x, *steps, k=tf_keras):
    model = k.Sequential([k.Input(x.shape[1:], name="x"), *steps])
    randomise(model)
    return model


def save_as(version, model, folder, backend="tensorflow", without=()):
    path = save(model, folder / "model.h5")
    with h5py.File(path, "r+") as file:
        description = json.loads(file.attrs["model_config"])
        for layer in description["config"]["layers"]:
            layer["config"] = {key: value for key, value in layer["config"].items() if key not in without}
        file.attrs.update(keras_version=version, model_config=json.dumps(description))
        file["model_weights"].attrs["backend"] = backend
    return path


def ask_oracle(path, x, name="y"):
    return list(oracle.run(Source(path, "keras", LoadOptions()), {"x": x}, [Probe(name)]).values())


@pytest.mark.parametrize(("version", "half_pixel"), [("2.2.4", False), ("2.3.1", False), ("2.2.4-tf", True)])
def test_bilinear_upsampling(version, half_pixel, tmp_path):
    path = save_as(version, chain(IMAGE, layers.UpSampling2D((2, 3), interpolation="bilinear", name="y")), tmp_path)
    expected = [tf.compat.v1.image.resize_bilinear(IMAGE, (6, 12), half_pixel_centers=half_pixel).numpy()]
    assert_same(compute(path, [IMAGE]), expected)
    if half_pixel:
        assert_same(ask_oracle(path, IMAGE), expected)
    else:
        with pytest.raises(UnavailableError, match="UpSampling2D has changed"):
            ask_oracle(path, IMAGE)


def test_bilinear_upsampling_of_an_unknown_tensorflow(tmp_path):
    model = chain(IMAGE, layers.UpSampling2D(interpolation="bilinear"))
    with pytest.raises(UnsupportedError, match="does not tell"):
        compute(save_as("2.2.4-tf", model, tmp_path, without=["ragged"]), [IMAGE])


def test_standalone_bidirectional_is_two_plain_layers(tmp_path):
    x, both = padded(2, 5, 4), layers.Bidirectional(layers.GRU(2, return_sequences=True))
    path = save_as("2.2.4", chain(x, layers.Masking(), both), tmp_path)
    halves = []
    for backwards, source in ((False, both.forward_layer), (True, both.backward_layer)):
        half = chain(x, layers.Masking(), layers.GRU(2, return_sequences=True, go_backwards=backwards))
        half.set_weights(source.get_weights())
        halves += predict(half, [x])
    assert_same(compute(path, [x]), [np.concatenate([halves[0], halves[1][:, ::-1]], -1)])


def test_theano_convolves_in_both_kernels_of_a_conv_lstm(tmp_path):
    """To convolve is to correlate the mirrored image, and mirror the result."""
    x = noise(2, 3, 4, 5, 2)
    model = chain(x, layers.ConvLSTM2D(2, 3))
    (mirrored,) = predict(model, [x[:, :, ::-1, ::-1]])
    assert_same(compute(save_as("2.2.4", model, tmp_path, "theano"), [x]), [mirrored[:, ::-1, ::-1]])
    with pytest.raises(UnsupportedError, match="comes from Theano"):
        compute(save_as("2.2.4", chain(x, layers.ConvLSTM2D(2, 2)), tmp_path, "theano"), [x])


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_cudnn_layers_match_the_plain_ones_that_keras_loads_them_into(kind, tmp_path):
    x, cudnn = noise(2, 5, 4), getattr(tf_keras.src.layers, f"CuDNN{kind}")
    path = save(chain(x, layers.Bidirectional(cudnn(3, return_sequences=True)), cudnn(2)), tmp_path / "model.h5")
    plain = getattr(layers, kind)
    model = chain(x, layers.Bidirectional(plain(3, return_sequences=True)), plain(2))
    model.load_weights(path)
    assert_same(compute(path, [x]), predict(model, [x]))


def test_before_keras_3_16_a_stored_training_flag_is_overridden(tmp_path):
    x = keras.Input(IMAGE.shape[1:], name="x")
    model = keras.Model(x, keras.layers.RandomFlip(name="y")(x, training=True))
    path = save_as("3.3.3", model, tmp_path)
    assert_same(compute(path, [IMAGE]), [IMAGE])
    with pytest.raises(UnavailableError, match="training=True"):
        ask_oracle(path, IMAGE)


def test_names_and_settings_of_early_keras_3(tmp_path):
    x = keras.Input(IMAGE.shape[1:], name="x")
    rows = keras.layers.Reshape((-1, 2))(keras.layers.RandomRotation(0.2)(x))
    model = keras.Model(x, keras.layers.GroupQueryAttention(2, 2, 1)(rows, rows))
    path = save_as("3.3.3", model, tmp_path)
    with h5py.File(path, "r+") as file:
        text = file.attrs["model_config"].replace("GroupedQueryAttention", "GroupQueryAttention")
        file.attrs["model_config"] = text.replace('"fill_mode"', '"value_range": [0, 255], "fill_mode"')
    assert_same(compute(path, [IMAGE]), predict(model, [IMAGE]))


def test_without_tf_keras_an_old_file_is_neither_compiled_nor_verified(tmp_path, monkeypatch):
    new = save(chain(IMAGE, keras.layers.ReLU(), k=keras), tmp_path / "new.h5")
    old = save(chain(IMAGE, layers.ReLU(name="y")), tmp_path / "old.h5")
    monkeypatch.delitem(sys.modules, "irc.frontends.keras.keras2", raising=False)
    monkeypatch.setitem(sys.modules, "tf_keras", None)
    with pytest.raises(ModelError, match=r'Keras 1 and 2 need tf-keras.*pip install "\.\[tensorflow\]"'):
        compute(old, [IMAGE])
    with pytest.raises(UnavailableError, match="only tf-keras can check"):
        ask_oracle(old, IMAGE)
    assert_same(compute(new, [IMAGE]), [np.maximum(IMAGE, 0)])
