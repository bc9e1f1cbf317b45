"""The typed SSA IR: types, the graph, the op set, a builder, a verifier and a text form."""

from irc.ir import checks, dims, ops
from irc.ir.builder import Builder
from irc.ir.dims import Dim
from irc.ir.errors import (
    Error,
    ExecutionError,
    Gap,
    InferenceError,
    ModelError,
    OptionError,
    ParseError,
    PassError,
    UnsupportedError,
    VerificationError,
)
from irc.ir.graph import Block, Module, Node, Value
from irc.ir.op import Op, Trait, define_op, registered_ops
from irc.ir.text.files import read, write
from irc.ir.text.parser import parse
from irc.ir.types import Array, DType, SequenceType, TensorType, Type
from irc.ir.verifier import verify

__all__ = [
    "Array",
    "Block",
    "Builder",
    "DType",
    "Dim",
    "Error",
    "ExecutionError",
    "Gap",
    "InferenceError",
    "ModelError",
    "Module",
    "Node",
    "Op",
    "OptionError",
    "ParseError",
    "PassError",
    "SequenceType",
    "TensorType",
    "Trait",
    "Type",
    "UnsupportedError",
    "Value",
    "VerificationError",
    "checks",
    "define_op",
    "dims",
    "ops",
    "parse",
    "read",
    "registered_ops",
    "verify",
    "write",
]
