"""Pieces of real models, as TensorFlow's Python API spells them, with dynamic sizes."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.tensorflow.harness import check_program, data


def encoder_layer(x):
    batch, length, _ = tf.unstack(tf.shape(x))
    x += tf.slice(data(16, 8), [0, 0], [length, -1])
    heads = tf.transpose(tf.reshape(tf.tensordot(x, data(8, 8) / 4, 1), [batch, length, 2, 4]), [0, 2, 1, 3])
    causal = tf.linalg.band_part(tf.ones([length, length]), -1, 0)
    visible = causal * tf.sequence_mask(tf.range(batch) + 2, length, tf.float32)[:, None, None]
    weights = tf.nn.softmax(tf.matmul(heads, heads, transpose_b=True) / 9 - 1e4 * (1 - visible))
    x += tf.nn.gelu(tf.reshape(tf.einsum("bhqk,bhkd->bqhd", weights, heads), tf.shape(x)))
    return tf.nn.batch_normalization(x, *tf.nn.moments(x, [-1], keepdims=True), data(8), data(8, seed=1), 1e-5)


def best_boxes(x):
    boxes = tf.boolean_mask(tf.sigmoid(x[0, :, :4]), x[0, :, 4] > -2)
    kept = tf.gather(boxes, tf.image.non_max_suppression(boxes, boxes[:, 0], 3))
    return tf.image.crop_and_resize(x[..., None], kept, tf.zeros(tf.shape(kept)[:1], tf.int32), [2, 2])


PROGRAMS = {
    "encoder layer": encoder_layer,
    "best boxes": best_boxes,
    "softmax over an inner axis": lambda x: tf.nn.softmax(x, 1),
    "sort": lambda x: tf.gather(x, tf.argsort(x, 1)[..., 0], batch_dims=1) + tf.sort(x, 1),
    "repeat": lambda x: tf.repeat(x, 2, 1),
    "eye": lambda x: tf.eye(tf.shape(x)[1], batch_shape=tf.shape(x)[:1]) @ x,
    "conv1d": lambda x: tf.nn.conv1d(x, data(3, 8, 2), 1, "SAME", dilations=2),
    "pool1d": lambda x: tf.nn.avg_pool1d(x, 3, 2, "SAME"),
    "resize to a multiple": lambda x: tf.image.resize(x[..., None], tf.shape(x)[1:] * 2),
    "logsumexp": lambda x: tf.reduce_logsumexp(tf.math.l2_normalize(x, -1), 1),
    "meshgrid": lambda x: tf.stack(tf.meshgrid(tf.linspace(0.0, 1.0, tf.shape(x)[1]), x[0, 0])),
    "overlap and add": lambda x: tf.signal.overlap_and_add(x, 3),
    "padded frames": lambda x: tf.signal.frame(x, 4, 2, pad_end=True, axis=1),
    "embedding": lambda x: tf.nn.embedding_lookup(np.eye(8, dtype=np.float32), tf.argmax(x, -1)),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_matches_tensorflow(name):
    check_program(PROGRAMS[name], [None, None, 8], (2, 7, 8), (1, 4, 8))
