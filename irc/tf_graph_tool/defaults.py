"""The default attributes of the TensorFlow ops that irc writes."""

from __future__ import annotations

from typing import Any

from irc.formats.tensorflow import SCHEMA, encode_attribute

_CONVOLUTIONS = "Conv2D Conv2DBackpropInput DepthwiseConv2dNative"
_DEFAULTS: dict[str, dict[str, Any]] = {
    "Equal NotEqual": {"incompatible_shape_error": True},
    "Cast": {"Truncate": False},
    "Sum Mean Prod Max Min Any All": {"keep_dims": False},
    "Cumsum Cumprod": {"exclusive": False, "reverse": False},
    "RandomUniform RandomStandardNormal": {"seed": 0, "seed2": 0},
    "LeakyRelu": {"alpha": 0.2},
    "LRN": {"depth_radius": 5, "bias": 1.0, "alpha": 1.0, "beta": 0.5},
    "Squeeze": {"squeeze_dims": []},
    "StridedSlice": {f"{name}_mask": 0 for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")},
    "GatherV2": {"batch_dims": 0},
    "GatherNd TensorScatterUpdate TensorScatterAdd TensorScatterMin TensorScatterMax": {"bad_indices_policy": ""},
    "TopKV2": {"sorted": True},
    "MatMul": dict.fromkeys(("transpose_a", "transpose_b", "grad_a", "grad_b"), False),
    "BatchMatMulV2": dict.fromkeys(("adj_x", "adj_y", "grad_x", "grad_y"), False),
    f"{_CONVOLUTIONS} MaxPool AvgPool DepthToSpace SpaceToDepth BiasAdd": {"data_format": "NHWC"},
    f"{_CONVOLUTIONS} MaxPool": {"explicit_paddings": []},
    _CONVOLUTIONS: {"dilations": [1] * 4},
    "Conv2D Conv2DBackpropInput": {"use_cudnn_on_gpu": True},
    "Conv3D MaxPool3D AvgPool3D": {"data_format": "NDHWC"},
    "Conv3D": {"dilations": [1] * 5},
    "ResizeBilinear ResizeBicubic ResizeNearestNeighbor": {"align_corners": False, "half_pixel_centers": False},
    "CropAndResize": {"method": "bilinear", "extrapolation_value": 0.0},
    "NonMaxSuppressionV5": {"pad_to_max_output_size": False},
    "TensorListStack": {"num_elements": -1},
    "TensorListConcat": {"element_shape": SCHEMA["TensorShapeProto"](unknown_rank=True)},
    "If StatelessIf While StatelessWhile": {"output_shapes": []},
    "While StatelessWhile": {"parallel_iterations": 10},
    "Assert": {"summarize": 3},
}


def add_default_attributes(graph: Any) -> None:
    """Give each node of a GraphDef the attributes that it leaves out."""
    by_op: dict[str, dict[str, Any]] = {}
    for kinds, attributes in _DEFAULTS.items():
        for kind in kinds.split():
            by_op.setdefault(kind, {}).update(attributes)
    for nodes in (graph.node, *(function.node_def for function in graph.library.function)):
        for node in nodes:
            for key, value in by_op.get(node.op, {}).items():
                if key not in node.attr:
                    node.attr[key].CopyFrom(encode_attribute(value))
