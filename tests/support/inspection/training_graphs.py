"""Training graphs in the style of TensorFlow 1, whose switches have names that tell nothing, or mislead."""

import numpy as np

from tests.support.onnx.models import floats

IMAGES, LABELS = floats(4, 5, 5, 2), np.arange(4) % 3


def write_training_graph(source):
    """Writes a checkpoint to the folder `run`. Returns images, and what TensorFlow predicts for them."""
    from tensorflow.compat import v1  # noqa: PLC0415

    with v1.Graph().as_default(), v1.Session() as session:
        if source == "placeholders":
            images, labels = v1.placeholder("float32", [None, 5, 5, 2]), v1.placeholder("int64", [None])
            is_test, keep = v1.placeholder("bool", []), v1.placeholder("float32", name="dropout")
        else:
            if source == "queue":
                images, labels = v1.train.batch([IMAGES, LABELS], 4, enqueue_many=True)
            else:
                batches = v1.data.Dataset.from_tensor_slices((IMAGES, LABELS)).batch(4)
                images, labels = v1.data.make_one_shot_iterator(batches).get_next()
            is_test, keep = v1.placeholder_with_default(False, []), v1.placeholder_with_default(0.5, [])
        features = v1.nn.conv2d(images, v1.Variable(floats(3, 3, 2, 2)), 1, "VALID")
        scale, shift, mean, variance = (v1.Variable(np.float32([start, 2])) for start in range(1, 5))
        features = v1.cond(
            is_test,
            lambda: v1.nn.fused_batch_norm(features, scale, shift, mean, variance, is_training=False)[0],
            lambda: v1.nn.fused_batch_norm(features, scale, shift)[0],
        )
        features = v1.nn.dropout(v1.reshape(features, [-1, 18]), rate=1 - keep)
        result = logits = v1.matmul(features, v1.Variable(floats(18, 3)), name="logits")
        if source == "queue":
            result = v1.nn.softmax(logits, name="probabilities")
        v1.reduce_mean(v1.cast(v1.equal(v1.argmax(logits, 1), labels), "float32"), name="accuracy")
        loss = v1.reduce_mean(v1.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))
        v1.train.MomentumOptimizer(v1.placeholder("float32"), 0.9).minimize(loss)
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, "run/model.ckpt")
        return IMAGES, session.run(result, {images: IMAGES, is_test: True, keep: 1})
