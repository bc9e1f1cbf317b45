import numpy as np
import onnx
import pytest

import irc
from tests.support.kernels import assert_close, normal
from tests.support.onnx.families import Fed, check_node, feeds_of, node_model, op_names, run_onnxruntime
from tests.support.onnx.models import save


@pytest.mark.parametrize("shared_heads", [1, 2, 4])
def test_packed_heads_keep_their_dynamic_sizes(shared_heads):
    inputs = [Fed(normal(2, 5, 12), "bs"), *(Fed(normal(2, 5, shared_heads * n), "bs") for n in (3, 2))]
    module = check_node("Attention", inputs, 23, q_num_heads=4, kv_num_heads=shared_heads, is_causal=1)
    assert str(module.outputs["y0"].type) == "float32[b, s, 8]"
    assert "attention" in op_names(module)


@pytest.mark.parametrize("mask", [normal(2, 1, 3, 7), normal(3, 7) > -1])
@pytest.mark.parametrize("options", [{}, {"softcap": 2.0}, {"is_causal": 1}])
def test_cache_and_mask(mask, options):
    fresh = [Fed(normal(2, heads, 3, 4, seed=seed), "b.s") for seed, heads in enumerate([4, 2, 2])]
    past = [Fed(normal(2, 2, 4, 4, seed=seed), "b.p") for seed in (1, 2)]
    check_node("Attention", [*fresh, Fed(mask, "b.st"[-mask.ndim :]), *past], 23, outputs=3, **options)


def test_padded_cache():
    inputs = [Fed(normal(2, 2, 1, 4), "b.s"), *(Fed(normal(2, 2, 6, 4, seed=seed), "b.t") for seed in (1, 2))]
    check_node("Attention", [*inputs, None, None, None, Fed(np.int64([3, 6]), "b")], 24)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved):
    tables, places = [normal(9, 2, seed=seed) for seed in (1, 2)], Fed(np.int64([[0, 1, 2], [8, 3, 3]]), "bs")
    check_node("RotaryEmbedding", [Fed(normal(2, 2, 3, 4), "b.s"), *tables, places], 23, interleaved=interleaved)
    packed = [Fed(normal(2, 3, 12), "bs"), *tables, places]
    check_node("RotaryEmbedding", packed, 23, interleaved=interleaved, num_heads=2, rotary_embedding_dim=4)


HEADS = Fed(normal(2, 2, 3, 4), "b.s")
FUSED = {
    "Attention": [Fed(normal(2, 4, 3, 4), "b.s"), HEADS, HEADS],
    "RMSNormalization": [HEADS, normal(4)],
    "RotaryEmbedding": [HEADS, normal(2, 3, 2), normal(2, 3, 2, seed=1)],
    "TensorScatter": [Fed(normal(2, 2, 7, 4), "b.t"), HEADS, Fed(np.int64([4, 1]), "b")],
}


@pytest.mark.parametrize("op", FUSED)
@pytest.mark.parametrize("opset", [None, 17])
def test_the_onnx_target_keeps_a_fused_op_if_its_opset_has_it(tmp_path, op, opset):
    source = node_model(op, FUSED[op], 24)
    written = onnx.load(irc.compile(save(tmp_path, source), "onnx", tmp_path / "out.onnx", opset=opset).out)
    onnx.checker.check_model(written, full_check=True)
    assert (op in [node.op_type for node in written.graph.node]) == (opset is None)
    assert_close(*run_onnxruntime(written, FUSED[op]), *run_onnxruntime(source, FUSED[op]), 1e-5)


@pytest.mark.parametrize("start", [-1, 5])
@pytest.mark.parametrize("target", ["numpy", "onnx"])
def test_an_update_out_of_range_ends_the_run(tmp_path, start, target):
    inputs = [*FUSED["TensorScatter"][:2], Fed(np.int64([0, start]), "b")]
    source = save(tmp_path, node_model("TensorScatter", inputs, 24))
    if target == "numpy":
        with pytest.raises(Exception, match="does not fit"):
            irc.load_package(irc.compile(source, target, tmp_path / "package").out).run(feeds_of(inputs))
    else:
        with pytest.raises(Exception, match="out of"):
            run_onnxruntime(onnx.load(irc.compile(source, target, tmp_path / "out.onnx", opset=17).out), inputs)
