"""The part of MNN's FlatBuffers schema that irc writes. Names are the schema's own."""

from __future__ import annotations

from irc.formats.flatbuffer import table_type

Net = table_type(
    "Net",
    """bizCode:string _ _ oplists:[table] outputName:[string] _ sourceType:int8 tensorName:[string] _ _
    subgraphs:[table]""",
)
SubGraphProto = table_type("SubGraphProto", "name:string inputs:[int32] outputs:[int32] tensors:[string] nodes:[table]")
Op = table_type(
    "Op", "inputIndexes:[int32] main:union name:string outputIndexes:[int32] type:int32 defaultDimentionFormat:int8"
)
StringVec = table_type("StringVec", "data:[string]")
Convolution2DCommon = table_type(
    "Convolution2DCommon",
    """_ _ kernelX:int32 kernelY:int32 strideX:int32 strideY:int32 dilateX:int32 dilateY:int32 padMode:int8
    group:int32 outputCount:int32 inputCount:int32 relu:bool relu6:bool pads:[int32] outPads:[int32]""",
)
IDSTQuan = table_type(
    "IDSTQuan",
    """buffer:bytes alpha:[float32] type:int32 _ quantScale:float32 _ _ aMaxOrBits:int32 aMin:int32 readType:int32 _
    shapeInt32:bool""",
)

# The parameters of ops.
ArgMax = table_type("ArgMax", "outMaxVal:int32 topK:int32 axis:int32", tag=2)
Axis = table_type("Axis", "axis:int32", tag=4)
BinaryOp = table_type("BinaryOp", "opType:int32", tag=6)
Blob = table_type(
    "Blob",
    "dims:[int32] dataFormat:int8 dataType:int32 uint8s:bytes int8s:bytes int32s:[int32] _ float32s:[float32]",
    tag=7,
)
CastParam = table_type("CastParam", "_ dstT:int32", tag=8)
Convolution2D = table_type(
    "Convolution2D", "common:table weight:[float32] bias:[float32] quanParameter:table symmetricQuan:table", tag=9
)
Input = table_type("Input", "dims:[int32] dtype:int32 dformat:int8", tag=21)
Interp = table_type("Interp", "_ _ _ _ resizeType:int32 alignCorners:bool halfPixelCenters:bool", tag=22)
MatMul = table_type("MatMul", "_ transposeA:bool transposeB:bool", tag=25)
Permute = table_type("Permute", "dims:[int32]", tag=29)
Pool = table_type(
    "Pool",
    """_ _ isGlobal:bool kernelX:int32 kernelY:int32 strideX:int32 strideY:int32 type:int8 padType:int8 _
    ceilModel:bool pads:[int32] countType:int8""",
    tag=31,
)
PRelu = table_type("PRelu", "slopeCount:int32 slope:[float32]", tag=32)
ReductionParam = table_type("ReductionParam", "operation:int8 dim:[int32] _ keepDims:bool dType:int32", tag=50)
Relu = table_type("Relu", "slope:float32", tag=51)
Relu6 = table_type("Relu6", "minValue:float32 maxValue:float32", tag=52)
Reshape = table_type("Reshape", "_ dimType:int8", tag=55)
Scale = table_type("Scale", "channels:int32 scaleData:[float32] biasData:[float32]", tag=58)
SqueezeParam = table_type("SqueezeParam", "squeezeDims:[int32]", tag=64)
StridedSliceParam = table_type("StridedSliceParam", "_ _ _ _ _ _ _ fromType:int32", tag=65)
TensorConvertInfo = table_type("TensorConvertInfo", "source:int8 dest:int8", tag=66)
TopKV2 = table_type("TopKV2", "T:int32 sorted:bool largest:bool", tag=68)
UnaryOp = table_type("UnaryOp", "opType:int32 T:int32", tag=70)
QuantizedFloatParam = table_type(
    "QuantizedFloatParam",
    """weight:bytes bias:[int32] scale:[float32] tensorScale:[float32] _ nbits:int32=8 zeroPoint:int8
    outputZeroPoint:int8 clampMin:int8=-128 clampMax:int8=127 _ outputDataType:int32=6""",
    tag=74,
)
Extra = table_type("Extra", "", tag=78)
ELU = table_type("ELU", "alpha:float32", tag=81)
WhileParam = table_type(
    "WhileParam",
    "cond_graph:string body_graph:string aliases_inputs:[table] aliases_outputs:[string] aliases_updates:[table]",
    tag=85,
)
IfParam = table_type("IfParam", "then_graph:string else_graph:string aliases_inputs:[table]", tag=86)
LayerNorm = table_type(
    "LayerNorm", "axis:[int32] epsilon:float32 gamma:[float32] beta:[float32] _ _ useRMSNorm:bool", tag=88
)
CumSum = table_type("CumSum", "exclusive:bool reverse:bool", tag=94)

OP_TYPES = {
    "ArgMax": 2, "BinaryOp": 7, "Cast": 9, "Concat": 10, "Const": 11, "Convolution": 12, "ConvolutionDepthwise": 13,
    "Deconvolution": 17, "DeconvolutionDepthwise": 18, "ELU": 23, "GatherV2": 31, "Input": 34, "Interp": 35,
    "MatMul": 39, "Padding": 45, "Permute": 46, "Pooling": 47, "PReLU": 49, "Range": 65, "Reduction": 68, "ReLU": 69,
    "ReLU6": 70, "Reshape": 73, "Scale": 77, "Shape": 80, "Softmax": 85, "Squeeze": 90, "StridedSlice": 91,
    "Tile": 98, "TopKV2": 99, "UnaryOp": 101, "Where": 103, "Unsqueeze": 107, "ScatterNd": 118, "BroadcastTo": 120,
    "ConvertTensor": 129, "ArgMin": 130, "CumSum": 148, "GatherElements": 152, "Select": 257, "Identity": 262,
    "ConvInt8": 513, "Int8ToFloat": 514, "DepthwiseConvInt8": 515, "FloatToInt8": 517, "While": 600, "If": 601,
    "LayerNorm": 603,
}  # fmt: skip
BINARY_OPS = {
    "ADD": 0, "SUB": 1, "MUL": 2, "POW": 6, "REALDIV": 7, "MINIMUM": 8, "MAXIMUM": 9, "GREATER": 10,
    "GREATER_EQUAL": 11, "FLOORDIV": 13, "EQUAL": 15, "MOD": 19, "ATAN2": 20,
    "NOTEQUAL": 22, "BITWISE_AND": 23, "BITWISE_OR": 24, "BITWISE_XOR": 25, "LEFTSHIFT": 27, "RIGHTSHIFT": 28,
}  # fmt: skip
UNARY_OPS = {
    "ABS": 0, "NEG": 1, "FLOOR": 2, "CEIL": 3, "SQRT": 5, "RSQRT": 6, "EXP": 7, "LOG": 8, "SIN": 9, "COS": 10,
    "TAN": 11, "ASIN": 12, "ACOS": 13, "ATAN": 14, "RECIPROCAL": 15, "LOG1P": 16, "ACOSH": 18, "SINH": 19,
    "ASINH": 20, "ATANH": 21, "SIGN": 22, "COSH": 24, "ERF": 25, "EXPM1": 28, "SIGMOID": 29, "TANH": 30,
    "HARDSWISH": 31, "GELU": 32, "GELU_STANDARD": 33, "SILU": 34,
}  # fmt: skip
REDUCTIONS = {"SUM": 0, "MEAN": 3, "MAXIMUM": 4, "MINIMUM": 5, "PROD": 6}
DATA_TYPES = {"DT_FLOAT": 1, "DT_INT32": 3, "DT_UINT8": 4, "DT_INT8": 6, "DT_HALF": 19}
FORMATS = {"NCHW": 0, "NHWC": 1, "NC4HW4": 2}
PAD_MODES = {"CAFFE": 0, "SAME": 2}
POOL_TYPES = {"MAXPOOL": 0, "AVEPOOL": 1}
POOL_COUNTS = {"INCLUDE_PADDING": 1, "EXCLUDE_PADDING": 2}
SOURCES = {"ONNX": 3}
