import copy

import numpy as np
import pytest

from irc import runtime
from irc.ir import Builder, DType, InferenceError, Module, TensorType, dims, ops, verify

batch, length = dims.symbol("batch"), dims.symbol("length")


def start(*shape):
    module = Module()
    return Builder(module), module.add_input("x", TensorType(DType.FLOAT32, shape))


def test_shape_arithmetic_stays_symbolic():
    b, x = start(batch, length, 12)
    rows = b.mul(b.size(x, 0), b.size(x, 1))
    flat = b.reshape(x, [rows, -1])
    assert flat.shape == (batch * length, 12)
    assert b.reshape(flat, [b.size(x, 0), -1, 3, 4]).shape == (batch, length, 3, 4)


def test_each_unknown_size_is_a_symbol_of_its_own():
    b, x = start(None, None)
    first, second = b.emit(ops.NonZero(), x), b.emit(ops.NonZero(), x)
    assert len({*x.shape, first.shape[0], second.shape[0]}) == 4


def test_a_size_that_could_be_minus_one_is_not_trusted():
    b, x = start(batch, 4)
    assert b.reshape(x, [b.sub(b.size(x, 0), 1), 2]).shape == (2 * batch, 2)


def test_numbers_take_the_dtype_of_the_value():
    b, x = start(2)
    assert b.add(x, 1).dtype == DType.FLOAT32
    with pytest.raises(InferenceError, match="add: operands must have one dtype, got float32 and float64"):
        b.add(x, np.ones(2))


def test_loop_state_widens_until_it_is_stable():
    b, x = start(1, 3)
    count, grown = b.while_(
        [b.const(0), x], lambda i, _: b.emit(ops.Less(), i, 3), lambda i, y: [b.add(i, 1), b.concat([y, x], 0)]
    )
    b.module.add_output("y", grown)
    verify(b.module)
    assert (count.shape, dims.symbol_name(grown.shape[0]) is not None, grown.shape[1]) == ((), True, 3)
    assert runtime.run(b.module, {"x": np.float32([[1, 2, 3]])})["y"].tolist() == [[1, 2, 3]] * 4


def test_a_failed_region_leaves_no_uses_behind():
    b, x = start(2)
    with pytest.raises(InferenceError, match="no common type"):
        b.if_(b.const(True), lambda: [b.add(x, 1)], lambda: [b.reshape(x, [1, 2])])
    assert not x.uses


def test_a_long_chain_is_copied_printed_and_run_without_recursion():
    b, x = start(2)
    for _ in range(3000):
        x = b.emit(ops.Neg(), x)
    b.module.add_output("y", x)
    clone = copy.deepcopy(b.module)
    assert str(clone) == str(b.module)
    assert runtime.run(clone, {"x": np.float32([1, 2])})["y"].tolist() == [1, 2]


def test_keys_tell_the_zeros_apart():
    assert ops.LeakyRelu(0.0).key() != ops.LeakyRelu(-0.0).key()
    assert ops.Constant(np.float32(0.0)).key() != ops.Constant(np.float32(-0.0)).key()
    assert ops.Clip(0, 6).key() == ops.Clip(0.0, np.float32(6)).key()


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slice_lengths_are_pythons(step):
    bounds = [-ops.END, -7, -2, -1, 0, 1, 3, 9, ops.END]
    for first in bounds:
        for last in bounds:
            b, x = start(length)
            (size,) = b.slice(x, 0, first, last, step).shape
            for actual in (0, 1, 4, 8):
                assert dims.substitute(size, {"length": actual}) == len(range(actual)[first:last:step])
