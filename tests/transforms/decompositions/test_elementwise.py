import numpy as np
import pytest

from irc.ir import ops, parse
from irc.testing import assert_same_values, check_pass, check_unchanged, run_pass
from tests.support.cases.case_builder import fed, op

WIDE = [0.0, -0.0, 1e-30, 1e-9, -1e-5, 0.3, -0.5, 0.5, 1, -1, 1.5, 2.5, -7.5, 40, 1e30, np.inf, -np.inf, np.nan]
UNARY = "neg reciprocal rsqrt expm1 log1p is_nan is_inf ceil round tan sinh cosh atanh asin acos asinh acosh abs sign"


def check_decomposes(case, rtol=0.0):
    name = case.name.partition("-")[0]
    after = run_pass(f"legalize(only={name})", case.text)
    assert name not in {node.op.name for node in after.walk()}
    assert_same_values(case.module(), after, inputs=case.inputs, rtol=rtol)


@pytest.mark.parametrize("name", UNARY.split())
def test_unary_keeps_tiny_huge_and_special_values(name):
    check_decomposes(op(name, fed(WIDE)), rtol=1e-6)


def test_atan2_in_every_quadrant_and_on_the_axes():
    sides = [0.0, -0.0, 2, -3, np.inf, -np.inf, np.nan]
    check_decomposes(op("atan2", fed(np.c_[sides]), fed(sides)), rtol=1e-6)


@pytest.mark.parametrize("name", ["floor_div", "mod", "rem", "not_equal"])
@pytest.mark.parametrize("divisor", [np.int8([3, 1, 127]), fed([3, -3, 127, -128, 1], "int8")])
def test_integer_division_over_the_whole_range(name, divisor):
    check_decomposes(op(name, fed(np.arange(-128, 128)[:, None], "int8"), divisor))


def test_float_mod_takes_the_sign_of_the_divisor():
    check_decomposes(op("mod", fed([[7.5], [-7.5], [4]]), fed([2, -2, 2.5])))


@pytest.mark.parametrize("name", ["not", "neg", "abs", "sign"])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_unary_on_every_integer(name, dtype):
    check_decomposes(op(name, fed(np.arange(256).astype(dtype), dtype)))


def test_only_logical_xor_is_an_inequality():
    text = "graph(%a: {0}[n], %b: {0}[n]) {{ %y = {1}(%a, %b)  return %y }}"
    check_pass("legalize(only=xor)", text.format("bool", "xor"), text.format("bool", "not_equal"))
    check_unchanged("legalize(only=xor)", text.format("int32", "xor"))


def test_only_complex_exp_splits_into_parts():
    text = "graph(%a: float32[n], %b: float32[n]) { %z = complex(%a, %b)  %y = exp(%z)  return %y }"
    after = run_pass("legalize(only=exp)", text)
    assert after.outputs["y"].producer(ops.Complex)
    assert_same_values(parse(text), after, rtol=1e-6)
    check_unchanged("legalize(only=exp)", op("exp", "float32[n]").text)
