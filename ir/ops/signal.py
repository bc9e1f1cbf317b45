"""Discrete Fourier transforms along one axis. The inverse ones divide by the length."""

from __future__ import annotations

from irc.ir import checks, dims
from irc.ir.checks import COMPLEX, check_axes, common_dtype, require, with_size
from irc.ir.graph import Value
from irc.ir.op import Op, define_op
from irc.ir.ops.arithmetic import Complex, Real
from irc.ir.records import base_record
from irc.ir.types import TensorType


@base_record()
class Fourier(Op):
    """The base of transforms along `axis`."""

    axis: int


@define_op("fft")
class Fft(Fourier):
    """The transform of complex numbers: `sum(x[j] * exp(-2 * pi * i * j * k / n))` for each `k`."""

    def infer(self, x: Value) -> TensorType:
        check_axes([self.axis], x.rank)
        return TensorType(common_dtype(x, kinds=COMPLEX), x.shape)


@define_op("ifft")
class Ifft(Fourier):
    """The inverse of `fft`."""

    def infer(self, x: Value) -> TensorType:
        return Fft(self.axis).infer(x)


@define_op("rfft")
class Rfft(Fourier):
    """The first `n // 2 + 1` bins of the `fft` of `n` float32 or float64 numbers."""

    def infer(self, x: Value) -> TensorType:
        check_axes([self.axis], x.rank)
        return TensorType(Complex().infer(x, x).dtype, with_size(x.shape, self.axis, x.shape[self.axis] // 2 + 1))


@define_op("irfft")
class Irfft(Fourier):
    """The inverse of `rfft`: the floats, as many as the scalar `length`, whose `length // 2 + 1` bins are `x`.

    The imaginary parts of the bins that must be real are ignored.
    """

    def infer(self, x: Value, length: Value) -> TensorType:
        check_axes([self.axis], x.rank)
        size = checks.size_in(length, "the length")
        if size is not None:
            require(dims.at_most(1, size) is not False, "the length must be positive")
            checks.same_size(x.shape[self.axis], size // 2 + 1, "the bins and half the length plus one")
        return TensorType(Real().infer(x).dtype, with_size(x.shape, self.axis, size))
