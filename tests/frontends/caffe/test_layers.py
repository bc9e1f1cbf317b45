import numpy as np
import pytest

from irc.frontends.caffe import LOWERINGS
from irc.ir import ExecutionError, ModelError
from irc.runtime import run
from tests.support.caffe import formulas
from tests.support.caffe.cases import CASES
from tests.support.caffe.nets import assert_close, inputs, layer, load, noise, run_opencv, write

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


def test_a_window_larger_than_its_input_needs_rounding_up(tmp_path):
    def net(fields):
        return inputs(x=[1, 2, 2, 5]) + layer("Pooling", "x", "y", f"pooling_param {{ {fields} }}")

    window, feeds, dynamic = "pool: AVE kernel_size: 3 stride: 2", {"x": noise(1, 2, 2, 5)}, {"x": [1, 2, "h", "w"]}
    expected = formulas.pool(feeds["x"], formulas.average, (3, 3), (2, 2))  # OpenCV cannot run it
    for shapes in ({}, dynamic):
        assert_close(run(load(tmp_path, net(window), input_shapes=shapes), feeds)["y"], expected)
    with pytest.raises(ModelError, match="does not fit"):
        load(tmp_path, net(f"{window} round_mode: FLOOR"))
    with pytest.raises(ExecutionError, match="too small"):
        run(load(tmp_path, net(f"{window} round_mode: FLOOR"), input_shapes=dynamic), feeds)
