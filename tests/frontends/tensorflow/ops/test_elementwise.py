from itertools import product

import numpy as np
import pytest
import tensorflow as tf

from irc.ir import UnsupportedError
from tests.support.tensorflow.harness import (
    FLOATS,
    INTEGERS,
    REALS,
    case,
    check,
    data,
    each,
    fed,
    run_irc,
)

EDGES = [0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 1.0, -1.0, 7.0, np.inf, -np.inf, np.nan]
ANYWHERE = "Abs Asinh Atan Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor Neg Relu Round Sigmoid Sign Sin Sinh"
DOMAINS = {
    (-3, 3): f"{ANYWHERE} Softplus Square Tanh",
    (-0.9, 0.9): "Acos Asin Atanh Log1p Tan",
    (1.1, 9): "Acosh Inv Log Reciprocal Rsqrt Sqrt",
}
ARITHMETIC = "Add AddV2 Sub Mul Maximum Minimum SquaredDifference"
COMPARISONS = "Equal NotEqual Greater GreaterEqual Less LessEqual"
DIVISIONS = "Div FloorDiv FloorMod Mod TruncateDiv TruncateMod"
NUMERATORS, DIVISORS = [[7], [-7], [6], [-6], [0]], [2, -2, 3, -3]
CAST_TYPES = ("bool", "uint8", "int32", "int64", "float16", "float32", "float64")

CASES = [
    *(
        case(op, data(2, 5, dtype=dtype, low=low, high=high))
        for (low, high), names in DOMAINS.items()
        for op, dtype in product(names.split(), FLOATS)
    ),
    *(
        case(op, fed(EDGES, "float32"))
        for op in [
            "IsFinite",
            "IsInf",
            "IsNan",
            "Round",
            "Rint",
            "Sign",
            "Sigmoid",
            "Softplus",
            "Tanh",
            "Erf",
            "Erfc",
            "Elu",
            "Log",
            "Sqrt",
            "Rsqrt",
        ]
    ),
    *(
        case(op, data(7, dtype=t))
        for op, t in product(["Abs", "Invert", "Neg", "Relu", "Round", "Sign", "Square"], INTEGERS)
    ),
    *(
        case(op, data(2, 3, dtype=dtype))
        for op, dtype in product(
            ["Conj", "Exp", "Log", "Neg", "Reciprocal", "Sqrt", "Square"], ("complex64", "complex128")
        )
    ),
    *(
        case(op, data(2, 3, dtype=dtype), Tout=part)
        for op in ("Angle", "ComplexAbs", "Imag", "Real")
        for dtype, part in (("complex64", tf.float32), ("complex128", tf.float64))
    ),
    case("Complex", data(2, 3), data(3)),
    case("Complex", data(3, dtype="float64"), data(2, 1, dtype="float64"), Tout=tf.complex128),
    *(
        case(op, data(2, 1, 4, dtype=dtype), data(3, 4, dtype=dtype))
        for op, dtype in product(f"{ARITHMETIC} {COMPARISONS}".split(), REALS)
    ),
    *(
        case(op, data(2, 3, dtype="complex64"), data(3, dtype="complex64"))
        for op in ["AddV2", "Mul", "RealDiv", "SquaredDifference"]
    ),
    *(case(op, fed(EDGES, "float32")[:, None], fed(EDGES, "float32")) for op in COMPARISONS.split()),
    *(
        case(op, fed(NUMERATORS, dtype), fed(DIVISORS, dtype))
        for op, dtype in product(DIVISIONS.split(), ("float32", "float64", *INTEGERS))
    ),
    *(
        case(op, data(2, 3, dtype=dtype, low=0.5), data(3, dtype=dtype))
        for op, dtype in product(("Atan2", "Pow", "RealDiv"), FLOATS)
    ),
    *(case("Pow", data(4, 1, dtype=dtype), fed([0, 1, 3], dtype)) for dtype in INTEGERS),
    *(
        case(op, fed([[0], [2], [-1]], dtype), fed([0, -1, 3, np.inf], dtype))
        for op, dtype in product(["DivNoNan", "MulNoNan", "Xdivy", "Xlogy", "Xlog1py"], ("float32", "float64"))
    ),
    *(
        case(op, data(3, 4, dtype=dtype, high=99), data(4, dtype=dtype, high=99))
        for op, dtype in product(("BitwiseAnd", "BitwiseOr", "BitwiseXor"), ("uint8", *INTEGERS))
    ),
    *(
        case(op, fed([[5], [-77]]).astype(dtype), fed([-1, 0, 3, 7, 70]).astype(dtype))
        for op, dtype in product(("LeftShift", "RightShift"), ("int8", "uint8", *INTEGERS))
    ),
    *(case(op, data(3, 4, dtype=bool), data(4, dtype=bool)) for op in ("LogicalAnd", "LogicalOr", "Equal")),
    case("LogicalNot", data(5, dtype=bool)),
    *(case("AddN", tuple(data(2, 3, dtype=t, seed=n) for n in range(count))) for t, count in product(REALS, (1, 3))),
    case("AccumulateNV2", (data(3), data(3, seed=1)), shape=[3]),
    case("ApproximateEqual", fed([1, 1, 1], "float32"), fed([1, 1.000001, 1.001], "float32")),
    case("ApproximateEqual", fed([1, 1, 1], "float32"), fed([1.25, 1.5, 2], "float32"), tolerance=0.5),
    *(case("ClipByValue", data(9, dtype=dtype), fed(-1, dtype), fed(2, dtype)) for dtype in REALS),
    case("ClipByValue", data(9), data(9, seed=1, high=0), data(9, seed=2, low=0)),
    *(case("Select", data(*shape, dtype=bool), data(3, 3), data(3, 3, seed=1)) for shape in ((), (3,), (3, 3))),
    *(case("SelectV2", data(3, dtype=bool), data(3, 3, dtype=t), data(3, 1, dtype=t)) for t in (*REALS, "bool")),
    *(
        case("Cast", data(9, dtype=source, low=0 if target == "uint8" else -9, high=9), DstT=tf.as_dtype(target))
        for source, target in product(CAST_TYPES, CAST_TYPES)
    ),
    case("Bitcast", data(9), type=tf.int32),
    case("Cast", data(9), DstT=tf.bfloat16),
    case("Cast", data(9), DstT=tf.complex64),
    case("Cast", data(9, dtype="complex64"), DstT=tf.float32),
    case("Cast", data(9), DstT=tf.int32, Truncate=True),
]


@each(CASES)
def test_matches_tensorflow(case):
    check(case)


def test_a_truncating_cast_is_refused():
    with pytest.raises(UnsupportedError, match="truncating"):
        run_irc(*case("Cast", data(3), DstT=tf.bfloat16, Truncate=True).graph())
