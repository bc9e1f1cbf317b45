"""What models do besides chaining layers, against the Keras that saved them."""

import inspect
import io
import zipfile

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from irc.frontends import LoadOptions
from irc.frontends.registry import load_model
from irc.ir import ModelError, UnsupportedError
from irc.runtime import run
from tests.support.keras.witness import (
    GENERATIONS,
    QUIET,
    SUFFIXES,
    assert_same,
    check,
    compute,
    noise,
    padded,
    predict,
    randomise,
    save,
)

pytestmark = QUIET

X = noise(2, 4)


def model_of(k, body, shape=(4,)):
    x = k.Input(shape, name="x")
    model = k.Model(x, body(x))
    randomise(model)
    return model


@pytest.mark.parametrize("k", GENERATIONS)
def test_every_activation(k, tmp_path):
    functions = {name: item for name, item in vars(k.activations).items() if inspect.isfunction(item)}
    # `threshold` has no default settings, so it cannot be given by name.
    names = sorted(functions.keys() - {"get", "serialize", "deserialize", "threshold"})
    check(model_of(k, lambda x: [k.layers.Activation(name)(x) for name in names]), [3 * X], tmp_path)


@pytest.mark.parametrize("k", GENERATIONS)
def test_functions_and_layers_as_activations(k, tmp_path):
    activations = [tf.nn.relu, tf.nn.leaky_relu, tf.nn.softmax, tf.nn.silu, k.layers.LeakyReLU(0.1), k.layers.PReLU()]
    model = model_of(k, lambda x: [k.layers.Dense(3, activation)(x) for activation in activations])
    predict(model, [X])  # Keras 3 builds an activation only now
    randomise(model)
    check(model, [X], tmp_path)


def test_an_op_as_activation_keeps_its_own_defaults(tmp_path):
    check(model_of(keras, keras.layers.Activation(keras.ops.gelu)), [3 * X], tmp_path, [".keras"])


def test_tensorflow_calls_between_layers(tmp_path):
    def body(x):
        rows = tf.shape(x)[0]
        return [
            1 - 2 * x[:, 1:3],
            x[:, tf.newaxis, ::-1] + tf.constant([1.0, 2, 3, 4]),
            tf.stack([x]),
            tf.concat([x, tf.zeros((rows, 2))], 1),
            tf.matmul(np.ones((3, 2), np.float32), tf.reshape(x, (rows, 2, 2))),
            tf.where(tf.equal(x, 0.0), x, tf.cast(x > 0, tf.float32)),
            tf.split(x, 2, axis=1)[1],
            tf.nn.top_k(x, 2).indices,
            tf_keras.backend.mean(x, axis=1),
        ]

    check(model_of(tf_keras, body), [X], tmp_path)
    with pytest.raises(ModelError, match="did not save what layer"):
        check(model_of(tf_keras, lambda x: x == 0), [X], tmp_path)


def test_keras_ops_between_layers(tmp_path):
    def body(x):
        ops = keras.ops
        y = keras.layers.Add()([ops.add(x, np.float32([1, 2, 3, 4])), 2 * x])
        return [ops.concatenate([y, x[..., ::2]], -1), ops.cast(x > 0, "int32"), ops.average(y, 1), ops.argmax(y, 1)]

    check(model_of(keras, body), [X], tmp_path)


@pytest.mark.parametrize("k", GENERATIONS)
def test_dynamic_length(k, tmp_path):
    layers = k.layers
    steps = [layers.Masking(), layers.Bidirectional(layers.GRU(2, return_sequences=True)), layers.LSTM(3)]
    model = k.Sequential([k.Input((None, 4)), layers.TimeDistributed(layers.Dense(4, use_bias=False)), *steps])
    check(model, [padded(2, 6, 4)], tmp_path)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("k", GENERATIONS)
def test_a_stateful_model_exposes_its_state(k, suffix, tmp_path):
    model = k.Sequential([k.Input(batch_shape=(2, 1, 4), name="x"), k.layers.LSTM(3, stateful=True, name="y")])
    path, x, state = save(model, tmp_path / f"model{suffix}"), X[:, None], {}
    module = load_model(path, LoadOptions())
    assert_same(compute(path, [x], inputs=["x"]), [run(module, {"x": x})["y"]])
    for _ in range(3):
        results = run(module, {"x": x, **state})
        assert_same([results["y"]], predict(model, [x]))
        state = {name: results[f"{name}_next"] for name in ("y/state_0", "y/state_1")}


@pytest.mark.parametrize("k", GENERATIONS)
def test_mixed_precision(k, tmp_path):
    model = model_of(k, k.layers.Dense(3, dtype="mixed_float16"))
    (expected,), (actual,) = predict(model, [X]), compute(save(model, tmp_path / "model.keras"), [X])
    assert actual.dtype == np.float16
    np.testing.assert_allclose(actual, expected, atol=4 * np.finfo(np.float16).eps)


@pytest.mark.parametrize("k", GENERATIONS)
def test_an_input_that_leads_nowhere(k, tmp_path):
    a, b = k.Input((4,), name="a"), k.Input((4,), name="b")
    model = k.Model([a, b], [k.layers.Dense(2, name="y")(a), k.layers.ReLU()(b)])
    actual = compute(save(model, tmp_path / "model.h5"), [X, -X], inputs=["a", "b"], outputs=["y"])
    assert_same(actual, predict(model, [X, -X])[:1])


def test_losses_within_a_nested_model_are_left_out(tmp_path):
    encoder = model_of(tf_keras, tf_keras.layers.Dense(4))
    encoder.add_loss(tf.reduce_mean(encoder.output**2))
    check(model_of(tf_keras, encoder), [X], tmp_path, [".h5"])


@pytest.mark.parametrize("k", GENERATIONS)
def test_a_thawed_layer_in_a_frozen_model_in_another(k, tmp_path):
    """Keras 2 does not record that a Sequential is frozen, so only the names tell the order of these weights."""
    base = k.Sequential([k.Input((4,)), k.layers.Dense(4), k.layers.BatchNormalization(), k.layers.Dense(4)])
    model = model_of(k, k.Sequential([base, k.layers.Dense(4)]))
    base.trainable = False
    base.layers[-1].trainable = True
    check(model, [X], tmp_path)


@pytest.mark.parametrize("k", GENERATIONS)
def test_weights_whose_names_tell_nothing(k, tmp_path):
    def attend(x):
        query, value, key = (k.layers.Dense(4)(x) for _ in range(3))
        return k.layers.BatchNormalization()(k.layers.MultiHeadAttention(2, 2)(query, value, key))

    inner = model_of(k, attend, (3, 4))
    model = model_of(k, inner, (3, 4))
    inner.trainable = False
    inner.layers[2].trainable = True
    path, x = save(model, tmp_path / "model.h5"), noise(2, 3, 4)
    with h5py.File(path, "r+") as file:
        group = file["model_weights"][inner.name]
        names = list(group.attrs["weight_names"])
        for number, name in enumerate(names):
            group.move(name, f"param_{number}")
        group.attrs["weight_names"] = [f"param_{number}" for number in range(len(names))]
    assert_same(compute(path, [x]), predict(model, [x]))


@pytest.mark.parametrize("k", GENERATIONS)
def test_namesakes_in_two_nested_models_keep_their_own_weights(k, tmp_path):
    towers = [k.Sequential([k.Input((4,)), k.layers.Dense(4, name="dense")]) for _ in range(2)]
    check(model_of(k, lambda x: towers[1](towers[0](x))), [X], tmp_path)


def test_an_archive_written_on_windows(tmp_path):
    model = model_of(tf_keras, tf_keras.layers.GRU(2), (3, 4))
    with zipfile.ZipFile(save(model, tmp_path / "model.keras")) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    buffer = io.BytesIO(members["model.weights.h5"])
    with h5py.File(buffer, "r+") as file:
        file.move("layers/gru/cell", "layers\\gru\\cell")
        del file["layers"]
    with zipfile.ZipFile(tmp_path / "windows.keras", "w") as archive:
        for name, data in (members | {"model.weights.h5": buffer.getvalue()}).items():
            archive.writestr(name, data)
    assert_same(compute(tmp_path / "windows.keras", [noise(2, 3, 4)]), predict(model, [noise(2, 3, 4)]))


def test_dropout_that_stays_on_is_not_dropped(tmp_path):
    old, new = (model_of(k, lambda x, k=k: k.layers.Dropout(0.5)(x, training=True)) for k in (tf_keras, keras))
    (y,) = compute(save(old, tmp_path / "old.keras"), [np.ones((100, 4), np.float32)])
    assert set(y.ravel()) == {0, 2}
    with pytest.raises(UnsupportedError, match="Random"):
        compute(save(new, tmp_path / "new.keras"), [X])


@pytest.mark.parametrize("k", GENERATIONS)
def test_a_custom_layer_with_a_built_in_name_is_refused(k, tmp_path):
    class Attention(k.layers.Layer):
        def call(self, inputs):
            return inputs[0] * inputs[1]

    model = model_of(k, lambda x: Attention()([x, x]), (3, 4))
    for suffix in SUFFIXES:
        with pytest.raises(UnsupportedError, match="custom layer"):
            compute(save(model, tmp_path / f"model{suffix}"), [X])


def test_a_vocabulary_file_is_not_read(tmp_path):
    (tmp_path / "tokens.txt").write_text("3\n5")
    x = tf_keras.Input((2,), dtype="int64")
    model = tf_keras.Model(x, tf_keras.layers.IntegerLookup(vocabulary=str(tmp_path / "tokens.txt"))(x))
    with pytest.raises(UnsupportedError, match="vocabulary is in another file"):
        compute(save(model, tmp_path / "model.h5"), [X])


def test_a_vocabulary_that_hdf5_lost(tmp_path):
    x, lookup = keras.Input((2,), dtype="int64"), keras.layers.IntegerLookup()
    lookup.adapt(np.array([3, 5]))
    with pytest.raises(ModelError, match="lacks the vocabulary"):
        compute(save(keras.Model(x, lookup(x)), tmp_path / "model.h5"), [X])
