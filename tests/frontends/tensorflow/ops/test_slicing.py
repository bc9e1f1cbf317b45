import itertools
from itertools import product

import numpy as np
import pytest

from irc.ir import ModelError
from tests.support.tensorflow.harness import (
    INTEGERS,
    Const,
    Fixed,
    case,
    check,
    data,
    each,
    fed,
    load,
    run_irc,
)

X = data(4, 5, 6)
SUBSCRIPTS = [
    np.s_[1:3,],
    np.s_[:, ::2, 1:],
    np.s_[::-1, -2::-2, 4:0:-3],
    np.s_[-99:99, 99:-99:-1],
    np.s_[3:1,],
    np.s_[1, -1],
    np.s_[-1, 2, -6],
    np.s_[..., 2],
    np.s_[0, ..., None, 1:4],
    np.s_[None, 1, None, :, None],
    np.s_[:, :, ..., 0, None],
    np.s_[None, ..., None],
    np.s_[1 : 2**31 - 1, -1 : -(2**31) : -1],
]


def strided(subscript, wrap=Const):
    """The operands and masks that spell a Python subscript."""
    ranges = [item if isinstance(item, slice) else slice(0, 0) for item in subscript]
    ranges = [slice(i, i + 1) if isinstance(i, int) else span for i, span in zip(subscript, ranges, strict=True)]
    marks = {
        "begin_mask": [span.start is None for span in ranges],
        "end_mask": [span.stop is None for span in ranges],
        "ellipsis_mask": [item is ... for item in subscript],
        "new_axis_mask": [item is None for item in subscript],
        "shrink_axis_mask": [isinstance(item, int) for item in subscript],
    }
    begin, end = fed([span.start or 0 for span in ranges]), fed([span.stop or 0 for span in ranges])
    masks = {name: sum(flag << bit for bit, flag in enumerate(flags)) for name, flags in marks.items()}
    return (wrap(begin), wrap(end), [span.step or 1 for span in ranges]), masks


CASES = [
    *(
        case("StridedSlice", X, *bounds, **masks)
        for bounds, masks in itertools.starmap(strided, product(SUBSCRIPTS, (Const, Fixed)))
    ),
    *(case("StridedSlice", fed([7, 8, 9]), [at], [at + 1], [1], shrink_axis_mask=1) for at in (0, -1)),
    case("StridedSlice", X, [1, 2], [2, 3], [1, 1], new_axis_mask=1, shrink_axis_mask=3),
    case("StridedSlice", X, [2], [3], [1], begin_mask=1, end_mask=1, shrink_axis_mask=1),
    *(
        case("TensorStridedSliceUpdate", X, *strided(subscript)[0], X[subscript] + 9, **strided(subscript)[1])
        for subscript in SUBSCRIPTS[:3] + SUBSCRIPTS[7:9]
    ),
    *(
        case("Slice", X, first(fed([1, 0, 2], dtype)), second(fed([2, -1, 3], dtype)))
        for first, second, dtype in product((Const, Fixed), (Const, Fixed), INTEGERS)
    ),
    case("Slice", X, [4, 0, 0], [0, 5, -1]),
    *(case("ReverseV2", X, axes) for axes in ([0], [-1, 1], Const(fed([])))),
    case("Reverse", X, [True, False, True]),
    case("ReverseSequence", X, fed([5, 0, 3, 1]), seq_dim=1),
    case("ReverseSequence", X, fed([4, 0, 3, 1, 2, 2], "int64"), seq_dim=0, batch_dim=2),
    case("Roll", X, 2, -1),
    case("Roll", X, Fixed(fed([-1, 13, 1])), [0, 1, 0]),
]


@each(CASES)
def test_matches_tensorflow(case):
    check(case)


def test_a_slice_at_a_fed_offset_keeps_its_size():
    graph, _, outputs = case("Slice", X, Fixed(fed([1, 0, 2])), [2, 1, 3]).graph(dynamic=True)
    assert load(graph, outputs).body.results[0].shape == (2, 1, 3)


def test_an_index_out_of_range_names_the_node():
    with pytest.raises(ModelError, match="'op'"):
        run_irc(*case("StridedSlice", X, [4], [5], [1], shrink_axis_mask=1).graph())
