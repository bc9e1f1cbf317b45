"""Builds the tables of an MNN net, and converts between plain and channel-packed tensors only on demand."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from typing import TypeAlias

import attrs
import numpy as np

from irc.backends.emitters import Emitters
from irc.backends.mnn.integer_layers import replaced_nodes
from irc.backends.mnn.tensors import EXACT_IN_FLOAT, blob, data_type, value_ranges
from irc.backends.queries import static_sizes
from irc.backends.weights import Weights
from irc.formats import mnn
from irc.formats.flatbuffer import Table
from irc.ir import Array, Block, DType, Module, Node, Op, Value
from irc.transforms.ranges import Ranges

EMITTERS = Emitters()
"""Each takes the `Graph` and a node, and returns what stands for the node's results."""


@attrs.frozen
class Tensor:
    index: int
    packed: bool = False
    """In NC4HW4, which convolution and pooling compute in: NCHW with the channels stored in blocks."""


@attrs.frozen
class Pixels:
    """A value that lies in a packed `[rows, channels, 1, 1]` tensor, and is reshaped to `sizes` only on demand."""

    tensor: Tensor
    sizes: Sequence[int]


Operand: TypeAlias = "Value | Tensor | Array | int | float"


def net_table(module: Module, output_names: Sequence[str]) -> Table:
    graph = Graph([], value_ranges(module), module.body, module.inputs, output_names)
    return mnn.Net(
        bizCode="irc",
        oplists=graph.ops,
        outputName=output_names,
        sourceType=mnn.SOURCES["ONNX"],  # the source whose conventions are nearest to the IR's
        tensorName=graph.names,
        subgraphs=graph.subgraphs or None,
    )


class Graph:
    """The ops of one block. `subgraphs` is shared by all graphs of a net, and lists inner ones first."""

    def __init__(
        self,
        subgraphs: list[Table],
        ranges: Ranges,
        block: Block,
        inputs: dict[str, Value],
        output_names: Sequence[str],
    ) -> None:
        self.subgraphs = subgraphs
        self.ranges = ranges
        self.ops: list[Table] = []
        self.names: list[str] = []
        self.pixels: dict[Value, Pixels] = {}
        self._reserved: Collection[str] = {*inputs, *output_names}
        self._tensors: dict[Hashable, Tensor] = {}
        self._converted: dict[Tensor, Tensor] = {}
        self._computed: set[Tensor] = set()
        self._hint = ""
        self.inputs = [self._add_input(name, value) for name, value in inputs.items()]
        replaced = replaced_nodes(block)
        for node in block:
            if node not in replaced:
                self._add_node(node)
        self.outputs = [self._add_output(name, value) for name, value in zip(output_names, block.results, strict=True)]

    def _add_input(self, name: str, value: Value) -> int:
        sizes = static_sizes(value.shape)
        tensor = self.op("Input", main=mnn.Input(dims=sizes, dtype=data_type(value.dtype), dformat=mnn.FORMATS["NCHW"]))
        self._tensors[value] = tensor
        self.names[tensor.index] = self.ops[-1].values["name"] = name
        return tensor.index

    def _add_node(self, node: Node[Op]) -> None:
        if Weights.made_by(node):
            return
        self._hint = next((result.name for result in node.results), "")
        given = EMITTERS[node](self, node)
        if isinstance(given, Pixels):
            self.pixels[node.result] = given
            return
        for result, operand in zip(node.results, given if isinstance(given, list) else [given], strict=True):
            self._tensors[result] = self.tensor(operand)

    def _add_output(self, name: str, value: Value) -> int:
        """Each output needs a tensor of its own, which an op writes."""
        tensor = self.tensor(value, packed=False)
        if tensor not in self._computed:
            tensor = self.op("Identity", tensor)
        self._computed.remove(tensor)
        self.names[tensor.index] = name
        return tensor.index

    def add_subgraph(self, block: Block, inputs: dict[str, Value], output_names: Sequence[str]) -> str:
        graph = Graph(self.subgraphs, self.ranges, block, inputs, output_names)
        name = f"subgraph_{len(self.subgraphs)}"
        self.subgraphs.append(
            mnn.SubGraphProto(
                name=name, inputs=graph.inputs, outputs=graph.outputs, tensors=graph.names, nodes=graph.ops
            )
        )
        return name

    def op(self, type_: str, *inputs: Operand, main: Table | None = None, packed: bool = False) -> Tensor:
        """Add an op. Its values and its result are `packed` or plain; a `Tensor` or array is taken as it is."""
        return self.op_all(type_, 1, *inputs, main=main, packed=packed)[0]

    def op_all(
        self, type_: str, count: int, *inputs: Operand, main: Table | None = None, packed: bool = False
    ) -> list[Tensor]:
        operands = [self.tensor(x, packed if isinstance(x, Value) else None).index for x in inputs]
        results = [Tensor(self._name_tensor(), packed) for _ in range(count)]
        if inputs:
            self._computed.update(results)
        self.ops.append(
            mnn.Op(
                inputIndexes=operands,
                main=main,
                name=self.names[-1],
                outputIndexes=[result.index for result in results],
                type=mnn.OP_TYPES[type_],
                defaultDimentionFormat=mnn.FORMATS["NCHW"],
            )
        )
        return results

    def _name_tensor(self) -> int:
        name = f"{self._hint}#{len(self.names)}"
        while name in self._reserved:
            name += "_"
        self.names.append(name)
        return len(self.names) - 1

    def binary(self, operation: str, a: Operand, b: Operand, *, packed: bool = False) -> Tensor:
        main = mnn.BinaryOp(opType=mnn.BINARY_OPS[operation])
        return self.op("BinaryOp", a, b, main=main, packed=packed)

    def unary(self, operation: str, x: Operand, packed: bool = False) -> Tensor:
        main = mnn.UnaryOp(opType=mnn.UNARY_OPS[operation], T=mnn.DATA_TYPES["DT_FLOAT"])
        return self.op("UnaryOp", x, main=main, packed=packed)

    def cast(self, x: Operand, dtype: DType) -> Tensor:
        return self.op("Cast", x, main=mnn.CastParam(dstT=data_type(dtype)))

    def reshape(self, x: Operand, sizes: Value | Sequence[int]) -> Tensor:
        """MNN reads a size of 0 as zero, and not as "unchanged", only from a shape that is labelled NHWC."""
        if isinstance(sizes, Value):
            # A sum is labelled like its first operand. ConvertTensor does not work on vectors.
            zeros = np.zeros(np.array(sizes.shape), np.int32)
            shape = self.binary("ADD", self.op("Const", main=blob(zeros, data_format="NHWC")), sizes)
        else:
            shape = self.op("Const", main=blob(np.array(sizes, np.int32), data_format="NHWC"))
        return self.op("Reshape", self.tensor(x, packed=False), shape, main=mnn.Reshape(dimType=mnn.FORMATS["NCHW"]))

    def unsqueeze(self, x: Operand, axis: int) -> Tensor:
        return self.op("Unsqueeze", x, main=mnn.SqueezeParam(squeezeDims=[axis]))

    def concat(self, parts: Sequence[Operand], axis: int) -> Tensor:
        return self.op("Concat", *parts, main=mnn.Axis(axis=axis))

    def reduce(self, operation: str, x: Operand, axis: int, dtype: DType, keepdims: bool = True) -> Tensor:
        code = mnn.REDUCTIONS[operation]
        main = mnn.ReductionParam(operation=code, dim=[axis], keepDims=keepdims, dType=data_type(dtype))
        return self.op("Reduction", x, main=main)

    def size(self, x: Value, axis: int) -> Operand:
        size = x.shape[axis]
        return size if isinstance(size, int) else self.op("GatherV2", self.op("Shape", x), axis, 0)

    def counting(self, count: Operand, most: float) -> Tensor:
        """The integers below `count`, which is at `most` that. The runtime rounds the length to a float32."""
        if most <= EXACT_IN_FLOAT.high:
            return self.op("Range", 0, count, 1)
        count = self.op("Select", self.binary("GREATER", count, 0), count, 0)
        enough = self.op("Range", 0, self.binary("ADD", count, self.binary("RIGHTSHIFT", count, 23)), 1)
        zero, one = np.array([0]), np.array([1])
        main = mnn.StridedSliceParam(fromType=1)
        return self.op("StridedSlice", enough, zero, self.unsqueeze(count, 0), zero, one, main=main)

    def broadcast(self, node: Node[Op]) -> list[Operand]:
        """The two operands of an elementwise op, each in the shape of the result."""
        return [
            x if x.shape == node.result.shape else self.op("BroadcastTo", x, self.op("Shape", other))
            for x, other in (node.operands, node.operands[::-1])
        ]

    def nans(self, x: Operand) -> Tensor:
        """NaN where `x` is, and else 0. Adding that mends the result of a kernel which drops NaN."""
        return self.binary("MINIMUM", 0.0, self.binary("MAXIMUM", 0.0, x))

    def is_packed(self, value: Value) -> bool:
        """Whether the value was computed packed, so that a reader who can take either form should take that."""
        return value in self._tensors and self._tensors[value].packed

    def tensor(self, operand: Operand, packed: bool | None = None) -> Tensor:
        """The tensor of an operand: in the form asked for, or else in the one that it has."""
        tensor = operand if isinstance(operand, Tensor) else self._look_up(operand)
        if packed is None or packed == tensor.packed:
            return tensor
        if tensor not in self._converted:
            source, dest = (mnn.FORMATS["NC4HW4" if form else "NCHW"] for form in (tensor.packed, packed))
            main = mnn.TensorConvertInfo(source=source, dest=dest)
            self._converted[tensor] = self.op("ConvertTensor", tensor, main=main, packed=packed)
        return self._converted[tensor]

    def _look_up(self, operand: Value | Array | int | float) -> Tensor:
        if isinstance(operand, Value):
            if operand not in self._tensors and (pixels := self.pixels.get(operand)):
                self._tensors[operand] = self.reshape(pixels.tensor, pixels.sizes)
            if operand not in self._tensors:
                weights = Weights.of(operand)
                assert weights  # all else is emitted before it is read
                self._tensors[operand] = self._constant(weights)
            return self._tensors[operand]
        array = np.asarray(operand)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._tensors:
            self._tensors[key] = self.op("Const", main=blob(array))
        return self._tensors[key]

    def _constant(self, weights: Weights) -> Tensor:
        tensor = self.op("Const", main=blob(weights.stored, weights.is_compressed))
        if weights.scale is None or weights.zero_point is None:
            return tensor
        tensor = self.cast(tensor, DType.FLOAT32)
        if weights.zero_point.any():
            tensor = self.binary("SUB", tensor, weights.zero_point.astype(np.float32))
        return self.binary("MUL", tensor, weights.scale)
