"""Elementwise ops as C expressions. Their helpers are in scalar.h."""

from __future__ import annotations

from collections.abc import Sequence

from irc.backends.c.syntax import number, storage_type
from irc.ir import DType, Op, ops
from irc.runtime.reference.cast import SMALL_FLOATS, SMALL_INTEGERS

# In these, $ stands for the suffix of the float functions, and a name for an attribute.
_ON_FLOATS: dict[type[Op], str] = {
    **{
        op: op.name + "$({0})"
        for op in (
            *(ops.Sqrt, ops.Exp, ops.Expm1, ops.Log, ops.Log1p, ops.Erf, ops.Erfc, ops.Floor, ops.Ceil, ops.Sign),
            *(ops.Sin, ops.Cos, ops.Tan, ops.Asin, ops.Acos, ops.Atan),
            *(ops.Sinh, ops.Cosh, ops.Tanh, ops.Asinh, ops.Acosh, ops.Atanh),
            *(ops.Sigmoid, ops.Silu, ops.HardSwish, ops.Softplus, ops.Gelu),
        )
    },
    ops.Add: "({0} + {1})",
    ops.Sub: "({0} - {1})",
    ops.Mul: "({0} * {1})",
    ops.Div: "({0} / {1})",
    ops.Mod: "modulo$({0}, {1})",
    ops.Rem: "fmod$({0}, {1})",
    ops.Pow: "pow$({0}, {1})",
    ops.Atan2: "atan2$({0}, {1})",
    ops.Min: "lesser$({0}, {1})",
    ops.Max: "greater$({0}, {1})",
    ops.Neg: "(- {0})",
    ops.Abs: "fabs$({0})",
    ops.Reciprocal: "(1 / {0})",
    ops.Rsqrt: "(1 / sqrt$({0}))",
    ops.Round: "rint$({0})",
    ops.Relu: "greater$({0}, 0)",
    ops.Clip: "clip$({0}, {low}, {high})",
    ops.LeakyRelu: "leaky$({0}, {alpha})",
    ops.PRelu: "leaky$({0}, {1})",
    ops.Elu: "elu$({0}, {alpha})",
    ops.HardSigmoid: "clip$({alpha} * {0} + {beta}, 0, 1)",
    ops.IsNan: "(isnan({0}) != 0)",
    ops.IsInf: "(isinf({0}) != 0)",
}
_ON_ALL_INTEGERS: dict[type[Op], str] = {
    ops.Add: "wrapping_add({0}, {1})",
    ops.Sub: "wrapping_sub({0}, {1})",
    ops.Mul: "wrapping_mul({0}, {1})",
    ops.Neg: "wrapping_sub(0, {0})",
    ops.Not: "wrapping_sub(-1, {0})",
    ops.ShiftLeft: "shift_left({0}, {1})",
}
_ON_SIGNED = _ON_ALL_INTEGERS | {
    ops.FloorDiv: "floor_div({0}, {1})",
    ops.TruncDiv: "trunc_div({0}, {1})",
    ops.Mod: "floor_mod({0}, {1})",
    ops.Rem: "trunc_mod({0}, {1})",
    ops.Pow: "pow_int({0}, {1})",
    ops.Min: "min_int({0}, {1})",
    ops.Max: "max_int({0}, {1})",
    ops.Relu: "max_int({0}, 0)",
    ops.Abs: "abs_int({0})",
    ops.Sign: "sign_int({0})",
    ops.ShiftRight: "shift_right_int({0}, {1})",
}
_ON_UNSIGNED = _ON_ALL_INTEGERS | {
    ops.FloorDiv: "div_uint({0}, {1})",
    ops.TruncDiv: "div_uint({0}, {1})",
    ops.Mod: "mod_uint({0}, {1})",
    ops.Rem: "mod_uint({0}, {1})",
    ops.Relu: "{0}",
    ops.Abs: "{0}",
    ops.Pow: "pow_uint({0}, {1})",
    ops.Min: "min_uint({0}, {1})",
    ops.Max: "max_uint({0}, {1})",
    ops.Sign: "min_uint({0}, 1)",
    ops.ShiftRight: "shift_right_uint({0}, {1})",
}
_ON_BOOLS: dict[type[Op], str] = {ops.Not: "(!{0})", ops.And: "({0} && {1})", ops.Or: "({0} || {1})"}
_ON_ANY: dict[type[Op], str] = {
    ops.Equal: "({0} == {1})",
    ops.NotEqual: "({0} != {1})",
    ops.Less: "({0} < {1})",
    ops.LessEqual: "({0} <= {1})",
    ops.Greater: "({0} > {1})",
    ops.GreaterEqual: "({0} >= {1})",
    ops.And: "({0} & {1})",
    ops.Or: "({0} | {1})",
    ops.Xor: "({0} ^ {1})",
    ops.Where: "({0} ? {1} : {2})",
}
_BY_KIND = {"f": _ON_FLOATS, "i": _ON_SIGNED, "u": _ON_UNSIGNED, "b": _ON_BOOLS}
_FLOAT_NAMES = {DType.FLOAT16: "half", DType.FLOAT32: "float", DType.FLOAT64: "double"}

SCALAR_OPS = tuple({**_ON_FLOATS, **_ON_SIGNED, **_ON_ANY, ops.Cast: "", ops.BitCast: ""})


def expression(op: Op, operands: Sequence[str], source: DType, result: DType) -> str:
    """The op on operands of the dtype `source`. What is given and returned needs no further brackets."""
    if isinstance(op, ops.Cast):
        return convert(operands[0], source, result)
    if isinstance(op, ops.BitCast):
        bits = f"{_FLOAT_NAMES[source]}_bits({operands[0]})" if source.is_float else operands[0]
        return f"{_FLOAT_NAMES[result]}_from_bits({bits})" if result.is_float else convert(bits, DType.UINT64, result)
    template = _BY_KIND[source.numpy.kind].get(type(op)) or _ON_ANY[type(op)]
    if isinstance(op, ops.Gelu) and op.approximate:
        template = "gelu_tanh$({0})"
    attributes = {name: number(value, source) for name, value in op.attributes().items()}
    text = template.replace("$", "" if source == DType.FLOAT64 else "f").format(*operands, **attributes)
    if result == DType.FLOAT16 and not isinstance(op, ops.Where):
        return f"round_to_half({text})"
    is_plain = not result.is_integer or (result == DType.INT64 and not isinstance(op, ops.ShiftLeft))
    return text if is_plain else f"({storage_type(result)}){text}"


def convert(x: str, source: DType, result: DType) -> str:
    if result == DType.BOOL:
        return x if source == DType.BOOL else f"({x} != 0)"
    if result == DType.FLOAT16:
        return f"round_to_half({x})"
    if result == DType.BFLOAT16:
        return f"round_to_format((float){x}, 7, -126, {result.limits[1]!r}, INFINITY)"
    if result in SMALL_FLOATS:
        return _to_small_float(x, result)
    if result in SMALL_INTEGERS:
        low, count = SMALL_INTEGERS[result]
        whole = f"within_or_zero({x}, {low}, {count})" if source.is_float else x
        return f"({storage_type(result)})((wrapping_sub({whole}, {low}) & {count - 1}) + {low})"
    if result.is_integer and source.is_float:
        wide = "uint64" if result == DType.UINT64 else "int64" if result in (DType.INT64, DType.UINT32) else "int32"
        x = f"to_{wide}({x})"
    return f"({storage_type(result)}){x}"


def _to_small_float(x: str, dtype: DType) -> str:
    fraction_bits, lowest_exponent, highest, beyond = SMALL_FLOATS[dtype]
    text = f"round_to_format({x}, {fraction_bits}, {lowest_exponent}, {highest!r}, {number(beyond, DType.FLOAT32)})"
    if dtype.endswith("uz"):  # no negative zero
        return f"({text} + 0.0f)"
    finish = {DType.FLOAT8E8M0: "positive_or_nan", DType.FLOAT4E2M1: "nan_to_zero"}.get(dtype)
    return f"{finish}({text})" if finish else text
