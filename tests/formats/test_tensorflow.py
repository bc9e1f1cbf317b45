import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.framework import graph_pb2, tensor_pb2, types_pb2
from tensorflow.core.protobuf import saved_model_pb2, tensor_bundle_pb2
from tensorflow.core.util import saved_tensor_slice_pb2

from irc.formats.tensorflow import (
    DTYPE_CODES,
    SCHEMA,
    decode_attribute,
    decode_tensor,
    encode_attribute,
    encode_shape,
    encode_tensor,
    read_message,
)
from irc.formats.tensorflow.schema import ENUMS, MAPPED_CONTENT, MESSAGES
from irc.ir import DType, ModelError

ROOTS = [saved_model_pb2.SavedModel, tensor_bundle_pb2.BundleHeaderProto, tensor_bundle_pb2.BundleEntryProto]
ROOTS += [saved_tensor_slice_pb2.SavedTensorSlices]


def test_schema_agrees_with_tensorflows():
    pending, seen = [(SCHEMA[root.DESCRIPTOR.name].DESCRIPTOR, root.DESCRIPTOR) for root in ROOTS], set()
    while pending:
        ours, theirs = pending.pop()
        if ours.full_name in seen:
            continue
        seen.add(ours.full_name)
        for field in ours.fields:
            if field.number != MAPPED_CONTENT:
                real = theirs.fields_by_name[field.name]
                assert (field.number, field.type, field.is_repeated) == (real.number, real.type, real.is_repeated)
                if field.message_type:
                    pending.append((field.message_type, real.message_type))
    assert {f"tensorflow.{name}" for name in MESSAGES} <= seen
    assert ENUMS["DataType"].items() <= dict(types_pb2.DataType.items()).items()


@pytest.mark.parametrize("dtype", DTYPE_CODES)
@pytest.mark.parametrize("values", [[[1, 0, 3], [4, 5, 6]], [7], [1, 0], []], ids=["all", "splat", "short", "none"])
def test_tensors_decode_as_in_tensorflow(dtype, values):
    proto = tf.make_tensor_proto(np.array(values).astype(tf.as_dtype(dtype.value).as_numpy_dtype))
    if len(values) == 2 and np.ndim(values) == 1:
        proto = tf.make_tensor_proto(np.array(1).astype(tf.as_dtype(dtype.value).as_numpy_dtype))
        proto.MergeFrom(tf.make_tensor_proto(np.array(0).astype(tf.as_dtype(dtype.value).as_numpy_dtype)))
    proto.tensor_shape.CopyFrom(tf.TensorShape([2, 3]).as_proto())
    expected = tf.io.parse_tensor(proto.SerializeToString(), dtype.value).numpy().astype(dtype.numpy)
    decoded = decode_tensor(SCHEMA["TensorProto"].FromString(proto.SerializeToString()))
    np.testing.assert_array_equal(decoded, expected, strict=True)


@pytest.mark.parametrize("dtype", DTYPE_CODES)
@pytest.mark.parametrize("source", [np.arange(6).reshape(3, 2).T, np.array(3)], ids=["all", "splat"])
def test_tensorflow_reads_encoded_tensors(dtype, source):
    array = np.broadcast_to(source.astype(dtype.numpy), (2, 3))
    proto = tensor_pb2.TensorProto.FromString(encode_tensor(array, dtype).SerializeToString())
    np.testing.assert_array_equal(tf.make_ndarray(proto).astype(dtype.numpy), array)
    assert proto.dtype == tf.as_dtype(dtype.value).as_datatype_enum


@pytest.mark.parametrize("value", [0, False, 0.5, "", "SAME", DType.INT8, [], [1, 2], [True], [DType.BOOL], ["a"]])
def test_attributes_round_trip(value):
    assert repr(decode_attribute(encode_attribute(value))) == repr(value)


@pytest.mark.parametrize("shape", [None, (), (None, 3)])
def test_shapes_round_trip(shape):
    assert decode_attribute(encode_attribute(encode_shape(shape))) == shape


def test_large_tensors_are_not_copied_and_truncation_is_noticed():
    weights, graph = np.arange(10_000, dtype=np.float32), graph_pb2.GraphDef()
    graph.node.add(name="w", op="Const").attr["value"].tensor.CopyFrom(tf.make_tensor_proto(weights))
    data = graph.SerializeToString()
    message, contents = read_message("GraphDef", memoryview(data), "the model")
    array = decode_attribute(message.node[0].attr["value"], contents)
    np.testing.assert_array_equal(array, weights)
    assert np.shares_memory(array, np.frombuffer(data, np.uint8))
    with pytest.raises(ModelError, match="cut short"):
        read_message("GraphDef", memoryview(data[:-1]), "the model")
