"""SmolLM2-135M as ONNX, with its cache as inputs and outputs: from PyTorch's exporter, and ONNX Runtime's builder."""

import subprocess
import sys
import tempfile

import torch
import transformers
from huggingface_hub import snapshot_download

from benchmarks.cases import finish_case

PUBLISHED = "HuggingFaceTB/SmolLM2-135M-Instruct"
BUILDER_PRECISIONS = {"smollm2-fused": "fp32", "smollm2-int4": "int4"}


class FlatCache(torch.nn.Module):
    """The exporter takes only tensors, so the cache goes in and out as a list of them."""

    def __init__(self, decoder):
        super().__init__()
        self.decoder = decoder

    def forward(self, input_ids, attention_mask, position_ids, past):
        cache = transformers.DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        logits = self.decoder(input_ids, attention_mask, position_ids, past_key_values=cache).logits
        return [logits] + [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def export(source, path):
    decoder = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    config, seen, length = decoder.config, 4, 2
    caches = [f"{layer}.{kind}" for layer in range(config.num_hidden_layers) for kind in ("key", "value")]
    examples = {
        "input_ids": torch.zeros(1, length, dtype=torch.long),
        "attention_mask": torch.ones(1, seen + length, dtype=torch.long),
        "position_ids": torch.arange(seen, seen + length)[None],
    }
    past = [torch.rand(1, config.num_key_value_heads, seen, config.head_dim) for _ in caches]
    torch.onnx.export(
        FlatCache(decoder).eval(),
        (*examples.values(), past),
        path,
        input_names=[*examples, *(f"past_key_values.{name}" for name in caches)],
        output_names=["logits", *(f"present.{name}" for name in caches)],
        dynamic_shapes=({1: "length"}, {1: "total"}, {1: "length"}, [{2: "past"} for _ in caches]),
        verbose=False,
    )
    transformers.AutoTokenizer.from_pretrained(source).save_pretrained(path.parent)


def build(name, folder):
    source = snapshot_download(PUBLISHED, allow_patterns=["*config.json", "tokenizer.json", "model.safetensors"])
    if name in BUILDER_PRECISIONS:
        with tempfile.TemporaryDirectory() as scratch:
            flags = {"input": source, "output": folder, "cache_dir": scratch}
            flags |= {"precision": BUILDER_PRECISIONS[name], "execution_provider": "cpu"}
            arguments = [f"--{flag}={value}" for flag, value in flags.items()]
            subprocess.run([sys.executable, "-m", "onnxruntime_genai.models.builder", *arguments], check=True)
    else:
        export(source, folder / "model.onnx")
    finish_case(folder / "model.onnx")
