"""Gives calls their C twins, and packs the weights that those read."""

from __future__ import annotations

import math
from typing import Any

import attrs
import numpy as np

from irc.backends.numpy.native.formulas import has_dtype
from irc.backends.numpy.schedule import Argument, Call, Derived, Variable, Weight, arrange
from irc.ir import Dim, DType
from irc.runtime.native import cells, codes, layers, loops, panels, rows
from irc.runtime.numpy import convolution, dense, depthwise, images, winograd
from irc.runtime.numpy.attention import attend_heads
from irc.runtime.numpy.rows import norm_rows, softmax_rows
from irc.runtime.reference import attention, linear, quantization, recurrent, shape, spatial
from irc.runtime.registry import Kernel

C_FILES: dict[Kernel, tuple[str, ...]] = {
    layers.native_pointwise: ("product.c",),
    layers.native_conv_im2col: ("product.c",),
    layers.native_conv_winograd: ("product.c", "winograd.c"),
    layers.native_conv_depthwise: ("window.c",),
    layers.native_max_pool_image: ("window.c",),
    layers.native_avg_pool: ("window.c",),
    rows.native_norm_rows: ("normalization.c",),
    rows.native_softmax_rows: ("normalization.c",),
    rows.native_reduce: ("reduction.c",),
    rows.native_attention: ("product.c", "attention.c"),
    cells.native_lstm: ("product.c", "recurrent.c"),
    cells.native_gru: ("product.c", "recurrent.c"),
    codes.native_dynamic_quantize: ("product.c", "quantization.c"),
    codes.native_matmul_centred: ("product.c", "quantization.c"),
    loops.native_loop: (),
    loops.native_pad_image: (),
    loops.native_fill_border: (),
    loops.native_concat: (),
}
"""Every wrapper that a schedule may call, with the files that it needs beyond those that all do."""

_SAME_OPERANDS: dict[Any, Kernel] = {
    depthwise.conv_depthwise: layers.native_conv_depthwise,
    images.max_pool_image: layers.native_max_pool_image,
    images.pad_image: loops.native_pad_image,
    norm_rows: rows.native_norm_rows,
    softmax_rows: rows.native_softmax_rows,
    shape.concat: loops.native_concat,
}
_PACKED_WEIGHTS: dict[Any, Kernel] = {
    convolution.conv_im2col: layers.native_conv_im2col,
    winograd.conv_winograd: layers.native_conv_winograd,
}
_REDUCTIONS: dict[Any, str] = {kernel: kind for kind, kernel in rows.REDUCTION_TWINS.items()}


def _shape(x: Argument) -> tuple[Dim | None, ...]:
    """Of a variable, and otherwise empty."""
    return tuple(x.type.shape or ()) if isinstance(x, Variable) and x.type else ()


def _columns(x: Argument) -> int:
    """The last size if it is static, and otherwise 0."""
    return size if _shape(x) and isinstance(size := _shape(x)[-1], int) else 0


def _is_fixed(x: Argument) -> bool:
    return isinstance(x, Weight | Derived)


def _switch(call: Call, wrapper: Kernel, *arguments: Argument, **keywords: Argument) -> None:
    call.function, call.takes_out = wrapper, len(call.results) == 1
    call.arguments = [*arguments, *call.arguments[len(arguments) :]]
    call.keywords = keywords | call.keywords


@attrs.define
class Twins:
    lanes: int
    _packed: dict[Argument, Derived] = attrs.Factory(dict)

    def adopt(self, call: Call) -> None:
        """Make the call use its twin, if it has one that covers these operands."""
        # Chains count on results that fill their buffers in order.
        call.keywords.pop("any_order", None)
        call.keywords.pop("merged", None)
        if call.function is winograd.conv_winograd:
            del call.keywords["filters"]
        if call.function is dense.wide_dense:
            call.function = convolution.pointwise
        if call.function is quantization.matmul_centred:
            self._integer_product(call)
        elif call.function is quantization.dynamic_quantize and has_dtype(call.arguments[0]):
            _switch(call, codes.native_dynamic_quantize)
        elif call.results and has_dtype(call.results[0]):
            self._float_call(call)

    def _float_call(self, call: Call) -> None:
        kernel, result = call.function, call.results[0]
        if kernel in _SAME_OPERANDS:
            _switch(call, _SAME_OPERANDS[kernel])
            call.complete = call.complete and loops.native_fill_border
        elif kernel in _PACKED_WEIGHTS and _columns(result):
            _switch(call, _PACKED_WEIGHTS[kernel], call.arguments[0], self._pack(call.arguments[1], _columns(result)))
        elif kernel in (convolution.pointwise, np.dot, linear.matmul):
            x, weights = call.arguments[:2]
            is_matrix = kernel is not linear.matmul or (isinstance(weights, Weight) and weights.make().ndim == 2)
            if _is_fixed(weights) and is_matrix and _columns(x) and _columns(result):
                _switch(call, layers.native_pointwise, x, self._pack(weights, _columns(result)))
        elif kernel is spatial.avg_pool:
            is_whole = call.keywords["pads"] == ((0, 0), (0, 0)) and not call.keywords["ceil_mode"]
            if is_whole and call.keywords["layout"] == "channels_last" and _columns(result):
                _switch(call, layers.native_avg_pool)
        elif kernel in _REDUCTIONS:
            axes = call.keywords["axes"]
            if axes and axes == tuple(range(axes[0], axes[-1] + 1)):
                _switch(call, rows.native_reduce, kind=_REDUCTIONS[kernel])
        elif kernel in (attention.attention, attend_heads) and len(_shape(result)) <= 4 and _columns(call.arguments[0]):
            _switch(call, rows.native_attention)
        elif kernel is recurrent.lstm and len(call.arguments) == 6 and call.keywords["cell_clip"] == math.inf:
            self._recurrent(call, cells.native_lstm, ["sigmoid", "tanh", "tanh"], gates=4)
        elif kernel is recurrent.gru and len(call.arguments) == 5 and call.keywords["linear_before_reset"]:
            self._recurrent(call, cells.native_gru, ["sigmoid", "tanh"], gates=3)

    def _pack(self, weights: Weight | Derived, columns: int) -> Derived:
        if weights not in self._packed:
            packed = arrange(f"{weights.hint}_packed", panels.pack_panels, weights, self.lanes)
            self._packed[weights] = Derived(weights.hint, panels.open_panels, [packed, columns])
        return self._packed[weights]

    def _recurrent(self, call: Call, wrapper: Kernel, usual: list[str], gates: int) -> None:
        (x, *matrices), width = call.arguments[:3], gates * _columns(call.results[0])
        is_usual = [name for name, _, _ in call.keywords["functions"]] == usual and call.keywords["clip"] == math.inf
        if is_usual and width and _columns(x) and all(map(_is_fixed, matrices)):
            _switch(call, wrapper, x, *(self._pack(matrix, width) for matrix in matrices))

    def _integer_product(self, call: Call) -> None:
        a, right, *zero_point = call.arguments
        is_scalar = all(z.make().size == 1 if isinstance(z, Weight) else _is_single(z) for z in zero_point)
        if is_scalar and (has_dtype(a, DType.UINT8) or has_dtype(a, DType.INT8)):
            _switch(call, codes.native_matmul_centred, a, attrs.evolve(right, function=panels.open_code_panels))


def _is_single(x: Argument) -> bool:
    return isinstance(x, Variable) and all(size == 1 for size in _shape(x))
