"""The version that an operator must declare, by which an older runtime refuses a file that it would get wrong.

The facts are those of TFLite's `op_version.cc`, for the operators and dtypes that irc writes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from irc.formats import tflite
from irc.formats.flatbuffer import Table
from irc.ir import DType

_DTYPE_NAMES = {code: dtype.value for dtype, code in tflite.TENSOR_TYPES.items()}
_BY_DTYPE: dict[str, dict[str, int]] = {
    "ABS": {"int32": 5},
    "ADD": {"int64": 4},
    "BROADCAST_TO": {"int8": 3, "int16": 3, "float16": 5},
    "CAST": {"uint32": 2, "int8": 3, "uint16": 4, "float16": 5, "float64": 5},
    "CONCATENATION": {"int8": 2, "int16": 3},
    "DEQUANTIZE": {"int8": 2, "float16": 3},
    "GATHER": {"int8": 2, "bool": 3, "int16": 4},
    "GELU": {"uint8": 2},
    "MUL": {"int64": 5},
    "RANGE": {"int64": 2},
    "RELU": {"uint8": 2},
    "SIGN": {"int32": 2},
    "STRIDED_SLICE": {"int8": 2, "bool": 3},
    "SUB": {"int64": 4},
    "TRANSPOSE": {"int8": 2, "bool": 3, "int16": 5},
    "WHERE": {"float32": 2, "int32": 2, "int64": 2},
}
_INT8_FROM_TWO = """
    ABS ADD ARG_MAX ARG_MIN AVERAGE_POOL_2D BATCH_MATMUL BATCH_TO_SPACE_ND DEPTH_TO_SPACE GELU LOGISTIC LOG_SOFTMAX
    MAXIMUM MAX_POOL_2D MEAN MINIMUM MIRROR_PAD MUL PAD PADV2 REDUCE_MAX REDUCE_MIN RELU RELU6 RESIZE_BILINEAR
    RESIZE_NEAREST_NEIGHBOR SOFTMAX SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT_V SUB SUM TANH TOPK_V2
"""
_ON_INT8 = {
    **dict.fromkeys(_INT8_FROM_TWO.split(), 2),
    "CONV_2D": 3,
    "DEPTHWISE_CONV_2D": 3,
    "FULLY_CONNECTED": 4,
    "TILE": 3,
}
_FROM_FIVE_AXES = {"PAD": 4, "PADV2": 4, "STRIDED_SLICE": 4, "TRANSPOSE": 4}
_BROADCASTING_FIVE_AXES = {"DIV": 2, "MAXIMUM": 3, "MINIMUM": 3, "SUB": 3}
_WITH_OPTION = {
    "FULLY_CONNECTED": {"keep_num_dims": 5},
    "GATHER": {"batch_dims": 5},
    "RESIZE_BILINEAR": {"half_pixel_centers": 3},
    "RESIZE_NEAREST_NEIGHBOR": {"half_pixel_centers": 3, "align_corners": 3},
    "TRANSPOSE_CONV": {"fused_activation_function": 4},
}
_ALWAYS = {"BROADCAST_TO": 2, "TRANSPOSE_CONV": 3}  # the first was withdrawn at version 1; the second has a bias


def needed_version(operator: str, inputs: Sequence[Table], output: Table, options: Mapping[str, Any]) -> int:
    """`inputs` and `output` are the tables of the operator's tensors."""
    first, shapes = inputs[0].values, [tensor.values["shape"] for tensor in inputs]
    typed = [first, output.values] if operator == "CAST" else [first]
    versions = [_ALWAYS.get(operator, 1)]
    versions += [_BY_DTYPE.get(operator, {}).get(_DTYPE_NAMES[tensor["type"]], 1) for tensor in typed]
    versions += [version for name, version in _WITH_OPTION.get(operator, {}).items() if options.get(name)]
    if _DTYPE_NAMES[first["type"]] == "int8":
        versions.append(_ON_INT8.get(operator, 1))
    if len(shapes[0]) > 4:
        versions.append(_FROM_FIVE_AXES.get(operator, 1))
    signatures = {tuple(tensor.values.get("shape_signature") or tensor.values["shape"]) for tensor in inputs}
    if max(map(len, shapes)) > 4 and (len(signatures) > 1 or -1 in signatures.pop()):
        versions.append(_BROADCASTING_FIVE_AXES.get(operator, 1))
    match operator:
        case "TRANSPOSE" if len(shapes[0]) > 5:
            versions.append(6)
        case "CONV_2D" if shapes[0][3] != shapes[1][3]:  # it has groups
            versions.append(6)
        case "DEPTHWISE_CONV_2D" if max(options["dilation_h_factor"], options["dilation_w_factor"]) > 1:
            versions.append(2)
        case "DEQUANTIZE" if first.get("quantization") and len(first["quantization"].values["scale"]) > 1:
            versions.append(5)  # upstream says so of int8 alone, but earlier ones read only one scale of any dtype
        case "FULLY_CONNECTED" | "EMBEDDING_LOOKUP" if inputs[1].values["type"] == tflite.STORAGE_TYPES[DType.INT4]:
            # Upstream gives blocks no version. Runtimes that know only earlier ones cannot read them.
            versions.append(13 if operator == "FULLY_CONNECTED" else 4)
        case "MUL" if first.get("quantization") and _scale(inputs[0]) * _scale(inputs[1]) >= _scale(output):
            versions.append(3)
    return max(versions)


def _scale(tensor: Table) -> float:
    return float(tensor.values["quantization"].values["scale"][0])
