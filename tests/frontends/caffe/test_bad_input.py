import contextlib
import random
import re

import pytest

from irc.frontends import LoadOptions
from irc.frontends.registry import load_model
from irc.ir import Error, ModelError, OptionError, UnsupportedError
from tests.support.caffe.cases import CASES
from tests.support.caffe.nets import caffemodel, inputs, layer, load, noise, write

INPUT = inputs(x=[1, 2, 4, 4])
CONV = layer("Convolution", "x", "y", "convolution_param { num_output: 3 kernel_h: 1 kernel_w: 3 }")
W, B = noise(3, 2, 1, 3), noise(3)


def test_all_gaps_come_in_one_error_even_without_weights(tmp_path):
    text = INPUT + CONV + layer("LSTM", "y", "a") + layer("Python", "a", "b") + layer("Python", "b", "c")
    text += layer("Pooling", "c", "d", "pooling_param { kernel_size: 2 torch_pooling: true engine: CUDNN }")
    with pytest.raises(UnsupportedError) as caught:
        load(tmp_path, text)
    assert [gap.source for gap in caught.value.gaps] == ["a", "b", "c", "d"]
    assert "pooling_param.torch_pooling" in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (layer("ReLU", "x", "y", "quantization_param { bits: 8 }"), "quantization_param.bits"),
        (layer("Dropout", "x", "y", "phase: TRAIN"), "keeps it random"),
        (layer("Upsample", "x", "y"), "default scale"),
        (layer("Pooling", "x", "y", "pooling_param { pool: AVE kernel_size: 1 stride: 2 }"), "average nothing"),
    ],
)
def test_refusals(text, message, tmp_path):
    with pytest.raises(UnsupportedError, match=message):
        load(tmp_path, INPUT + text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('name: "empty"', "no layers"),
        (INPUT + layer("ReLU", "xx", "y"), "reads blob 'xx'.*did you mean 'x'"),
        (INPUT + layer("ReLU", "z", "y") + layer("ReLU", "y", "z"), "no layer before it writes"),
        (INPUT + layer("ReLU", "x", "y") + layer("TanH", "x", "y", name="again"), "both write blob 'y'"),
        (INPUT + layer("ReLU", "x x", "y"), "cannot take 2 bottoms"),
        (INPUT + layer("ReLU", "x", "y z"), "gives 1 tops, not 2"),
        (INPUT + inputs(z=[1, 2, 5, 5]) + layer("Eltwise", "x z", "y"), r"'y' \(Eltwise\)"),
        (INPUT + layer("Pooling", "x", "y", "pooling_param { kernel_size: 5 }"), "too small"),
        (INPUT + layer("Tile", "x", "y", "tile_param { tiles: 2000000000 }"), "exceeds Caffe's limit"),
        (inputs(x=[100000, 100000]) + layer("ReLU", "x", "y"), "exceeds Caffe's limits"),
        ('input: "x" input_dim: 1' + layer("ReLU", "x", "y"), "four `input_dim`"),
        (INPUT + 'layers { layer { name: "old" type: "relu" } bottom: "x" top: "y" }', "upgrade_net_proto_text"),
        (INPUT + CONV + CONV.replace('top: "y"', 'top: "z"'), "two layers with weights are called 'y'"),
    ],
)
def test_a_net_that_contradicts_itself(text, message, tmp_path):
    with pytest.raises(ModelError, match=message):
        load(tmp_path, text, {"y": [W, B]})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no weights"),
        (caffemodel({"yy": [W, B]}), "no weights for layer 'y'; did you mean 'yy'"),
        (caffemodel({"y": [W]}), "needs 2 blobs of weights, but 1 are stored"),
        (caffemodel({"y": [W.reshape(3, 2, 3, 1), B]}), r"shape \[3, 2, 1, 3\].*have shape \[3, 2, 3, 1\]"),
        (caffemodel({"y": [W, B]})[:-5], "cut short"),
        (b"<!DOCTYPE html><html></html>", "is no caffemodel"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\x89HDF\r\n\x1a\n", "HDF5 snapshot"),
    ],
    ids=range(8),
)
def test_bad_weights(content, message, tmp_path):
    (tmp_path / "net.caffemodel").write_bytes(content)
    with pytest.raises(ModelError, match=message):
        load(tmp_path, INPUT + CONV)


def test_the_other_file_is_missing_or_ambiguous(tmp_path):
    for name in ("a", "b"):
        (tmp_path / f"{name}.caffemodel").write_bytes(caffemodel({"y": [W, B]}))
    with pytest.raises(OptionError, match="name the prototxt"):
        load_model(tmp_path / "a.caffemodel", LoadOptions())
    with pytest.raises(OptionError, match=r"a\.caffemodel, b\.caffemodel.*--weights"):
        load(tmp_path, INPUT + CONV)
    with pytest.raises(ModelError, match="cannot read"):
        load_model(tmp_path / "net.prototxt", LoadOptions(weights=tmp_path / "c.caffemodel"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--input-shape data="),
        ({"outputs": ["sun"]}, "did you mean 'sum'"),
        ({"inputs": ["x"]}, "also depend on 'data'"),
        ({"input_shapes": {"data": [1, 2, 4, 4], "sum": [1]}}, "'sum' is no input"),
    ],
)
def test_options_that_do_not_fit(options, message, tmp_path):
    with pytest.raises(OptionError, match=message):
        load(tmp_path, INPUT + layer("Data", "", "data") + layer("Eltwise", "x data", "sum"), **options)


def mutated_text(text, rng):
    tokens = re.findall(r'"[^"]*"|\S+', text)
    numbers = [index for index, token in enumerate(tokens) if re.fullmatch(r"-?[\d.]+", token)]
    index = rng.randrange(len(tokens))
    if numbers and rng.random() < 0.7:
        tokens[rng.choice(numbers)] = rng.choice(["0", "-1", "1", "5", "-7", "4000000000", "2000000000", "nan", "inf"])
    elif rng.random() < 0.5:
        del tokens[index : index + rng.choice([1, 2, 2, 4])]
    else:
        tokens[index:index] = tokens[index : index + 2]
    return " ".join(tokens)


@pytest.mark.filterwarnings("error")
def test_mutated_files_load_or_get_a_message(tmp_path):
    rng, loaded = random.Random(0), 0
    for case in CASES * 5:
        damage_weights = case.weights and rng.random() < 0.3
        path = write(tmp_path, case.text if damage_weights else mutated_text(case.text, rng))
        content = bytearray(caffemodel({"y0": case.weights}))
        if damage_weights:
            content[rng.randrange(len(content))] = rng.randrange(256)
        path.with_suffix(".caffemodel").write_bytes(content)
        with contextlib.suppress(Error):
            load_model(path, LoadOptions())
            loaded += 1
    assert 0 < loaded < len(CASES) * 5
