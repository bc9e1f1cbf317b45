"""A TFLite file as plain records, with every index in it checked."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import attrs
import numpy as np

from irc.formats import tflite, wire
from irc.formats.flatbuffer_reader import MalformedError, TableView, read_root
from irc.ir import Array, DType, ModelError
from irc.ir.types import MAX_RANK

T = TypeVar("T")

_OPERATOR_NAMES = {code: name for name, code in tflite.OPERATORS.items()}
_DTYPES = {code: dtype for dtype, code in (tflite.TENSOR_TYPES | tflite.STORAGE_TYPES).items()}
_OTHER_TYPES = {5: "string", 13: "resource", 14: "variant", 21: "float8e4m3fn", 22: "float8e5m2"}
_INDEX_VECTORS = {table.tag: table for table in (tflite.Int32Vector, tflite.Uint16Vector, tflite.Uint8Vector)}
_OMITTED = -1


@attrs.frozen(eq=False)
class Quantization:
    """`(q - zero_point) * scale`, with one pair for the tensor or one per position along `axis`."""

    scale: Array
    zero_point: Array
    axis: int


@attrs.frozen(eq=False)
class BlockQuantization:
    """One scale and zero point for each `block` values along the last axis. They are tensors of their own."""

    scale: Tensor
    zero_point: Tensor | None
    block: int


@attrs.frozen(eq=False)
class Level:
    """One axis of a sparse tensor's traversal: dense of `size`, or compressed as a CSR matrix's rows are."""

    size: int
    segments: Array | None = None
    indices: Array | None = None


@attrs.frozen(eq=False)
class Sparsity:
    order: list[int]
    blocked_axes: list[int]
    levels: list[Level]


@attrs.define(eq=False)
class Tensor:
    name: str
    """Unique in the whole file."""
    type_name: str
    dtype: DType | None
    """None where the IR has no such type."""
    shape: tuple[int, ...]
    signature: tuple[int | None, ...]
    """The shape, with None for each dynamic size."""
    data: Array
    """The bytes of a constant; empty otherwise."""
    is_variable: bool = False
    quantization: Quantization | BlockQuantization | None = None
    sparsity: Sparsity | None = None
    problem: str = ""
    """Why irc cannot read the tensor, if so."""


@attrs.frozen(eq=False)
class Operator:
    op: str
    """A builtin operator's name in the schema, or a custom one's own."""
    name: str
    """TFLite names no operators, so this is the name of the first output."""
    inputs: list[Tensor | None]
    outputs: list[Tensor]
    options: dict[str, Any]
    custom_options: bytes
    is_custom: bool


@attrs.frozen(eq=False)
class Subgraph:
    tensors: list[Tensor]
    inputs: list[Tensor]
    outputs: list[Tensor]
    operators: list[Operator]


@attrs.frozen(eq=False)
class Signature:
    key: str
    subgraph: Subgraph
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]


@attrs.frozen(eq=False)
class Model:
    subgraphs: list[Subgraph]
    signatures: list[Signature]

    def callees(self, operator: Operator) -> list[Subgraph]:
        """The subgraphs that an operator runs, in the order of its options."""
        return [self.subgraphs[index] for index in _subgraph_indices(operator)]

    def reachable(self, operators: Iterable[Operator], *first: Subgraph) -> list[Subgraph]:
        """`first`, and the subgraphs that the operators may run, at any depth."""
        found, pending = dict.fromkeys(first), list(operators)
        while pending:
            for subgraph in self.callees(pending.pop()):
                if subgraph not in found:
                    found[subgraph] = None
                    pending += subgraph.operators
        return list(found)


def read_model(path: Path) -> Model:
    data = wire.map_file(path)
    if data[4:8] != tflite.IDENTIFIER:
        raise ModelError(f"{path} is not a TFLite file")
    try:
        return _Reader(data).model()
    except MalformedError as error:
        raise ModelError(f"{path} is a damaged or cut TFLite file: {error}; fetch or export it again") from None


def _subgraph_indices(operator: Operator) -> list[int]:
    return [index for name, index in operator.options.items() if name.endswith("subgraph_index")]


def _pick(items: Sequence[T], index: int, what: str) -> T:
    if not 0 <= index < len(items):
        raise MalformedError(f"it refers to {what} {index}, and has {len(items)}")
    return items[index]


class _Reader:
    def __init__(self, data: memoryview) -> None:
        self.data = data
        self.root = read_root(data, tflite.Model)
        self.buffers = list(map(self.buffer, self.root.tables("buffers", tflite.Buffer)))
        self.codes = list(map(_operator_code, self.root.tables("operator_codes", tflite.OperatorCode)))
        self.name_counts: dict[str, int] = {}

    def model(self) -> Model:
        subgraphs = list(map(self.subgraph, self.root.tables("subgraphs", tflite.SubGraph)))
        if not subgraphs:
            raise MalformedError("it has no subgraph")
        if (version := self.root["version"]) != tflite.VERSION:
            raise MalformedError(f"its schema version is {version}, not {tflite.VERSION}")
        for operator in itertools.chain.from_iterable(subgraph.operators for subgraph in subgraphs):
            for index in _subgraph_indices(operator):
                _pick(subgraphs, index, "subgraph")
        signatures = self.root.tables("signature_defs", tflite.SignatureDef)
        return Model(subgraphs, [_signature(table, subgraphs) for table in signatures])

    def buffer(self, table: TableView) -> Array:
        """Files over 2 GiB keep their weights after the FlatBuffer. An offset of 1 is the converter's placeholder."""
        start, size = table["offset"], table["size"]
        if start <= 1:
            return np.asarray(table["data"])
        if start + size > len(self.data):
            raise MalformedError("a buffer runs past the end of the file")
        return np.frombuffer(self.data[start : start + size], np.uint8)

    def unique(self, wanted: str) -> str:
        name = wanted
        while name in self.name_counts:
            self.name_counts[wanted] += 1
            name = f"{wanted}_{self.name_counts[wanted]}"
        self.name_counts[name] = 0
        return name

    def subgraph(self, table: TableView) -> Subgraph:
        tables = table.tables("tensors", tflite.Tensor)
        tensors = list(map(self.tensor, tables))
        for tensor, source in zip(tensors, tables, strict=True):
            _read_quantization(tensor, source.table("quantization", tflite.QuantizationParameters), tensors)
        inputs, outputs = (_tensors_at(table[side], tensors) for side in ("inputs", "outputs"))
        # The ports come first, so that they keep a name that inner tensors repeat.
        for tensor in dict.fromkeys((*inputs, *outputs, *tensors)):
            tensor.name = self.unique(tensor.name or "tensor")
        operators = [self.operator(item, tensors) for item in table.tables("operators", tflite.Operator)]
        _drop_void_scales(tensors, operators)
        return Subgraph(tensors, inputs, outputs, operators)

    def tensor(self, table: TableView) -> Tensor:
        name, code, shape = table["name"], table["type"], tuple(table["shape"].tolist())
        if len(shape) > MAX_RANK:
            raise ModelError(f"tensor {name!r} has {len(shape)} axes, and the limit is {MAX_RANK}")
        stated = table["shape_signature"]
        signature = tuple(None if size < 0 else int(size) for size in (stated if len(stated) == len(shape) else shape))
        dtype, buffer = _DTYPES.get(code), table["buffer"]
        type_name = str(dtype or _OTHER_TYPES.get(code, f"type {code}"))
        data = _pick(self.buffers, buffer, "buffer") if buffer else np.zeros(0, np.uint8)
        tensor = Tensor(name, type_name, dtype, shape, signature, data, table["is_variable"])
        tensor.sparsity = _sparsity(table.table("sparsity", tflite.SparsityParameters))
        if dtype is None and type_name != "resource":
            tensor.problem = f"{type_name} tensors"
        if table["external_buffer"]:
            tensor.problem = "weights in another file"
        return tensor

    def operator(self, table: TableView, tensors: list[Tensor]) -> Operator:
        op, is_custom = _pick(self.codes, table["opcode_index"], "operator code")
        inputs = [None if index == _OMITTED else _pick(tensors, index, "tensor") for index in table["inputs"].tolist()]
        outputs = _tensors_at(table["outputs"], tensors)
        options = {}
        if op == "STABLEHLO_COMPOSITE":
            options = _fields(table.table("builtin_options2", tflite.StableHLOCompositeOptions))
        elif op in tflite.OPTIONS:
            options = _fields(table.table("builtin_options", tflite.OPTIONS[op]))
        name = outputs[0].name if outputs else self.unique(op)
        return Operator(op, name, inputs, outputs, options, table["custom_options"].tobytes(), is_custom)


def _fields(table: TableView) -> dict[str, Any]:
    values = {name: table[name] for name in table.type.fields}
    return {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in values.items()}


def _tensors_at(indices: Array, tensors: list[Tensor]) -> list[Tensor]:
    return [_pick(tensors, index, "tensor") for index in indices.tolist()]


def _operator_code(table: TableView) -> tuple[str, bool]:
    code = max(table["deprecated_builtin_code"], table["builtin_code"])
    name = _OPERATOR_NAMES.get(code, f"builtin operator {code}")
    if name != "CUSTOM":
        return name, False
    custom = table["custom_code"]
    # A custom operator that has a builtin's name is still another operator.
    return f"CUSTOM {custom}" if custom in tflite.OPERATORS else custom or name, True


def _signature(table: TableView, subgraphs: list[Subgraph]) -> Signature:
    subgraph = _pick(subgraphs, table["subgraph_index"], "subgraph")

    def ports(side: str) -> dict[str, Tensor]:
        items = table.tables(side, tflite.TensorMap)
        return {item["name"]: _pick(subgraph.tensors, item["tensor_index"], "tensor") for item in items}

    return Signature(table["signature_key"], subgraph, ports("inputs"), ports("outputs"))


def _read_quantization(tensor: Tensor, table: TableView, tensors: list[Tensor]) -> None:
    if tensor.dtype is None or not tensor.dtype.is_integer:
        return
    blocks = table.table("details", tflite.BlockwiseQuantization)
    if table.tag("details") == blocks.type.tag and not blocks["block_shape"].size:
        scale = _pick(tensors, blocks["scales"], "tensor")
        zero_point = None if blocks["zero_points"] == _OMITTED else _pick(tensors, blocks["zero_points"], "tensor")
        tensor.quantization = BlockQuantization(scale, zero_point, blocks["block_size"])
    elif table.tag("details"):
        tensor.problem = "quantisation that is custom, or along several axes"
    elif (scales := table["scale"]).size:
        tensor.quantization = Quantization(scales, table["zero_point"], table["quantized_dimension"])


def _drop_void_scales(tensors: list[Tensor], operators: list[Operator]) -> None:
    """Converters write a scale of 0 for plain integers, and beside quantised tensors for one that is all zeros."""
    void = {x for x in tensors if isinstance(x.quantization, Quantization) and not x.quantization.scale.any()}
    plain = set(void)
    for operator in operators if void else ():
        touched = [tensor for tensor in (*operator.inputs, *operator.outputs) if tensor]
        if any(tensor.quantization and tensor not in void for tensor in touched):
            plain.difference_update(tensor for tensor in touched if tensor.dtype not in (DType.INT32, DType.INT64))
    for tensor in plain:
        tensor.quantization = None


def _sparsity(table: TableView) -> Sparsity | None:
    levels = list(map(_level, table.tables("dim_metadata", tflite.DimensionMetadata)))
    return Sparsity(table["traversal_order"].tolist(), table["block_map"].tolist(), levels) if levels else None


def _level(table: TableView) -> Level:
    if not table["format"]:
        return Level(table["dense_size"])
    segments, indices = (
        table.table(name, _INDEX_VECTORS.get(table.tag(name), tflite.Int32Vector))["values"]
        for name in ("array_segments", "array_indices")
    )
    return Level(0, segments, indices)
