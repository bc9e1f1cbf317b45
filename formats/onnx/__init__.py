"""ONNX files: the schema, tensors, and what a module remembers of the model it came from.

Nothing here imports the `onnx` package, which can take seconds.
"""

from irc.formats.onnx.metadata import ModelInfo
from irc.formats.onnx.schema import NEWEST_OPSET, SCHEMA
from irc.formats.onnx.tensors import DTYPE_CODES, dtype_of, pack, unpack

__all__ = ["DTYPE_CODES", "NEWEST_OPSET", "SCHEMA", "ModelInfo", "dtype_of", "pack", "unpack"]
