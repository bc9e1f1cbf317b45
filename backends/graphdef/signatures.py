"""The TensorFlow ops that irc writes, and the dtypes of their CPU kernels.

A signature gives the type of each input, then the name and type of each output. A type is an attribute or a dtype,
and a star makes it a list. A node must state its type attributes, and a function's body names its nodes' outputs.
"""

from __future__ import annotations

import attrs

from irc.backends.emitters import dtypes

BOOL = dtypes("bool")
FLOATS = dtypes("float16 float32 float64")
COMPLEX = dtypes("complex64 complex128")
SIGNED = dtypes("int8 int16 int32 int64")
INTEGERS = SIGNED | dtypes("uint8 uint16 uint32 uint64")
REALS = FLOATS | INTEGERS
NUMBERS = REALS | COMPLEX
COMMON = FLOATS | dtypes("int32 int64")

_OPS = {
    "-> output:dtype": "Placeholder Const",
    "dtype -> output:dtype": "PlaceholderWithDefault",
    "T -> y:T": """Neg Abs Sign Reciprocal Sqrt Rsqrt Exp Expm1 Log Log1p Erf Erfc Floor Ceil Rint Sin Cos Tan Asin Acos
        Atan Sinh Cosh Tanh Asinh Acosh Atanh Sigmoid Invert""",
    "T -> y:bool": "IsNan IsInf",
    "bool -> y:bool": "LogicalNot",
    "bool bool -> z:bool": "LogicalAnd LogicalOr",
    "T T -> z:T": """AddV2 Sub Mul RealDiv FloorDiv TruncateDiv FloorMod TruncateMod Pow Minimum Maximum Atan2
        BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift""",
    "T T -> z:bool": "Equal NotEqual Less LessEqual Greater GreaterEqual",
    "T -> activations:T": "Relu Relu6 LeakyRelu Elu Softplus",
    "T -> output:Tout": "Real Imag",
    "T -> y:Tout": "ComplexAbs",
    "T T -> out:Tout": "Complex",
    "bool T T -> output:T": "SelectV2",
    "SrcT -> y:DstT": "Cast",
    "T -> output:type": "Bitcast",
    "T -> output:T": """Identity Squeeze LRN MatrixDeterminant MaxPool MaxPool3D AvgPool AvgPool3D DepthToSpace
        SpaceToDepth""",
    "T -> output:out_type": "Shape",
    "T Tshape -> output:T": "Reshape",
    "T Tdim -> output:T": "ExpandDims",
    "T Tperm -> y:T": "Transpose",
    "T Tidx -> output:T": "BroadcastTo Sum Mean Prod Max Min",
    "T T -> r0:T": "BroadcastArgs",
    "T Tmultiples -> output:T": "Tile",
    "T* Tidx -> output:T": "ConcatV2",
    "T Tlen int32 -> output:T*": "SplitV",
    "T Tpaddings -> output:T": "Pad MirrorPad",
    "T Tpaddings T -> output:T": "PadV2",
    "Tidx Tidx Tidx -> output:Tidx": "Range",
    "T -> output:dtype": "RandomUniform RandomStandardNormal",
    "T Index Index Index -> output:T": "StridedSlice",
    "Tparams Tindices Taxis -> output:Tparams": "GatherV2",
    "Tparams Tindices -> output:Tparams": "GatherNd",
    "T Tindices T -> output:T": "TensorScatterUpdate TensorScatterAdd TensorScatterMin TensorScatterMax",
    "T -> index:int64": "Where",
    "T int32 -> values:T indices:int32": "TopKV2",
    "T -> y:T idx:out_idx count:out_idx": "UniqueWithCounts",
    "T Tindices Tnumsegments -> output:T": "UnsortedSegmentMin",
    "bool Tidx -> output:bool": "Any All",
    "T Tidx -> output:output_type": "ArgMax ArgMin",
    "T Tidx -> out:T": "Cumsum Cumprod",
    "T -> softmax:T": "Softmax",
    "T -> logsoftmax:T": "LogSoftmax",
    "T T -> product:T": "MatMul",
    "T T -> output:T": "BatchMatMulV2 BiasAdd Conv2D Conv3D DepthwiseConv2dNative",
    "T* -> output:T": "Einsum",
    "Tcomplex -> output:Tcomplex": "FFT IFFT",
    "Treal int32 -> output:Tcomplex": "RFFT",
    "Tcomplex int32 -> output:Treal": "IRFFT",
    "int32 T T -> output:T": "Conv2DBackpropInput",
    "T Tblock_shape Tpaddings -> output:T": "SpaceToBatchND",
    "T Tblock_shape Tcrops -> output:T": "BatchToSpaceND",
    "T int32 -> resized_images:float32": "ResizeBilinear ResizeBicubic",
    "T int32 -> resized_images:T": "ResizeNearestNeighbor",
    "T float32 int32 int32 -> crops:float32": "CropAndResize",
    "T T int32 T_threshold T_threshold -> selected_indices:int32": "NonMaxSuppressionV3",
    "T T int32 T T T -> selected_indices:int32 selected_scores:T valid_outputs:int32": "NonMaxSuppressionV5",
    "shape_type int32 -> handle:variant": "EmptyTensorList",
    "variant element_dtype -> output_handle:variant": "TensorListPushBack",
    "variant int32 -> output_handle:variant tensor:element_dtype": "TensorListPopBack",
    "variant -> length:int32": "TensorListLength",
    "variant int32 int32 -> item:element_dtype": "TensorListGetItem",
    "variant int32 -> tensor:element_dtype": "TensorListStack",
    "variant -> tensor:element_dtype lengths:int64": "TensorListConcat",
    "element_dtype shape_type -> output_handle:variant": "TensorListFromTensor",
}


@attrs.frozen
class Signature:
    inputs: tuple[str, ...]
    outputs: tuple[tuple[str, str], ...]

    @classmethod
    def parse(cls, text: str) -> Signature:
        inputs, outputs = (side.split() for side in text.split("->"))
        return cls(tuple(inputs), tuple(output.partition(":")[::2] for output in outputs))


SIGNATURES = {op: Signature.parse(text) for text, names in _OPS.items() for op in names.split()}
