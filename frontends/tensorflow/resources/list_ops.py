"""The TensorList and TensorArray ops.

A TensorList is a value. A TensorArray is a variable that holds one, so a read sees every write that any edge puts
before it. Its `flow`, which TensorFlow threads through the writes only to order them, is one more copy of the handle.
"""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from irc.frontends.lowering import Unsupported
from irc.frontends.tensorflow.graph.nodes import GraphNode
from irc.frontends.tensorflow.importing.importer import GRAPH_OPS, Importer
from irc.frontends.tensorflow.importing.items import ArrayHandle, BlockedError, Item, Missing
from irc.frontends.tensorflow.resources import lists
from irc.frontends.tensorflow.resources.lists import Form, TensorList
from irc.ir import DType, Value, ops
from irc.ir.sizes import as_size
from irc.ir.types import PartialShape


def _declared(shape: Item | None) -> PartialShape | None:
    """An `element_shape` operand, in which -1 is an unknown size or, as a scalar, an unknown rank."""
    if not isinstance(shape, Value) or shape.contents is None or shape.rank != 1:
        return None
    return tuple(size if isinstance(size, int) and size >= 0 else None for size in shape.contents)


def _list(item: Item, shape: PartialShape | None = None) -> TensorList:
    """The list, told the `shape` that its reader expects of the elements."""
    if isinstance(item, Missing):
        raise BlockedError(item)
    if not isinstance(item, TensorList):
        raise Unsupported("on a list that is stored in a tensor or a variable")
    return attrs.evolve(item, declared_shape=shape) if shape is not None and None not in shape else item


def _blank(importer: Importer, dtype: DType, count: int | Value, shape: PartialShape | None) -> TensorList:
    return TensorList(dtype, Form.BLANK, as_size(importer.b, count), shape)


@GRAPH_OPS.register("TensorListReserve")
def reserve(importer: Importer, node: GraphNode, shape: Item, count: Item) -> TensorList:
    return _blank(importer, node.dtype("element_dtype"), importer.tensor(count), _declared(shape))


@GRAPH_OPS.register("EmptyTensorList")
def empty(importer: Importer, node: GraphNode, shape: Item, capacity: Item) -> TensorList:
    return _blank(importer, node.dtype("element_dtype"), 0, _declared(shape))


@GRAPH_OPS.register("TensorListFromTensor")
def from_tensor(importer: Importer, node: GraphNode, x: Item, shape: Item) -> TensorList:
    stacked = importer.tensor(x)
    if stacked.rank == 0:
        raise node.error("a scalar cannot be unstacked")
    return TensorList(stacked.dtype, Form.DENSE, stacked, _declared(shape))


@GRAPH_OPS.register("TensorListLength")
def length(importer: Importer, node: GraphNode, items: Item) -> Value:
    return importer.b.cast(lists.length(importer.b, _list(items)), DType.INT32)


@GRAPH_OPS.register("TensorListGetItem")
def get_item(importer: Importer, node: GraphNode, items: Item, index: Item, shape: Item | None = None) -> Value:
    return lists.get(importer.b, _list(items, _declared(shape)), importer.tensor(index))


@GRAPH_OPS.register("TensorListSetItem")
def set_item(importer: Importer, node: GraphNode, items: Item, index: Item, element: Item) -> TensorList:
    target = attrs.evolve(_list(items), grows=node.flag("resize_if_index_out_of_bounds", False))
    return lists.put(importer.b, target, importer.tensor(index), importer.tensor(element))


@GRAPH_OPS.register("TensorListPushBack")
def push_back(importer: Importer, node: GraphNode, items: Item, element: Item) -> TensorList:
    return lists.push(importer.b, _list(items), importer.tensor(element))


@GRAPH_OPS.register("TensorListPopBack")
def pop_back(importer: Importer, node: GraphNode, items: Item, shape: Item) -> Sequence[Item]:
    b, source = importer.b, _list(items, _declared(shape))
    last = b.sub(lists.length(b, source), 1)
    return lists.resize(b, source, last), lists.get(b, source, last)


@GRAPH_OPS.register("TensorListResize")
def resize(importer: Importer, node: GraphNode, items: Item, count: Item) -> TensorList:
    return lists.resize(importer.b, _list(items), importer.tensor(count))


@GRAPH_OPS.register("TensorListStack")
def stack(importer: Importer, node: GraphNode, items: Item, shape: Item | None = None) -> Value:
    return lists.stack(importer.b, _list(items, _declared(shape)))


@GRAPH_OPS.register("TensorListGather")
def gather(importer: Importer, node: GraphNode, items: Item, indices: Item, shape: Item) -> Value:
    return lists.gather(importer.b, _list(items, _declared(shape)), importer.tensor(indices))


@GRAPH_OPS.register("TensorListConcat", "TensorListConcatV2")
def concat(importer: Importer, node: GraphNode, items: Item, *hints: Item) -> Sequence[Value]:
    return lists.concat(importer.b, _list(items, _declared(hints[0]) if hints else None))


@GRAPH_OPS.register("TensorListScatter", "TensorListScatterV2")
def scatter(
    importer: Importer, node: GraphNode, x: Item, indices: Item, shape: Item, count: Item | None = None
) -> TensorList:
    b, elements = importer.b, importer.tensor(x)
    least = 0 if count is None else b.emit(ops.Max(), importer.tensor(count), 0)
    return scatter_into(importer, node, _blank(importer, elements.dtype, least, _declared(shape)), x, indices)


@GRAPH_OPS.register("TensorListScatterIntoExistingList")
def scatter_into(importer: Importer, node: GraphNode, items: Item, x: Item, indices: Item) -> TensorList:
    target = attrs.evolve(_list(items), grows=True)
    return lists.scatter(importer.b, target, importer.tensor(indices), importer.tensor(x))


@GRAPH_OPS.register("TensorListSplit")
def split(importer: Importer, node: GraphNode, x: Item, shape: Item, sizes: Item) -> TensorList:
    pieces = importer.b.emit(ops.SequenceSplit(), importer.tensor(x), importer.tensor(sizes))
    return TensorList(pieces.dtype, Form.SEQUENCE, pieces)


@GRAPH_OPS.register("TensorArrayV3")
def array(importer: Importer, node: GraphNode, count: Item) -> Sequence[Item]:
    blank = _blank(importer, node.dtype("dtype"), importer.tensor(count), node.shape("element_shape"))
    handle = ArrayHandle(importer.source_name(node), node)
    importer.state.create(handle, attrs.evolve(blank, grows=node.flag("dynamic_size", False)))
    return handle, handle


def _write(importer: Importer, handle: Item, items: TensorList) -> Item:
    if not isinstance(handle, ArrayHandle):
        raise Unsupported("on a handle that is no TensorArray")
    importer.state.assigned[handle] = items
    return handle


@GRAPH_OPS.register("TensorArraySizeV3")
def array_size(importer: Importer, node: GraphNode, handle: Item, flow: Item) -> Value:
    return length(importer, node, importer.read(handle))


@GRAPH_OPS.register("TensorArrayReadV3")
def array_read(importer: Importer, node: GraphNode, handle: Item, index: Item, flow: Item) -> Value:
    return get_item(importer, node, importer.read(handle), index)


@GRAPH_OPS.register("TensorArrayWriteV3")
def array_write(importer: Importer, node: GraphNode, handle: Item, index: Item, x: Item, flow: Item) -> Item:
    items = _list(importer.read(handle))
    return _write(importer, handle, lists.put(importer.b, items, importer.tensor(index), importer.tensor(x)))


@GRAPH_OPS.register("TensorArrayGatherV3")
def array_gather(importer: Importer, node: GraphNode, handle: Item, indices: Item, flow: Item) -> Value:
    items = _list(importer.read(handle), node.shape("element_shape"))
    return lists.gather(importer.b, items, importer.tensor(indices))


@GRAPH_OPS.register("TensorArrayScatterV3")
def array_scatter(importer: Importer, node: GraphNode, handle: Item, indices: Item, x: Item, flow: Item) -> Item:
    items = _list(importer.read(handle))
    return _write(importer, handle, lists.scatter(importer.b, items, importer.tensor(indices), importer.tensor(x)))


@GRAPH_OPS.register("TensorArrayConcatV3")
def array_concat(importer: Importer, node: GraphNode, handle: Item, flow: Item) -> Sequence[Value]:
    return concat(importer, node, importer.read(handle))


@GRAPH_OPS.register("TensorArraySplitV3")
def array_split(importer: Importer, node: GraphNode, handle: Item, x: Item, sizes: Item, flow: Item) -> Item:
    grows = _list(importer.read(handle)).grows
    return _write(importer, handle, attrs.evolve(split(importer, node, x, handle, sizes), grows=grows))
