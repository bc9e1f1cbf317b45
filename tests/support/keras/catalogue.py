"""A case for each built-in layer class of Keras 2 and Keras 3 that irc accepts."""

import inspect
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
import tf_keras

from tests.support.keras.witness import SUFFIXES, inputs_for, noise, padded, randomise

VECTOR, SEQUENCE, IMAGE, VOLUME = noise(2, 6), padded(2, 5, 4), noise(2, 6, 7, 3), noise(2, 4, 5, 4, 2)
OTHER_SEQUENCE = padded(2, 5, 4, seed=1)[::-1].copy()
PIXELS = np.random.default_rng(0).uniform(0, 255, (2, 8, 8, 3)).astype(np.float32)
IDS = np.array([[3, 5, 5, 0, 0], [0, 1, 0, 4, 2]], np.int32)
SIGNAL = noise(2, 64)
BY_RANK = {1: SEQUENCE, 2: IMAGE, 3: VOLUME}


class Case(NamedTuple):
    kind: str
    body: Callable
    """From the framework and the symbolic inputs to the outputs."""
    arrays: tuple
    versions: tuple = (tf_keras, keras)
    suffixes: tuple = SUFFIXES

    def model(self, k):
        inputs = inputs_for(k, self.arrays)
        model = k.Model(inputs if len(inputs) > 1 else inputs[0], self.body(k, *inputs))
        randomise(model)
        return model


def built_in(k):
    """The framework's own list of its layer classes, by name."""
    modules = [k.layers, *([k.layers.experimental] if k is tf_keras else [])]
    classes = [item for module in modules for item in vars(module).values() if inspect.isclass(item)]
    return {cls.__name__: cls for cls in classes if issubclass(cls, k.layers.Layer)}


def with_mask_shown(k, y):
    """A sequence, and its mean over the steps that its mask leaves."""
    return [y, k.layers.GlobalAveragePooling1D()(y)] if len(y.shape) == 3 else [y]


def plain(kind, x, *args, only=(tf_keras, keras), **settings):
    return Case(kind, lambda k, x: built_in(k)[kind](*args, **settings)(x), (x,), only)


def masked(kind, *args, only=(tf_keras, keras), **settings):
    """The layer on a sequence without a mask and with one, and the mask that comes out."""

    def body(k, x):
        layer = built_in(k)[kind](*args, **settings)
        return [layer(x), *with_mask_shown(k, layer(k.layers.Masking()(x)))]

    return Case(kind, body, (SEQUENCE,), only)


def joined(kind, *args, call=None, **settings):
    """A layer on a list of two sequences, of which one and then both have masks."""

    def body(k, a, b):
        layer, masked_a, masked_b = built_in(k)[kind](*args, **settings), k.layers.Masking()(a), k.layers.Masking()(b)
        results = [layer(pair, **call or {}) for pair in ([masked_a, b], [masked_a, masked_b])]
        return [shown for y in results for shown in with_mask_shown(k, y)]

    return Case(kind, body, (SEQUENCE, OTHER_SEQUENCE))


def on_masked(kind, apply, only=(tf_keras, keras)):
    return Case(kind, lambda k, x: with_mask_shown(k, apply(k.layers, k.layers.Masking()(x))), (SEQUENCE,), only)


def adapted(kind, data, x, suffixes=SUFFIXES, **settings):
    def body(k, x):
        layer = built_in(k)[kind](**settings)
        layer.adapt(data)
        return layer(x)

    return Case(kind, body, (x,), suffixes=suffixes)


def seeded_recurrence(kind):
    """An encoder's states start a decoder, and both have masks."""

    def body(k, a, b):
        cls = built_in(k)[kind]
        _, *state = cls(3, return_state=True)(k.layers.Masking()(a))
        return with_mask_shown(k, cls(3, return_sequences=True)(k.layers.Masking()(b), initial_state=state))

    return Case(kind, body, (SEQUENCE, OTHER_SEQUENCE))


def spectrally_normalised(k, x):
    with mock.patch.object(tf.compat.v2, "keras", k, create=True):  # as in the TensorFlow of Keras 2's time
        return k.layers.SpectralNormalization(k.layers.Dense(3))(x)


KERAS_2, KERAS_3 = (tf_keras,), (keras,)
ARCHIVE = (".keras",)

DENSE = [
    masked("Dense", 3, activation="hard_sigmoid"),
    plain("Dense", VECTOR, 3, lora_rank=2, only=KERAS_3)._replace(suffixes=ARCHIVE),
    plain("TernaryDense", VECTOR, 3),
    masked("EinsumDense", "abc,cd->abd", (5, 3), bias_axes="d", activation="gelu"),
    plain("RandomFourierFeatures", VECTOR, 4, trainable=True),
    Case("Embedding", lambda k, x: with_mask_shown(k, k.layers.Embedding(6, 3, mask_zero=True)(x)), (IDS,)),
    Case(
        "ReversibleEmbedding",
        lambda k, x: (layer := k.layers.ReversibleEmbedding(6, 3, tie_weights=False))(layer(x), reverse=True),
        (IDS,),
    ),
    masked("Activation", "softmax"),
    masked("ELU", 0.5),
    masked("LeakyReLU"),
    masked("PReLU", shared_axes=[1]),
    masked("ReLU", max_value=1.0, negative_slope=0.1, threshold=0.2),
    masked("ThresholdedReLU", 0.3),
    plain("Softmax", IMAGE, axis=[1, 2]),
    Case("Softmax", lambda k, x, ids: k.layers.Softmax()(x, mask=ids), (noise(2, 5), IDS > 0)),
    masked("ActivityRegularization", l1=0.1),
    masked("Identity"),
    masked("Layer", only=KERAS_2),
    masked("Masking", 1.0),
    *(masked(kind, 0.5) for kind in ("Dropout", "AlphaDropout", "GaussianDropout", "GaussianNoise")),
    *(plain(f"SpatialDropout{rank}D", x, 0.5) for rank, x in BY_RANK.items()),
    masked("BatchNormalization"),
    plain("BatchNormalization", IMAGE, axis=1, center=False),
    plain("BatchNormalization", IMAGE, axis=[1, 3], only=KERAS_2),
    plain("BatchNormalization", IMAGE, renorm=True, only=KERAS_2),
    Case("BatchNormalization", lambda k, x: k.layers.BatchNormalization()(x, training=True), (IMAGE,)),
    plain("SyncBatchNormalization", IMAGE),
    masked("LayerNormalization"),
    plain("LayerNormalization", IMAGE, axis=[1, 3], epsilon=1e-6),
    plain("GroupNormalization", VOLUME, 2),
    masked("RMSNormalization"),
    masked("UnitNormalization"),
    plain("UnitNormalization", VECTOR * np.float32(1e-7)),
    Case("SpectralNormalization", spectrally_normalised, (VECTOR,)),
    *(joined(kind) for kind in ("Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Concatenate")),
    joined("Concatenate", axis=1)._replace(versions=KERAS_3),
    joined("Dot", 2, normalize=True),
    masked("Flatten"),
    plain("Flatten", IMAGE, data_format="channels_first"),
    masked("Reshape", (-1, 2)),
    masked("Permute", (2, 1)),
    plain("RepeatVector", VECTOR, 3),
]

SPATIAL = [
    *(
        case
        for rank, x in BY_RANK.items()
        for case in (
            plain(f"Conv{rank}D", x, 2, 2, strides=2, padding="same", activation="relu"),
            plain(f"Conv{rank}DTranspose", x, 2, 3, strides=2, padding="same"),
            plain(f"MaxPooling{rank}D", x, 2, padding="same"),
            plain(f"AveragePooling{rank}D", x, 3, strides=2, padding="same"),
            plain(f"GlobalMaxPooling{rank}D", x),
            plain(f"GlobalAveragePooling{rank}D", x, keepdims=True),
            plain(f"AdaptiveAveragePooling{rank}D", x, 3),
            plain(f"AdaptiveMaxPooling{rank}D", x, 3),
            plain(f"Cropping{rank}D", x, 1),
            plain(f"ZeroPadding{rank}D", x, 2),
            plain(f"UpSampling{rank}D", x, 2),
        )
    ),
    masked("Conv1D", 2, 2, padding="causal", dilation_rate=2),
    plain("Conv2D", IMAGE, 6, 2, groups=3),
    plain("Conv2DTranspose", IMAGE, 2, 3, strides=2, output_padding=1),
    plain("UpSampling2D", IMAGE, (2, 3), interpolation="bilinear"),
    *(plain(f"DepthwiseConv{rank}D", BY_RANK[rank], 2, depth_multiplier=2) for rank in (1, 2)),
    *(plain(f"SeparableConv{rank}D", BY_RANK[rank], 2, 3, padding="same") for rank in (1, 2)),
    *(plain(f"LocallyConnected{rank}D", BY_RANK[rank], 2, 3, strides=2) for rank in (1, 2)),
    plain("LocallyConnected1D", SEQUENCE, 2, 3, implementation=2),
]

SEQUENTIAL = [
    *(seeded_recurrence(kind) for kind in ("SimpleRNN", "GRU", "LSTM")),
    masked("GRU", 3, reset_after=False, recurrent_activation="hard_sigmoid", go_backwards=True),
    masked("LSTM", 3, unroll=True, return_sequences=True),
    plain("LSTM", SEQUENCE, 3, time_major=True, only=KERAS_2),
    on_masked("RNN", lambda layers, x: layers.RNN(layers.GRUCell(3), return_sequences=True)(x)),
    on_masked("GRUCell", lambda layers, x: layers.RNN(layers.GRUCell(3, use_bias=False))(x)),
    on_masked("LSTMCell", lambda layers, x: layers.RNN(layers.LSTMCell(3))(x)),
    on_masked("SimpleRNNCell", lambda layers, x: layers.RNN(layers.SimpleRNNCell(3))(x)),
    on_masked("StackedRNNCells", lambda layers, x: layers.RNN([layers.LSTMCell(3), layers.LSTMCell(3)])(x)),
    on_masked("Bidirectional", lambda layers, x: layers.Bidirectional(layers.LSTM(3, return_sequences=True))(x)),
    on_masked(
        "Bidirectional",
        lambda layers, x: layers.Bidirectional(
            layers.GRU(3), "sum", backward_layer=layers.SimpleRNN(3, go_backwards=True)
        )(x),
    ),
    on_masked("TimeDistributed", lambda layers, x: layers.TimeDistributed(layers.Dense(3))(x)),
    Case("TimeDistributed", lambda k, x: k.layers.TimeDistributed(k.layers.Conv1D(2, 2))(x), (IMAGE,)),
    Case(
        "TimeDistributed",
        lambda k, x: k.layers.TimeDistributed(k.layers.GRU(2))(
            k.layers.TimeDistributed(k.layers.Embedding(6, 3, mask_zero=True))(x)
        ),
        (np.stack([IDS, IDS[::-1], IDS], 1),),
    ),
    plain("ConvLSTM1D", IMAGE, 2, 3, return_sequences=True),
    plain("ConvLSTM2D", VOLUME, 2, 2, padding="same"),
    plain("ConvLSTM3D", noise(2, 2, 3, 3, 3, 1), 2, 2),
    joined("Attention", use_scale=True, call={"use_causal_mask": True}),
    joined("Attention", score_mode="concat"),
    joined("AdditiveAttention"),
    on_masked("MultiHeadAttention", lambda layers, x: layers.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True)),
    Case(
        "MultiHeadAttention",
        lambda k, a, b, allowed: k.layers.MultiHeadAttention(2, 3, value_dim=2, output_shape=3)(
            a, b, a, attention_mask=allowed, return_attention_scores=True
        ),
        (SEQUENCE, OTHER_SEQUENCE, noise(2, 5, 5) > -1),
    ),
    on_masked("GroupedQueryAttention", lambda layers, x: layers.GroupQueryAttention(3, 4, 2)(x, x)),
]

_AUGMENTATIONS = """AugMix CutMix MixUp Mosaic RandAugment RandomColorJitter RandomElasticTransform RandomErasing
RandomFlip RandomGaussianBlur RandomGrayscale RandomInvert RandomPerspective RandomShear"""
_WITH_A_FACTOR = "RandomContrast RandomHeight RandomHue RandomRotation RandomWidth RandomZoom"
# Keras 3 fails to write these to HDF5.
_ONLY_IN_ARCHIVES = "RandomBrightness RandomColorDegeneration RandomSaturation RandomSharpness Solarization"

PREPROCESSING = [
    *(plain(kind, PIXELS) for kind in _AUGMENTATIONS.split()),
    *(plain(kind, PIXELS, 0.3) for kind in _WITH_A_FACTOR.split()),
    *(plain(kind, PIXELS, 0.3)._replace(suffixes=ARCHIVE) for kind in _ONLY_IN_ARCHIVES.split()),
    plain("RandomPosterization", PIXELS, 4)._replace(suffixes=ARCHIVE),
    plain("RandomBrightness", PIXELS, 0.3, only=KERAS_2),
    plain("RandomTranslation", PIXELS, 0.2, 0.2),
    plain("RandomCrop", PIXELS, 4, 6),
    plain("CenterCrop", PIXELS, 5, 4),
    plain("CenterCrop", PIXELS, 10, 12),
    plain("Resizing", PIXELS, 5, 11),
    plain("Resizing", PIXELS, 5, 11, interpolation="nearest", crop_to_aspect_ratio=True),
    plain("AutoContrast", PIXELS),
    Case("Equalization", lambda k, x: k.layers.Pipeline([k.layers.Equalization(), k.layers.Dense(2)])(x), (PIXELS,)),
    plain("ContrastLimitedAdaptiveHistogramEqualization", PIXELS),
    plain("MaxNumBoundingBoxes", PIXELS, 3),
    Case("Pipeline", lambda k, x: k.layers.Pipeline([k.layers.Rescaling(0.5), k.layers.Dense(2)])(x), (PIXELS,)),
    masked("Rescaling", 2.0, offset=-1.0),
    masked("Normalization"),
    plain("Normalization", VECTOR, mean=[1, 2, 3, 4, 5, 6], variance=[2] * 6, invert=True),
    plain("Discretization", VECTOR, [-1.0, 0.0, 0.5]),
    plain("Discretization", VECTOR[:, :1], [-1.0, 0.0, 0.5], output_mode="one_hot"),
    adapted("Discretization", noise(50, 6), VECTOR, num_bins=4),
    *(plain("CategoryEncoding", IDS, 6, output_mode=mode) for mode in ("multi_hot", "count")),
    plain("CategoryEncoding", IDS[:, :1], 6, output_mode="one_hot"),
    plain("IntegerLookup", IDS, vocabulary=[5, 1, 7], mask_token=0),
    plain("IntegerLookup", IDS, vocabulary=[5, 1, 7], num_oov_indices=2, output_mode="count"),
    plain("IntegerLookup", IDS, vocabulary=[5, 1, 7], invert=True),
    adapted("IntegerLookup", IDS[:1], IDS, ARCHIVE),
    adapted("IntegerLookup", IDS[:1], IDS, ARCHIVE, output_mode="tf_idf"),
    plain("MelSpectrogram", SIGNAL, fft_length=16, sequence_stride=8, num_mel_bins=4),
    plain("STFTSpectrogram", SIGNAL[..., None], frame_length=16, frame_step=8, window=None),
]


def cases_for(k):
    cases = (*DENSE, *SPATIAL, *SEQUENTIAL, *PREPROCESSING)
    return [case for case in cases if k in case.versions and case.kind in built_in(k)]
