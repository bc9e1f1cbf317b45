"""The part of TFLite's `schema.fbs` that irc writes. Names are the schema's own."""

from __future__ import annotations

from irc.formats.flatbuffer import TableType, table_type
from irc.ir import DType

IDENTIFIER = b"TFL3"
VERSION = 3

Model = table_type(
    "Model",
    """version:uint32 operator_codes:[table] subgraphs:[table] description:string buffers:[table] _ _
    signature_defs:[table]""",
)
SubGraph = table_type("SubGraph", "tensors:[table] inputs:[int32] outputs:[int32] operators:[table] name:string")
Tensor = table_type(
    "Tensor",
    "shape:[int32] type:int8 buffer:uint32 name:string quantization:table _ _ shape_signature:[int32] has_rank:bool",
)
QuantizationParameters = table_type(
    "QuantizationParameters", "_ _ scale:[float32] zero_point:[int64] _ _ quantized_dimension:int32"
)
Buffer = table_type("Buffer", "data:bytes")
Operator = table_type("Operator", "opcode_index:uint32 inputs:[int32] outputs:[int32] builtin_options:union")
OperatorCode = table_type("OperatorCode", "deprecated_builtin_code:int8 _ version:int32 builtin_code:int32")
SignatureDef = table_type("SignatureDef", "inputs:[table] outputs:[table] signature_key:string _ subgraph_index:uint32")
TensorMap = table_type("TensorMap", "name:string tensor_index:uint32")

TENSOR_TYPES = {
    DType.FLOAT32: 0, DType.FLOAT16: 1, DType.INT32: 2, DType.UINT8: 3, DType.INT64: 4, DType.BOOL: 6, DType.INT16: 7,
    DType.COMPLEX64: 8, DType.INT8: 9, DType.FLOAT64: 10, DType.COMPLEX128: 11, DType.UINT64: 12, DType.UINT32: 15,
    DType.UINT16: 16,
}  # fmt: skip
PADDINGS = {"SAME": 0, "VALID": 1}
ACTIVATIONS = {"NONE": 0, "RELU": 1, "RELU_N1_TO_1": 2, "RELU6": 3}
MIRROR_PAD_MODES = {"REFLECT": 0, "SYMMETRIC": 1}
OPERATORS = {
    "ADD": 0, "AVERAGE_POOL_2D": 1, "CONCATENATION": 2, "CONV_2D": 3, "DEPTHWISE_CONV_2D": 4, "DEPTH_TO_SPACE": 5,
    "DEQUANTIZE": 6, "FLOOR": 8, "FULLY_CONNECTED": 9, "LOCAL_RESPONSE_NORMALIZATION": 13, "LOGISTIC": 14,
    "MAX_POOL_2D": 17, "MUL": 18, "RELU": 19, "RELU_N1_TO_1": 20, "RELU6": 21, "RESHAPE": 22, "RESIZE_BILINEAR": 23,
    "SOFTMAX": 25, "SPACE_TO_DEPTH": 26, "TANH": 28, "PAD": 34, "GATHER": 36, "BATCH_TO_SPACE_ND": 37,
    "SPACE_TO_BATCH_ND": 38, "TRANSPOSE": 39, "MEAN": 40, "SUB": 41, "DIV": 42, "SQUEEZE": 43, "STRIDED_SLICE": 45,
    "EXP": 47, "TOPK_V2": 48, "LOG_SOFTMAX": 50, "CAST": 53, "PRELU": 54, "MAXIMUM": 55, "ARG_MAX": 56, "MINIMUM": 57,
    "LESS": 58, "NEG": 59, "PADV2": 60, "GREATER": 61, "GREATER_EQUAL": 62, "LESS_EQUAL": 63, "SLICE": 65, "SIN": 66,
    "TRANSPOSE_CONV": 67, "TILE": 69, "EXPAND_DIMS": 70, "EQUAL": 71, "NOT_EQUAL": 72, "LOG": 73, "SUM": 74,
    "SQRT": 75, "RSQRT": 76, "SHAPE": 77, "POW": 78, "ARG_MIN": 79, "REDUCE_PROD": 81, "REDUCE_MAX": 82,
    "LOGICAL_OR": 84, "LOGICAL_AND": 86, "LOGICAL_NOT": 87, "REDUCE_MIN": 89, "FLOOR_DIV": 90, "REDUCE_ANY": 91,
    "FLOOR_MOD": 95, "RANGE": 96, "RESIZE_NEAREST_NEIGHBOR": 97, "LEAKY_RELU": 98, "MIRROR_PAD": 100, "ABS": 101,
    "SPLIT_V": 102, "CEIL": 104, "COS": 108, "WHERE": 109, "ELU": 111, "ROUND": 116,
    "HARD_SWISH": 117, "IF": 118, "WHILE": 119, "NON_MAX_SUPPRESSION_V4": 120, "SELECT_V2": 123, "BATCH_MATMUL": 126,
    "CUMSUM": 128, "BROADCAST_TO": 130, "REDUCE_ALL": 140, "BROADCAST_ARGS": 145, "RANDOM_STANDARD_NORMAL": 146,
    "RANDOM_UNIFORM": 148, "GELU": 150, "UNSORTED_SEGMENT_PROD": 153, "UNSORTED_SEGMENT_MAX": 154,
    "UNSORTED_SEGMENT_SUM": 155, "ATAN2": 156, "UNSORTED_SEGMENT_MIN": 157, "SIGN": 158, "BITWISE_XOR": 160,
    "RIGHT_SHIFT": 161,
}  # fmt: skip

_FUSED = "fused_activation_function:int8"
_WINDOW = "padding:int8 stride_w:int32 stride_h:int32"
_DILATED = "dilation_w_factor:int32 dilation_h_factor:int32"
_OPTIONS = [
    ("CONV_2D", "Conv2D", 1, f"{_WINDOW} {_FUSED} {_DILATED}"),
    ("DEPTHWISE_CONV_2D", "DepthwiseConv2D", 2, f"{_WINDOW} depth_multiplier:int32 {_FUSED} {_DILATED}"),
    ("AVERAGE_POOL_2D MAX_POOL_2D", "Pool2D", 5, f"{_WINDOW} filter_width:int32 filter_height:int32 {_FUSED}"),
    ("FULLY_CONNECTED", "FullyConnected", 8, f"{_FUSED} _ keep_num_dims:bool"),
    ("SOFTMAX", "Softmax", 9, "beta:float32"),
    ("CONCATENATION", "Concatenation", 10, "axis:int32"),
    ("ADD", "Add", 11, _FUSED),
    (
        "LOCAL_RESPONSE_NORMALIZATION",
        "LocalResponseNormalization",
        13,
        "radius:int32 bias:float32 alpha:float32 beta:float32",
    ),
    ("RESIZE_BILINEAR", "ResizeBilinear", 15, "_ _ align_corners:bool half_pixel_centers:bool"),
    ("RESHAPE", "Reshape", 17, "new_shape:[int32]"),
    ("SPACE_TO_DEPTH", "SpaceToDepth", 19, "block_size:int32"),
    ("MUL", "Mul", 21, _FUSED),
    ("GATHER", "Gather", 23, "axis:int32 batch_dims:int32"),
    ("MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL", "Reducer", 27, "keep_dims:bool"),
    ("SUB", "Sub", 28, _FUSED),
    ("DIV", "Div", 29, _FUSED),
    ("SQUEEZE", "Squeeze", 30, "squeeze_dims:[int32]"),
    ("STRIDED_SLICE", "StridedSlice", 32, "begin_mask:int32 end_mask:int32"),
    ("ARG_MAX", "ArgMax", 40, "output_type:int8"),
    ("TRANSPOSE_CONV", "TransposeConv", 49, f"{_WINDOW} {_FUSED}"),
    ("SHAPE", "Shape", 55, "out_type:int8"),
    ("ARG_MIN", "ArgMin", 57, "output_type:int8"),
    ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor", 74, "align_corners:bool half_pixel_centers:bool"),
    ("LEAKY_RELU", "LeakyRelu", 75, "alpha:float32"),
    ("MIRROR_PAD", "MirrorPad", 77, "mode:int8"),
    ("SPLIT_V", "SplitV", 79, "num_splits:int32"),
    ("IF", "If", 92, "then_subgraph_index:int32 else_subgraph_index:int32"),
    ("WHILE", "While", 93, "cond_subgraph_index:int32 body_subgraph_index:int32"),
    ("DEPTH_TO_SPACE", "DepthToSpace", 94, "block_size:int32"),
    ("BATCH_MATMUL", "BatchMatMul", 101, "adj_x:bool adj_y:bool"),
    ("CUMSUM", "Cumsum", 102, "exclusive:bool reverse:bool"),
    ("RANDOM_STANDARD_NORMAL RANDOM_UNIFORM", "Random", 114, ""),
    ("GELU", "Gelu", 116, "approximate:bool"),
]
OPTIONS: dict[str, TableType] = {
    operator: table_type(f"{name}Options", fields, tag)
    for operators, name, tag, fields in _OPTIONS
    for operator in operators.split()
}
"""The options table of each operator that has any."""
