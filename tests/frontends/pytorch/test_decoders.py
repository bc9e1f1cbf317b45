"""A decoder's attention, spelled as the transformers library does, through PyTorch's exporters."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import irc
from tests.support.pytorch.programs import export, noise, op_names

HEADS, KEY_HEADS, DEPTH = 6, 2, 8


def rotate(x, cos, sin):
    return x * cos + torch.cat([-x[..., DEPTH // 2 :], x[..., : DEPTH // 2]], -1) * sin


def repeat_heads(x):
    batch, _, length, _ = x.shape
    return (
        x[:, :, None].expand(batch, KEY_HEADS, HEADS // KEY_HEADS, length, DEPTH).reshape(batch, HEADS, length, DEPTH)
    )


class Layer(torch.nn.Module):
    def __init__(self, is_eager):
        super().__init__()
        self.is_eager, self.project = is_eager, torch.nn.Linear(5, (HEADS + 2 * KEY_HEADS) * DEPTH)

    def forward(self, x, past, is_real):
        heads = self.project(x).unflatten(2, (-1, DEPTH)).transpose(1, 2)
        query, key, value = heads.split([HEADS, KEY_HEADS, KEY_HEADS], 1)
        places = torch.arange(x.shape[1])[:, None] + past.shape[2]
        angles = (places * torch.linspace(0.1, 1, DEPTH // 2)).repeat(1, 2)
        query, key = (rotate(part, angles.cos(), angles.sin()) for part in (query, key))
        key, value = (repeat_heads(torch.cat([past, part], 2)) for part in (key, value))
        keys = torch.arange(key.shape[2])
        sees = (keys <= places) & is_real[:, keys][:, None, None]
        if not self.is_eager:
            return functional.scaled_dot_product_attention(query, key, value, sees)
        scores = torch.tanh(query @ key.mT / 6) * 2 + torch.where(sees, 0, torch.finfo(x.dtype).min)
        return scores.softmax(-1) @ value


def inputs(batch, length, past):
    """The last row is padded on the left, so far that its first queries see no key."""
    is_real = torch.ones(batch, past + length, dtype=torch.bool)
    is_real[-1, : past + length // 2] = False
    return noise(batch, length, 5), noise(batch, KEY_HEADS, past, DEPTH), is_real


@pytest.mark.parametrize("core", [False, True])
@pytest.mark.parametrize("is_eager", [False, True])
def test_it_becomes_one_grouped_attention(tmp_path, is_eager, core):
    torch.manual_seed(0)
    layer, tried = Layer(is_eager).eval(), inputs(3, 70, 9)
    module = irc.optimize(irc.load(export(layer, *inputs(2, 4, 5), tried=tried, core=core)))
    (attention,) = (node.op for node in module.walk() if node.op.name == "attention")
    assert (attention.group, attention.softcap, op_names(module).count("rotary")) == (3, 2 * is_eager, 2)
    package = irc.load_package(irc.compile(module, "numpy", tmp_path / "package").out)
    (result,) = package.run(dict(zip(module.input_names, map(np.asarray, tried), strict=True))).values()
    np.testing.assert_allclose(result, layer(*tried).detach(), atol=1e-5)
