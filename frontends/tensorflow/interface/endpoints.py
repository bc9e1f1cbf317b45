"""Finds a graph's outputs, and what its attributes and readers tell about the type of an input."""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeAlias

from irc.frontends.tensorflow.graph.frames import ENTERS, EXITS
from irc.frontends.tensorflow.graph.nodes import GraphNode, Tensor
from irc.frontends.tensorflow.graph.structure import SWITCHES, original
from irc.frontends.tensorflow.importing.graph_ops import PASS_THROUGHS, PLACEHOLDERS
from irc.frontends.tensorflow.lowering import INPUT_RANKS
from irc.ir import DType, Error

Readers: TypeAlias = Mapping[Tensor, Sequence[tuple[GraphNode, int]]]

_TRAINING = re.compile(r"Apply|Summary|^Save|^Restore|^MergeV2|Grad$|^BroadcastGradientArgs$")
_GRADIENT_SCOPE = re.compile(r"(^|/)gradients(_\d+)?/")
_PLUMBING = re.compile(r"/(pred_id$|AssertGuard/)")
_NO_RESULT = re.compile(r"^(NoOp|Assert|PrintV2|Const|Placeholder.*|Var.*|(Ref)?Switch|Is.*Initialized)$|Assign")

_KEEPS_RANK = {"Identity", "Cast", "Relu", "Relu6", "Sigmoid", "Tanh", "Pad", "PadV2", "MirrorPad", "BiasAdd"}
_KEEPS_RANK |= {"ReverseV2", "ConcatV2", "Slice", "FakeQuantWithMinMaxVars", *PASS_THROUGHS, *SWITCHES, *ENTERS}
_BROADCASTS = {"Add", "AddV2", "Sub", "Mul", "Div", "RealDiv", "Maximum", "Minimum"}

_BOOL_OPS = "Equal NotEqual Less LessEqual Greater GreaterEqual LogicalAnd LogicalOr LogicalNot All Any IsNan IsInf"
_FLOAT_OPS = "AudioSpectrogram Mfcc ResizeBilinear ResizeBicubic ResizeArea CropAndResize"
_FLOAT_OPS += " FakeQuantWithMinMaxVars FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVarsPerChannel"
_FIXED_DTYPES: dict[str, Sequence[DType]] = {
    **dict.fromkeys(_BOOL_OPS.split(), (DType.BOOL,)),
    **dict.fromkeys(_FLOAT_OPS.split(), (DType.FLOAT32,)),
    **dict.fromkeys(("DecodeJpeg", "DecodeAndCropJpeg", "DecodeGif", "DecodeBmp"), (DType.UINT8,)),
    "DecodeWav": (DType.FLOAT32, DType.INT32),
    "Rank": (DType.INT32,),
    "Where": (DType.INT64,),
    "StringToHashBucketFast": (DType.INT64,),
}
_DEFAULT_DTYPES = {
    **dict.fromkeys(("Shape", "Size"), DType.INT32),
    **dict.fromkeys(("ArgMax", "ArgMin"), DType.INT64),
    **dict.fromkeys(("DecodePng", "DecodeImage"), DType.UINT8),
    **dict.fromkeys(("Dequantize", "ComplexAbs", "Real", "Imag", "Angle"), DType.FLOAT32),
    **dict.fromkeys(("RFFT", "RFFT2D", "Complex"), DType.COMPLEX64),
}
_DTYPE_ATTRIBUTES = ["DstT", "out_type", "output_type", "Tout", "output_types", "component_types", "dtypes", "dtype"]
_DTYPE_ATTRIBUTES += ["element_dtype", "Tparams"]


def readers_of(nodes: Iterable[GraphNode]) -> Readers:
    readers = defaultdict(list)
    for node in nodes:
        for position, tensor in enumerate(node.inputs):
            readers[tensor].append((node, position))
    return dict(readers)


def likely_outputs(nodes: Mapping[str, GraphNode], inputs: Collection[str] = ()) -> list[GraphNode]:
    """The nodes downstream of the inputs that nothing reads, once training and saving are set aside.

    Without `inputs`, the placeholders are the inputs.
    """
    successors = defaultdict(list)
    for node in nodes.values():
        for tensor in node.inputs:
            successors[tensor.node].append(node.name)

    def downstream(roots: Iterable[str]) -> set[str]:
        found, stack = set(), list(roots)
        while stack:
            if (name := stack.pop()) not in found:
                found.add(name)
                stack += successors[name]
        return found

    training = downstream(name for name, n in nodes.items() if _TRAINING.search(n.op) or _GRADIENT_SCOPE.search(name))
    kept = [node for node in nodes.values() if node.name not in training]
    # An assignment may be the only reader of a result, but what an assertion reads is never one.
    read = {tensor.node for node in kept if "Assign" not in node.op for tensor in node.inputs}
    read |= {control for node in kept if node.op != "NoOp" for control in node.controls}
    finished_loops = {_loop_test(nodes, node) for node in kept if node.op in EXITS and node.name in read}
    sinks = [
        node
        for node in kept
        if node.name not in read
        and not _NO_RESULT.search(node.op)
        and not _PLUMBING.search(node.name)
        and not (node.op in EXITS and _loop_test(nodes, node) in finished_loops)
    ]
    fed = downstream(inputs or (name for name, node in nodes.items() if node.op in PLACEHOLDERS))
    sinks = [sink for sink in sinks if sink.name in fed and sink.name not in inputs] or sinks
    return [sink for sink in sinks if not successors[sink.name]] or sinks


def is_for_training(nodes: Mapping[str, GraphNode]) -> bool:
    return any("Apply" in node.op for node in nodes.values())


def _loop_test(nodes: Mapping[str, GraphNode], exit_node: GraphNode) -> Sequence[Tensor]:
    switch = nodes.get(exit_node.inputs[0].node) if exit_node.inputs else None
    return switch.inputs[1:] if switch else ()


def rank_from_readers(nodes: Mapping[str, GraphNode], readers: Readers, start: Tensor) -> int | None:
    """The rank that the nearest op downstream demands, looking through the ops that keep it."""

    def constant_shape(tensor: Tensor) -> tuple[int, ...] | None:
        node = nodes.get(original(nodes, tensor).node)
        return node.tensor("value").shape if node and node.op == "Const" else None

    # With each tensor goes the highest rank that was broadcast into it, which says nothing about `start`.
    queue, seen = deque([(start, 0)]), {start}
    while queue:
        tensor, broadcast = queue.popleft()
        for node, position in readers.get(tensor, ()):
            others = [other for other in node.inputs if other != tensor]
            rank = INPUT_RANKS.get(node.op, {}).get(position)
            if (node.op in SWITCHES and position == 1) or (node.op in ("If", "StatelessIf") and position == 0):
                rank = 0
            elif node.op in ("Add", "AddV2", "GreaterEqual") and others and _is_noise(nodes, others[0]):
                rank = 0  # the rate of a dropout
            elif node.op == "Transpose" and position == 0 and others and (shape := constant_shape(others[0])):
                rank = shape[0]
            if rank is not None and (rank > broadcast or broadcast == 0):
                return rank
            if node.op in _BROADCASTS and others and (shape := constant_shape(others[0])) is not None:
                following = max(broadcast, len(shape))
            elif (node.op in _KEEPS_RANK and position == 0) or _only_predicates(readers, node):
                following = broadcast
            else:
                continue
            for output in (Tensor(node.name, 0), Tensor(node.name, 1)):
                if output not in seen:
                    seen.add(output)
                    queue.append((output, following))
    return None


def _is_noise(nodes: Mapping[str, GraphNode], tensor: Tensor) -> bool:
    """Whether this is what `tf.random.uniform` gives: a draw, perhaps scaled and shifted."""
    node = nodes.get(tensor.node)
    for ops in (("Add", "AddV2"), ("Mul",)):
        if node and node.op in ops and node.inputs:
            node = nodes.get(node.inputs[0].node)
    return node is not None and node.op == "RandomUniform"


def _only_predicates(readers: Readers, node: GraphNode) -> bool:
    """Whether this is a node that `tf.cond` puts between a predicate of unknown shape and its use."""
    uses = readers.get(Tensor(node.name), ())
    is_predicate = [(reader.op, position) in (("If", 0), ("StatelessIf", 0)) for reader, position in uses]
    return node.op == "LogicalNot" or (node.op == "Squeeze" and bool(uses) and all(is_predicate))


def declared_dtype(node: GraphNode, port: int, readers: Readers) -> DType | None:
    """The dtype of an output of a node that could not be lowered, from its attributes or those of a reader."""
    if node.op in _FIXED_DTYPES:
        return next(iter(_FIXED_DTYPES[node.op][port:]), None)
    for name in _DTYPE_ATTRIBUTES:
        if isinstance(value := node.attributes.get(name), list):
            return node.dtypes(name)[port] if port < len(value) else None
        if value is not None and port == 0:
            return node.dtype(name)
    if node.op in _DEFAULT_DTYPES:
        return _DEFAULT_DTYPES[node.op]
    for reader, position in readers.get(Tensor(node.name, port), ()):
        if position == 0 and (reader.op in _KEEPS_RANK | _BROADCASTS or reader.op in ("Reshape", "Conv2D", "MatMul")):
            with contextlib.suppress(Error):
                return reader.dtype("SrcT" if reader.op == "Cast" else "T")
    if isinstance(value := node.attributes.get("T"), list):
        return node.dtypes("T")[port] if port < len(value) else None
    is_like_input = port == 0 or node.op in ("Split", "SplitV", "Unpack", *SWITCHES)
    return node.dtype("T") if value is not None and is_like_input else None


def declared_shape(node: GraphNode, port: int) -> tuple[int | None, ...] | None:
    """The shape that a node's attributes give one of its outputs."""
    if port == 0 and "shape" in node.attributes and (shape := node.shape("shape")) is not None:
        return shape
    for name in ("_output_shapes", "output_shapes"):
        shapes = node.attributes.get(name)
        if isinstance(shapes, list) and port < len(shapes) and isinstance(shapes[port], tuple):
            return tuple(shapes[port])
    return None
