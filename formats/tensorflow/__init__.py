"""TensorFlow's files, read and written without TensorFlow."""

from irc.formats.tensorflow.messages import read_message
from irc.formats.tensorflow.schema import SCHEMA, AttrValue, GraphDef, NodeDef
from irc.formats.tensorflow.values import (
    DTYPE_CODES,
    ForeignValueError,
    decode_attribute,
    decode_dtype,
    decode_shape,
    decode_tensor,
    encode_attribute,
    encode_shape,
    encode_tensor,
)

__all__ = [
    "DTYPE_CODES",
    "SCHEMA",
    "AttrValue",
    "ForeignValueError",
    "GraphDef",
    "NodeDef",
    "decode_attribute",
    "decode_dtype",
    "decode_shape",
    "decode_tensor",
    "encode_attribute",
    "encode_shape",
    "encode_tensor",
    "read_message",
]
