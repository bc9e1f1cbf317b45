"""Graphs of one operator each, over the options and forms that LiteRT's kernels take."""

import itertools
import struct

import numpy as np
from flatbuffers import flexbuffers

from tests.support.tflite.files import const, data, fed, op, out, variable, weights

SAME, VALID = 0, 1
X, Y, IMAGE = data(2, 3, 4), data(3, 1, seed=1), data(2, 7, 6, 4)
POSITIVE, INTS, FLAGS = data(2, 3, 4, low=0.1), data(2, 3, 4, dtype="int32"), data(2, 3, 4, dtype="bool")
DIVISORS, COMPLEX = fed([3, -2, 5, -7]), fed(X.array + 1j * POSITIVE.array, "complex64")
TIES = fed([-7, -2.5, -1.5, -0.5, 0, 0.5, 1.5, 2.5, 7])
BOTH = (False, True)


def fusing(code):
    return {"fusedActivationFunction": code}


def custom(**options):
    return {"custom": bytes(flexbuffers.Dumps(options))}


def elementwise():
    unary = "ABS CEIL COS ELU EXP FLOOR GELU HARD_SWISH LOGISTIC NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND SIGN SIN"
    yield from (op(name, TIES) for name in f"{unary} SQUARE TANH ZEROS_LIKE".split())
    yield from (op(name, POSITIVE) for name in ("LOG", "RSQRT", "SQRT"))
    yield from (op(name, INTS) for name in ("ABS", "NEG", "SIGN", "ZEROS_LIKE"))
    yield from (op(name, COMPLEX, to="float32") for name in ("REAL", "IMAG", "COMPLEX_ABS"))
    for name in ["ADD", "SUB", "MUL", "DIV", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"]:
        yield from (op(name, X, Y), op(name, INTS, DIVISORS))
    for name, code in itertools.product(("ADD", "SUB", "MUL", "DIV"), (1, 2, 3)):
        yield from (op(name, X, Y, **fusing(code)), op(name, INTS, DIVISORS, **fusing(code)))
    for name in ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]:
        yield from (op(name, X, Y, to="bool"), op(name, INTS, DIVISORS, to="bool"))
    yield from (op(name, FLAGS, data(4, dtype="bool")) for name in ("LOGICAL_AND", "LOGICAL_OR"))
    yield from (op(f"STABLEHLO_{name}", X, POSITIVE) for name in ("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM"))
    yield op("STABLEHLO_AND", INTS, data(2, 3, 4, dtype="int32", seed=1))
    yield op("STABLEHLO_SHIFT_LEFT", DIVISORS, fed([0, 1, 5, 20]))
    yield from (op("LOGICAL_NOT", FLAGS), op("BITWISE_XOR", INTS, DIVISORS), op("ATAN2", X, data(2, 3, 4, seed=1)))
    yield from (op("POW", POSITIVE, Y), op("POW", INTS, fed([0, 1, 2, 3])), op("PRELU", X, weights(1, 4)))
    yield from (op("RIGHT_SHIFT", INTS, fed([-1, 0, 2, 40])), op("ADD_N", X, POSITIVE, data(2, 3, 4, seed=2)))
    yield from (op("GELU", X, approximate=True), op("LEAKY_RELU", X, alpha=0.3), op("LEAKY_RELU", X, alpha=2.5))
    yield from (op("SELECT", mask, X, POSITIVE, to="float32") for mask in (FLAGS, fed([True, False]), fed(True)))
    yield op("SELECT_V2", data(4, dtype="bool"), X, Y, to="float32")
    yield from (op("CAST", TIES, to=to) for to in ("int32", "int64", "bool", "float16", "int8", "complex64"))
    yield from (op("CAST", x, to=to) for x in (INTS, FLAGS) for to in ("float32", "uint8", "int64"))
    yield from (
        op("CAST", fed([-1e10, -4e4, -300, -1.5, 300, 7e4, 1e10, np.nan]), to=to) for to in ("int32", "int16", "uint8")
    )
    yield from (op("BITCAST", X, to=to) for to in ("int32", "uint8", "int16"))
    yield from (
        op("BITCAST", data(3, 4, dtype="int8"), to="int32"),
        op("DEQUANTIZE", data(5, dtype="float16"), to="float32"),
    )
    yield from (op("FAKE_QUANT", X, min=low, max=1.3, numBits=bits) for low, bits in ((-1, 8), (0.2, 4), (-0.1, 16)))


def layers():
    for padding, (rows, columns) in itertools.product((SAME, VALID), ((1, 1), (2, 3))):
        window = {"padding": padding, "strideH": rows, "strideW": columns}
        for dilated in ({}, {"dilationHFactor": 2, "dilationWFactor": 3, **fusing(3)}):
            yield op("CONV_2D", IMAGE, weights(5, 3, 2, 4), weights(5), **window, **dilated)
            yield op(
                "DEPTHWISE_CONV_2D", IMAGE, weights(1, 3, 2, 8), weights(8), **window, **dilated, depthMultiplier=2
            )
            yield op("CONV_3D", data(1, 4, 7, 6, 2), weights(2, 3, 2, 2, 3), weights(3), strideD=2, **window, **dilated)
        for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D"):
            yield op(name, IMAGE, filterHeight=3, filterWidth=2, **window, **fusing(2 * padding))
        for spare in {0, rows - 1}:
            sizes = (
                [7 * rows - spare, 6 * columns - spare] if padding == SAME else [6 * rows + 3 + spare, 5 * columns + 2]
            )
            operands = const([2, *sizes, 5]), weights(5, 3, 2, 4), IMAGE, weights(5)
            yield op("TRANSPOSE_CONV", *operands, to="float32", **window, **fusing(spare))
            operands = const([1, 2, *sizes, 5]), weights(1, 3, 2, 5, 2), data(1, 2, 7, 6, 2)
            yield op("CONV_3D_TRANSPOSE", *operands, to="float32", strideD=1, **window)
    unit = {"strideH": 1, "strideW": 1}
    yield op("TRANSPOSE_CONV", fed([2, 7, 6, 5]), weights(5, 3, 2, 4), IMAGE, to="float32", **unit)
    yield op("CONV_2D", IMAGE, weights(6, 3, 3, 2), weights(6), **unit)
    yield op("CONV_2D", IMAGE, data(6, 3, 3, 4), data(6), **unit)
    yield from (op("FULLY_CONNECTED", X, weights(5, 4), weights(5), keepNumDims=keep, **fusing(1)) for keep in BOTH)
    yield from (op("FULLY_CONNECTED", X, weights(5, 12), None), op("FULLY_CONNECTED", X, data(5, 2)))
    for left, right in itertools.product(BOTH, BOTH):
        yield op("BATCH_MATMUL", data(2, 1, 4, 4), data(3, 4, 4), adjX=left, adjY=right)
    yield from (op("SOFTMAX", X, beta=beta) for beta in (1, 0.3))
    yield from (op("LOG_SOFTMAX", X), op("L2_NORMALIZATION", X), op("L2_NORMALIZATION", fed([[0, 0], [1e-7, 0.0]])))
    yield op("LOCAL_RESPONSE_NORMALIZATION", IMAGE, radius=1, bias=0.7, alpha=0.4, beta=0.6)
    for name, size in itertools.product(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), ([14, 12], [3, 11], [1, 4])):
        yield from (op(name, IMAGE, const(size), **flag) for flag in ({}, {"alignCorners": 1}, {"halfPixelCenters": 1}))


def shapes():
    yield from (op("SHAPE", X, to="int32", outType=2), op("SHAPE", X, to="int64", outType=4), op("RANK", X, to="int32"))
    yield from (op("RESHAPE", X, sizes) for sizes in (const([-1, 6]), fed([4, 6])))
    yield from (op("RESHAPE", X, newShape=[3, -1]), op("RESHAPE", data(1, 1), newShape=[0]))
    yield from (op("SQUEEZE", data(1, 3, 1), squeezeDims=axes) for axes in ([], [-1]))
    yield from (op("EXPAND_DIMS", X, const(-2)), op("TRANSPOSE", X, const([-1, 0, 1])), op("TILE", X, fed([2, 1, 3])))
    yield from (op("BROADCAST_TO", Y, const([2, 3, 4])), op("BROADCAST_ARGS", fed([3, 1]), fed([2, 1, 5])))
    yield from (op("CONCATENATION", X, POSITIVE, axis=-2), op("PACK", X, POSITIVE, valuesCount=2, axis=-1))
    yield op("UNPACK", X, to=["float32"] * 3, num=3, axis=-2)
    yield op("SPLIT", const(-1), X, to=["float32"] * 2, table="SplitOptions", numSplits=2)
    yield op("SPLIT_V", X, const([1, -1]), const(2), to=["float32"] * 2, numSplits=2)
    yield from (op("SLICE", X, make([0, 1, 1]), make([-1, 2, 1])) for make in (const, fed))
    masks = {"beginMask": 2, "endMask": 5, "ellipsisMask": 2, "newAxisMask": 2, "shrinkAxisMask": 1}
    for mask in ({}, *({name: bits} for name, bits in masks.items())):
        yield op("STRIDED_SLICE", X, const([1, 0, 1]), const([2, 2, 9]), const([1, 1, 2]), **mask)
    yield op("STRIDED_SLICE", X, const([1, 2]), const([2, 3]), const([1, 1]), beginMask=2, shrinkAxisMask=3)
    yield op("STRIDED_SLICE", X, fed([1, -2, 1]), const([1, 2, 2]), const([1, 1, 1]), offset=True)
    yield op("STRIDED_SLICE", X, fed([-1, 2, 9]), fed([0, -9, 0]), const([-1, -2, -1]), endMask=1)
    yield from (op("REVERSE_V2", X, const(axes)) for axes in ([-1], [0, 1]))
    yield op("REVERSE_SEQUENCE", X, fed([2, 4]), seqDim=2, batchDim=0)
    amounts = [[0, 1], [2, 0], [1, 2]]
    yield from (
        op("PAD", X, const(amounts)),
        op("PAD", INTS, fed(amounts, "int64")),
        op("PADV2", X, const(amounts), fed([1.5])),
    )
    yield from (op("MIRROR_PAD", X, const(amounts), mode=mode) for mode in (0, 1))
    yield from (
        op("DEPTH_TO_SPACE", data(1, 2, 3, 8), blockSize=2),
        op("SPACE_TO_DEPTH", data(1, 4, 6, 3), blockSize=2),
    )
    yield op("SPACE_TO_BATCH_ND", IMAGE, const([2, 3]), const([[1, 0], [1, 2]]))
    yield op("BATCH_TO_SPACE_ND", data(6, 2, 3, 2), const([2, 3]), const([[1, 0], [1, 2]]))
    yield op("FILL", fed([2, 3]), fed(1.5), to="float32")
    yield from (op("RANGE", fed(9), fed(1), fed(-3)), op("RANGE", fed(0.5), fed(2.1), fed(0.25)))


def indexing():
    places = fed([[2, 0], [1, 1]])
    yield from (op("GATHER", X, places, axis=axis, batchDims=batch) for axis, batch in ((1, 0), (-1, 1), (1, -1)))
    yield from (op("GATHER_ND", X, fed([[1, 2], [0, 0]], dtype)) for dtype in ("int32", "int64"))
    yield op("EMBEDDING_LOOKUP", fed([1, 0, 1]), weights(2, 3, 4), to="float32")
    bags = fed([1, 3, 0]), fed([[0, 0], [2, 0], [2, 1]]), fed([4, 2]), fed([1.0, 2, 4]), weights(4, 3, 2)
    yield from (op("EMBEDDING_LOOKUP_SPARSE", *bags, to="float32", combiner=combiner) for combiner in range(3))
    yield op("HASHTABLE_LOOKUP", fed([70, -3, 5, 0]), const([-3, 0, 70]), weights(3, 2), to=["float32", "uint8"])
    yield op("SCATTER_ND", fed([[2], [0], [2]]), data(3, 4), const([4, 4]), to="float32")
    yield op("SPARSE_TO_DENSE", places, const([3, 2]), fed([4.0, 5]), fed(-1.0), to="float32")
    yield op("SPARSE_TO_DENSE", fed([1, 3]), const([5]), fed(4), fed(0))
    yield from (op("DYNAMIC_UPDATE_SLICE", X, data(2, 2, 1), fed(at)) for at in ([0, 1, 2], [5, -1, 9]))
    yield from (
        op("ONE_HOT", fed([[0, 3], [-1, 2]]), const(3), fed(5.0), fed(1.0), to="float32", axis=a) for a in (-1, 0)
    )
    yield from (op("WHERE", x, to="int64") for x in (FLAGS, INTS))
    yield from (op("UNIQUE", fed([4, 1, 4, 9, 1]), to=["int32", "int32"], table="UniqueOptions"), op("MATRIX_DIAG", X))
    yield op("BUCKETIZE", TIES, to="int32", boundaries=[-1.5, 0, 2])
    yield from (op("MATRIX_SET_DIAG", x, data(2, 3)) for x in (X, data(2, 4, 3)))


def reductions():
    for axes, keep in (([0, -1, 2], False), (1, True), (np.zeros(0, np.int32), False)):
        for name in ("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN"):
            yield from (op(name, x, const(axes), keepDims=keep) for x in (X, INTS))
        yield from (op(name, FLAGS, const(axes), keepDims=keep) for name in ("REDUCE_ALL", "REDUCE_ANY"))
    for name in ("ARG_MAX", "ARG_MIN"):
        yield from (op(name, x, const([-2]), to="int32", outputType=2) for x in (X, INTS, FLAGS))
    yield from (op("CUMSUM", X, const(-2), exclusive=a, reverse=b) for a in BOTH for b in BOTH)
    yield from (op("TOPK_V2", INTS, k, to=["int32", "int32"]) for k in (const(3), fed(2)))
    yield op("SEGMENT_SUM", data(4, 2), fed([0, 0, 1, 2]))
    for kind in ("SUM", "PROD", "MAX", "MIN"):
        yield from (op(f"UNSORTED_SEGMENT_{kind}", x, fed([[2, 0, -1], [0, 2, 2]]), const(4)) for x in (X, INTS))


def signals():
    yield from (op("RFFT2D", X, const(lengths), to="complex64") for lengths in ([2, 4], [4, 8], [1, 2]))
    for squared in BOTH:
        yield op("AudioSpectrogram", data(40, 2), **custom(window_size=12, stride=5, magnitude_squared=squared))
    bands = {"filterbank_channel_count": 10, "dct_coefficient_count": 5}
    limits = {"lower_frequency_limit": 20.5, "upper_frequency_limit": 4000}
    yield op("Mfcc", data(1, 3, 129, low=0.1), fed([16000]), **custom(**bands, **limits))


def detection():
    corners = data(20, 2, low=0, high=1).array
    boxes, scores = fed(np.hstack([corners, corners + 0.5])), data(20)
    halves = fed([[0, 0, 1, 1], [0, 0, 1, 0.5], [5, 5, 6, 6]]), fed([3.0, 2, 1])
    for pair, overlap in (((boxes, scores), 0.3), (halves, 0.5), (halves, 0.0)):
        operands = *pair, const(12), fed(overlap), fed(-1.0)
        yield op("NON_MAX_SUPPRESSION_V4", *operands, to=["int32", "int32"])
        yield op("NON_MAX_SUPPRESSION_V5", *operands, const(0.0), to=["int32", "float32", "int32"])
    anchors = const(np.hstack([corners, np.full((20, 2), 0.4)]))
    scales = {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0, "nms_iou_threshold": 0.3}
    # The fast form leaves spare slots unwritten, so it is given none.
    for is_regular, most, labels, classes in ((False, 4, 1, 3), (False, 3, 2, 4), (True, 5, 1, 3), (True, 30, 1, 4)):
        counts = {"max_detections": most, "max_classes_per_detection": labels, "num_classes": classes}
        options = custom(
            **scales, **counts, use_regular_nms=is_regular, detections_per_class=3, nms_score_threshold=0.0
        )
        yield op(
            "TFLite_Detection_PostProcess",
            data(1, 20, 4),
            data(1, 20, 4, seed=1),
            anchors,
            to=["float32"] * 4,
            **options,
        )


def lstm_weights(seed=0, coupled=False, peepholes=False, projection=False):
    """The 17 inputs of one direction, for 4 features and 5 cells."""
    seeds, width = itertools.count(20 * seed), 3 if projection else 5

    def gates(*shape, count=4):
        return [None if coupled and index == 0 else weights(*shape, seed=next(seeds)) for index in range(count)]

    peeping = gates(5, count=3) if peepholes else [None] * 3
    return [
        *gates(5, 4),
        *gates(5, width),
        *peeping,
        *gates(5),
        *([weights(3, 5), weights(3)] if projection else [None] * 2),
    ]


def recurrent():
    tanh, rows = fusing(4), data(2, 4)
    for coupled, peepholes, projection, norms in itertools.product(BOTH, repeat=4):
        scales = [None if coupled and gate == 0 else weights(5, seed=gate) for gate in range(4)] if norms else []
        parts = [*lstm_weights(0, coupled, peepholes, projection), variable(2, 3 if projection else 5), variable(2, 5)]
        clips = {"cellClip": 0.8 * peepholes, "projClip": 0.6 * coupled}
        yield op("UNIDIRECTIONAL_SEQUENCE_LSTM", X, *parts, *scales, **tanh, **clips)
        yield op("LSTM", rows, *parts, *scales, **tanh, **clips)
    for code in (1, 2, 3):
        states = variable(3, 5), variable(3, 5)
        yield op(
            "UNIDIRECTIONAL_SEQUENCE_LSTM", X, *lstm_weights(), *states, timeMajor=True, cellClip=3, **fusing(code)
        )
    cells = [[weights(5, 4, seed=seed), weights(5, 5, seed=seed), weights(5, seed=seed)] for seed in (1, 2)]
    yield from (op("RNN", rows, *cells[0], variable(2, 5), **fusing(code)) for code in range(5))
    for time_major, merge in itertools.product(BOTH, BOTH):
        batch, both = 2 + time_major, {"timeMajor": time_major, "mergeOutputs": merge, "to": ["float32"] * (2 - merge)}
        second, activation = POSITIVE if merge and time_major else None, fusing(4 - merge)
        yield op("UNIDIRECTIONAL_SEQUENCE_RNN", X, *cells[0], variable(batch, 5), timeMajor=time_major, **activation)
        parts = [*cells[0], variable(batch, 5), *cells[1], variable(batch, 5), second, None, None]
        yield op("BIDIRECTIONAL_SEQUENCE_RNN", X, *parts, **both, **activation)
        # With merged outputs that are not time-major, LiteRT looks for a second row's state in the wrong place.
        x, batch = (data(1, 3, 4), 1) if merge and not time_major else (X, batch)
        states = [variable(batch, size) for size in (3, 5, 3, 5)]
        parts = [
            *lstm_weights(projection=True),
            *lstm_weights(1, peepholes=True, projection=True),
            *states,
            second,
            *[None] * 8,
        ]
        yield op("BIDIRECTIONAL_SEQUENCE_LSTM", x, *parts, **both, **tanh)
    for rank, bias in ((1, None), (2, weights(3))):
        yield op("SVDF", rows, weights(6, 4), weights(6, 3), bias, variable(2, 18), rank=rank, **fusing(rank - 1))


FAMILIES = (elementwise, layers, shapes, indexing, reductions, signals, detection, recurrent)
CASES = [graph for family in FAMILIES for graph in family()]

MEDIAPIPE = [
    op(
        "Convolution2DTransposeBias",
        IMAGE,
        weights(5, size, size, 4),
        weights(5),
        to=out(shape=(2, *sizes, 5)),
        custom=struct.pack("<3i", padding, 2, 2),
    )
    for padding, size, sizes in ((2, 3, (15, 13)), (1, 2, (14, 12)), (1, 3, (14, 12)), (1, 4, (13, 11)))
]


def label(graph):
    return graph.operators[0].name
