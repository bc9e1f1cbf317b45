"""Tiny decoders with random weights, as ONNX Runtime's model builder and as a plain exporter write them."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

VOCABULARY, HEADS, KEY_HEADS, DEPTH, LAYERS, CONTEXT = 48, 4, 2, 16, 2, 256
WIDTH = HEADS * DEPTH
CACHES = [f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]


class _Graph:
    def __init__(self):
        self.nodes, self.weights, self.rng = [], [], np.random.default_rng(0)

    def const(self, value, dtype=np.int64):
        self.weights.append(numpy_helper.from_array(np.asarray(value, dtype), f"c{len(self.weights)}"))
        return self.weights[-1].name

    def random(self, *shape):
        return self.const(self.rng.standard_normal(shape) / np.sqrt(shape[0]), np.float32)

    def __call__(self, op, *inputs, outputs=None, **attributes):
        outputs = outputs or [f"v{len(self.nodes)}"]
        self.nodes.append(helper.make_node(op, inputs, outputs, **attributes))
        return outputs[0]

    def project(self, x, rows, columns):
        return self("MatMul", x, self.random(rows, columns))


def _fused_attention(g, query, key, value, layer):
    valid = g("ReduceSum", "attention_mask", g.const([1]), keepdims=0)
    total = g("Gather", g("Shape", "attention_mask"), g.const(1))
    lengths = [g("Cast", x, to=TensorProto.INT32) for x in (g("Sub", valid, g.const(1)), total)]
    angles = np.arange(CONTEXT)[:, None] * 100.0 ** -np.linspace(0, 1, DEPTH // 2)
    return g(
        "GroupQueryAttention",
        *(query, key, value, f"past_key_values.{layer}.key", f"past_key_values.{layer}.value", *lengths),
        *(g.const(table(angles), np.float32) for table in (np.cos, np.sin)),
        outputs=[f"mixed{layer}", f"present.{layer}.key", f"present.{layer}.value"],
        domain="com.microsoft",
        num_heads=HEADS,
        kv_num_heads=KEY_HEADS,
        do_rotary=1,
    )


def _plain_attention(g, query, key, value, layer):
    def heads(x):
        return g("Transpose", g("Reshape", x, g.const([0, 0, -1, DEPTH])), perm=[0, 2, 1, 3])

    def cached(x, part):
        joined = g("Concat", f"past_key_values.{layer}.{part}", heads(x), axis=2, outputs=[f"present.{layer}.{part}"])
        repeated = g("Expand", g("Unsqueeze", joined, g.const([2])), g.const([1, 1, HEADS // KEY_HEADS, 1, 1]))
        return g("Reshape", repeated, g.const([0, HEADS, -1, DEPTH]))

    total, length = (g("Gather", g("Shape", x), g.const(1)) for x in ("attention_mask", "input_ids"))
    places = g("Unsqueeze", g("Range", g("Sub", total, length), total, g.const(1)), g.const([1]))
    is_earlier = g("LessOrEqual", g("Range", g.const(0), total, g.const(1)), places)
    is_token = g("Unsqueeze", g("Cast", "attention_mask", to=TensorProto.BOOL), g.const([1, 2]))
    mask = g("Where", g("And", is_earlier, is_token), g.const(0, np.float32), g.const(-1e9, np.float32))
    scores = g("MatMul", heads(query), g("Transpose", cached(key, "key"), perm=[0, 1, 3, 2]))
    weights = g("Softmax", g("Add", g("Mul", scores, g.const(DEPTH**-0.5, np.float32)), mask))
    mixed = g("Transpose", g("MatMul", weights, cached(value, "value")), perm=[0, 2, 1, 3])
    return g("Reshape", mixed, g.const([0, 0, WIDTH]))


def write_decoder(path, is_fused):
    g = _Graph()
    x = g("Gather", g.const(g.rng.standard_normal((VOCABULARY, WIDTH)), np.float32), "input_ids")
    if not is_fused:
        x = g("Add", x, g("Gather", g.const(g.rng.standard_normal((CONTEXT, WIDTH)), np.float32), "position_ids"))
    for layer in range(LAYERS):
        normed = g("LayerNormalization", x, g.const(np.ones(WIDTH), np.float32))
        parts = [g.project(normed, WIDTH, heads * DEPTH) for heads in (HEADS, KEY_HEADS, KEY_HEADS)]
        mixed = (_fused_attention if is_fused else _plain_attention)(g, *parts, layer)
        x = g("Add", x, g.project(mixed, WIDTH, WIDTH))
        x = g("Add", x, g.project(g("Tanh", g.project(x, WIDTH, 2 * WIDTH)), 2 * WIDTH, WIDTH))
    g("MatMul", x, g.random(WIDTH, VOCABULARY), outputs=["logits"])

    def port(name, *shape, dtype=TensorProto.FLOAT):
        return helper.make_tensor_value_info(name, dtype, shape)

    tokens = {"input_ids": "sequence_length", "attention_mask": "total_sequence_length"} | (
        {} if is_fused else {"position_ids": "sequence_length"}
    )
    inputs = [port(name, "batch_size", size, dtype=TensorProto.INT64) for name, size in tokens.items()]
    inputs += [port(f"past_key_values.{name}", "batch_size", KEY_HEADS, "seen", DEPTH) for name in CACHES]
    outputs = [port("logits", "batch_size", "sequence_length", VOCABULARY)]
    outputs += [port(f"present.{name}", "batch_size", KEY_HEADS, None, DEPTH) for name in CACHES]
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(g.nodes, "decoder", inputs, outputs, g.weights)
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
    return path


class OnnxRuntimeDecoder:
    """The interface of a package's `Model`, with the cache fed back by hand."""

    def __init__(self, path):
        self.session = onnxruntime.InferenceSession(path)
        self.inputs = [port.name for port in self.session.get_inputs() if not port.name.startswith("past")]
        self.reset()

    def reset(self):
        self.cache = {}

    def run(self, feeds):
        empty = np.zeros((len(feeds["input_ids"]), KEY_HEADS, 0, DEPTH), np.float32)
        names = [f"past_key_values.{name}" for name in CACHES]
        logits, *present = self.session.run(None, feeds | (self.cache or dict.fromkeys(names, empty)))
        self.cache = dict(zip(names, present, strict=True))
        return {"logits": logits}


def generate(model, inputs, prompts, mask, steps):
    """Greedy decoding of a padded batch: the logits of each row's newest token, step by step."""
    ids, found = prompts, []
    last = np.where(mask, np.arange(mask.shape[1]), 0).max(1)
    for _ in range(steps):
        places = np.maximum(mask.cumsum(1) - 1, 0)[:, -ids.shape[1] :]
        feeds = {"input_ids": ids, "attention_mask": mask, "position_ids": places}
        logits = model.run({name: feeds[name] for name in inputs})["logits"]
        found.append(logits[np.arange(len(ids)), last])
        ids, mask, last = found[-1].argmax(1)[:, None], np.pad(mask, [(0, 0), (0, 1)], constant_values=1), 0
    return np.array(found)
