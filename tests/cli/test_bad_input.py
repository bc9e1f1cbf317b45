"""Each bad file gets status 1 and one message with the cause; the fixture checks the status and the form."""

import gzip
import io
import pickle
import random
import re
import tarfile
import zipfile
from pathlib import Path

import onnx
import pytest
from click.testing import CliRunner

import irc
from irc.cli.main import main
from tests.support import small_models as models
from tests.support.onnx.models import floats, parse


def zipped(*names):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name in names:
            archive.writestr(name, '{"keras_version": "3"}' if name == "metadata.json" else "x")
    return data.getvalue()


def refusal(irc_command, model, *flags):
    result = irc_command("compile", model, *flags, status=1)
    assert result.stderr.count("error:") == 1
    assert not result.stdout
    assert not [*Path().glob("*_numpy"), *Path().glob(".irc-*")]
    return result.stderr


FOREIGN = {
    "empty": (b"", "is empty; fetch"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "Git LFS.*git lfs pull"),
    "html": (b"\n\n<!DOCTYPE html>\n<html lang='en'>", "web page.*raw file"),
    "zip": (zipped("model.onnx"), "an archive; unpack"),
    "zip with a config": (zipped("config.json", "model.onnx"), "an archive; unpack"),
    "gzip": (gzip.compress(b"model"), "an archive; unpack"),
    "tar": (tarfile.TarInfo("model.pb").tobuf(), "an archive; unpack"),
    "cut tflite": (b"\x1c\0\0\0TFL3" + bytes(40), "damaged or cut TFLite file"),
    "pytorch": (zipped("archive/data.pkl", "archive/version"), "(?s)PyTorch.*torch.export.export"),
    "old pytorch": (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "(?s)PyTorch.*torch.export.export"),
    "safetensors": (b"\x10" + bytes(7) + b'{"w":{}}        ', "describes no graph"),
    "utf-16": ("name: 'net'".encode("utf-16"), "save it as UTF-8"),
    "json": (b'{"modelTopology": {}}', "is JSON"),
    "half a keras file": (zipped("metadata.json", "config.json")[:90], "Keras file that is cut short"),
    "noise": (b"\x07" * 100, "is not a model that irc reads"),
}


@pytest.mark.parametrize("kind", FOREIGN)
@pytest.mark.parametrize("command", ["compile", "inspect", "verify"])
def test_a_file_of_another_kind_is_named(irc_command, command, kind):
    content, message = FOREIGN[kind]
    Path("m.onnx").write_bytes(content)
    assert re.search(message, irc_command(command, "m.onnx", status=1).stderr)


def test_a_model_may_spell_a_foreign_signature(irc_command):
    name = b"TFL3"
    node = b"\n\x04" + name + b"\x12\x04Nope"
    Path("m.pb").write_bytes(b"\n" + bytes([len(node)]) + node)
    assert "Nope" in refusal(irc_command, "m.pb")


@pytest.mark.parametrize("name", ["model.pb", "m.onnx", "net.caffemodel"])
def test_a_truncated_file(irc_command, name):
    models.write_onnx(), models.write_caffe()
    Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size // 2])
    assert re.search("cut short.*again", refusal(irc_command, "net.prototxt" if "net" in name else name))


def test_paths_that_lead_to_no_model(irc_command):
    assert "there is no file modle.pb; did you mean 'model.pb'" in refusal(irc_command, "modle.pb")
    Path("folder").mkdir()
    models.write_onnx(name="folder/m.onnx")
    assert f"such as {Path('folder/m.onnx')}" in refusal(irc_command, "folder")
    Path("ckpt-1.index").write_bytes(b"x")
    assert "no .meta file; name its graph, and add --weights ckpt-1" in refusal(irc_command, "ckpt-1")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("{ a = Add(x, y) y = Neg(a) }", "cycle"),
        ("{ y = Add(x, gone) }", "'gone', which nothing in the model defines"),
        ("{ y = Neg(x) y = Abs(x) }", "two tensors are named 'y'"),
        ("{ c = Constant<value = float[3] {1, 2, 3}>() y = Add(x, c) }", r"node 'y' \(Add\)"),
        ("{ c = Constant<value = float[2] {1, 2, 3}>() y = Add(x, c) }", "12 bytes, but"),
        ('{ y = local.f(x) } <domain: "local", opset_import: ["local": 1]> f (a) => (r) { r = local.f(a) }', "recurs"),
    ],
    ids=["cycle", "dangling input", "duplicate names", "contradictory shapes", "wrong length", "recursive function"],
)
def test_a_graph_that_contradicts_itself(irc_command, body, message):
    assert re.search(message, refusal(irc_command, models.write_onnx(f"g (float[2] x) => (float[2] y) {body}")))
    assert re.search(message, irc_command("inspect", "m.onnx").stdout)


@pytest.mark.parametrize(
    ("location", "message"), [("w.bin", "missing; put it beside"), ("../model.pb", "outside the model's folder")]
)
def test_external_data_that_is_out_of_reach(irc_command, location, message):
    model = parse(models.CHAIN, w=floats(4, 3))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location)
    model.graph.initializer[0].ClearField("raw_data")
    Path("inner").mkdir()
    Path("inner/m.onnx").write_bytes(model.SerializeToString())
    assert message in refusal(irc_command, "inner/m.onnx")


def test_missing_variables(irc_command):
    Path(models.write_saved_model(), "variables", "variables.index").unlink()
    assert "variables.index is missing" in refusal(irc_command, "saved")


def test_nesting_past_the_limit(irc_command):
    calls = " ".join(
        f'<domain: "local", opset_import: ["local": 1]> f{i} (a) => (r) {{ r = local.f{i + 1}(a) }}' for i in range(99)
    )
    model = models.write_onnx(f"g (float[2] x) => (float[2] y) {{ y = local.f0(x) }} {calls}")
    assert "at most 64 deep" in refusal(irc_command, model)


HUGE = """g (float[1] x) => (float[100000, 100000] y) {
    s = Constant<value_ints = [100000, 100000]>()
    c = ConstantOfShape<value = float[1] {2}>(s)
    d = Sqrt(c)
    y = Add(x, d) }"""


@pytest.mark.parametrize("target", ["numpy", "onnx", "graphdef", "tflite", "mnn", "ir"])
def test_ten_billion_elements_are_never_materialised(irc_command, target):
    Path("model.pb").unlink()
    irc_command("compile", models.write_onnx(HUGE), "--target", target)
    assert sum(path.stat().st_size for path in Path().rglob("*")) < 10**6


def test_debug_gives_the_traceback(irc_command):
    Path("empty.onnx").touch()
    with pytest.raises(irc.Error, match="is empty"):
        irc_command("compile", "empty.onnx", "--debug")


def mutated(data, rng):
    start, size = rng.randrange(len(data)), rng.choice([1, 1, 1, 2, 8, 40])
    other = rng.randrange(len(data))
    splice = rng.choice(
        [b"", rng.randbytes(size), data[other : other + size], b"9" * size, b"-1", bytes([data[start] ^ 1])]
    )
    return data[:start] + splice + data[start + rng.choice([len(splice), len(splice), size]) :]


def survives_mutations(rounds, name):
    models.write_onnx(), models.write_caffe()
    irc.compile("m.onnx", "graphdef", "m.pb", level=0)
    irc.compile("model.pb", "ir", "m.ir", level=0)
    models.write_graph(models.placeholder(), models.node("a", "Relu", "x"), models.node("y", "Mul", "a", "x"))
    original, rng, statuses = Path(name).read_bytes(), random.Random(name), set()
    model = "net.prototxt" if name.startswith("net") else name
    for round_ in range(rounds):
        Path(name).write_bytes(mutated(original, rng))
        for command in (["compile", model, "-o", "out"], ["inspect", model, "--target", "ir"]):
            result = CliRunner().invoke(main, [*command, "--debug"])
            assert result.exception is None or isinstance(result.exception, irc.Error), (round_, result.exc_info)
            statuses.add(result.exit_code)
    assert statuses == {0, 1}


MUTATED = ["m.onnx", "m.pb", "m.pbtxt", "net.prototxt", "net.caffemodel", "m.ir"]


@pytest.mark.parametrize("name", MUTATED)
def test_mutated_files_end_in_a_result_or_a_message(irc_command, name):
    survives_mutations(30, name)


@pytest.mark.slow
@pytest.mark.parametrize("name", MUTATED)
def test_many_mutated_files(irc_command, name):
    survives_mutations(600, name)


@pytest.mark.parametrize("target", ["tflite", "mnn"])
def test_an_axis_that_the_format_cannot_describe(irc_command, target):
    Path("m.ir").write_text("graph(%x: float32[1, 4294967294]) { %y = relu(%x) return %y }")
    assert "axes longer than 2,147,483,647" in refusal(irc_command, "m.ir", "--target", target)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["inspect", "a" * 300], "too long"),
        (["compile", "loop", "--format", "onnx"], "symbolic links"),
        (["compile", "m.onnx", "--freeze", "x=" + "[" * 20000], "is not a float32 value"),
        (["run", "m.onnx", "--seed", "0", "--input-shape", "x=999999999999999999,4"], "too large to make up"),
    ],
)
def test_absurd_requests(irc_command, arguments, message):
    models.write_onnx(), Path("loop").symlink_to("loop")
    assert message in irc_command(*arguments, status=1).stderr


def test_a_name_that_the_output_cannot_encode(irc_command):
    models.write_onnx(name="\u732b.onnx")
    result = CliRunner("cp1252").invoke(main, ["compile", "\u732b.onnx"])
    assert (result.exit_code, result.stdout.count("wrote    \\u732b_numpy")) == (0, 1)
