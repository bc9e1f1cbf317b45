"""Reductions, normalisations, matrix products and Fourier transforms."""

from __future__ import annotations

from irc.backends.emitters import dtypes
from irc.backends.graphdef.graph import EMITTERS, Graph, Input, Tensor
from irc.backends.graphdef.signatures import BOOL, COMMON, COMPLEX, FLOATS, NUMBERS, REALS
from irc.backends.refusals import last_index_or_kept_axis, long_outer_sum
from irc.ir import Dim, DType, Node, Value, dims, ops

# Sums of float16 would be rounded at every step.
_SUMMABLE = NUMBERS - {DType.FLOAT16}


@EMITTERS.register(ops.ReduceSum, ops.ReduceProd, dtypes=_SUMMABLE, unless=long_outer_sum)
@EMITTERS.register(ops.ReduceMean, dtypes=(COMMON | COMPLEX) & _SUMMABLE, unless=long_outer_sum)
@EMITTERS.register(ops.ReduceMax, ops.ReduceMin, dtypes=REALS | BOOL)
def reduce(g: Graph, node: Node[ops.Reduce]) -> Tensor:
    name = type(node.op).__name__.removeprefix("Reduce")
    if node.result.dtype == DType.BOOL:
        name = "Any" if name == "Max" else "All"
    return g.add(name, *node.operands, node.op.axes, keep_dims=node.op.keepdims)


@EMITTERS.register(ops.ArgMax, ops.ArgMin, dtypes=REALS, unless=last_index_or_kept_axis)
def arg_reduce(g: Graph, node: Node[ops.ArgReduce]) -> Tensor:
    return g.add(type(node.op).__name__, *node.operands, node.op.axis, output_type=DType.INT64)


@EMITTERS.register(ops.CumSum, ops.CumProd, dtypes=NUMBERS)
def cumulative(g: Graph, node: Node[ops.Cumulative]) -> Tensor:
    op = node.op
    return g.add(op.name.title(), *node.operands, op.axis, exclusive=op.exclusive, reverse=op.reverse)


def _along(g: Graph, name: str, x: Value, axis: int, *inputs: Input, **attributes: object) -> Tensor:
    """An op that works along the last axis, along any."""
    return g.swap_with_last(g.add(name, g.swap_with_last(x, axis, x.rank), *inputs, **attributes), axis, x.rank)


@EMITTERS.register(ops.Softmax, ops.LogSoftmax, dtypes=FLOATS)
def softmax(g: Graph, node: Node[ops.AlongAxis]) -> Tensor:
    return _along(g, type(node.op).__name__, node.operands[0], node.op.axis)


def _unusual_lrn(node: Node[ops.Lrn]) -> str | None:
    return None if node.result.rank == 4 and node.op.size % 2 else ""


@EMITTERS.register(ops.Lrn, dtypes={DType.FLOAT32}, unless=_unusual_lrn)
def lrn(g: Graph, node: Node[ops.Lrn]) -> Tensor:
    (x,), op = node.operands, node.op
    return _along(g, "LRN", x, op.axis, depth_radius=op.size // 2, alpha=op.alpha, beta=op.beta, bias=op.bias)


def _product(g: Graph, a: Value, b: Value) -> Tensor:
    """The kernels transpose their operands for free, though the batched one conjugates as it does."""
    inputs, flags = [], []
    for value in (a, b):
        last_two = (*range(value.rank - 2), value.rank - 1, value.rank - 2)
        tensor = g.tensor(value)
        call = tensor.made_by("Transpose") if value.dtype not in COMPLEX else None
        order = call.inputs[1].const if call else None
        flags.append(order is not None and tuple(order) == last_two)
        inputs.append(call.inputs[0] if call and flags[-1] else tensor)
    if a.rank == b.rank == 2:
        return g.add("MatMul", *inputs, transpose_a=flags[0], transpose_b=flags[1])
    return g.add("BatchMatMulV2", *inputs, adj_x=flags[0], adj_y=flags[1])


@EMITTERS.register(ops.MatMul, dtypes=COMMON | COMPLEX)
def matmul(g: Graph, node: Node[ops.MatMul]) -> Tensor:
    return _product(g, *node.operands)


def _unusual_dense(node: Node[ops.Dense]) -> str | None:
    return None if node.op.activation == "none" and node.result.rank > 1 else ""


@EMITTERS.register(ops.Dense, dtypes=FLOATS, unless=_unusual_dense)
def dense(g: Graph, node: Node[ops.Dense]) -> Tensor:
    x, weights, *bias = node.operands
    product = _product(g, x, weights)
    # TensorFlow fuses a BiasAdd into the product, and then drops it if the summed axis is empty.
    return g.add("BiasAdd" if dims.at_most(1, weights.shape[0]) else "AddV2", product, *bias) if bias else product


def _unusual_einsum(node: Node[ops.Einsum]) -> str | None:
    """TensorFlow takes two operands at most, and does not broadcast a label."""
    sizes: dict[str, Dim] = {}
    terms = zip(node.op.equation.partition("->")[0].split(","), node.operands, strict=True)
    labelled = [pair for term, value in terms for pair in zip(term, value.shape, strict=True)]
    return None if len(node.operands) <= 2 and all(sizes.setdefault(label, n) == n for label, n in labelled) else ""


@EMITTERS.register(ops.Einsum, dtypes=COMMON | COMPLEX, unless=_unusual_einsum)
def einsum(g: Graph, node: Node[ops.Einsum]) -> Tensor:
    return g.add("Einsum", *node.operands, equation=node.op.equation)


@EMITTERS.register(ops.Det, dtypes=dtypes("float32 float64") | COMPLEX)
def det(g: Graph, node: Node[ops.Det]) -> Tensor:
    return g.add("MatrixDeterminant", *node.operands)


@EMITTERS.register(ops.Fft, ops.Ifft)
def fft(g: Graph, node: Node[ops.Fft | ops.Ifft]) -> Tensor:
    return _along(g, node.op.name.upper(), node.operands[0], node.op.axis)


@EMITTERS.register(ops.Rfft)
def rfft(g: Graph, node: Node[ops.Rfft]) -> Tensor:
    (x,), axis = node.operands, node.op.axis
    size = x.shape[axis]
    length: Input = [size] if isinstance(size, int) else g.add("GatherV2", g.shape(x, DType.INT32), [axis], 0)
    return _along(g, "RFFT", x, axis, length, Tcomplex=node.result.dtype)


@EMITTERS.register(ops.Irfft)
def irfft(g: Graph, node: Node[ops.Irfft]) -> Tensor:
    x, length = node.operands
    lengths = g.add("ExpandDims", g.cast(length, DType.INT32), 0)
    return _along(g, "IRFFT", x, node.op.axis, lengths, Treal=node.result.dtype)
