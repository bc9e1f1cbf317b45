"""Every attribute that upstream gives an op is read by its lowering, or is listed here with why it need not be."""

import functools
import inspect
import re

from onnx import defs
from tensorflow.python.framework import op_def_registry

from irc.frontends import onnx, tensorflow
from irc.frontends.onnx.functions import OLDEST_OPSET
from irc.frontends.tensorflow.importing.importer import CONTROL_OPS, GRAPH_OPS

TENSORFLOW = {
    "steers speed, placement or gradients": """allowed_devices config config_proto executor_type grad_a grad_b grad_x
        grad_y initial_num_buckets max_load_factor parallel_iterations sparse_gradient use_cudnn_on_gpu use_locking
        a_is_sparse b_is_sparse""",
    "names or prints": "debug_name end first_n message output_stream summarize tensor_array_name use_node_name_sharing",
    "only makes TensorFlow fail": "clear_after_read identical_element_shapes validate_indices validate_shape",
    "repeats what the operands or results tell": """element_shape_except0 num_args num_elements output_shapes
        AccumulateNV2.shape SplitV.num_split ReadVariableOp.dtype ResourceGather.dtype ResourceGatherNd.dtype
        TensorArrayConcatV3.dtype TensorArrayGatherV3.dtype TensorArrayReadV3.dtype element_dtype
        TensorListConcat.element_shape Tcomplex Treal Angle.Tout Complex.Tout ComplexAbs.Tout Imag.Tout Real.Tout""",
    "concerns other diagonals than the main one, which are refused": "align",
    "leaves open what irc decides": "Empty.init seed seed2 sorted",
    "is read apart from the lowering": """frame_name is_constant key_index value_index value_shape
        Placeholder.dtype Placeholder.shape PlaceholderV2.dtype PlaceholderV2.shape PlaceholderWithDefault.shape
        VarHandleOp.dtype VarHandleOp.shape Variable.dtype Variable.shape VariableV2.dtype VariableV2.shape
        VariableShape.out_type ResourceGather.batch_dims cell_clip forget_bias use_peephole
        begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask""",
}
ONNX = {
    "repeats what the operands or results tell": "hidden_size kernel_shape num_outputs spatial Optional.type",
    "asks for float32 intermediates, which irc has anyway": "stash_type",
    "leaves open what irc decides": "seed sorted",
    "is read by a computed name": "value_float value_floats value_int value_ints",
}


@functools.cache
def source_of(function):
    """The text of a function, and the functions of the frontends that it names."""
    text, named = inspect.getsource(function), []
    for name, member in re.findall(r"(\w+)(?:\.(\w+))?", text):
        found = function.__globals__.get(name)
        found = getattr(found, member, None) if inspect.ismodule(found) else found
        named += found.values() if type(found) is dict else [found]
    return text, [f for f in named if inspect.isfunction(f) and f.__module__.startswith("irc.frontends")]


def unread(op, lowering, attributes, excuses):
    reached = [lowering]
    for function in reached:
        reached += [other for other in dict.fromkeys(source_of(function)[1]) if other not in reached]
    text = "".join(source_of(function)[0] for function in reached).replace("node.axis(", '"axis"')
    excused = " ".join(excuses.values()).split()
    return {f"{op}.{name}" for name in attributes if f'"{name}"' not in text and name not in excused} - {*excused}


def test_tensorflow():
    ignored = set()
    for op, lowering in (tensorflow.LOWERINGS | GRAPH_OPS | CONTROL_OPS).items():
        if lowering.__module__.startswith("irc."):
            definition = op_def_registry.get(op)
            implied = {name for x in definition.input_arg for name in (x.type_attr, x.number_attr, x.type_list_attr)}
            if op in CONTROL_OPS:
                implied.add("Tout")
            ignored |= unread(op, lowering, {attribute.name for attribute in definition.attr} - implied, TENSORFLOW)
    assert not ignored, " ".join(sorted(ignored))


def test_onnx():
    ignored = set()
    for schema in defs.get_all_schemas_with_history():
        if not schema.domain and schema.name in onnx.LOWERINGS:
            in_force = defs.get_schema(schema.name, max(schema.since_version, OLDEST_OPSET))
            ignored |= unread(schema.name, onnx.LOWERINGS[schema.name], in_force.attributes, ONNX)
    assert not ignored, " ".join(sorted(ignored))
