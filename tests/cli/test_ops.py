import json

from irc.frontends.caffe import LOWERINGS


def test_the_table_comes_from_the_registries(irc_command, monkeypatch):
    monkeypatch.setitem(LOWERINGS, "MyLayer", None)
    table = json.loads(irc_command("ops", "--frontend", "caffe,onnx", "--target", "numpy, tflite", "--json").stdout)
    assert {"Convolution", "MyLayer"} <= set(table["frontends"]["caffe"])
    assert {"Conv", "HardSwish"} <= set(table["frontends"]["onnx"])
    assert table["targets"]["numpy"]["while"] == table["targets"]["tflite"]["conv"] == "yes"
    assert table["targets"]["tflite"]["lstm"] == "decomposed"


def test_the_table_as_text(irc_command):
    text = irc_command("ops", "--frontend", "tensorflow", "--target", "onnx").stdout
    assert " Conv2D " in text
    assert ["conv", "yes"] in [line.split() for line in text.splitlines()]
    assert "did you mean 'caffe'" in irc_command("ops", "--frontend", "cafe", status=1).stderr
