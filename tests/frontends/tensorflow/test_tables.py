import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import irc
from irc.backends.base import find_backend
from irc.ir import ModelError, UnsupportedError
from irc.runtime import run
from tests.support.tensorflow.graphs import assert_same, building, load, session, v1

KEYS = {
    "close": [3, -2, 9, 4, 0],
    "apart": [2**62, 3, -(2**63), 2**31 + 5, 2**32 + 3, 1138, 2**63 - 1],
    "single": [4],
}
IDS = np.int64([*KEYS["close"], *KEYS["apart"], 1, 2**31, -(2**40), 2**62 + 1]).reshape(4, 4)


def static_table(keys, dtype=tf.int64):
    values = np.float32(np.arange(len(keys)) + 0.5)
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(tf.constant(keys, dtype), values), -1)


def save(folder, function, *resources):
    module = tf.Module()
    module.resources = list(resources)
    module.serve = tf.function(
        function, input_signature=[tf.TensorSpec([None, None], tf.int64, "ids")], autograph=False
    )
    tf.saved_model.save(module, str(folder), module.serve)
    return folder


def check(folder, ids=IDS, targets=()):
    module = irc.load(folder)
    feed = {module.input_names[0]: ids}
    loaded = tf.saved_model.load(str(folder))
    expected = loaded.signatures["serving_default"](**feed)
    results = [run(module, feed)]
    for target in targets:
        backend = find_backend(target)
        out = irc.compile(folder, target, folder / f"model{backend.suffix}").out
        results.append(backend.runtime.open(out).run(feed, list(expected)))
    for result in results:
        for key, want in expected.items():
            assert_same(result[key], want.numpy())


def test_static_tables_reach_onnx_and_tflite(tmp_path):
    tables = {name: static_table(keys) for name, keys in KEYS.items()}
    narrow = static_table([7, 3, 2**31 - 1], tf.int32)

    def serve(ids):
        found = {name: table.lookup(ids) for name, table in tables.items()}
        return found | {"narrow": narrow.lookup(tf.cast(ids, tf.int32)), "size": narrow.size()}

    check(save(tmp_path, serve, tables, narrow), targets=("onnx", "tflite"))


def test_a_model_that_was_loaded_and_saved_again(tmp_path):
    table = static_table(KEYS["apart"])
    loaded = tf.saved_model.load(str(save(tmp_path / "first", lambda ids: table.lookup(ids), table)))
    check(save(tmp_path / "second", lambda ids: loaded.serve(ids), loaded))


def test_mutable_tables_come_from_the_checkpoint(tmp_path):
    kinds = tf.lookup.experimental
    vectors, empty = (
        kinds.MutableHashTable(tf.int64, tf.float32, [0.0, 1.0]),
        kinds.MutableHashTable("int64", "int64", 5),
    )
    dense = kinds.DenseHashTable(tf.int64, tf.int64, -1, empty_key=-5, deleted_key=-6, initial_num_buckets=8)
    vectors.insert(np.int64([3, 2**62]), [[2.0, 3.0], [4.0, 5.0]])
    dense.insert(np.int64([3, 9, 4]), np.int64([30, 90, 40]))
    dense.remove(np.int64([9]))
    tables = [vectors, empty, dense]
    check(save(tmp_path, lambda ids: [vectors.lookup(ids), empty.lookup(ids), dense.lookup(ids[0])], tables))


def test_a_table_that_the_graph_edits_is_refused(tmp_path):
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0)

    def count(ids):
        seen = table.lookup(ids)
        table.insert(ids, seen + 1)
        return seen

    with pytest.raises(UnsupportedError, match="changed from one run to the next"):
        irc.load(save(tmp_path, count, table))


def test_tables_from_asset_files(tmp_path):
    (tmp_path / "pairs.txt").write_bytes(b"9,90\r\n3,30\r\n4,40\r\n")

    def from_file(value_dtype, value_index, **options):
        arguments = str(tmp_path / "pairs.txt"), tf.int64, 0, value_dtype, value_index
        return tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer(*arguments, delimiter=",", **options), -1)

    tables = [from_file(tf.int64, -1, value_index_offset=2), from_file(tf.float32, 1, vocab_size=2)]
    tables += [from_file(dtype, 1, value_index_offset=3) for dtype in (tf.int32, tf.int64)]
    check(save(tmp_path / "model", lambda ids: [table.lookup(ids) for table in tables], tables))
    (tmp_path / "model/assets/pairs.txt").unlink()
    with pytest.raises(ModelError, match=r"pairs\.txt is missing"):
        irc.load(tmp_path / "model")


def test_keras_integer_lookup(tmp_path):
    ids = tf_keras.Input([4], dtype="int64")
    layers = [
        tf_keras.layers.IntegerLookup(vocabulary=[1138, 3, 9], num_oov_indices=2, mask_token=0, output_mode=mode)
        for mode in ("int", "multi_hot", "count")
    ]
    tf_keras.Model(ids, [layer(ids) for layer in layers]).save(tmp_path)
    check(tmp_path, targets=("onnx", "tflite"))


def test_a_graph_with_its_initialiser_and_a_v1_saved_model(tmp_path):
    (tmp_path / "ids.txt").write_text("9\n3\n")
    with building() as graph, session(graph) as oracle:
        ids = v1.placeholder(tf.int64, [None, None], "ids")
        table = static_table(KEYS["apart"])
        y = tf.identity(
            tf.while_loop(lambda i, _: i < 2, lambda i, _: [i + 1, table.lookup(ids)], [0, table.lookup(ids + 1)])[1],
            "y",
        )
        initializer = tf.lookup.TextFileInitializer(str(tmp_path / "ids.txt"), tf.int64, -2, tf.int64, -1)
        z = tf.identity(tf.lookup.StaticHashTable(initializer, -1).lookup(ids), "z")
        oracle.run(v1.tables_initializer())
        expected = oracle.run({"y": y, "z": z}, {ids: IDS})
        v1.saved_model.simple_save(oracle, str(tmp_path / "model"), {"ids": ids}, {"z": z}, v1.tables_initializer())
    assert_same(run(load(graph, outputs=["y"]), {"ids": IDS})["y"], expected["y"])
    assert_same(run(irc.load(tmp_path / "model"), {"ids": IDS})["z"], expected["z"])
    with pytest.raises(UnsupportedError, match="no asset of a SavedModel"):
        load(graph, outputs=["z"])
    with pytest.raises(ModelError, match="no entries for the lookup table"):
        load(v1.graph_util.extract_sub_graph(graph.as_graph_def(), ["y"]), outputs=["y"])
