"""The part of `onnx.proto` that irc reads and writes. Enums are declared as their numbers."""

from __future__ import annotations

import enum

from irc.formats.schema import Schema

NEWEST_OPSET = 29
EXTERNAL = 1
"""The `data_location` of a tensor whose bytes are in another file."""


class AttributeType(enum.IntEnum):
    FLOAT = 1
    INT = 2
    STRING = 3
    TENSOR = 4
    GRAPH = 5
    FLOATS = 6
    INTS = 7
    STRINGS = 8
    SPARSE_TENSOR = 11
    TYPE_PROTO = 13


_MESSAGES = {
    "ModelProto": """
        int64 ir_version = 1; string producer_name = 2; string producer_version = 3; string domain = 4
        int64 model_version = 5; string doc_string = 6; GraphProto graph = 7
        repeated OperatorSetIdProto opset_import = 8; repeated StringStringEntryProto metadata_props = 14
        repeated FunctionProto functions = 25""",
    "OperatorSetIdProto": "string domain = 1; int64 version = 2",
    "StringStringEntryProto": "string key = 1; string value = 2",
    "GraphProto": """
        repeated NodeProto node = 1; string name = 2; repeated TensorProto initializer = 5; string doc_string = 10
        repeated ValueInfoProto input = 11; repeated ValueInfoProto output = 12
        repeated ValueInfoProto value_info = 13; repeated SparseTensorProto sparse_initializer = 15""",
    "FunctionProto": """
        string name = 1; repeated string input = 4; repeated string output = 5; repeated NodeProto node = 7
        repeated OperatorSetIdProto opset_import = 9; string domain = 10; repeated AttributeProto attribute_proto = 11
        repeated ValueInfoProto value_info = 12; string overload = 13""",
    "NodeProto": """
        repeated string input = 1; repeated string output = 2; string name = 3; string op_type = 4
        repeated AttributeProto attribute = 5; string domain = 7; string overload = 8""",
    "AttributeProto": """
        string name = 1; float f = 2; int64 i = 3; bytes s = 4; TensorProto t = 5; GraphProto g = 6
        repeated float floats = 7; repeated int64 ints = 8; repeated bytes strings = 9; int32 type = 20
        string ref_attr_name = 21; SparseTensorProto sparse_tensor = 22""",
    "TensorProto": """
        repeated int64 dims = 1; int32 data_type = 2; packed float float_data = 4; packed int32 int32_data = 5
        packed int64 int64_data = 7; string name = 8; bytes raw_data = 9; packed double double_data = 10
        packed uint64 uint64_data = 11; repeated StringStringEntryProto external_data = 13; int32 data_location = 14""",
    "SparseTensorProto": "TensorProto values = 1; TensorProto indices = 2; repeated int64 dims = 3",
    "ValueInfoProto": "string name = 1; TypeProto type = 2",
    "TypeProto": "oneof Tensor tensor_type = 1; oneof Sequence sequence_type = 4; oneof Optional optional_type = 9",
    "Tensor": "int32 elem_type = 1; TensorShapeProto shape = 2",
    "Sequence": "TypeProto elem_type = 1",
    "Optional": "TypeProto elem_type = 1",
    "TensorShapeProto": "repeated Dimension dim = 1",
    "Dimension": "oneof int64 dim_value = 1; oneof string dim_param = 2",
}

SCHEMA = Schema("irc_onnx", _MESSAGES, {})
