"""Archives as users bring them: whole, zipped again, damaged or hostile; and PyTorch's other files."""

import io
import json
import random
import subprocess
import sys
import warnings
import zipfile

import numpy as np
import pytest
import torch

import irc
from irc.ir import Error, ModelError, OptionError, UnsupportedError
from tests.support.pytorch.compare import load_bytes
from tests.support.pytorch.programs import export, noise, results_of, save

GRAPH, WEIGHTS = "model/models/model.json", "model/data/weights/model_weights_config.json"
X = noise(2, 2, 4, 4)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.head = torch.nn.Conv2d(2, 3, 3, padding=1), torch.nn.Linear(12, 2)
        self.register_buffer("calls", torch.zeros(2))

    def forward(self, image):
        self.calls[0] += 1
        features = torch.nn.functional.max_pool2d(self.conv(image).relu_(), 2).reshape(image.shape[0], -1)
        scores = torch.cond(features.sum() > 0, lambda y: y.softmax(1), lambda y: y * 2, (self.head(features),))
        return {"scores": scores, "more": [features[:, 1:5] * self.calls[0]]}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return save(tmp_path_factory.mktemp("net"), export(Net(), noise(3, 2, 4, 4), tried=[X]))


@pytest.fixture
def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def irc_command(*arguments, prelude=""):
    code = f"{prelude}\nfrom irc.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_compiling_needs_no_pytorch(path, tmp_path):
    irc_command("compile", path, "-o", tmp_path / "net", prelude="import sys; sys.modules['torch'] = None")
    outputs = irc.load_package(tmp_path / "net").run({"image": X.numpy()})
    assert list(outputs) == ["scores", "more.0", "calls_next"]
    np.testing.assert_allclose(outputs["scores"], Net()(X)["scores"].detach(), rtol=1e-5)


def test_inspect_and_verify(path):
    assert "aten.conv2d" in irc_command("inspect", path)
    assert "PyTorch" in irc_command("verify", path)


def test_weights_are_mapped(path):
    (weights,) = [node.op.value for node in irc.load(path).walk() if node.results[0].name == "conv.weight"]
    while isinstance(weights, np.ndarray):
        weights = weights.base
    assert type(getattr(weights, "obj", weights)).__name__ == "mmap"


def test_cutting_at_inner_tensors(path):
    module = irc.load(path, inputs=["conv2d"], outputs=["max_pool2d"])
    assert results_of(module, -torch.ones(1, 3, 4, 4))["max_pool2d"].tolist() == np.zeros((1, 3, 2, 2)).tolist()
    before_the_write = results_of(irc.load(path, outputs=["conv2d"]), X)["conv2d"]
    np.testing.assert_allclose(before_the_write, Net().conv(X).detach(), atol=1e-6)


def test_an_archive_that_was_zipped_again(path, members):
    again = load_bytes(zipped(members, zipfile.ZIP_DEFLATED))
    np.testing.assert_array_equal(results_of(again, X)["scores"], results_of(irc.load(path), X)["scores"])


def test_a_zip_bomb(members):
    with pytest.raises(ModelError, match="over 200 times its size"):
        load_bytes(zipped(members | {GRAPH: bytes(2**27)}, zipfile.ZIP_DEFLATED))


@pytest.mark.parametrize(
    ("member", "old", "new", "message"),
    [
        (WEIGHTS, '"use_pickle": false', '"use_pickle": true', "unpickles nothing"),
        (WEIGHTS, '"storage_offset": {"as_int": 0}', '"storage_offset": {"as_int": 9}', "past the end"),
        (WEIGHTS, '"storage_offset": {"as_int": 0}', '"storage_offset": {"as_int": -1}', "no natural number"),
        (WEIGHTS, '"weight_0"', '"../../../secret"', "it lacks"),
        (WEIGHTS, '"conv.bias"', '"other"', "holds no values for 'conv.bias'"),
        (GRAPH, '"major": 8', '"major": 9', "schema version 9"),
        (GRAPH, "aten.conv2d", "custom.conv2d", r"custom\.conv2d \(1 node"),
        (GRAPH, '"guards_code": [', '"guards_code": ["__import__(\'os\').abort()"', "cannot read the condition"),
        (GRAPH, "{", "[" * 10**5, "damaged"),
    ],
    ids=lambda value: value[:24],
)
def test_contradictions_get_one_message(members, member, old, new, message):
    assert old.encode() in members[member]
    with pytest.raises((ModelError, UnsupportedError), match=message):
        load_bytes(zipped(members | {member: members[member].replace(old.encode(), new.encode())}))


def test_damaged_weights_are_noticed(path, members):
    data = bytearray(path.read_bytes())
    data[data.index(members["model/data/weights/weight_0"]) + 5] ^= 1
    with pytest.raises(ModelError, match="checksum"):
        load_bytes(bytes(data))


def test_a_file_that_is_cut_short(path, tmp_path):
    (tmp_path / "half.pt2").write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ModelError, match=r"damaged.*fetch or export it again"):
        irc.load(tmp_path / "half.pt2")


def test_names_stay_text(members, tmp_path):
    name = json.dumps('x"""\nraise SystemExit # */ \\').encode()
    (tmp_path / "m.pt2").write_bytes(zipped(members | {GRAPH: members[GRAPH].replace(b'"image"', name)}))
    irc.compile(tmp_path / "m.pt2", out=tmp_path / "named")
    assert irc.load_package(tmp_path / "named").run({json.loads(name): X.numpy()})["scores"].shape == (2, 2)


@pytest.mark.parametrize(
    ("write", "advice"),
    [
        (lambda file: torch.save(Net().state_dict(), file), "load_state_dict\\(torch.load"),
        (lambda file: torch.jit.trace(Net().head, noise(12)).save(file), "TorchScript"),
        (lambda file: file.write_bytes(b"\x08" + bytes(7) + b'{"w":{}}'), "safetensors.torch.load_file"),
    ],
)
def test_other_files_get_the_lines_that_export_them(tmp_path, write, advice):
    with warnings.catch_warnings(action="ignore"):
        write(tmp_path / "model.pt")
    with pytest.raises(ModelError, match=rf"(?s){advice}.*torch.export.export.*torch.export.save"):
        irc.load(tmp_path / "model.pt")


def test_a_module_must_be_exported_first():
    with pytest.raises(OptionError, match=r"torch\.export\.export"):
        irc.load(Net())


def slots(data):
    """Each place in some JSON, as its container and key."""
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        if key not in ("metadata", "device"):
            yield data, key
            yield from slots(value) if isinstance(value, dict | list) else ()


def loads_or_is_refused(archive):
    try:
        load_bytes(archive)
    except Error:
        return False
    return True


def test_mutated_json_never_crashes(members):
    generator, outcomes = random.Random(0), set()
    for _ in range(1500):
        member = generator.choice([GRAPH] * 5 + [WEIGHTS])
        data = json.loads(members[member])
        places = list(slots(data))
        (container, key), (other, other_key) = generator.choices(places, k=2)
        odd = [None, -1, 0, 2**40, 2**70, 1.5, "", "image", [], {}, True, {"as_int": -7}, {"as_none": True}]
        if generator.random() < 0.15:
            del container[key]
        else:
            container[key] = generator.choice([*odd, *[json.loads(json.dumps(other[other_key]))] * 4])
        outcomes.add(loads_or_is_refused(zipped(members | {member: json.dumps(data)})))
    assert outcomes == {True, False}


def test_mutated_bytes_never_crash(path):
    generator, whole, outcomes = random.Random(0), path.read_bytes(), set()
    for _ in range(500):
        data = bytearray(whole)
        for _ in range(generator.randint(1, 4)):  # the directory lies at the end
            data[-generator.randint(1, generator.choice([1200, len(data)]))] = generator.randrange(256)
        outcomes.add(loads_or_is_refused(bytes(data)))
    assert outcomes == {True, False}
