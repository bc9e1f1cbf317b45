"""Reads and writes the types that a file declares."""

from __future__ import annotations

from irc.formats.onnx import DTYPE_CODES, SCHEMA, dtype_of
from irc.formats.onnx.tensors import UnknownDTypeError
from irc.frontends.onnx.storage import Proto
from irc.ir import DType, SequenceType, TensorType, Type


def _present(declared: Proto) -> Proto:
    """The IR has no optionals: an optional value is taken to be there."""
    return declared.optional_type.elem_type if declared.HasField("optional_type") else declared


def is_sequence(declared: Proto) -> bool:
    return bool(_present(declared).HasField("sequence_type"))


def tensor_part(declared: Proto) -> Proto:
    """The declaration of the tensor, or of a sequence's elements."""
    present = _present(declared)
    return (present.sequence_type.elem_type if is_sequence(declared) else present).tensor_type


def declared_dtype(declared: Proto) -> DType:
    if not tensor_part(declared).elem_type:
        raise UnknownDTypeError("it is not declared as a tensor or a sequence of tensors")
    return dtype_of(tensor_part(declared).elem_type)


def declared_shape(declared: Proto | None) -> list[int | str | None] | None:
    """Sizes, names, and None for the rest, such as the -1 that some exporters write. None for an unknown rank."""
    if declared is None or not tensor_part(declared).HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else str(dim.dim_param) or None
        for dim in tensor_part(declared).shape.dim
    ]


def declared_rank(declared: Proto | None) -> int | None:
    shape = declared_shape(declared)
    return None if shape is None else len(shape)


def declared_type(declared: Proto | None) -> Type | None:
    """The type, if dtype and rank are stated. Names of sizes are dropped, since nothing would check them."""
    shape = declared_shape(declared)
    if shape is None or tensor_part(declared).elem_type not in DTYPE_CODES.values():
        return None
    kind = SequenceType if is_sequence(declared) else TensorType
    return kind(declared_dtype(declared), [size if isinstance(size, int) else None for size in shape])


def type_proto(type_: Type) -> Proto:
    sizes = [{"dim_value": size} if isinstance(size, int) else {} for size in type_.shape or ()]
    tensor = {"tensor_type": {"elem_type": DTYPE_CODES[type_.dtype], "shape": {"dim": sizes}}}
    return SCHEMA["TypeProto"](**tensor if isinstance(type_, TensorType) else {"sequence_type": {"elem_type": tensor}})
