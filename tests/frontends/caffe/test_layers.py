import numpy as np
import pytest

from irc.frontends.caffe import LOWERINGS
from irc.runtime import run
from tests.frontends.caffe.cases import CASES
from tests.frontends.caffe.nets import assert_close, load, run_opencv, write

# These build tables from their input's size.
NEEDS_STATIC_SIZES = ("Im2col", "SPP", "PriorBox", "DetectionOutput")


def test_every_lowering_has_a_case():
    assert set(LOWERINGS) == {case.kind for case in CASES}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.kind)
def test_layer_with_static_and_dynamic_sizes(case, tmp_path):
    weights = {"y0": case.weights}
    if case.formula:
        expected = case.formula(*case.feeds.values(), *case.weights)
        expected = expected if case.tops > 1 else [expected]
    else:
        expected = run_opencv(write(tmp_path, case.text, weights), case.feeds)[: case.tops]  # max pooling adds a mask
    static = case.kind in NEEDS_STATIC_SIZES or (case.kind == "Pooling" and case.tops == 2)
    dynamic = {
        name: [size if axis == 1 or (static and axis) else None for axis, size in enumerate(array.shape)]
        for name, array in case.feeds.items()
    }
    for shapes in ({}, dynamic):
        actual = run(load(tmp_path, case.text, weights, input_shapes=shapes), case.feeds)
        assert list(actual) == case.outputs
        for got, want in zip(actual.values(), expected, strict=True):
            assert_close(got, np.asarray(want, np.float32))
