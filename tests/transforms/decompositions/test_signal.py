import numpy as np
import pytest

from irc.ir import Builder, DType, Module, TensorType, ops
from irc.testing import assert_same_values, check_unchanged, run_pass
from irc.transforms.passes.legalize import Legalize


def refuse_complex(node):
    return "complex" if any(value.dtype.numpy.kind == "c" for value in (*node.operands, *node.results)) else None


def filtered(b, x):
    length = x.shape[1]
    response = np.linspace(1j, 2, length // 2 + 1, dtype=np.complex64)[:, None]
    return b.emit(ops.Irfft(1), b.mul(b.emit(ops.Rfft(1), x), response), np.int64(length))


def magnitudes(b, x):
    spectrum = b.emit(ops.Fft(1), b.cast(x, DType.COMPLEX64))
    return b.emit(ops.Abs(), b.transpose(b.slice(b.concat([spectrum, spectrum], 2), 1, 1), (2, 0, 1)))


def inverse(b, x):
    signal = b.emit(ops.Ifft(1), b.emit(ops.Complex(), 0.5, x))
    return b.add(b.emit(ops.Imag(), signal), b.cast(b.cast(signal, DType.COMPLEX128), DType.FLOAT32))


@pytest.mark.parametrize("build", [filtered, magnitudes, inverse])
@pytest.mark.parametrize("length", [6, 7])
def test_no_complex_value_is_left(build, length):
    module = Module()
    module.add_output("y", build(Builder(module), module.add_input("x", TensorType(DType.FLOAT32, [None, length, 2]))))
    result = run_pass(Legalize(refusal=refuse_complex), module)
    assert not any(map(refuse_complex, result.walk()))
    assert_same_values(module, result, atol=1e-5)


@pytest.mark.parametrize("length", ["n", 5000])
def test_dynamic_and_long_transforms_stay(length):
    check_unchanged(Legalize(), f"graph(%x: float32[{length}]) {{ %y = rfft(%x, axis=0) return %y }}")
