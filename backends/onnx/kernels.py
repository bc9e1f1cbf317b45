"""The dtypes of ONNX Runtime's CPU kernels, and the opsets that nodes need.

The runtime computes float16 in float32 by itself, so float16 goes wherever float32 does.
"""

from __future__ import annotations

from irc.backends.emitters import dtypes
from irc.backends.queries import broadcast_shape
from irc.ir import DType, Node, Op, SequenceType, ops

# Here the axes of Squeeze, Unsqueeze and ReduceSum became inputs, and Softmax got its present meaning.
OLDEST_OPSET = 13

BOOL = dtypes("bool")
SINGLE = dtypes("float16 float32")
FLOATS = SINGLE | dtypes("float64")
BYTES = dtypes("int8 uint8")
INTEGERS = BYTES | dtypes("int16 int32 int64 uint16 uint32 uint64")
COMMON = FLOATS | dtypes("int32 int64")
ARITHMETIC = COMMON | dtypes("uint32 uint64")
NUMBERS = FLOATS | INTEGERS
PLAIN = NUMBERS | BOOL
MOVABLE = PLAIN | dtypes("bfloat16")

_FAMILY_SINCE = {"float8e8m0": 24, "float8": 19, "float4": 23, "int4": 21, "uint4": 21, "int2": 25, "uint2": 25}
_DTYPE_SINCE = {
    dtype: next((since for prefix, since in _FAMILY_SINCE.items() if dtype.startswith(prefix)), OLDEST_OPSET)
    for dtype in DType
}


def storage_opset(node: Node[Op]) -> int:
    """The first opset that holds the node's values as compactly as the IR does."""
    held = {value.dtype for value in (*node.operands, *node.results)}
    needs = [_DTYPE_SINCE[dtype] for dtype in held]
    if isinstance(node.op, ops.Quantize | ops.Dequantize):
        if node.op.block or held & {DType.INT16, DType.UINT16}:
            needs.append(21)
        if DType.FLOAT16 in held:
            needs.append(19)
    return max([OLDEST_OPSET, *needs])


def needed_opset(node: Node[Op]) -> int:
    """The first opset in which the node's emitter can write it."""
    return max(storage_opset(node), _introduced(node))


def _introduced(node: Node[Op]) -> int:
    match node.op:
        case ops.HardSwish():
            return 14
        case ops.If() | ops.While() if any(isinstance(v.type, SequenceType) for v in node.results):
            return 14  # a result may have to pass through Identity
        case ops.If() | ops.While() if any(value.dtype == DType.BFLOAT16 for value in node.results):
            return 16
        case ops.ScatterElements(reduction=reduction) | ops.ScatterND(reduction=reduction):
            return {"none": 0, "add": 16, "mul": 16, "min": 18, "max": 18}[reduction]
        case ops.RoiAlign(aligned=True):
            return 16
        case ops.GridSample():
            return 16 if node.result.rank == 4 else 20
        case ops.LayerNorm(axes=axes) if not is_instance_norm(node) and axes:
            return 17
        case ops.And() | ops.Or() | ops.Xor() if node.result.dtype != DType.BOOL:
            return 18
        case ops.Resize(coordinates="half_pixel_symmetric"):
            return 19
        case ops.Resize(antialias=True):
            return 18
        case ops.AvgPool(dilations=dilations) if max(dilations) > 1:
            return 19
        case ops.Gelu():
            return 20
        case ops.RmsNorm():
            return 23
        case ops.CumProd() | ops.BitCast():
            return 26
        case ops.ShiftLeft() | ops.ShiftRight() if node.result.dtype.numpy.kind == "i":
            return 28
    return 0


def is_instance_norm(node: Node[Op]) -> bool:
    """Whether a `layer_norm` runs over the spatial axes, with at most a constant scale and bias per channel."""
    assert isinstance(node.op, ops.LayerNorm)
    x, *parameters = node.operands
    if x.rank < 3 or sorted(node.op.axes) != list(range(2, x.rank)) or not isinstance(x.shape[1], int):
        return False
    shapes = [broadcast_shape(value, x.rank) for value in parameters if value.const is not None]
    return len(shapes) == len(parameters) and all({shape[0], *shape[2:]} == {1} for shape in shapes)
