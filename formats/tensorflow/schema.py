"""The part of TensorFlow's protobuf schema that irc uses. Importing TensorFlow for it would take seconds."""

from __future__ import annotations

from irc.formats.schema import Schema

TYPE_NAMES = (
    *("INVALID", "FLOAT", "DOUBLE", "INT32", "UINT8", "INT16", "INT8", "STRING", "COMPLEX64", "INT64", "BOOL"),
    *("QINT8", "QUINT8", "QINT32", "BFLOAT16", "QINT16", "QUINT16", "UINT16", "COMPLEX128", "HALF", "RESOURCE"),
    *("VARIANT", "UINT32", "UINT64", "FLOAT8_E5M2", "FLOAT8_E4M3FN", "FLOAT8_E4M3FNUZ", "FLOAT8_E4M3B11FNUZ"),
    *("FLOAT8_E5M2FNUZ", "INT4", "UINT4", "INT2", "UINT2", "FLOAT4_E2M1FN"),
)
"""TensorFlow's element types, by code."""

REFERENCE_OFFSET = 100
"""Added to a type's code, it gives the code of a reference to a variable of that type."""

MAPPED_CONTENT = 10_000
"""The number of our own field of TensorProto, which no file has; see `messages`."""

ENUMS = {
    "DataType": {f"DT_{name}": code for code, name in enumerate(TYPE_NAMES)}
    | {f"DT_{name}_REF": code + REFERENCE_OFFSET for code, name in enumerate(TYPE_NAMES) if code},
    "Endianness": {"LITTLE": 0, "BIG": 1},
}

_VALUES = {
    "TensorShapeProto": "repeated Dim dim = 2; bool unknown_rank = 3",
    "Dim": "int64 size = 1; string name = 2",
    "TensorProto": f"""
        DataType dtype = 1; TensorShapeProto tensor_shape = 2; int32 version_number = 3; bytes tensor_content = 4
        packed float float_val = 5; packed double double_val = 6; packed int32 int_val = 7
        repeated bytes string_val = 8; packed float scomplex_val = 9; packed int64 int64_val = 10
        packed bool bool_val = 11; packed double dcomplex_val = 12; packed int32 half_val = 13
        repeated VariantTensorDataProto variant_val = 15; packed uint32 uint32_val = 16
        packed uint64 uint64_val = 17; bytes float8_val = 18; uint32 mapped_content = {MAPPED_CONTENT}
    """,
    "VariantTensorDataProto": "string type_name = 1; bytes metadata = 2; repeated TensorProto tensors = 3",
    "AttrValue": """
        oneof ListValue list = 1; oneof bytes s = 2; oneof int64 i = 3; oneof float f = 4; oneof bool b = 5
        oneof DataType type = 6; oneof TensorShapeProto shape = 7; oneof TensorProto tensor = 8
        oneof string placeholder = 9; oneof NameAttrList func = 10
    """,
    "ListValue": """
        repeated bytes s = 2; packed int64 i = 3; packed float f = 4; packed bool b = 5; packed DataType type = 6
        repeated TensorShapeProto shape = 7; repeated TensorProto tensor = 8; repeated NameAttrList func = 9
    """,
    "NameAttrList": "string name = 1; map<string, AttrValue> attr = 2",
}

_GRAPHS = {
    "GraphDef": "repeated NodeDef node = 1; FunctionDefLibrary library = 2; int32 version = 3; VersionDef versions = 4",
    "VersionDef": "int32 producer = 1; int32 min_consumer = 2; repeated int32 bad_consumers = 3",
    "NodeDef": """
        string name = 1; string op = 2; repeated string input = 3; string device = 4; map<string, AttrValue> attr = 5
    """,
    "FunctionDefLibrary": "repeated FunctionDef function = 1",
    "FunctionDef": """
        OpDef signature = 1; repeated NodeDef node_def = 3; map<string, string> ret = 4
        map<string, AttrValue> attr = 5; map<string, string> control_ret = 6
    """,
    "OpDef": "string name = 1; repeated ArgDef input_arg = 2; repeated ArgDef output_arg = 3; bool is_stateful = 17",
    "ArgDef": "string name = 1; DataType type = 3",
}

_CONTAINERS = {
    "SavedModel": "int64 saved_model_schema_version = 1; repeated MetaGraphDef meta_graphs = 2",
    "MetaGraphDef": """
        MetaInfoDef meta_info_def = 1; GraphDef graph_def = 2; SaverDef saver_def = 3
        map<string, CollectionDef> collection_def = 4; map<string, SignatureDef> signature_def = 5
        repeated AssetFileDef asset_file_def = 6
    """,
    "CollectionDef": "oneof NodeList node_list = 1; oneof AnyList any_list = 5",
    "NodeList": "repeated string value = 1",
    "AnyList": "repeated Any value = 1",
    "Any": "string type_url = 1; bytes value = 2",
    "AssetFileDef": "TensorInfo tensor_info = 1; string filename = 2",
    "MetaInfoDef": "repeated string tags = 4",
    "SaverDef": "string restore_op_name = 3",
    "SignatureDef": "map<string, TensorInfo> inputs = 1; map<string, TensorInfo> outputs = 2",
    "TensorInfo": "string name = 1; DataType dtype = 2; TensorShapeProto tensor_shape = 3",
}

_CHECKPOINTS = {
    "BundleHeaderProto": "int32 num_shards = 1; Endianness endianness = 2",
    "BundleEntryProto": """
        DataType dtype = 1; TensorShapeProto shape = 2; int32 shard_id = 3; int64 offset = 4; int64 size = 5
        fixed32 crc32c = 6; repeated TensorSliceProto slices = 7
    """,
    "TensorSliceProto": "repeated Extent extent = 1",
    "Extent": "int64 start = 1; oneof int64 length = 2",
    "SavedTensorSlices": "SavedTensorSliceMeta meta = 1; SavedSlice data = 2",
    "SavedTensorSliceMeta": "repeated SavedSliceMeta tensor = 1",
    "SavedSliceMeta": """
        string name = 1; TensorShapeProto shape = 2; DataType type = 3; repeated TensorSliceProto slice = 4
    """,
    "SavedSlice": "string name = 1; TensorSliceProto slice = 2; TensorProto data = 3",
}

VALUE_MESSAGES = tuple(_VALUES)
MESSAGES = _VALUES | _GRAPHS | _CONTAINERS | _CHECKPOINTS
SCHEMA = Schema("tensorflow", MESSAGES, ENUMS, "proto3")

AttrValue = SCHEMA["AttrValue"]
GraphDef = SCHEMA["GraphDef"]
NodeDef = SCHEMA["NodeDef"]
TensorProto = SCHEMA["TensorProto"]
TensorShapeProto = SCHEMA["TensorShapeProto"]
