"""Fourier transforms."""

from __future__ import annotations

from collections.abc import Sequence

from irc.frontends.lowering import Unsupported
from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, Size, SourceNode
from irc.frontends.pytorch.ops.common import Dims, axes_of
from irc.frontends.pytorch.ops.elementwise import conj, is_complex, view_as_real
from irc.frontends.pytorch.ops.indexing import scatter_rows, unfold
from irc.frontends.pytorch.ops.shape import pad, roll
from irc.ir import DType, Value, ops
from irc.ir.compositions import fit_axis, merge_axes, transpose_matrices
from irc.ir.sizes import as_size, positions, product, sizes_of

_KINDS = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")


def _as_real(b: FormulaBuilder, x: Value) -> Value:
    return x if x.dtype.is_float or is_complex(x) else b.cast(x, DType.FLOAT32)


def _as_complex(b: FormulaBuilder, x: Value) -> Value:
    return x if is_complex(x) else b.complex(_as_real(b, x), 0)


def _fitted(b: FormulaBuilder, x: Value, axis: int, size: Size) -> Value:
    return x if size == x.shape[axis] else fit_axis(b, x, axis, as_size(b, size))


def _transform(b: FormulaBuilder, x: Value, kind: str, lengths: dict[int, Size], power: float) -> Value:
    """`fft`, `ifft`, `rfft` or `irfft` of signals of these lengths, divided by their product to a `power`.

    Of a real signal's spectrum, the last of the axes holds only half.
    """
    *others, last = lengths
    for axis, length in lengths.items():
        x = _fitted(b, x, axis, b.add(b.floor_div(length, 2), 1) if kind == "irfft" and axis == last else length)
    x = b.emit(ops.Rfft(last), _as_real(b, x)) if kind == "rfft" else _as_complex(b, x)
    is_inverse = kind.startswith("i")
    for axis in others if "r" in kind else lengths:
        x = b.emit(ops.Ifft(axis) if is_inverse else ops.Fft(axis), x)
    if kind == "irfft":
        x = b.emit(ops.Irfft(last), x, as_size(b, lengths[last]))
    if power == is_inverse:  # the IR's inverses divide already
        return x
    count = b.cast(as_size(b, product(b, list(lengths.values()))), DType.FLOAT64)
    return b.mul(x, b.cast(b.pow(count, is_inverse - power), x.dtype))


@LOWERINGS.register(*(f"fft_{kind}{suffix}" for kind in _KINDS for suffix in ("", "2", "n")))
def fft(
    b: FormulaBuilder, x: Value, node: SourceNode,
    n: Size | None = None, s: Sequence[Size] | None = None, dim: Dims = None, norm: str | None = None,
) -> Value:  # fmt: skip
    """The Hermitian transforms are the real ones in the other direction, conjugated."""
    kind = node.op.removeprefix("fft_").rstrip("2n")
    given = s or ([] if n is None else [n])
    count = {"t": 1, "2": 2}.get(node.op[-1], len(given) or x.rank)
    axes = axes_of(x, range(-count, 0) if dim is None else dim)
    lengths = {axis: b.size(x, axis) for axis in axes}
    if kind in ("irfft", "hfft"):
        lengths[axes[-1]] = b.mul(b.sub(lengths[axes[-1]], 1), 2)
    lengths |= {axis: size for axis, size in zip(axes, given, strict=False) if size != -1}
    power = 0.5 if norm == "ortho" else float((norm == "forward") != kind.startswith("i"))
    if kind == "hfft":
        return _transform(b, conj(b, x), "irfft", lengths, power)
    if kind == "ihfft":
        return conj(b, _transform(b, x, "rfft", lengths, power))
    return _transform(b, x, kind, lengths, power)


@LOWERINGS.register("_fft_r2c", "_fft_c2c", "_fft_c2r")
def core_fft(
    b: FormulaBuilder, x: Value, dim: Sequence[int], normalization: int,
    onesided: bool = False, forward: bool = True, last_dim_size: Size | None = None,
) -> Value:  # fmt: skip
    """`normalization` is 0 for none, 1 for the root of the length, and 2 for the length."""
    lengths = {axis: b.size(x, axis) for axis in axes_of(x, dim)}
    kind = "rfft" if onesided else "fft" if forward else "ifft"
    if last_dim_size is not None:
        kind, lengths[axes_of(x, dim)[-1]] = "irfft", last_dim_size
    return _transform(b, x, kind, lengths, normalization / 2)


@LOWERINGS.register("fft_fftshift", "fft_ifftshift")
def fftshift(b: FormulaBuilder, x: Value, node: SourceNode, dim: Dims = None) -> Value:
    axes = axes_of(x, dim)
    shifts = [b.floor_div(b.add(b.size(x, axis), int(node.op == "fft_ifftshift")), 2) for axis in axes]
    return roll(b, x, shifts, axes) if axes else x


def _centred_window(b: FormulaBuilder, window: Value | None, length: int, n_fft: int, dtype: DType) -> Value:
    heights = b.cast(window, dtype) if window else b.expand(b.const(1, dtype), [length])
    before = (n_fft - length) // 2
    return b.pad(heights, [(before, n_fft - length - before)])


@LOWERINGS.register("stft")
def stft(
    b: FormulaBuilder, x: Value, n_fft: int, node: SourceNode,
    hop_length: int | None = None, win_length: int | None = None, window: Value | None = None,
    center: bool | None = None, pad_mode: str = "reflect", normalized: bool = False,
    onesided: bool | None = None, return_complex: bool | None = None,
) -> Value:  # fmt: skip
    if center or (center is None and node.source.overload == "center"):
        x = pad(b, x, [n_fft // 2] * 2, pad_mode)
    x = _as_complex(b, x) if window and is_complex(window) else x
    frames = unfold(b, x, -1, n_fft, hop_length or n_fft // 4)
    frames = b.mul(frames, _centred_window(b, window, win_length or n_fft, n_fft, x.dtype))
    kind = "fft" if onesided is False or is_complex(x) else "rfft"
    spectrum = transpose_matrices(b, _transform(b, frames, kind, {x.rank: n_fft}, 0.5 if normalized else 0))
    return view_as_real(b, spectrum) if node.dtype.is_float else spectrum


@LOWERINGS.register("istft")
def istft(
    b: FormulaBuilder, x: Value, n_fft: int,
    hop_length: int | None = None, win_length: int | None = None, window: Value | None = None, center: bool = True,
    normalized: bool = False, onesided: bool | None = None, length: Size | None = None, return_complex: bool = False,
) -> Value:  # fmt: skip
    """Adds up the overlapping frames, and divides by the squares of their windows."""
    if return_complex:
        raise Unsupported("to a complex signal")
    hop = hop_length or n_fft // 4
    frames = _transform(b, transpose_matrices(b, x), "irfft", {x.rank - 1: n_fft}, 0.5 if normalized else 1)
    heights, count = _centred_window(b, window, win_length or n_fft, n_fft, frames.dtype), b.size(x, -1)
    places = b.flatten(b.add(b.mul(positions(b, count, 0, 2), hop), positions(b, n_fft)))
    total, start = b.add(b.mul(b.sub(count, 1), hop), n_fft), n_fft // 2 if center else 0
    stop = b.sub(total, start) if length is None else b.add(length, start)

    def overlapped(rows: Value) -> Value:
        last = rows.rank - 2
        zeros = b.expand(b.const(0, rows.dtype), [*sizes_of(b, rows, 0, last), total])
        return b.slice(scatter_rows(b, zeros, last, places, merge_axes(b, rows, last), "add"), last, start, stop)

    signal = b.div(overlapped(b.mul(frames, heights)), overlapped(b.expand(b.square(heights), [count, 1])))
    return signal if length is None else fit_axis(b, signal, signal.rank - 1, as_size(b, length))
