"""The part of TFLite's `schema.fbs` that irc reads and writes. Names are the schema's own."""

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
    """shape:[int32] type:int8 buffer:uint32 name:string quantization:table is_variable:bool sparsity:table
    shape_signature:[int32] has_rank:bool _ external_buffer:uint32""",
)
QuantizationParameters = table_type(
    "QuantizationParameters", "_ _ scale:[float32] zero_point:[int64] details:union quantized_dimension:int32"
)
BlockwiseQuantization = table_type(
    "BlockwiseQuantization", "scales:int32 zero_points:int32 block_size:int32 block_shape:[int32]", 2
)
SparsityParameters = table_type("SparsityParameters", "traversal_order:[int32] block_map:[int32] dim_metadata:[table]")
DimensionMetadata = table_type(
    "DimensionMetadata", "format:int8 dense_size:int32 array_segments:union array_indices:union"
)
Int32Vector = table_type("Int32Vector", "values:[int32]", 1)
Uint16Vector = table_type("Uint16Vector", "values:[uint16]", 2)
Uint8Vector = table_type("Uint8Vector", "values:[uint8]", 3)
Buffer = table_type("Buffer", "data:bytes offset:uint64 size:uint64")
Operator = table_type(
    "Operator",
    """opcode_index:uint32 inputs:[int32] outputs:[int32] builtin_options:union custom_options:bytes _ _ _ _ _
    builtin_options2:union""",
)
OperatorCode = table_type(
    "OperatorCode", "deprecated_builtin_code:int8 custom_code:string version:int32=1 builtin_code:int32"
)
SignatureDef = table_type("SignatureDef", "inputs:[table] outputs:[table] signature_key:string _ subgraph_index:uint32")
TensorMap = table_type("TensorMap", "name:string tensor_index:uint32")

TENSOR_TYPES = {
    DType.FLOAT32: 0, DType.FLOAT16: 1, DType.INT32: 2, DType.UINT8: 3, DType.INT64: 4, DType.BOOL: 6, DType.INT16: 7,
    DType.COMPLEX64: 8, DType.INT8: 9, DType.FLOAT64: 10, DType.COMPLEX128: 11, DType.UINT64: 12, DType.UINT32: 15,
    DType.UINT16: 16,
}  # fmt: skip
STORAGE_TYPES = {DType.INT4: 17, DType.BFLOAT16: 18, DType.INT2: 19, DType.UINT4: 20}
"""The types that irc reads in constants alone, and never writes."""
PADDINGS = {"SAME": 0, "VALID": 1}
ACTIVATIONS = {"NONE": 0, "RELU": 1, "RELU_N1_TO_1": 2, "RELU6": 3, "TANH": 4, "SIGN_BIT": 5}
MIRROR_PAD_MODES = {"REFLECT": 0, "SYMMETRIC": 1}
_OPERATORS = """
    ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE EMBEDDING_LOOKUP FLOOR
    FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION
    LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH
    CONCAT_EMBEDDINGS SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER
    BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE
    BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM
    ARG_MAX MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE
    EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK LOGICAL_OR
    ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE
    RESIZE_NEAREST_NEIGHBOR LEAKY_RELU SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND
    COS WHERE RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE
    NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM BATCH_MATMUL
    PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG REAL COMPLEX_ABS HASHTABLE
    HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE
    BROADCAST_ARGS RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE RELU_0_TO_1
    UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR
    RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD STABLEHLO_DIVIDE STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_RESHAPE
    STABLEHLO_CLAMP STABLEHLO_CONCATENATE STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CONVOLUTION STABLEHLO_SLICE
    STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE STABLEHLO_ABS STABLEHLO_AND STABLEHLO_COSINE STABLEHLO_EXPONENTIAL
    STABLEHLO_FLOOR STABLEHLO_LOG STABLEHLO_MINIMUM STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER
    STABLEHLO_RSQRT STABLEHLO_SELECT STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER STABLEHLO_COMPARE
    STABLEHLO_CONVERT STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA
    STABLEHLO_DOT_GENERAL STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE STABLEHLO_GATHER STABLEHLO_TRANSPOSE
    DILATE STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT
    STABLEHLO_CASE
"""
OPERATORS = {name: code for code, name in enumerate(_OPERATORS.split())}

_FUSED = "fused_activation_function:int8"
_WINDOW = "padding:int8 stride_w:int32 stride_h:int32"
_DILATED = "dilation_w_factor:int32=1 dilation_h_factor:int32=1"
_CLIPS = "cell_clip:float32 proj_clip:float32"
_OPTIONS = [
    ("CONV_2D", "Conv2D", 1, f"{_WINDOW} {_FUSED} {_DILATED}"),
    ("DEPTHWISE_CONV_2D", "DepthwiseConv2D", 2, f"{_WINDOW} depth_multiplier:int32 {_FUSED} {_DILATED}"),
    (
        "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
        "Pool2D",
        5,
        f"{_WINDOW} filter_width:int32 filter_height:int32 {_FUSED}",
    ),
    ("FULLY_CONNECTED", "FullyConnected", 8, f"{_FUSED} weights_format:int8 keep_num_dims:bool"),
    ("SOFTMAX", "Softmax", 9, "beta:float32"),
    ("CONCATENATION", "Concatenation", 10, f"axis:int32 {_FUSED}"),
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
    (
        "STRIDED_SLICE",
        "StridedSlice",
        32,
        "begin_mask:int32 end_mask:int32 ellipsis_mask:int32 new_axis_mask:int32 shrink_axis_mask:int32 offset:bool",
    ),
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
    ("SVDF", "SVDF", 6, f"rank:int32 {_FUSED}"),
    ("RNN", "RNN", 7, _FUSED),
    ("L2_NORMALIZATION", "L2Norm", 12, _FUSED),
    ("LSTM", "LSTM", 14, f"{_FUSED} {_CLIPS} kernel_type:int8"),
    ("UNIDIRECTIONAL_SEQUENCE_RNN", "SequenceRNN", 31, f"time_major:bool {_FUSED}"),
    ("FAKE_QUANT", "FakeQuant", 58, "min:float32 max:float32 num_bits:int32 narrow_range:bool"),
    ("PACK", "Pack", 59, "values_count:int32 axis:int32"),
    ("ONE_HOT", "OneHot", 61, "axis:int32"),
    ("UNPACK", "Unpack", 64, "num:int32 axis:int32"),
    (
        "BIDIRECTIONAL_SEQUENCE_LSTM",
        "BidirectionalSequenceLSTM",
        69,
        f"{_FUSED} {_CLIPS} merge_outputs:bool time_major:bool=1",
    ),
    ("BIDIRECTIONAL_SEQUENCE_RNN", "BidirectionalSequenceRNN", 70, f"time_major:bool {_FUSED} merge_outputs:bool"),
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM", 71, f"{_FUSED} {_CLIPS} time_major:bool"),
    ("REVERSE_SEQUENCE", "ReverseSequence", 87, "seq_dim:int32 batch_dim:int32"),
    ("CALL_ONCE", "CallOnce", 103, "init_subgraph_index:int32"),
    (
        "CONV_3D CONV_3D_TRANSPOSE",
        "Conv3D",
        106,
        f"padding:int8 stride_d:int32 stride_w:int32 stride_h:int32 {_FUSED} dilation_d_factor:int32=1 {_DILATED}",
    ),
    ("VAR_HANDLE", "VarHandle", 111, "container:string shared_name:string"),
    ("BUCKETIZE", "Bucketize", 115, "boundaries:[float32]"),
    ("EMBEDDING_LOOKUP_SPARSE", "EmbeddingLookupSparse", 20, "combiner:int8"),
]
OPTIONS: dict[str, TableType] = {
    operator: table_type(f"{name}Options", fields, tag)
    for operators, name, tag, fields in _OPTIONS
    for operator in operators.split()
}
"""The options table of each operator that has any."""
StableHLOCompositeOptions = table_type(
    "StableHLOCompositeOptions", "name:string decomposition_subgraph_index:int32", 21
)
"""In the second union of options."""


def sniff(head: bytes) -> bool:
    """Whether a file starts as TFLite's do. A protobuf's names may spell the identifier, but not an aligned root."""
    return head[4:8] == IDENTIFIER and head[0] % 4 == 0


def port_key(side: str, name: str) -> str:
    """Where a module's metadata holds the scale and zero point of an "input" or "output", with a space between."""
    return f"tflite.{side}.{name}"
