"""How far the outputs of an integer model move when its kernels round a little differently."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from irc import runtime
from irc.frontends.oracle import Feeds
from irc.ir import Builder, ExecutionError, Module, Value, ops
from irc.transforms.quantized import QVALUE_DTYPES, dequantized, quantized

# More would sample the rounding better, but each is a whole run of the interpreter.
_RUNS = 4
# In steps. Fixed-point multipliers, and the direction of ties, tip a few percent of a layer's quantised values.
_MAX_OFFSET = 0.05


def step_of(output: Value) -> float:
    """The distance between neighbouring values of a quantised output, and 0 for any other."""
    if output.dtype in QVALUE_DTYPES:
        return 1.0
    tensor = dequantized(output)
    return float(tensor.scale.max()) if tensor else 0.0


def rerounded_outputs(module: Module, feeds: Feeds, expected: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Each expected output, moved as far as other rounding moves the module's own.

    Only the movement is taken from the module, so that a fault in it excuses nothing.
    """
    runs: dict[str, list[Any]] = {name: [] for name in expected}
    random = np.random.default_rng(0)
    with contextlib.suppress(ExecutionError):
        plain = runtime.run(module, feeds)
        for _ in range(_RUNS):
            for name, data in runtime.run(_with_offsets(module, random), feeds).items():
                arrays = expected[name], data, plain[name]
                if all(isinstance(array, np.ndarray) and array.shape == np.shape(data) for array in arrays):
                    runs[name].append(arrays[0] + (data.astype(np.float64) - arrays[2]))
    return runs


def _with_offsets(module: Module, random: np.random.Generator) -> Module:
    copy = module.clone()
    b = Builder(copy)
    for node in copy.walk():
        if isinstance(node.op, ops.Quantize) and (tensor := quantized(node.result)):
            offset = random.uniform(-_MAX_OFFSET, _MAX_OFFSET) * float(tensor.scale)
            with b.before(node):
                node.set_operand(0, b.add(node.operands[0], offset))
    return copy
