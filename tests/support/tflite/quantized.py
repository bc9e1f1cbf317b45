"""TFLite files with integer and sparse tensors."""

import attrs
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.support.tflite.cases import X, fusing
from tests.support.tflite.files import (
    const,
    data,
    op,
    out,
    weights,
)

UNIT = {"strideH": 1, "strideW": 1}
CHANNELS = np.linspace(0.002, 0.004, 4, dtype=np.float32)


def integer_cases(dtype):
    """The quantised values of `x` span about -4 to 4."""
    is_wide, middle = dtype == "int16", 128 * (dtype == "uint8")
    step = 2**-13 if is_wide else 0.03
    zero = 0 if is_wide else middle + 3
    x, other = data(2, 4, 6, 4, dtype=dtype).q(step, zero), data(2, 4, 6, 4, dtype=dtype, seed=1).q(step * 1.3, zero)
    y, unit = out(dtype).q(step * 2.1, 0 if is_wide else middle - 5), 2**-15 if is_wide else 2**-8
    scales = CHANNELS[0] if middle else CHANNELS

    def filters(*shape, axis=0):
        return weights(*shape, dtype="uint8" if middle else "int8").q(scales, middle, axis)

    bias = const(np.array([-9, 4, 0, 7]) / (step * 0.05), "int64" if is_wide else "int32").q(step * scales)
    yield op("CONV_2D", x, filters(4, 3, 3, 4), bias, to=y, **UNIT, **fusing(3))
    yield op("DEPTHWISE_CONV_2D", x, filters(1, 3, 3, 4, axis=3), bias, to=y, **UNIT)
    yield op("TRANSPOSE_CONV", const([2, 4, 6, 4]), filters(4, 3, 3, 4), x, bias, to=y, **UNIT)
    yield op("FULLY_CONNECTED", x, filters(4, 24), bias, to=y, **fusing(1))
    yield from (op(name, x, other, to=y) for name in ("ADD", "SUB", "MUL"))
    yield from (op(name, x, filterHeight=3, filterWidth=2, **UNIT) for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D"))
    yield from (op(name, x, const([1, 2]), to=y) for name in ("MEAN", "SUM"))
    yield from (
        op("RELU", x, to=y),
        op("RELU6", x, to=y),
        op("LEAKY_RELU", x, to=y, alpha=0.2),
        op("QUANTIZE", x, to=y),
    )
    yield from (op("PAD", x, const([[0, 0], [1, 2], [0, 1], [0, 0]])), op("RESHAPE", x, const([-1, 3])))
    yield op("RESIZE_NEAREST_NEIGHBOR", x, const([7, 9]))
    yield op("CONCATENATION", x, other if middle else attrs.evolve(other, scale=step), axis=1)
    yield from (op("DEQUANTIZE", x, to="float32"), op("QUANTIZE", X, to=y))
    if not is_wide:  # the kernels for int16 read coarse tables
        yield op("ARG_MAX", x, const(3), to="int32", outputType=2)
        yield from (
            op(name, x, to=out(dtype).q(unit, middle - 128), **beta)
            for name, beta in (("LOGISTIC", {}), ("SOFTMAX", {"beta": 1}))
        )
        yield from (op(name, x, to=out(dtype).q(2 * unit, middle)) for name in ("TANH", "L2_NORMALIZATION"))
        yield from (op("HARD_SWISH", x, to=y), op("PRELU", x, other, to=y), op("LESS", x, other, to="bool"))
        yield from (
            op("RESIZE_BILINEAR", x, const([7, 9])),
            op("SPACE_TO_BATCH_ND", x, const([2, 2]), const([[1, 1], [0, 2]])),
        )
    if dtype == "int8":
        yield from (
            op("BATCH_MATMUL", x, other, to=y.q(0.5), adjY=True),
            op("QUANTIZE", x, to=out("uint8").q(step, zero + 128)),
        )
        yield from (op("SQUARED_DIFFERENCE", x, other, to=y.q(0.3)), op("GELU", x, to=y), op("ABS", x, to=y))


def sparse(dense, block):
    """A matrix as rows of the blocks that hold anything."""
    (rows, columns), (height, width) = dense.shape, block
    blocks = dense.reshape(rows // height, height, columns // width, width).transpose(0, 2, 1, 3)
    is_kept = blocks.any((2, 3))
    segments, indices = np.cumsum([0, *is_kept.sum(1)]), np.nonzero(is_kept)[1]
    compressed = schema.DimensionMetadataT(
        1, 0, 1, schema.Int32VectorT(segments.tolist()), 3, schema.Uint8VectorT(indices.tolist())
    )
    axes = [axis for axis in (0, 1) if block[axis] > 1]
    levels = [schema.DimensionMetadataT(0, len(blocks)), compressed]
    levels += [schema.DimensionMetadataT(0, block[axis]) for axis in axes]
    sparsity = schema.SparsityParametersT(list(range(len(levels))), axes, levels)
    return attrs.evolve(const(blocks[is_kept], sparsity=sparsity), shape=dense.shape)


SPARSE = weights(4, 8).array * np.kron([[1, 0], [0, 0], [1, 1], [0, 1]], np.ones((1, 4), np.float32))
