"""Times one runtime on a prompt and the steps after it, in a process of its own so that its peak memory shows.

    python -m benchmarks.decode RUNTIME MODEL THREADS PROMPT_LENGTH RESULT.npz

Every runtime is fed the same seeded tokens. The first round warms it up, and the second is timed.
"""

import importlib
import itertools
import os
import sys
import time
from pathlib import Path

import numpy as np

STEPS, KEY_HEADS, HEAD_SIZE = 64, 3, 64


def feeds_for(names, tokens, seen):
    total = seen + len(tokens)
    feeds = {
        "input_ids": tokens[None],
        "attention_mask": np.ones((1, total), np.int64),
        "position_ids": np.arange(seen, total)[None],
    }
    return {name: feeds[name] for name in names if name in feeds}


def on_irc(path, threads):
    sys.path.insert(0, str(path.parent))
    model = importlib.import_module(path.name).Model(threads)

    def step(tokens, seen):
        if not seen:
            model.reset()
        return model.run(feeds_for(model.inputs, tokens, seen))["logits"][0, -1]

    return step


def on_onnxruntime(path, threads):
    onnxruntime = importlib.import_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(path, options)
    names, presents = [port.name for port in session.get_inputs()], [port.name for port in session.get_outputs()[1:]]
    pasts, cache = [name.replace("present", "past_key_values") for name in presents], {}

    def step(tokens, seen):
        if not seen:
            cache.update(dict.fromkeys(pasts, np.zeros((1, KEY_HEADS, 0, HEAD_SIZE), np.float32)))
        logits, *arrays = session.run(None, feeds_for(names, tokens, seen) | cache)
        cache.update(zip(pasts, arrays, strict=True))
        return logits[0, -1]

    return step


def on_llama_cpp(path, threads):
    llama = importlib.import_module("llama_cpp")
    settings = llama.llama_context_default_params()
    settings.n_ctx, settings.n_threads, settings.n_threads_batch = 4096, threads, threads
    model = llama.llama_model_load_from_file(os.fsencode(path), llama.llama_model_default_params())
    context = llama.llama_init_from_model(model, settings)

    def step(tokens, seen):
        if not seen:
            llama.llama_memory_clear(llama.llama_get_memory(context), False)
        given = (llama.llama_token * len(tokens))(*tokens)
        assert llama.llama_decode(context, llama.llama_batch_get_one(given, len(tokens))) == 0
        return np.ctypeslib.as_array(llama.llama_get_logits_ith(context, -1), [1000])

    return step


def decode(step, prompt_length):
    tokens, seconds, logits = np.random.default_rng(0).integers(100, 30000, prompt_length + STEPS), [], []
    for seen, total in itertools.pairwise([0, *range(prompt_length, len(tokens) + 1)]):
        start = time.perf_counter()
        logits.append(step(tokens[seen:total], seen)[:1000].copy())
        seconds.append(time.perf_counter() - start)
    return {"prompt": seconds[0], "step": np.median(seconds[1:]), "logits": logits}


if __name__ == "__main__":
    _, runtime, model_path, thread_count, length, result = sys.argv
    runner = {"irc": on_irc, "onnxruntime": on_onnxruntime, "llama.cpp": on_llama_cpp}[runtime]
    run_step = runner(Path(model_path), int(thread_count))
    decode(run_step, int(length))
    np.savez(result, **decode(run_step, int(length)))
