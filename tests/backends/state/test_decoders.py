"""A tiny decoder generates beside ONNX Runtime, with its cache inside the model."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest

import irc
from irc.backends.program.state import lower_state
from irc.ir.state import pair_state
from tests.support.c.folders import run_c
from tests.support.onnx.decoders import VOCABULARY, OnnxRuntimeDecoder, generate, write_decoder

PROMPTS = np.random.default_rng(1).integers(0, VOCABULARY, (3, 7))
RIGHT_PADDED = (np.arange(7) < np.array([[7], [3], [5]])).astype(np.int64)
PACKAGES = pytest.mark.parametrize("kind", ["numpy", "native"])


@pytest.fixture(scope="module", params=["fused", "plain"])
def source(request, tmp_path_factory):
    return write_decoder(tmp_path_factory.mktemp("decoder") / f"{request.param}.onnx", request.param == "fused")


@pytest.fixture(scope="module")
def models(source, compile_stateful):
    return {kind: compile_stateful(source, kind) for kind in ("numpy", "native", "c")}


def padding(source):
    """GroupQueryAttention wants it on the right, and a mask of plain ops usually has it on the left."""
    return RIGHT_PADDED if source.stem == "fused" else RIGHT_PADDED[:, ::-1].copy()


def feeds_for(model, ids, total):
    places = np.broadcast_to(np.arange(total - ids.shape[1], total), ids.shape)
    feeds = {"input_ids": ids, "attention_mask": np.ones((len(ids), total), np.int64), "position_ids": places}
    return {name: feeds[name] for name in model.inputs}


def assert_same_state(actual, expected):
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(actual[name], array, strict=True)


@pytest.mark.parametrize("kind", ["numpy", "native", "c"])
def test_a_padded_batch_generates_as_on_onnx_runtime_and_again_after_a_reset(source, models, kind):
    model, peer = models[kind](), OnnxRuntimeDecoder(source)
    for prompts, mask in [(PROMPTS, padding(source)), (PROMPTS[:1, :4], np.ones((1, 4), np.int64))]:
        steps = 12 if kind == "c" else 90  # enough to outgrow the first capacity
        actual, expected = (generate(side, peer.inputs, prompts, mask, steps) for side in (model, peer))
        np.testing.assert_allclose(actual, expected, atol=2e-4)
        model.reset()
        peer.reset()


def test_every_cache_is_extended_in_place(source):
    module = irc.optimize(irc.load(source), passes="drop-origins, default")
    pair_state(module, "auto")
    lowered = lower_state(module)
    assert (len(lowered.replaced), len(lowered.cached), len(lowered.caches)) == (0, 4, 1)


@PACKAGES
def test_a_step_copies_no_cache(models, kind):
    model, ids = models[kind](), np.ones((8, 200), np.int64)
    model.run(feeds_for(model, ids, 200))
    model.run(feeds_for(model, ids[:, :1], 201))
    one_cache, feeds = next(iter(model.save_state().values())).nbytes, feeds_for(model, ids[:, :1], 202)
    tracemalloc.start()
    model.run(feeds)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < one_cache


@PACKAGES
def test_the_saved_state_is_the_sources_cache(source, models, kind):
    model, peer = models[kind](), OnnxRuntimeDecoder(source)
    assert model.save_state() == {}
    for side in (model, peer):
        generate(side, peer.inputs, PROMPTS, np.ones_like(PROMPTS), 3)
    assert model.save_state().keys() == peer.cache.keys() == model.state.keys()
    for name, array in model.save_state().items():
        np.testing.assert_allclose(array, peer.cache[name], atol=1e-4)


@PACKAGES
def test_models_that_share_a_past_go_their_own_ways(models, kind, tmp_path):
    model, loaded = models[kind](), models[kind]()
    model.run(feeds_for(model, PROMPTS, 7))
    np.savez(tmp_path / "state.npz", **model.save_state())
    loaded.load_state(np.load(tmp_path / "state.npz"))
    forks = [loaded, copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    expected = model.run(feeds_for(model, PROMPTS[:, :2], 9))["logits"]
    model.run(feeds_for(model, PROMPTS[:, 3:], 13))
    for fork in forks:
        np.testing.assert_array_equal(fork.run(feeds_for(model, PROMPTS[:, :2], 9))["logits"], expected)


@PACKAGES
def test_an_interrupted_call_leaves_the_state(source, models, kind, monkeypatch):
    model, mask = models[kind](), padding(source)
    generate(model, model.inputs, PROMPTS, mask, 1)
    before, forward = model.save_state(), type(model)._forward

    def interrupted(*arguments):
        forward(*arguments)
        raise KeyboardInterrupt

    # The short rows' next entries lie inside the old cache.
    feeds = feeds_for(model, PROMPTS[:, :1], 8) | {"attention_mask": np.pad(mask, [(0, 0), (0, 1)], constant_values=1)}
    monkeypatch.setattr(type(model), "_forward", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.run(feeds)
    assert_same_state(model.save_state(), before)


@PACKAGES
def test_another_batch_needs_a_reset(models, kind):
    model = models[kind]()
    model.run(feeds_for(model, PROMPTS, 7))
    with pytest.raises(ValueError, match=r"batch_size is 1, but 3 in the state .* reset\(\)"):
        model.run(feeds_for(model, PROMPTS[:1, :1], 8))


def test_the_c_library_grows_saves_and_resets(source, models):
    places = ", .position_ids = &place" * (source.stem == "plain")
    printed = run_c(
        """
        #include <stdio.h>
        #include <stdlib.h>
        #include "net.h"
        static int64_t ones[200];
        static float step(net_model *model, int64_t token, int64_t place) {
            net_outputs out;
            net_inputs in = {.batch_size = 1, .sequence_length = 1, .total_sequence_length = place + 1,
                             .input_ids = &token, .attention_mask = ones PLACES};
            return net_run(model, &in, &out) ? -99 : out.logits.data[0];
        }
        int main(int count, char **arguments) {
            net_weights weights;
            net_model *model, *other;
            for (int at = 0; at < 200; at++) ones[at] = 1;
            if (net_load_weights(&weights, arguments[count - 1])) return 1;
            if (net_create(&model, &weights, 1) || net_create(&other, &weights, 2)) return 1;
            for (int at = 0; at < 170; at++) printf("%.7g ", step(model, at % 40, at));
            if (step(model, 1000, 170) != -99) return 2;
            size_t size = net_state_size(model);
            char *saved = malloc(size);
            if (!net_save_state(model, saved, size - 1) || net_save_state(model, saved, size)) return 3;
            if (!net_load_state(other, saved, size - 4) || net_load_state(other, saved, size)) return 4;
            printf("%.7g %.7g ", step(model, 10, 170), step(other, 10, 170));
            net_reset(model);
            printf("%.7g", step(model, 0, 0));
            free(saved), net_destroy(model), net_destroy(other), net_unload_weights(&weights);
        }""".replace("PLACES", places),
        models["c"]().folder,
    )
    peer = OnnxRuntimeDecoder(source)
    expected = peer.run(feeds_for(peer, np.arange(171)[None] % 40, 171))["logits"][0, :, 0]
    np.testing.assert_allclose(np.float32(printed.split()), [*expected, expected[-1], expected[0]], atol=2e-4)
