"""How tensors are stored, and files that are wrong."""

import contextlib
import random
import subprocess
import sys
import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import irc
from irc.formats.onnx import DTYPE_CODES, SCHEMA, pack, unpack
from irc.formats.onnx.schema import _MESSAGES
from irc.formats.onnx.tensors import bit_width
from irc.ir import ModelError
from irc.runtime import run
from irc.runtime.reference.cast import cast
from tests.support.onnx.models import floats, load, parse, save
from tests.support.onnx.texts import FULLY_CONVOLUTIONAL, FUNCTIONS, SQUEEZE_IF_ONE

WEIGHT_ONLY = "g () => (w) { }"


def weight_of(folder, model):
    return irc.load(save(folder, model)).outputs["w"].const


def external(location, **entries):
    model = parse(WEIGHT_ONLY)
    tensor = model.graph.initializer.add(name="w", data_type=1, dims=[4], data_location=1)
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return model


@pytest.mark.parametrize("name", _MESSAGES)
def test_the_schema_matches_onnx(name):
    owner = next(scope for scope in (onnx, onnx.TypeProto, onnx.TensorShapeProto) if hasattr(scope, name))
    theirs = getattr(owner, name).DESCRIPTOR.fields_by_name
    for field in SCHEMA[name].DESCRIPTOR.fields:
        upstream = theirs[field.name]
        assert (field.number, field.type) == (
            upstream.number,
            field.TYPE_INT32 if upstream.enum_type else upstream.type,
        )


@pytest.mark.parametrize("dtype", DTYPE_CODES)
def test_every_dtype_raw_or_typed(tmp_path, dtype):
    code = DTYPE_CODES[dtype]
    array = np.array([1, 0.5, 1, 2, 1] if dtype.is_float else [1, 0, -1, 1, 0]).astype(
        helper.tensor_dtype_to_np_dtype(code)
    )
    for tensor in (numpy_helper.from_array(array, "w"), helper.make_tensor("w", code, [5], array)):
        model = parse(WEIGHT_ONLY)
        model.graph.initializer.append(tensor)
        np.testing.assert_array_equal(weight_of(tmp_path, model), array.astype(dtype.numpy), strict=True)
    assert pack(array.astype(dtype.numpy), dtype).tobytes() == numpy_helper.from_array(array).raw_data


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPE_CODES if dtype.startswith(("float4", "float8"))])
def test_small_floats_decode_and_round_as_in_onnx(dtype):
    theirs, data = helper.tensor_dtype_to_np_dtype(DTYPE_CODES[dtype]), np.arange(256, dtype=np.uint8)
    count = 256 * 8 // bit_width(dtype)
    tensor = helper.make_tensor("w", DTYPE_CODES[dtype], [count], data.tobytes(), raw=True)
    values = unpack(data, dtype, [count])
    np.testing.assert_array_equal(values, numpy_helper.to_array(tensor).astype(np.float32))
    np.testing.assert_array_equal(unpack(pack(values, dtype), dtype, [count]), values)
    normal = np.unique(values[(np.abs(values) > 1e-30) & (np.abs(values) < 1e30)])
    probes = np.concatenate([(normal[1:] + normal[:-1]) / 2, normal * np.float32(1.1), normal * np.float32(0.7)])
    np.testing.assert_array_equal(cast(probes, dtype=dtype), probes.astype(theirs).astype(np.float32))


@pytest.mark.parametrize("place", ["initializer", "constant", "external"])
def test_weights_are_mapped_not_copied(tmp_path, place):
    weights, path = floats(2**20), tmp_path / "model.onnx"
    model = parse(WEIGHT_ONLY, w=weights)
    if place == "constant":
        model.graph.node.append(helper.make_node("Constant", [], ["w"], value=model.graph.initializer.pop()))
    onnx.save(model, path, save_as_external_data=place == "external")
    irc.load(path)
    tracemalloc.start()
    module = irc.load(path, format="onnx")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < weights.nbytes / 8
    np.testing.assert_array_equal(module.outputs["w"].const, weights)


def test_external_data_at_an_offset_in_a_subfolder(tmp_path):
    (tmp_path / "data").mkdir()
    floats(6).tofile(tmp_path / "data" / "w.bin")
    np.testing.assert_array_equal(weight_of(tmp_path, external("data/w.bin", offset=8)), floats(6)[2:])


def test_model_and_data_linked_into_one_store(tmp_path):
    store, snapshot = tmp_path / "store", tmp_path / "snapshot"
    store.mkdir()
    snapshot.mkdir()
    floats(4).tofile(store / "blob")
    (snapshot / "w.bin").symlink_to(store / "blob")
    (snapshot / "model.onnx").symlink_to(save(store, external("w.bin")))
    np.testing.assert_array_equal(irc.load(snapshot / "model.onnx").outputs["w"].const, floats(4))


@pytest.mark.parametrize(
    ("location", "entries", "message"),
    [
        ("absent.bin", {}, "missing; put it beside the model"),
        ("../outer.bin", {}, "outside the model's folder"),
        ("{outer}", {}, "outside the model's folder"),
        ("link.bin", {}, "outside the model's folder"),
        ("w.bin", {"offset": 4}, "too short"),
        ("w.bin", {"length": 8}, "has 8 bytes"),
        ("w.bin", {"offset": "x"}, "malformed"),
    ],
)
def test_bad_external_data(tmp_path, location, entries, message):
    folder, outer = tmp_path / "model", tmp_path / "outer.bin"
    folder.mkdir()
    floats(4).tofile(outer)
    floats(4).tofile(folder / "w.bin")
    (folder / "link.bin").symlink_to(outer)
    with pytest.raises(ModelError, match=message):
        weight_of(folder, external(location.format(outer=outer), **entries))


def sparse(indices, shape):
    model = parse(WEIGHT_ONLY)
    parts = numpy_helper.from_array(np.float32([5, 7]), "w"), numpy_helper.from_array(np.array(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, shape))
    return model


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializer(tmp_path, indices):
    assert weight_of(tmp_path, sparse(indices, [2, 3])).tolist() == [[0, 5, 0], [0, 0, 7]]


@pytest.mark.parametrize(("shape", "message"), [([2], "do not fit"), ([10**5, 10**5], "limit of 2 GiB")])
def test_bad_sparse_initializer(tmp_path, shape, message):
    with pytest.raises(ModelError, match=message):
        weight_of(tmp_path, sparse([1, 5], shape))


def test_a_huge_fill_is_not_materialised(tmp_path):
    module = load(tmp_path, "g () => (y) <int64[2] s = {100000, 100000}> { z = ConstantOfShape(s) y = Shape(z) }")
    assert run(module, {})["y"].tolist() == [10**5, 10**5]


def test_nodes_may_come_in_any_order_and_number(tmp_path):
    nodes = " ".join(f"v{i + 1} = Neg(v{i})" for i in reversed(range(3001)))
    module = load(tmp_path, f"g (float[1] v0) => (v3001) {{ {nodes} }}")
    assert run(module, {"v0": np.float32([2])})["v3001"] == -2


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a = Neg(y) y = Add(a, x)", "cycle through node"),
        ("y = Add(x, ghost)", "node 'y' reads 'ghost', which nothing"),
        ("a = Neg(x)", "an output is 'y', which nothing"),
        ("y = Neg(x) y = Abs(x)", "two tensors are named 'y'"),
        ("t = Transpose(x) y = Add(x, t)", r"node 'y' \(Add\).*do not broadcast"),
        ("y = Concat(x, x)", "attribute 'axis' is missing"),
        ("y = MatMul(x)", r"node 'y' \(MatMul\)"),
        ('y = Flatten<axis="one">(x)', "malformed attributes"),
        ("a, y = Neg(x)", "no output 1"),
    ],
)
def test_contradictory_graphs(tmp_path, body, message):
    with pytest.raises(ModelError, match=message):
        load(tmp_path, f"g (float[2,3] x) => (y) {{ {body} }}")


@pytest.mark.parametrize(("dims", "message"), [([5], "has 16 bytes"), ([10**10], "has 16 bytes"), ([-4], "impossible")])
def test_tensor_of_the_wrong_length(tmp_path, dims, message):
    model = parse(WEIGHT_ONLY, w=floats(4))
    model.graph.initializer[0].dims[:] = dims
    with pytest.raises(ModelError, match=message):
        weight_of(tmp_path, model)


def test_truncated_file(tmp_path):
    path = save(tmp_path, parse(WEIGHT_ONLY, w=floats(5000)))
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(ModelError, match="fetch or export it again"):
        irc.load(path, format="onnx")


def test_common_models_load_without_the_onnx_package(tmp_path):
    path = save(tmp_path, parse("g (float[2] x) => (y) { y = Softmax(x) }"))
    script = "import irc, sys; irc.load(sys.argv[1]); sys.exit('onnx' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, path], check=True)


def mutants(count):
    weights = {"w1": floats(4, 3, 1, 1), "w2": floats(4, 1, 1, 1), "w3": floats(8, 1, 1, 1), "p": floats(4)}
    seeds = [
        parse(FULLY_CONVOLUTIONAL, **weights),
        parse(f"g (float[n,m,3] x) => (y) {{ {SQUEEZE_IF_ONE} t = Flatten(s) y = local.twice(t) }} {FUNCTIONS}"),
    ]
    generator = random.Random(0)
    for _ in range(count):
        data = bytearray(generator.choice(seeds).SerializeToString())
        for _ in range(generator.randint(1, 2)):
            place = generator.randrange(len(data))
            data[place] = generator.choice([generator.randrange(256), generator.randrange(8), data[place] ^ 1])
        yield data


def test_mutated_files_load_or_are_refused(tmp_path):
    loaded = 0
    for index, data in enumerate(mutants(1000)):
        path = tmp_path / f"{index}.onnx"
        path.write_bytes(data)
        with contextlib.suppress(irc.Error):
            loaded += bool(str(irc.load(path)))
    assert 0 < loaded < 1000
