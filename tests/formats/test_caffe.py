import numpy as np
import pytest

from irc.formats.caffe import decode_blob, read_caffemodel, read_prototxt
from irc.ir import ModelError

CLEAN = b'layer { name: "a" type: "Scale" scale_param { bias_term: true } eltwise_param { coeff: 1 coeff: 0.5 } }'


def read(tmp_path, content):
    (tmp_path / "net").write_bytes(content)
    return read_prototxt(tmp_path / "net")


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + CLEAN.replace(b" }", b"\r\n}"),
        b"# caf\xe9 {\n" + CLEAN + b" # the end",
        CLEAN.replace(b'"', b"'").replace(b"true", b"True"),
        CLEAN.replace(b" {", b": <").replace(b"}", b">"),
        CLEAN.replace(b"1 coeff: 0.5", b"[1.f, 5e-1],").replace(b"true", b"1;"),
        CLEAN.replace(b"bias_term", b'filler { type: "msra" std: -.1 } bias_term'),
    ],
)
def test_spellings_of_one_net(content, tmp_path):
    net, unknown = read(tmp_path, content)
    (layer,) = net.layer
    assert (layer.name, layer.type, layer.scale_param.bias_term) == ("a", "Scale", True)
    assert (layer.eltwise_param.coeff, unknown) == ([1, 0.5], [{}])


def test_unknown_fields_stay_with_their_layer(tmp_path):
    _, unknown = read(tmp_path, b'layer {} layer { relu_param { cap: -6.5 } own { tag: "x" tag: "y" in { n: [A] } } }')
    assert unknown == [{}, {"relu_param.cap": ["-6.5"], "own.tag": ["x", "y"], "own.in.n": ["A"]}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN[:-1], "ends before a closing '}'"),
        (b"layer {\n pooling_param { pool: AVG } }", "line 2,.*did you mean 'AVE'"),
        (b"layer { pooling_param { pad: -1 } }", "out of range for 'pad'"),
        (b'layer { name: "a" name: "b" }', "given twice"),
        (b"layer { own: [1, ", "Expected a value"),
        (b"layer {" + b"own {" * 5000, "nest at most"),
        (b"base_lr: 0.1", "unknown fields of the net: 'base_lr'"),
    ],
    ids=range(7),
)
def test_malformed_prototxt(content, message, tmp_path):
    with pytest.raises(ModelError, match=message):
        read(tmp_path, content)


def field(tag, *parts):
    return tag + bytes([sum(map(len, parts))]) + b"".join(parts)


FLOATS, SHAPE = np.float32([1, 2]).tobytes(), field(b"\x3a", field(b"\x0a", b"\x02"))
BLOB = SHAPE + field(b"\x2a", FLOATS)


@pytest.mark.parametrize(
    ("blob", "shape"),
    [
        (BLOB, (2,)),
        (b"\x08\x01\x10\x01\x18\x02\x20\x01" + field(b"\x2a", FLOATS), (1, 1, 2, 1)),
        (field(b"\x3a", b"\x08\x02") + b"\x2d" + FLOATS[:4] + b"\x2d" + FLOATS[4:], (2,)),
        (SHAPE + field(b"\x42", np.float64([1, 2]).tobytes()), (2,)),
    ],
    ids=["packed", "legacy shape", "unpacked", "doubles"],
)
def test_blob_encodings(blob, shape):
    np.testing.assert_array_equal(decode_blob(memoryview(blob)), np.float32([1, 2]).reshape(shape), strict=True)


def test_blob_of_the_wrong_length():
    with pytest.raises(ValueError, match=r"holds 1 numbers, but its shape is \[2\]"):
        decode_blob(memoryview(SHAPE + field(b"\x2a", FLOATS[:4])))


def test_all_generations_of_caffemodel(tmp_path):
    clashing = field(b"\xa2\x09", b"\xff")  # a fork's own field 148, which is no ClipParameter
    current = field(b"\xa2\x06", field(b"\x0a", b"v2"), field(b"\x3a", BLOB), clashing)
    legacy = field(b"\x12", field(b"\x22", b"v1"), field(b"\x32", BLOB))
    oldest = field(b"\x12", field(b"\x0a", field(b"\x0a", b"v0"), field(b"\x92\x03", BLOB)))
    (tmp_path / "net").write_bytes(current + legacy + oldest)
    assert read_caffemodel(tmp_path / "net") == {"v2": [BLOB], "v1": [BLOB], "v0": [BLOB]}
