"""Attention and rotary positions, of float32, with the signatures of their kernels."""

from __future__ import annotations

from irc.backends.c.builder import EMITTERS, CBuilder, is_float32
from irc.backends.c.emitters.images import with_four_axes
from irc.backends.c.kernels import Source, define_kernel, operand_sizes
from irc.backends.program.names import name_hint
from irc.backends.program.steps import Call, Operand
from irc.backends.program.strided import broadcast_shape
from irc.backends.program.views import View, inverse
from irc.ir import DType, Node, ops
from irc.ir.types import Shape

# As in attend.c, on the widest instruction set.
_LANES, _TILE_QUERIES, _KEY_BLOCK, _FEW_TILES, _MAX_PARTS = 16, 64, 96, 16, 8


def _attend_scratch(call: Call) -> int:
    images, heads, queries, features = operand_sizes(call, -1)
    group, row = call.parameters["group"], max(operand_sizes(call, 0)[3], features) + _LANES
    mixture = 2 * _TILE_QUERIES + min(queries * group, _TILE_QUERIES) * row
    tiles = images * heads // group
    parts = tiles * _MAX_PARTS if tiles < _FEW_TILES and queries * group <= _TILE_QUERIES else 0
    return int((_TILE_QUERIES + _KEY_BLOCK) * row + _KEY_BLOCK * _TILE_QUERIES + (1 + parts) * mixture)


def _rows(name: str) -> Operand:
    return Operand(name, DType.FLOAT32, 4, "rows")


ATTEND = define_kernel(
    "attend",
    Source("attend", _attend_scratch),
    [
        _rows("query"),
        Operand("key", DType.FLOAT32, 4, "strided"),
        _rows("value"),
        Operand("mask", DType.FLOAT32, 4, "rows", optional=True),
        *(Operand(name, DType.INT64, 4, "strided", optional=True) for name in ("starts", "lengths")),
    ],
    [_rows("out")],
    **dict.fromkeys(("group", "window"), int),
    **dict.fromkeys(("scale", "softcap"), float),
    **dict.fromkeys(("causal", "zero_nan_rows"), bool),
)
ROTATE = define_kernel(
    "rotate", Source("rotate"), [_rows("x"), _rows("cos"), _rows("sin")], [_rows("out")], interleaved=bool
)


def _group(op: ops.Attention, query: View, key: View, value: View) -> int:
    """One head of keys and values that broadcasts is shared too."""
    heads = query.shape[-3] if query.rank > 2 else 1
    is_shared = all(x.shape[-3:-2] in ((), (1,)) for x in (key, value))
    return heads if op.group == 1 and is_shared and isinstance(heads, int) and heads else op.group


def _per_row(p: CBuilder, rows: View, batch: Shape) -> View:
    """Starts or lengths, for each image and head."""
    if rows.rank:
        p.require_equal(rows.shape, batch[:1], "starts and lengths need one entry per row")
    return rows.repeated(rows.rank, *batch[rows.rank :], 1, 1)


@EMITTERS.register(ops.Attention, when=is_float32)
def attention(p: CBuilder, node: Node[ops.Attention]) -> View:
    query, key, value = (p[operand] for operand in node.operands[:3])
    mask, starts, lengths = (operand and p[operand] for operand in node.op.options(node.operands))
    (queries, depth), keys, group = query.shape[-2:], key.shape[-2], _group(node.op, query, key, value)
    p.require_equal([depth, keys], [key.shape[-1], value.shape[-2]], "query, key and value do not match")
    if group == 1:
        batch = shared = broadcast_shape(*(view.shape[:-2] for view in (query, key, value)))
    else:
        heads, images = query.shape[-3], broadcast_shape(*(view.shape[:-3] for view in (query, key, value)))
        batch, shared = (*images, heads), (*images, heads // group)
        p.require_equal([heads], [heads // group * group], "the heads do not form groups")
    operands = [p.broadcast(query, (*batch, queries, depth))]
    operands += [p.broadcast(view, (*shared, *view.shape[-2:])) for view in (key, value)]
    options = {name: _per_row(p, rows, batch) for name, rows in (("starts", starts), ("lengths", lengths)) if rows}
    if mask:
        # Its rows are made dense before they are repeated, which would take the room of all scores.
        dense = p.laid_out(p.broadcast(mask, (*mask.shape[:-1], keys)), "rows")
        options["mask"] = p.broadcast(dense, (*batch, queries, keys))
    out = p.result(node.result, (*batch, queries, value.shape[-1]))
    p.call(
        ATTEND,
        *(with_four_axes(p, view) for view in operands),
        out=with_four_axes(p, out),
        **{name: with_four_axes(p, view) for name, view in options.items()},
        **node.op.attributes() | {"group": group},
    )
    return out


@EMITTERS.register(ops.Rotary, when=is_float32)
def rotary(p: CBuilder, node: Node[ops.Rotary]) -> View:
    """It goes through `x` in the order of its memory, and the result lies in that order too."""
    x, *tables = (p[operand] for operand in node.operands)
    width, last = tables[0].shape[-1], x.rank - 1
    p.require_at_most(width, x.shape[last], "the tables are wider than what they rotate")
    order = [*(axis for axis in x.storage_order() if axis != last), last]
    views = [x, *(p.broadcast(p.laid_out(table, "rows"), (*x.shape[:last], width)) for table in tables)]
    out = p.alloc(x.dtype, [x.shape[axis] for axis in order], name_hint(node.result))
    operands = (with_four_axes(p, view.transposed(order)) for view in views)
    p.call(ROTATE, *operands, out=with_four_axes(p, out), interleaved=node.op.interleaved)
    return out.transposed(inverse(order))
