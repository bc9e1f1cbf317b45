"""Files of today's Keras are held against Keras, and those of older ones against the formulas of their time."""

import json
import sys
import zipfile

import h5py
import keras
import numpy as np
import pytest
from keras import layers

from irc.frontends import LoadOptions
from irc.frontends.registry import load_model
from irc.ir import ModelError, OptionError, UnsupportedError
from irc.runtime import run
from tests.support.keras.catalogue import built_in, cases_for
from tests.support.keras.witness import GENERATIONS, noise


def load(path, **options):
    return load_model(path, LoadOptions(**options))


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def convolutional():
    return keras.Sequential(
        [
            keras.Input((6, 6, 2), name="my image"),
            layers.RandomFlip(),
            layers.RandomRotation(0.4),
            layers.Rescaling(0.5, offset=-1),
            layers.Normalization(),
            layers.Conv2D(3, 3, activation="hard_sigmoid"),
            layers.BatchNormalization(),
            layers.Dropout(0.5),
            layers.GlobalAveragePooling2D(name="pooled"),
        ]
    )


def recurrent():
    x = keras.Input((3, 2), name="steps")
    both = layers.Bidirectional(layers.LSTM(2, return_sequences=True))(x)
    attended = layers.MultiHeadAttention(2, 2)(both, both)
    return keras.Model(x, layers.GRU(2, return_state=True, name="gru")(attended))


def nested():
    inner_input, left, right = (keras.Input((4,), name=name) for name in ("inner", "left", "right"))
    inner = keras.Model(inner_input, layers.Dense(4)(layers.BatchNormalization()(inner_input)), name="twice")
    chain = keras.Sequential([layers.Dense(4), layers.Dense(4, "tanh")], name="chain")
    return keras.Model([left, right], [inner(chain(inner(left))), chain(right)])


def with_ops():
    x = keras.Input((4,), name="x")
    y = keras.ops.concatenate([layers.Dense(4)(x) + x, 2 * x[..., ::2]], -1)
    return keras.Model(x, layers.Dense(2, name="y")(y))


@pytest.mark.parametrize(
    ("build", "suffix", "outputs"),
    [
        (convolutional, ".keras", ["pooled"]),
        (convolutional, ".h5", ["pooled"]),
        (recurrent, ".keras", ["gru", "gru:1"]),
        (nested, ".keras", ["twice", "chain"]),
        (nested, ".h5", ["twice", "chain"]),
        (with_ops, ".keras", ["y"]),
    ],
)
def test_saved_model_matches_keras(build, suffix, outputs, tmp_path, capfd):
    model = build()
    model.set_weights([abs(noise(*w.shape, seed=i)) / 2 for i, w in enumerate(model.get_weights())])
    for layer in model.layers:
        if isinstance(layer, layers.Normalization):
            layer.finalize_state()
    model.save(tmp_path / f"model{suffix}")
    module = load((tmp_path / f"model{suffix}").rename(tmp_path / "modèle.BIN"))
    assert capfd.readouterr().out == ""
    assert module.output_names == outputs
    assert {str(value.shape[0]) for value in module.inputs.values()} == {"batch"}
    feeds = {name: noise(3, *x.shape[1:], seed=len(name)) for name, x in module.inputs.items()}
    assert list(feeds) == (["my image"] if build is convolutional else [x.name for x in model.inputs])
    expected = model(list(feeds.values()) if len(feeds) > 1 else next(iter(feeds.values())), training=False)
    for actual, wanted in zip(run(module, feeds).values(), keras.tree.flatten(expected), strict=True):
        assert_close(actual, wanted.numpy())


def old_layer(kind, name, *inputs, **config):
    nodes = [[[source, 0, 0] for source in inputs]] if inputs else []
    return {"class_name": kind, "name": name, "config": {"name": name, **config}, "inbound_nodes": nodes}


def old_model(*described, shape=(3,)):
    source = old_layer("InputLayer", "x", batch_input_shape=[None, *shape])
    ends = {"input_layers": [["x", 0, 0]], "output_layers": [[described[-1]["name"], 0, 0]]}
    return {"class_name": "Model", "config": {"name": "model", "layers": [source, *described], **ends}}


def write_h5(folder, description, weights=None, version="2.0.5"):
    with h5py.File(folder / "old.hdf5", "w") as file:
        file.attrs.update(keras_version=np.bytes_(version), model_config=np.bytes_(json.dumps(description)))
        store = file.create_group("model_weights")
        for layer, arrays in (weights or {}).items():
            store.create_group(layer).attrs["weight_names"] = np.array(list(arrays), "S")
            store[layer].update(arrays)
    return folder / "old.hdf5"


def compute(path, x, **options):
    module = load(path, **options)
    (y,) = run(module, {module.input_names[0]: x}).values()
    return y


X, W, B = noise(2, 3), noise(3, 3), noise(3)
DENSE = {"fc": {"fc/kernel:0": W, "fc/bias:0": B}}


def hard_sigmoid(x):
    return np.clip(0.2 * x + 0.5, 0, 1)


def test_keras_2_sequential(tmp_path):
    first = old_layer("Dense", "fc", units=3, activation="hard_sigmoid", batch_input_shape=[None, 3])
    norm = old_layer("BatchNormalization", "norm", axis=[1], epsilon=0.5, scale=False, center=False)
    description = {"class_name": "Sequential", "config": [first, norm, old_layer("LeakyReLU", "y", alpha=0.1)]}
    path = write_h5(tmp_path, description, DENSE | {"norm": {"mean:0": B, "variance:0": abs(B)}})
    y = (hard_sigmoid(X @ W + B) - B) / np.sqrt(abs(B) + 0.5)
    assert_close(run(load(path), {"fc_input": X})["y"], np.maximum(y, y / 10))


def test_keras_2_tensorflow_calls(tmp_path):
    doubled = old_layer("TFOpLambda", "doubled", function="math.multiply")
    doubled["inbound_nodes"] = [["_CONSTANT_VALUE", -1, 2.0, {"y": ["x", 0, 0]}]]
    node = {"name": "s", "op": "Sub", "input": ["one", "doubled"], "attr": {"T": {"type": "DT_FLOAT"}}}
    taken = old_layer("TensorFlowOpLayer", "taken", "doubled", node_def=node, constants={"0": 1.0})
    tail = old_layer("SlicingOpLambda", "tail", function="__operators__.getitem")
    spec = {"class_name": "__tuple__", "items": [{"class_name": "__ellipsis__"}, {"start": 1, "stop": 3, "step": 1}]}
    tail["inbound_nodes"] = [["taken", 0, 0, {"slice_spec": spec}]]
    assert_close(compute(write_h5(tmp_path, old_model(doubled, taken, tail), version="2.9.0"), X), 1 - 2 * X[:, 1:])


@pytest.mark.parametrize("port", [":0", ""], ids=["tensorflow", "theano"])
def test_keras_1_convolution_and_merge(port, tmp_path):
    settings = {"nb_filter": 4, "nb_row": 2, "nb_col": 3, "border_mode": "valid", "subsample": [1, 1], "bias": False}
    conv = old_layer("Convolution2D", "conv", "x", dim_ordering="th", init="glorot_uniform", **settings)
    merge = old_layer("Merge", "y", "conv", "conv", mode="sum", mode_type="raw")
    x, kernel = noise(1, 5, 2, 3), noise(4, 5, 2, 3)
    path = write_h5(tmp_path, old_model(conv, merge, shape=x.shape[1:]), {"conv": {f"conv_W{port}": kernel}}, "1.2.2")
    assert_close(
        compute(path, x), 2 * (x * (kernel if port else kernel[..., ::-1, ::-1])).sum((1, 2, 3))[None, :, None, None]
    )


def test_keras_1_lstm(tmp_path):
    lstm = old_layer("LSTM", "y", "x", output_dim=3, inner_activation="hard_sigmoid", consume_less="cpu", dropout_W=0.2)
    gates = {g: (noise(3, 3, seed=i), noise(3, 3, seed=i + 4), noise(3, seed=i)) for i, g in enumerate("icfo")}
    arrays = {f"y_{kind}_{g}:0": array for g in gates for kind, array in zip("WUb", gates[g], strict=True)}
    x, h, c = noise(2, 4, 3), np.zeros((2, 3)), 0
    for step in x.swapaxes(0, 1):
        z = {g: step @ w + h @ u + b for g, (w, u, b) in gates.items()}
        c = hard_sigmoid(z["f"]) * c + hard_sigmoid(z["i"]) * np.tanh(z["c"])
        h = hard_sigmoid(z["o"]) * np.tanh(c)
    assert_close(compute(write_h5(tmp_path, old_model(lstm, shape=(4, 3)), {"y": arrays}, "1.2.2"), x), h)


def test_cuts_shapes_and_freeze(tmp_path):
    described = (
        old_layer("Lambda", "pre", "x"),
        old_layer("Dense", "fc", "pre", units=3),
        old_layer("Add", "y", "fc", "x"),
    )
    path = write_h5(tmp_path, old_model(*described), DENSE)
    assert_close(compute(path, X, inputs=["pre"], outputs=["fc"], input_shapes={"pre": ["n", 3]}), X @ W + B)
    cut = {"inputs": ["fc"], "input_shapes": {"fc": X.shape, "x": X.shape}, "freeze": {"x": "1"}}
    assert_close(compute(path, X, **cut), X + 1)
    with pytest.raises(OptionError, match="also depend on 'x'"):
        load(path, inputs=["fc"])
    with pytest.raises(OptionError, match="--input-shape pre="):
        load(path, inputs=["pre"], outputs=["fc"])
    path = write_h5(tmp_path, old_model(old_layer("Dense", "fc", "x", units=3), old_layer("ReLU", "y", "fc")), DENSE)
    assert_close(compute(path, X, inputs=["fc"]), np.maximum(X, 0))


def test_stored_code_is_refused_by_layer_name_and_never_runs(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    planted = {"module": "planted", "class_name": "function", "config": "f", "registered_name": "f"}
    described = [
        old_layer("Lambda", "a", "x", function=["4wEAAAA=", None, None]),
        old_layer("Dense", "b", "a", units=3) | {"module": "planted"},
        old_layer("Activation", "c", "b", activation=planted),
        old_layer("TimeDistributed", "d", "c", layer=old_layer("Lambda", "inner")),
        old_layer("TFOpLambda", "e", "d", function="io.read_file"),
        old_layer("TFSMLayer", "f", "e", filepath=str(tmp_path)),
        old_layer("Dense", "g", "f", units=3, gain=2),
        old_layer("Dense", "fine", "g", units=3, kernel_initializer=planted),
    ]
    with pytest.raises(UnsupportedError) as caught:
        load(write_h5(tmp_path, old_model(*described)))
    assert [gap.source for gap in caught.value.gaps] == list("abcdefg")
    assert "planted" not in sys.modules


FC = old_model(old_layer("Dense", "fc", "x", units=3))


@pytest.mark.parametrize(
    ("description", "weights", "message"),
    [
        (FC, {}, "has 2 weights, but the file holds 0"),
        (FC, {"fc": {"w:0": W[:2], "b:0": B}}, "weights of layer 'fc' do not fit"),
        (FC, {"fc": {"w:0": h5py.ExternalLink("other.h5", "w"), "b:0": B}}, "links to data elsewhere"),
        (old_model(old_layer("ReLU", "y", "gone")), {}, "'gone' that it does not describe"),
        (old_model(old_layer("ReLU", "a", "y"), old_layer("ReLU", "y", "a")), {}, "depends on its own result"),
        ({"class_name": "MyModel", "config": {}}, {}, "export it from Keras as a SavedModel"),
        ([1], {}, "is damaged"),
    ],
)
def test_damaged_model(description, weights, message, tmp_path):
    with pytest.raises(ModelError, match=message):
        load(write_h5(tmp_path, description, weights))


def test_damaged_container(tmp_path):
    path = write_h5(tmp_path, FC, DENSE)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(ModelError, match="is damaged"):
        load(path)
    h5py.File(tmp_path / "weights.h5", "w").close()
    with pytest.raises(ModelError, match="at most its weights"):
        load(tmp_path / "weights.h5")
    with zipfile.ZipFile(tmp_path / "empty.keras", "w") as archive:
        archive.writestr("config.json", json.dumps(FC))
        archive.writestr("metadata.json", '{"keras_version": "2.15.0"}')
        archive.write(tmp_path / "weights.h5", "model.weights.h5")
    with pytest.raises(ModelError, match="lacks weights of layer 'fc'"):
        load(tmp_path / "empty.keras")


def test_without_tensorflow_the_message_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "irc.frontends.keras.tracing", raising=False)
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    with pytest.raises(ModelError, match=r'pip install "\.\[tensorflow\]"'):
        load(write_h5(tmp_path, FC, DENSE))


def test_time_distributed_over_a_dynamic_length(tmp_path):
    each = old_layer("TimeDistributed", "fc", "x", layer=old_layer("Dense", "inner", units=3))
    x = noise(2, 5, 3)
    assert_close(compute(write_h5(tmp_path, old_model(each, shape=(None, 3)), DENSE), x), x @ W + B)


REFUSED = """Lambda DenseFeatures TorchModuleWrapper JaxLayer FlaxLayer TFSMLayer StringLookup TextVectorization Hashing
HashedCrossing DynamicEmbedding DynamicLookup"""
ABSTRACT = {"Layer", "Wrapper", "AbstractRNNCell"}


@pytest.mark.parametrize("k", GENERATIONS)
def test_every_built_in_layer_is_swept_or_refused_by_name(k, tmp_path):
    swept = {"InputLayer", *(case.kind for case in cases_for(k))}
    others = built_in(k).keys() - swept - ABSTRACT
    assert others == built_in(k).keys() & set(REFUSED.split())
    for kind in others:
        with pytest.raises(UnsupportedError) as caught:
            load(write_h5(tmp_path, old_model(old_layer(kind, "y", "x")), version=k.__version__))
        assert [(gap.op, gap.source) for gap in caught.value.gaps] == [(kind, "y")]
