"""Exports small PyTorch programs, and holds irc's results against eager PyTorch's."""

import copy

import numpy as np
import torch
from torch.utils import _pytree as pytree

import irc
from irc.runtime.interpreter import run
from tests.support.pytorch.op_database import as_array

DYNAMIC = torch.export.Dim.DYNAMIC


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *xs):
        return self.function(*xs)


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed + sum(shape)))


def export(model, *traced, tried=None, core=False):
    """An axis is dynamic if its size differs between the traced and the tried inputs."""
    axes = [
        {axis: DYNAMIC for axis, size in enumerate(x.shape) if size != other.shape[axis]}
        for x, other in zip(traced, tried or traced, strict=True)
    ]
    if not isinstance(model, torch.nn.Module) or isinstance(model, Function):
        model, axes = Function(model), [tuple(axes)]
    program = torch.export.export(model, tuple(x.clone() for x in traced), dynamic_shapes=tuple(axes))
    return program.run_decompositions() if core else program


def save(folder, program):
    torch.export.save(program, folder / "model.pt2")
    return folder / "model.pt2"


def results_of(module, *inputs):
    with np.errstate(all="ignore"):
        return run(module, dict(zip(module.input_names, map(as_array, inputs), strict=False)))


def check(model, *traced, tried=None, core=False, tolerance=1e-4):
    """Both as imported and when optimised. Gives the optimised module."""
    imported = irc.load(export(copy.deepcopy(model), *traced, tried=tried, core=core))
    optimised = irc.optimize(imported)
    for inputs in filter(None, (traced, tried)):
        with torch.no_grad():
            expected = pytree.tree_leaves(copy.deepcopy(model)(*(x.clone() for x in inputs)))
        for module in imported, optimised:
            results = list(results_of(module, *inputs).values())[: len(expected)]
            for result, wanted in zip(results, map(as_array, expected), strict=True):
                np.testing.assert_allclose(result, wanted, rtol=tolerance, atol=tolerance / 10, strict=True)
    return optimised


def op_names(module):
    return [node.op.name for node in module.walk() if node.op.name != "constant"]
