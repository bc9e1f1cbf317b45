"""What MACE's CPU runtime can express, and how a module gets there."""

from __future__ import annotations

import math
from collections.abc import Collection
from pathlib import Path

import irc.backends.mace.ops  # noqa: F401  (registers the emitters)
from irc.backends.base import Backend, Written, define_backend
from irc.backends.defaults import save_defaults
from irc.backends.mace.files import LARGEST_DATA, save
from irc.backends.mace.graph import EMITTERS
from irc.backends.mace.rules import RULES
from irc.backends.mace.sizes import FixSizes
from irc.backends.runtime import Runtime
from irc.ir import DType, Gap, Module, Node, Op, Value, ops
from irc.transforms import Pass
from irc.transforms.passes.sink_transposes import SinkTransposes


def _unstorable(value: Value) -> str | None:
    if value.dtype != DType.FLOAT32:
        return f"only float32, not {value.dtype}"
    if value.static_shape is None:
        return "only tensors of static shape"
    return None if 0 < math.prod(value.static_shape) < 2**29 else "only tensors from one element to 2 GB"


@define_backend("mace")
class Mace(Backend):
    """A folder with a float32 network of static shapes, for MACE's CPU runtime."""

    layout = "channels_first"
    runtime = Runtime("MACE", "irc.backends.mace.session:MaceSession", keeps_dtypes=False)
    fuses_activations = True
    compresses = False
    holds_defaults = False
    max_bytes = LARGEST_DATA
    decompositions = RULES

    def refusal(self, node: Node[Op]) -> str | None:
        if isinstance(node.op, ops.Constant):
            return None
        # Constant integers are sizes and indices, which become arguments of the operator.
        data = [x for x in node.operands if x.const is None or x.dtype.is_float]
        return next(filter(None, map(_unstorable, (*data, *node.results))), None) or EMITTERS.refusal(node)

    def preparation(self) -> list[Pass]:
        return [FixSizes(), *super().preparation(), SinkTransposes()]

    def gaps(self, module: Module) -> list[Gap]:
        ports = [("input", name, value) for name, value in module.inputs.items()]
        ports += [("output", name, value) for name, value in module.outputs.items() if value.const is not None]
        return super().gaps(module) + [Gap(kind, name, why) for kind, name, x in ports if (why := _unstorable(x))]

    def stored_bytes(self, node: Node[ops.Constant]) -> int:
        """Repeats are written out."""
        return 4 * node.op.value.size

    def written_ops(self) -> Collection[type[Op]]:
        return list(EMITTERS)

    def write(self, module: Module, path: Path) -> Written:
        return save_defaults(self, module, path, save(module, path))
