"""Exports the samples of PyTorch's own op database, with eager PyTorch's results."""

import contextlib
import io
import warnings
from typing import NamedTuple

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

ENTRIES = {entry.full_name: entry for entry in op_db}


class Sample(NamedTuple):
    archive: bytes
    inputs: list
    expected: list


class Call(torch.nn.Module):
    """A call whose tensors are the module's inputs."""

    def __init__(self, function, arguments):
        super().__init__()
        self.function = function
        self.leaves, self.structure = pytree.tree_flatten(arguments)

    def forward(self, *tensors):
        fed = iter(tensors)
        leaves = [next(fed) if isinstance(leaf, torch.Tensor) else leaf for leaf in self.leaves]
        arguments, keywords = pytree.tree_unflatten(leaves, self.structure)
        # An archive cannot describe the named tuples that `sort` and its like return.
        return pytree.tree_leaves(self.function(*arguments, **keywords))


def as_array(value):
    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    tensor = value.detach().resolve_conj().resolve_neg()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy().copy()


def export(function, sample, core):
    call = Call(function, ((sample.input, *sample.args), sample.kwargs))
    tensors = [leaf for leaf in call.leaves if isinstance(leaf, torch.Tensor)]

    def fresh():  # a call may write to its arguments
        return tuple(tensor.clone(memory_format=torch.contiguous_format) for tensor in tensors)

    expected = [as_array(leaf) for leaf in call(*fresh()) if leaf is not None]
    program = torch.export.export(call, fresh())
    archive = io.BytesIO()
    torch.export.save(program.run_decompositions() if core else program, archive)
    return Sample(archive.getvalue(), list(map(as_array, tensors)), expected)


def samples(entry, count, dtype=torch.float32, core=False):
    """Of up to `count` samples, evenly spread and the last among them, those that PyTorch can run and export."""
    torch.manual_seed(0)
    exported = []
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
        every = list(entry.sample_inputs("cpu", dtype))
        for index in sorted({len(every) - 1 - len(every) * step // count for step in range(count)} if every else ()):
            with contextlib.suppress(Exception):
                exported.append(export(entry.op, every[index], core))
    return exported
