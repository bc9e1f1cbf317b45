"""Published encoders as archives of `torch.export`, with the outputs of eager PyTorch."""

import numpy as np
import torch
import transformers

from benchmarks.cases import finish_case, noise

PUBLISHED = {"minilm": "sentence-transformers/all-MiniLM-L6-v2", "dinov2": "facebook/dinov2-small"}
# The inputs, and how many of their leading axes may vary.
INPUTS = {
    "minilm": (
        {
            "input_ids": np.random.default_rng(0).integers(1000, 30000, (1, 64)),
            "attention_mask": np.int64([[1] * 62 + [0] * 2]),
        },
        2,
    ),
    "dinov2": ({"pixel_values": noise(1, 3, 224, 224)}, 1),
}


class HiddenState(torch.nn.Module):
    def __init__(self, encoder):
        super().__init__()
        self.encoder = encoder

    def forward(self, inputs):
        return {"last_hidden_state": self.encoder(**inputs).last_hidden_state}


@torch.no_grad()
def build(name, folder):
    model, (arrays, dynamic_count) = HiddenState(transformers.AutoModel.from_pretrained(PUBLISHED[name])), INPUTS[name]
    tensors = {key: torch.from_numpy(array) for key, array in arrays.items()}
    pair = {key: torch.cat([tensor] * 2) for key, tensor in tensors.items()}  # tracing would fix a batch of one
    dynamic = dict.fromkeys(pair, dict.fromkeys(range(dynamic_count), torch.export.Dim.DYNAMIC))
    torch.export.save(torch.export.export(model.eval(), (pair,), dynamic_shapes=(dynamic,)), folder / "model.pt2")
    feeds = {f"inputs_{key}": array for key, array in arrays.items()}
    finish_case(folder / "model.pt2", feeds, {key: x.numpy() for key, x in model(tensors).items()}, atol=5e-4)
