import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf import saved_model_pb2

from irc.frontends import LoadOptions
from irc.frontends.registry import load_model
from irc.ir import ModelError, OptionError
from irc.ir.errors import CompileWarning
from irc.runtime import run
from tests.support.tensorflow.graphs import assert_same, building, floats, session, v1

X, WEIGHTS = floats(2, 130), floats(130, 40) / 10


def load(path, **options):
    return load_model(path, LoadOptions(**options))


class Model(tf.Module):
    def __init__(self):
        self.weights = tf.Variable(WEIGHTS, name="same")
        self.bias = tf.Variable(floats(40), name="same")
        self.total = tf.Variable(1.0, name="total")

    @tf.function(input_signature=[tf.TensorSpec([None, 130], name="x")], autograph=False)
    def predict(self, x):
        logits = tf.function(lambda: x @ self.weights + self.bias, autograph=False)()
        return {"logits": logits, "best": tf.argmax(logits, 1)}

    @tf.function(input_signature=[tf.TensorSpec([], name="step")], autograph=False)
    def count(self, step):
        return {"sum": self.total.assign_add(step)}


@pytest.fixture(scope="module")
def saved_model(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("saved é"), Model()
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=tf.train.experimental.MaxShardSizePolicy(8000))
    tf.saved_model.save(model, str(folder), {"serving_default": model.predict, "count": model.count}, options)
    return folder


def assert_predicts(module):
    assert (module.input_names, module.output_names) == (["x"], ["best", "logits"])
    results, logits = run(module, {"x": X}), X @ WEIGHTS + floats(40)
    assert_same(results["logits"], logits)
    assert_same(results["best"], logits.argmax(1))


def test_sharded_saved_model_by_folder_or_file(saved_model):
    assert len(list(saved_model.glob("variables/*.data-*"))) > 1
    assert_predicts(load(saved_model))
    assert_predicts(load(saved_model / "saved_model.pb"))


def test_text_saved_model(saved_model, tmp_path):
    shutil.copytree(saved_model / "variables", tmp_path / "variables")
    message = saved_model_pb2.SavedModel.FromString((saved_model / "saved_model.pb").read_bytes())
    (tmp_path / "saved_model.pbtxt").write_text(text_format.MessageToString(message))
    assert_predicts(load(tmp_path))


def test_signature_with_state(saved_model):
    module = load(saved_model, signature="count")
    assert run(module, {"step": np.float32(2)}) == {"sum": 3, "total_next": 3}
    assert run(module, {"step": np.float32(2), "total": np.float32(5)})["sum"] == 7
    with pytest.raises(OptionError, match="did you mean 'count'"):
        load(saved_model, signature="cuont")


@pytest.mark.parametrize(
    ("pattern", "keep", "message"),
    [
        ("*.index", None, r"variables\.index is missing"),
        ("*.data-*", None, r"data-\d+-of-\d+ is missing"),
        ("*.index", 100, "is damaged"),
        ("*.data-*", 100, "cut short"),
    ],
)
def test_missing_or_damaged_variables(saved_model, tmp_path, pattern, keep, message):
    shutil.copytree(saved_model, tmp_path, dirs_exist_ok=True)
    for file in tmp_path.glob(f"variables/{pattern}"):
        if keep:
            file.write_bytes(file.read_bytes()[:keep])
        else:
            file.unlink()
    with pytest.raises(ModelError, match=message):
        load(tmp_path)


def test_loading_does_not_import_tensorflow(saved_model):
    script = "import sys, irc; irc.load(sys.argv[1]); sys.exit('tensorflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, saved_model], check=True)


def linear(partitioner=None):
    """A graph whose weights, once `trained` has run, differ from their initial value."""
    x = v1.placeholder(tf.float32, [None, 130], "x")

    def initial(shape, dtype, partition_info=None):
        return WEIGHTS[partition_info.var_offset[0] if partition_info else 0 :][: shape[0]] - 1

    w = v1.get_variable("w", WEIGHTS.shape, initializer=initial, partitioner=partitioner, use_resource=False)
    return x, tf.matmul(x, w, name="y")


def trained(graph):
    oracle = session(graph)
    oracle.run(v1.global_variables_initializer())
    oracle.run([variable.assign(variable + 1) for variable in v1.global_variables()])
    return oracle


def assert_trained(module, name="y"):
    assert_same(run(module, {"x": X})[name], X @ WEIGHTS)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("partitions", [None, 3])
def test_checkpoint_versions_and_partitions(tmp_path, version, partitions):
    with building() as graph:
        linear(partitions and v1.fixed_size_partitioner(partitions))
        v1.train.Saver(write_version=version).save(trained(graph), str(tmp_path / "model.ckpt"))
    assert_trained(load(tmp_path / "model.ckpt.meta", outputs=["y"]))


def test_checkpoint_by_prefix_folder_or_beside_a_graph(tmp_path):
    with building() as graph:
        linear()
        saver = v1.train.Saver({"renamed": v1.global_variables()[0]})
        (tmp_path / "graph.pbtxt").write_text(str(graph.as_graph_def()))
        with session(graph) as untrained:
            untrained.run(v1.global_variables_initializer())
            saver.save(untrained, str(tmp_path / "model.ckpt"), 9)
        saver.save(trained(graph), str(tmp_path / "model.ckpt"), 10)
    assert_trained(load(tmp_path / "model.ckpt-10"))
    assert_trained(load(tmp_path))
    assert_trained(load(tmp_path / "model.ckpt-9.meta", weights=tmp_path / "model.ckpt-10.index"))
    assert_trained(load(tmp_path / "graph.pbtxt", weights=tmp_path / "model.ckpt-10"))


def test_guessing_the_outputs_of_a_training_graph_warns(tmp_path):
    with building() as graph:
        _, y = linear()
        tf.nn.relu(y, "prediction")
        v1.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(y))
        v1.train.Saver().save(trained(graph), str(tmp_path / "model"))
    with pytest.warns(CompileWarning, match="--outputs"):
        assert "prediction" in load(tmp_path).output_names


def test_tags_choose_among_meta_graphs_with_stripped_defaults(tmp_path):
    builder = v1.saved_model.Builder(str(tmp_path / "model"))
    with building() as graph:
        x, y = linear()
        signatures = [{"only": v1.saved_model.predict_signature_def({"x": x}, {key: y})} for key in ("train", "serve")]
        builder.add_meta_graph_and_variables(trained(graph), ["train", "gpu"], signatures[0], strip_default_attrs=True)
        builder.add_meta_graph(["serve"], signatures[1], strip_default_attrs=True)
    builder.save()
    assert_trained(load(tmp_path / "model"), "serve")
    assert_trained(load(tmp_path / "model", tags=["gpu", "train"]), "train")
    with pytest.raises(OptionError, match="'train,gpu' or 'serve'"):
        load(tmp_path / "model", tags=["gpu"])


@pytest.mark.parametrize(("version", "suffix"), [(2, ".data-00000-of-00001"), (2, ".index"), (1, "")])
def test_a_flipped_bit_is_found_by_the_checksums(tmp_path, version, suffix):
    with building() as graph:
        linear()
        v1.train.Saver(write_version=version).save(trained(graph), str(tmp_path / "model"))
    data = bytearray((tmp_path / f"model{suffix}").read_bytes())
    data[len(data) // 6] ^= 0x10
    (tmp_path / f"model{suffix}").write_bytes(data)
    with pytest.raises(ModelError, match=r"is damaged: .* does not match its checksum"):
        load(tmp_path / "model.meta", outputs=["y"])


def test_a_saved_model_without_a_signature_says_so(tmp_path):
    module = tf.Module()
    module.weights = tf.Variable(WEIGHTS)
    tf.saved_model.save(module, str(tmp_path))
    with pytest.raises(ModelError, match="has no signature"):
        load(tmp_path)


def test_whole_graphs_are_not_taken_for_damaged_ones(tmp_path):
    with building() as graph:
        tf.nn.relu(v1.placeholder(tf.float32, [2], "x" * 5000), "y")
    path, text = tmp_path / "graph.pb", str(graph.as_graph_def())
    for data in graph.as_graph_def().SerializeToString(), f"# café\n{text}".encode("cp1252"):
        path.write_bytes(data)
        assert load(path).output_names == ["y"]
    path.write_bytes(text.replace('"y"', '"café"').encode("cp1252"))
    with pytest.raises(ModelError, match="not in UTF-8"):
        load(path)
