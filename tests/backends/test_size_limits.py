import numpy as np
import onnx
import pytest
from onnx import helper

import irc
from irc.inspection.findings import examine
from irc.ir import UnsupportedError

LIMITED = ["graphdef", "tflite", "mnn", "mace"]


def sparse_model(folder, side):
    """One matrix of `side` by `side` floats, in a file that takes no room."""
    matrix = onnx.TensorProto(name="w", data_type=onnx.TensorProto.FLOAT, dims=[side, side], data_location=1)
    matrix.external_data.add(key="location", value="w.data")
    with (folder / "w.data").open("wb") as file:
        file.write(np.float32([1, 2, 3]).tobytes())
        file.truncate(4 * side * side)
    x, y = ([helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, side])] for name in "xy")
    graph = helper.make_graph([helper.make_node("MatMul", ["x", "w"], ["y"])], "g", x, y, [matrix])
    onnx.save(helper.make_model(graph), folder / "m.onnx")
    return folder / "m.onnx"


def test_inspect_and_compile_agree_on_a_model_over_2_gib(tmp_path):
    model = sparse_model(tmp_path, 24000)
    found = examine(model, {}, [*LIMITED, "onnx"]).targets
    assert found["onnx"] == []
    for target in LIMITED:
        assert "file over 2 GiB" in [gap.op for gap in found[target]]
        with pytest.raises(UnsupportedError, match=r"over 2 GiB.*take 2\.15 GiB"):
            irc.compile(model, target, tmp_path / "out")


def test_a_model_just_under_2_gib_is_ready(tmp_path):
    assert not any(examine(sparse_model(tmp_path, 23000), {}, LIMITED).targets.values())
