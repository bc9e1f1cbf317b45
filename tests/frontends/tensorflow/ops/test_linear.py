from itertools import product

import pytest
import tensorflow as tf

from irc.ir import UnsupportedError
from tests.support.tensorflow.harness import (
    BOTH,
    REALS,
    Const,
    case,
    check,
    data,
    each,
    fed,
    run_irc,
)

EINSUMS = {
    "ij,jk->ik": ((2, 3), (3, 4)),
    "abc,cde->abde": ((2, 3, 4), (4, 2, 2)),
    "aecd,abcd->acbe": ((2, 3, 2, 4), (2, 5, 2, 4)),
    "...ij,...jk->...ik": ((2, 1, 2, 3), (4, 3, 2)),
    "a...b,b->...a": ((2, 3, 4, 5), (5,)),
    "...i,i->...": ((3,), (3,)),
    "ii->i": ((3, 3),),
    "ij->": ((2, 3),),
}

CASES = [
    *(case("MatMul", data(2, 3, dtype=dtype), data(3, 4, dtype=dtype)) for dtype in (*REALS, "complex64")),
    *(case("MatMul", data(3, 3), data(3, 3, seed=1), transpose_a=a, transpose_b=b) for a, b in product(BOTH, BOTH)),
    *(
        case(op, data(2, 3, 3, dtype=dtype), data(2, 3, 3, dtype=dtype, seed=1), adj_x=x, adj_y=y)
        for (op, dtype), x, y in product((("BatchMatMul", "float32"), ("BatchMatMulV2", "complex64")), BOTH, BOTH)
    ),
    *(case("BatchMatMulV2", data(2, 1, 2, 3, dtype=dtype), data(4, 3, 2, dtype=dtype)) for dtype in REALS),
    case("SparseMatMul", data(2, 3), data(4, 3), transpose_b=True, b_is_sparse=True),
    case("BatchMatMulV3", data(2, 2, 3), data(3, 4), Tout=tf.float32),
    case("BatchMatMulV3", data(2, 3, dtype="int8", high=99), data(3, 4, dtype="int8", high=99), Tout=tf.int32),
    *(
        case("Einsum", tuple(data(*shape, dtype=dtype) for shape in shapes), equation=equation)
        for (equation, shapes), dtype in product(EINSUMS.items(), ("float32", "int32"))
    ),
    *(case("MatrixBandPart", data(2, 4, 5), *band) for band in ((-1, 0), (0, -1), (1, 2), (fed(1), fed(-1)))),
    case("MatrixBandPart", data(4, 4, dtype=bool), Const(fed(-1, "int64")), Const(fed(0, "int64"))),
    *(case("MatrixDiag", data(2, 3, dtype=dtype)) for dtype in ("float32", "int32")),
    *(
        case(op, data(2, 3), 0, *size, 7.0)
        for op, size in product(("MatrixDiagV2", "MatrixDiagV3"), ((-1, -1), (3, 5), (4, -1)))
    ),
    *(case("MatrixDiagPart", data(2, *size)) for size in ((3, 4), (4, 3))),
    *(case(op, data(2, 3, 4), 0, 0.0) for op in ("MatrixDiagPartV2", "MatrixDiagPartV3")),
    *(case("MatrixSetDiag", data(2, *size), data(2, 3)) for size in ((3, 4), (4, 3))),
    *(case(op, data(3, 3), data(3), 0) for op in ("MatrixSetDiagV2", "MatrixSetDiagV3")),
    *(case("MatrixDeterminant", data(2, 3, 3, dtype=dtype)) for dtype in ("float32", "float64")),
]


@each(CASES)
def test_matches_tensorflow(case):
    check(case)


def test_other_diagonals_are_refused():
    with pytest.raises(UnsupportedError, match="other than the main one"):
        run_irc(*case("MatrixDiagV3", data(3), 1, -1, -1, 0.0).graph())
