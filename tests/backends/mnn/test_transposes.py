import numpy as np
import pytest

import irc
from irc.ir import Builder, DType, Module, TensorType, ops
from tests.support.runtimes.mnn import load, operators

POOL = ops.MaxPool(window=(1, 1), strides=(1, 1), layout="channels_first")


def compiled(shape, perm, is_packed_first, folder):
    b = Builder(Module())
    x = b.emit(ops.Relu(), b.module.add_input("x", TensorType(DType.FLOAT32, shape)))
    y = b.transpose(b.emit(POOL, x), perm) if is_packed_first else b.emit(POOL, b.transpose(x, perm))
    b.module.add_output("y", y)
    return irc.compile(b.module, "mnn", folder / "model.mnn", level=0)


@pytest.mark.parametrize(
    ("shape", "perm", "is_packed_first"),
    [
        ((2, 4, 6, 4), (0, 3, 1, 2), True),
        ((1, 3, 5, 3), (3, 1, 2, 0), True),
        ((3, 3, 3, 3), (2, 3, 1, 0), True),
        ((1, 4, 4, 4), (0, 2, 3, 1), False),
    ],
)
def test_sizes_that_coincide_do_not_mislead_the_runtime(shape, perm, is_packed_first, tmp_path):
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    (y,) = load(compiled(shape, perm, is_packed_first, tmp_path))({"x": x})
    np.testing.assert_array_equal(y, x.transpose(perm))


def test_the_usual_change_of_layout_stays_one_copy(tmp_path):
    assert operators(compiled((1, 4, 4, 4), (0, 2, 3, 1), True, tmp_path).out)[-2:] == ["ConvertTensor", "Permute"]
