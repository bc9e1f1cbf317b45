"""Holds irc against a model in the Keras that saves it. The model is never reloaded, since Keras can misread it."""

import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from irc.frontends import LoadOptions
from irc.frontends.registry import load_model
from irc.runtime import run

GENERATIONS = [pytest.param(tf_keras, id="keras2"), pytest.param(keras, id="keras3")]
SUFFIXES = (".h5", ".keras")
# Keras warns of each HDF5 file that it writes, and of each mask that a layer drops.
QUIET = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def padded(*shape, seed=0):
    """Sequences with steps of zeros: at the end of the first, and at the start and in the middle of the second."""
    x = noise(*shape, seed=seed)
    x[0, -2:] = x[1, 0] = x[1, 2] = 0
    return x


def inputs_for(k, arrays):
    return [k.Input(array.shape[1:], dtype=array.dtype.name, name=f"x{index}") for index, array in enumerate(arrays)]


def randomise(model, seed=0):
    """Give each weight values of its own, so that no two can be swapped unseen."""
    generator = np.random.default_rng(seed)
    for weight in model.weights:
        is_adapted = not hasattr(weight, "assign") or "summary" in weight.name or weight.shape[:1] == [None]
        if not is_adapted and tf.as_dtype(weight.dtype).is_floating:
            values = generator.normal(0, 0.5, weight.shape).astype(tf.as_dtype(weight.dtype).as_numpy_dtype)
            weight.assign(np.abs(values) + 0.5 if "variance" in weight.name else values)
    for layer in model._flatten_layers():
        if type(layer).__name__ == "Normalization":
            layer.finalize_state()


def predict(model, arrays):
    tensors = [tf.constant(array) for array in arrays]
    results = model(tensors if len(tensors) > 1 else tensors[0], training=False)
    return [np.asarray(result) for result in tf.nest.flatten(results)]


def save(model, path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model.save(path)
    return path


def compute(path, arrays, **options):
    module = load_model(path, LoadOptions(**options))
    return list(run(module, dict(zip(module.input_names, arrays, strict=True))).values())


def assert_same(actual, expected):
    assert [(array.shape, array.dtype) for array in actual] == [(array.shape, array.dtype) for array in expected]
    for got, wanted in zip(actual, expected, strict=True):
        scale = np.abs(wanted[np.isfinite(wanted)].astype(np.float64)).max(initial=0)
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5 * scale)


def check(model, arrays, folder, suffixes=SUFFIXES):
    expected = predict(model, arrays)
    for suffix in suffixes:
        assert_same(compute(save(model, folder / f"model{suffix}"), arrays), expected)
