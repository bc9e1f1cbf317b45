"""What happens between layers: inputs, phases, blobs, weights and cuts."""

import warnings

import numpy as np
import pytest

from irc.frontends import LoadOptions
from irc.frontends.caffe import LOWERINGS
from irc.frontends.registry import load_model
from irc.ir import ops
from irc.ir.errors import CompileWarning
from irc.runtime import run
from tests.support.caffe.nets import assert_close, caffemodel, compute, inputs, layer, load, noise, run_opencv, write

X, W, B = noise(2, 3), noise(4, 3), noise(4)
WEIGHTS = {"fc": [W, B]}
DENSE = "inner_product_param { num_output: 4 }"
BODY = layer("InnerProduct", "x", "fc", DENSE) + layer("ReLU", "fc", "fc", name="relu") + layer("TanH", "fc", "y")
NET = inputs(x=X.shape) + BODY
HIDDEN = np.maximum(X @ W.T + B, 0)


def signature(values):
    return {name: str(value.type) for name, value in values.items()}


@pytest.mark.parametrize(
    ("declaration", "shape"),
    [
        ('input: "x" input_dim: 2 input_dim: 3 input_dim: 4 input_dim: 5', "2, 3, 4, 5"),
        ('input: "x" input_shape { dim: 2 dim: 3 }', "2, 3"),
        ('input: "x" input_shape { dim: -1 dim: 3 }', "batch, 3"),
        (layer("Input", "", "other x", "input_param { shape { dim: 7 } }"), "7"),
        (layer("Input", "", "other x", "input_param { shape { dim: 7 } shape { dim: [2, 3] } }"), "2, 3"),
        (layer("MemoryData", "", "x label", "memory_data_param { channels: 1 height: 4 width: 5 }"), "batch, 1, 4, 5"),
        (layer("ImageData", "", "x label", "image_data_param { new_height: 4 new_width: 5 }"), "batch, 3, 4, 5"),
        (layer("Data", "", "x label", "transform_param { crop_size: 4 mean_value: [1, 2, 3] }"), "batch, 3, 4, 4"),
        (layer("DummyData", "", "x", "dummy_data_param { num: 2 channels: 3 height: 4 width: 5 }"), "2, 3, 4, 5"),
    ],
)
def test_ways_to_declare_an_input(declaration, shape, tmp_path):
    module = load(tmp_path, declaration + layer("ReLU", "x", "y"))
    assert signature(module.inputs) == {"x": f"float32[{shape}]"}


def test_dummy_data_beside_an_input_is_constant(tmp_path):
    fill = layer("DummyData", "", "two", "dummy_data_param { shape { dim: 2 dim: 3 } data_filler { value: 2 } }")
    assert_close(compute(tmp_path, inputs(x=X.shape) + fill + layer("Eltwise", "x two", "y"), {"x": X})["y"], X + 2)


@pytest.mark.parametrize("phases", [["TRAIN", "TEST"], ["TRAIN"]])
def test_training_parts_go(phases, tmp_path):
    text = "".join(layer("Data", "", "x label", f"include {{ phase: {phase} }}") for phase in phases) + BODY
    text += layer("Slice", "label", "class weight") + layer("Silence", "weight", "", name="hush")
    text += layer("Mystery", "y", "noisy", "include { phase: TRAIN }")
    text += layer("SoftmaxWithLoss", "y class", "loss") + layer("Accuracy", "y class", "accuracy")
    text += layer("Power", "loss", "scaled_loss")
    module = load(tmp_path, text, WEIGHTS, input_shapes={"x": ["batch", 3]})
    assert (module.input_names, module.output_names) == (["x"], ["y"])
    assert module.source_node_count == len(phases) + 9
    assert_close(run(module, {"x": X})["y"], np.tanh(HIDDEN))


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        ("exclude { phase: TEST }", False),
        ("exclude { phase: TRAIN }", True),
        ("include { phase: TRAIN } include { phase: TEST }", True),
        ('include { stage: "deploy" }', True),
        ('include { stage: "deploy" stage: "val" }', False),
        ('include { not_stage: "deploy" }', False),
        ("include { min_level: 1 max_level: 1 }", True),
        ("include { min_level: 2 }", False),
        ("include { max_level: 0 }", False),
    ],
)
def test_state_rules(rule, kept, tmp_path):
    text = 'state { level: 1 stage: "deploy" }' + inputs(x=X.shape) + layer("TanH", "x", "y")
    assert ("z" in load(tmp_path, text + layer("ReLU", "x", "z", rule)).outputs) == kept


def test_a_blob_is_cut_after_the_layers_that_work_in_place(tmp_path):
    assert_close(compute(tmp_path, NET, {"x": X}, WEIGHTS, outputs=["fc"])["fc"], HIDDEN)
    tail = load(tmp_path, NET, WEIGHTS, inputs=["fc"])
    assert signature(tail.inputs) == {"fc": "float32[2, 4]"}
    assert_close(run(tail, {"fc": -HIDDEN})["y"], np.tanh(-HIDDEN))


def test_the_input_enters_before_the_layers_that_work_in_place(tmp_path):
    text = inputs(x=X.shape) + layer("AbsVal", "x", "x") + layer("TanH", "x", "y")
    assert_close(compute(tmp_path, text, {"x": X}, inputs=["x"])["y"], np.tanh(abs(X)))


def test_cuts_remove_unsupported_layers(tmp_path):
    text = inputs(raw=[9]) + layer("Before", "raw", "x") + BODY + layer("After", "y", "z", "after_param { a: 1 }")
    cuts = {"inputs": ["x"], "outputs": ["y", "x"], "input_shapes": {"x": X.shape}}
    results = compute(tmp_path, text, {"x": X}, WEIGHTS, **cuts)
    assert list(results) == ["y", "x"]
    assert_close(results["y"], np.tanh(HIDDEN))


def test_freeze(tmp_path):
    text = inputs(x=X.shape, gain=[1]) + layer("Scale", "x gain", "y")
    assert_close(compute(tmp_path, text, {"x": X}, freeze={"gain": "3"})["y"], 3 * X)


def test_nodes_carry_layer_and_blob_names(tmp_path):
    (relu,) = (node for node in load(tmp_path, NET, WEIGHTS).walk() if isinstance(node.op, ops.Relu))
    assert (relu.sources, relu.result.name) == (("relu",), "fc")


def test_shared_parameters_are_stored_once(tmp_path):
    shared = DENSE + ' param { name: "w" lr_mult: 1 } param { name: "b" }'
    text = inputs(x=X.shape, z=X.shape) + layer("InnerProduct", "x", "fc", shared)
    text += layer("InnerProduct", "z", "twin", shared)
    assert_close(compute(tmp_path, text, {"x": X, "z": -X}, WEIGHTS)["twin"], -X @ W.T + B)


def test_weights_in_the_prototxt(tmp_path):
    text = inputs(x=X.shape) + layer("Bias", "x", "y", "blobs { shape { dim: 3 } data: [1, 2, 3] }")
    assert_close(compute(tmp_path, text, {"x": X})["y"], np.add(X, [1, 2, 3]))


def test_legacy_layers_and_four_axis_weights(tmp_path):
    text = """
        input: "x" input_dim: 2 input_dim: 3 input_dim: 1 input_dim: 1
        layers { name: "fc" type: INNER_PRODUCT bottom: "x" top: "fc" blobs_lr: 1 weight_decay: 0 param: "w"
                 inner_product_param { num_output: 4 weight_filler { type: "xavier" } } }
        layers { name: "relu" type: 18 bottom: "fc" top: "fc" }
    """
    weights = {"fc": [W[None, None], B[None, None, None]]}
    assert_close(compute(tmp_path, text, {"x": X[..., None, None]}, weights)["fc"], HIDDEN)


def test_finding_the_other_file(tmp_path):
    prototxt = write(tmp_path, NET).rename(tmp_path / "mon réseau deploy.PROTOTXT")
    (tmp_path / "train_val.prototxt").write_text("")
    weights = tmp_path / "iter 9.caffemodel"
    weights.write_bytes(caffemodel(WEIGHTS))
    for path, chosen in [(prototxt, None), (prototxt, weights), (weights, None), (weights, prototxt)]:
        assert_close(run(load_model(path, LoadOptions(weights=chosen)), {"x": X})["y"], np.tanh(HIDDEN))


def test_a_plugin_takes_its_own_fields(tmp_path, monkeypatch):
    def gain(b, source, x):
        (factor,) = source.take("gain_param.factor")
        return b.mul(x, float(factor))

    monkeypatch.setitem(LOWERINGS, "Gain", gain)
    text = inputs(x=X.shape) + layer("Gain", "x", "y", "gain_param { factor: -2.5 }")
    assert_close(compute(tmp_path, text, {"x": X})["y"], -2.5 * X)


@pytest.mark.parametrize("extra", ["", "clip: true"])
def test_ssd_head_matches_opencv(extra, tmp_path):
    feeds = {"image": noise(1, 3, 30, 30), "map": noise(1, 1, 3, 3), "loc": noise(1, 108), "conf": noise(1, 54)}
    text = inputs(**{name: array.shape for name, array in feeds.items()})
    boxes = "min_size: 14 aspect_ratio: 2 variance: 0.2 clip: false"
    text += layer("PriorBox", "map image", "priors", f"prior_box_param {{ {boxes} }}")
    rules = "code_type: CENTER_SIZE keep_top_k: 50 confidence_threshold: 0.1 nms_param { nms_threshold: 0.3 top_k: 9 }"
    fields = f"detection_output_param {{ num_classes: 2 share_location: true background_label_id: 0 {rules} {extra} }}"
    text += layer("DetectionOutput", "loc conf priors", "y", fields)
    (padded,) = run_opencv(write(tmp_path, text, {}), feeds)
    assert_close(compute(tmp_path, text, feeds)["y"], padded[:, :, padded[0, 0, :, 2] > 0])


def test_a_deep_net_needs_no_recursion(tmp_path):
    text = inputs(x=X.shape) + "".join(layer("AbsVal", "x", "x", name=f"abs{index}") for index in range(1500))
    assert_close(compute(tmp_path, text, {"x": X})["x"], abs(X))


def test_a_nameless_size_differs_from_every_named_one(tmp_path):
    text = inputs(x=[1, 2], z=[1, 2]) + layer("Concat", "x z", "y", "concat_param { axis: 0 }")
    module = load(tmp_path, text, input_shapes={"x": [None, 2], "z": ["n0", 2]})
    assert run(module, {"x": noise(1, 2), "z": noise(3, 2)})["y"].shape == (4, 2)


@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        (
            "transform_param { scale: 0.00390625 mean_value: [104, 117.5] }",
            r"subtract the mean \[104.0, 117.5\], then multiply by the scale 0.00390625$",
        ),
        (
            'data_param { source: "db" mean_file: "mean.binaryproto" crop_size: 4 }',
            "subtract the mean image in 'mean.binaryproto', then crop the central 4x4$",
        ),
    ],
)
def test_the_user_is_told_of_a_data_layers_transform(tmp_path, settings, steps):
    net = layer("Data", "", "x label", settings) + layer("ReLU", "x", "y") + layer("TanH", "y", "z")
    with pytest.warns(CompileWarning, match=f"input 'x' .*, {steps}"):
        load(tmp_path, net, input_shapes={"x": [1, 2, 4, 4]})
    with warnings.catch_warnings(action="error"):
        load(tmp_path, net, inputs=["y"], input_shapes={"y": [1, 2, 4, 4]})
