import numpy as np
import pytest

import irc
from irc.cli.compile import summary
from irc.ir import OptionError, parse
from tests.support.runtimes.mnn import load

MODEL = """graph(%x: float32[2], %g as "gain,0": float32[2] = float32[2] [2, 3]) {
  %y = mul(%x, %g)  return %y }"""


@pytest.mark.parametrize(
    ("target", "file", "name"),
    [("tflite", "m.defaults.npz", "gain,0"), ("mnn", "m.defaults.npz", "gain,0"), ("mace", "m/defaults.npz", "gain_0")],
)
def test_defaults_are_saved_and_announced(tmp_path, target, file, name):
    for _ in range(2):  # compiling again replaces them
        report = irc.compile(parse(MODEL), target, tmp_path / "m")
    assert (report.to_json()["defaults_file"], report.must_feed) == (str(tmp_path / file), (name,))
    assert f"feed {name} from {tmp_path / file}" in dict(summary(report))["defaults"]
    with np.load(report.defaults_file) as saved:
        assert {key: array.tolist() for key, array in saved.items()} == {name: [2, 3]}


@pytest.mark.parametrize("target", ["numpy", "onnx", "graphdef", "ir"])
def test_a_target_that_holds_defaults_writes_nothing_more(tmp_path, target):
    report = irc.compile(parse(MODEL), target, tmp_path / "m")
    assert (report.defaults_file, report.must_feed) == (None, ())
    assert not list(tmp_path.rglob("*.npz"))


def test_a_default_is_saved_as_the_file_takes_it(tmp_path):
    text = "graph(%x: float32[3], %i: int64[1] = int64[1] 2) { %y = gather(%x, %i)  return %y }"
    report = irc.compile(parse(text), "mnn", tmp_path / "m.mnn")
    assert ("input", "i: int32[1]  (was int64)") in summary(report)
    with np.load(report.defaults_file) as saved:
        assert saved["i"].dtype == np.int32
        assert load(report)({"x": np.float32([5, 6, 7]), **saved}) == [7]


def test_defaults_that_the_user_saved_are_kept(tmp_path):
    file = irc.compile(parse(MODEL), "mnn", tmp_path / "m.mnn").defaults_file
    np.savez(file, mine=[1])
    before = file.read_bytes()
    with pytest.raises(OptionError, match="which irc did not write"):
        irc.compile(parse(MODEL), "mnn", tmp_path / "m.mnn")
    assert file.read_bytes() == before
