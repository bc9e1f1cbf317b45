"""The part of MACE's model format that float32 networks on its CPU runtime need."""

from __future__ import annotations

import enum

from irc.formats.schema import Schema

GRAPH_FILE, DATA_FILE = "model.pb", "model.data"

FLOAT, INT32 = 1, 4
CPU = 0


class DataFormat(enum.IntEnum):
    """What the runtime takes the axes of a tensor for. It never transposes one that is NONE."""

    NONE = 0
    NHWC = 1
    NCHW = 2


# `data_size` counts bytes in a NetDef, and elements in a ConstTensor.
_MESSAGES = {
    "MultiNetDef": """
        int32 version_code = 1; repeated NetDef net_def = 3
        repeated string input_tensor = 100; repeated string output_tensor = 101
    """,
    "NetDef": """
        repeated OperatorDef op = 1; repeated Argument arg = 2; repeated ConstTensor tensors = 3; int32 data_type = 4
        string name = 5; int32 data_offset = 6; int32 data_size = 7
        repeated InputOutputInfo input_info = 100; repeated InputOutputInfo output_info = 101
    """,
    "OperatorDef": """
        repeated string input = 1; repeated string output = 2; string name = 3; string type = 4
        repeated Argument arg = 6; repeated OutputShape output_shape = 7
    """,
    "Argument": "string name = 1; float f = 2; int64 i = 3; bytes s = 4; repeated int64 ints = 6",
    "OutputShape": "repeated int64 dims = 1",
    "ConstTensor": """
        repeated int64 dims = 1; int32 data_type = 2; string name = 5; int64 offset = 6; int64 data_size = 7
    """,
    "InputOutputInfo": "string name = 1; repeated int32 dims = 3; int32 data_type = 5; int32 data_format = 6 default 1",
}

MultiNetDef = Schema("mace", _MESSAGES, {})["MultiNetDef"]
