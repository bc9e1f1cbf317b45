"""Dense layers and lookups whose weights stay values of 4 or 8 bits, with a scale per block or per channel."""

from __future__ import annotations

from irc.backends.c.builder import EMITTERS, CBuilder
from irc.backends.c.emitters.convolution import layers
from irc.backends.c.emitters.images import bias_of, residual_of
from irc.backends.c.kernels import Source, contiguous, define_kernel, operand_sizes
from irc.backends.program.compressed import matrix_of, stored_rows
from irc.backends.program.fusion import Layer
from irc.backends.program.names import name_hint
from irc.backends.program.scalars import Element, Number, Subscript, apply
from irc.backends.program.steps import Call, Operand, Parameter
from irc.backends.program.views import Recipe, View
from irc.backends.program.weights import array_of
from irc.ir import DType, Node, Op, dims, ops
from irc.runtime.c import block_packing
from irc.runtime.c.block_packing import BLOCK_PANEL
from irc.transforms.compressed import CompressedMatrix

_OWN_ZERO_POINTS = -1
# As in the kernels, on the widest instruction set.
_TILE_ROWS, _MAX_DECODED_ROWS, _EXPANDED_FLOATS = 6, 12, 512 * 64
_HALF_SPAN, _FULL_SPAN, _SPAN_FLOATS = 16, 32, 11


def _float_scratch(call: Call) -> int:
    (rows, depth), block = operand_sizes(call, 0), int(call.parameters["block"])
    return (rows + _TILE_ROWS) * (depth + -depth % block) if rows <= _MAX_DECODED_ROWS else _EXPANDED_FLOATS


def _rounded_scratch(call: Call) -> int:
    (rows, depth), span = operand_sizes(call, 0), _HALF_SPAN if call.parameters["block"] % _FULL_SPAN else _FULL_SPAN
    return (rows + _TILE_ROWS) * -(-depth // span) * _SPAN_FLOATS


_WEIGHTS, _OUT = contiguous("weights", 3, DType.UINT32), [Operand("out", DType.FLOAT32, 2)]
_FORMAT: dict[str, type] = {"bits": int, "block": int, "zero_point": int, "has_short_scales": bool}
_LAYER = [
    *(Operand("x", DType.FLOAT32, 2), _WEIGHTS, contiguous("bias", 1, optional=True)),
    Operand("residual", DType.FLOAT32, 2, optional=True),
]
MULTIPLY_BLOCKS = define_kernel(
    "multiply_blocks", Source("multiply_blocks", _float_scratch, "blocks"), _LAYER, _OUT, **_FORMAT, activation=Op
)
MULTIPLY_ROUNDED = define_kernel(
    "multiply_rounded",
    Source("multiply_rounded", _rounded_scratch, "rounded", multiplies_bytes=True),
    _LAYER,
    _OUT,
    **_FORMAT,
    activation=Op,
)
LOOK_UP_BLOCKS = define_kernel(
    "look_up_blocks",
    Source("look_up", family="blocks"),
    [contiguous("indices", 1, DType.INT64), _WEIGHTS],
    _OUT,
    **_FORMAT,
)


def _qvalues_of(node: Node[Op]) -> CompressedMatrix | None:
    matrix = matrix_of(node)
    return matrix if matrix and matrix.dequantize else None


def _panels(p: CBuilder, node: Node[Op]) -> tuple[View, dict[str, Parameter]]:
    """The node's weights, and the kernels' parameters that describe them."""
    matrix = _qvalues_of(node)
    assert matrix
    qvalues, scales, zeros = stored_rows(p.weights, matrix)
    has_zeros, has_short_scales = zeros.shape != (1, 1), block_packing.fits_bfloat16(array_of(scales.buffer))
    row_bytes = matrix.blocks * matrix.block * matrix.bits // 8
    counts = block_packing.line_counts(row_bytes, matrix.blocks, has_short_scales, has_zeros)
    panels = p.weights.derive(
        f"{name_hint(matrix.stored)}_blocks",
        block_packing.pack_blocks,
        *(qvalues, scales, zeros if has_zeros else None, matrix.bits, has_short_scales),
        dtype=DType.UINT32,
        shape=(dims.ceildiv(matrix.rows, BLOCK_PANEL), sum(counts), BLOCK_PANEL),
    )
    forms = "nibbles" if matrix.bits == 4 else "bytes", "bfloat16" if has_short_scales else "float32", "bytes"
    for index, view in enumerate((qvalues, scales, zeros) if has_zeros else (qvalues, scales)):
        arguments = panels, sum(counts[:index]), counts[index], view.shape, forms[index]
        p.restorations[view.buffer] = Recipe(block_packing.unpack_blocks, arguments, at_load=True)
    zero_point = _OWN_ZERO_POINTS if has_zeros else array_of(zeros.buffer).item()
    return panels, dict(zip(_FORMAT, (matrix.bits, matrix.block, zero_point, has_short_scales), strict=True))


@EMITTERS.register(ops.Dense, ops.MatMul, when=_qvalues_of, fusion=layers)
def dense_by_blocks(p: CBuilder, layer: Layer) -> View:
    node, x = layer.node, p[layer.node.operands[0]]
    depth, columns = node.operands[1].shape
    p.require_equal([x.shape[-1]], [depth], "the inner sizes of a product differ")
    out, count = p.result(layer.result, (*x.shape[:-1], columns)), dims.product(x.shape[:-1])
    (panels, fields), residual = _panels(p, node), residual_of(p, layer, out)
    may_round = isinstance(node.op, ops.Dense) and node.op.precision == "int8"
    p.call(
        MULTIPLY_ROUNDED if may_round and fields["block"] % _HALF_SPAN == 0 else MULTIPLY_BLOCKS,
        p.reshaped(x, (count, x.shape[-1])),
        panels,
        out=p.reshaped(out, (count, columns)),
        bias=bias_of(p, layer, columns),
        residual=residual and p.reshaped(residual, (count, columns)),
        activation=layer.activation,
        **fields,
    )
    return out


@EMITTERS.register(ops.Gather, when=_qvalues_of)
def look_up(p: CBuilder, node: Node[ops.Gather]) -> View:
    (entries, depth), indices = node.operands[0].shape, p[node.operands[1]]
    # A subscript checks its range. This one leads to the same zero from everywhere.
    zero = p.alloc(DType.INT64, (), "zero")
    p.assign(zero, Number(0, DType.INT64))
    checked = Element(zero.repeated(0, *indices.shape), (Subscript(Element(indices), entries, 0),))
    wide = apply(ops.Add(), apply(ops.Cast(DType.INT64), Element(indices)), checked)
    positions, count = p.alloc(DType.INT64, indices.shape, "positions"), dims.product(indices.shape)
    p.assign(positions, apply(ops.Mod(), wide, entries))
    rows, (panels, fields) = p.alloc(DType.FLOAT32, (*indices.shape, depth), name_hint(node.result)), _panels(p, node)
    p.call(LOOK_UP_BLOCKS, p.reshaped(positions, [count]), panels, out=p.reshaped(rows, (count, depth)), **fields)
    if node.result.dtype == DType.FLOAT32:
        return rows
    out = p.result(node.result, rows.shape)
    p.assign(out, apply(ops.Cast(out.dtype), Element(rows)))
    return out
