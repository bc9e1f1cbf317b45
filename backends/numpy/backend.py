"""What the `numpy` target can express."""

from __future__ import annotations

from pathlib import Path

from irc.backends.base import Backend, define_backend
from irc.backends.numpy import activations, convolutions, lowerings  # noqa: F401  (they register themselves)
from irc.backends.numpy.memory import plan_memory
from irc.backends.numpy.native.build import find_toolchain
from irc.backends.numpy.native.writer import write_native_package
from irc.backends.numpy.package import write_package
from irc.backends.numpy.printer import Printer
from irc.backends.numpy.scheduler import build_schedule
from irc.ir import Module, Node, Op, ops
from irc.runtime.registry import find_kernel
from irc.transforms import Pass
from irc.transforms.passes.suit_numpy import SuitNumpy

_MAX_LOOP_DEPTH = 18  # Python compiles no more than 20 nested loops


@define_backend("numpy")
class NumpyBackend(Backend):
    """A package with `run(inputs)` and a `Model` class."""

    layout = "channels_last"
    fuses_activations = True

    native: bool = False
    """Whether to add C kernels, built with the system's compiler."""

    def refusal(self, node: Node[Op]) -> str | None:
        if isinstance(node.op, ops.While):
            return f"loops may nest at most {_MAX_LOOP_DEPTH} deep" if _loop_depth(node) > _MAX_LOOP_DEPTH else None
        return None if isinstance(node.op, ops.Constant | ops.If) or find_kernel(node.op) else ""

    def preparation(self) -> list[Pass]:
        return [*super().preparation(), *([SuitNumpy()] if self.level == 2 else [])]

    def write(self, module: Module, path: Path) -> None:
        schedule = build_schedule(module, reassociate=self.level == 2)
        if self.native:
            write_native_package(module, schedule, find_toolchain(), path)
        else:
            write_package(module, schedule, Printer(plan_memory(schedule)), path)


def _loop_depth(node: Node[Op]) -> int:
    owner = node.block.owner if node.block else None
    return isinstance(node.op, ops.While) + (_loop_depth(owner) if owner else 0)
