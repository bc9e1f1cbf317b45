"""What the `numpy` target can express."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from irc.backends.base import Backend, define_backend
from irc.backends.numpy.package import write_plain_package
from irc.ir import Module, Node, Op, OptionError, ops
from irc.runtime.registry import find_kernel
from irc.transforms import Pass
from irc.transforms.passes.suit_numpy import SuitNumpy
from irc.transforms.pipeline import Step

_MAX_LOOP_DEPTH = 18  # Python compiles no more than 20 nested loops


@define_backend("numpy")
class NumpyBackend(Backend):
    """A package with `run(inputs)` and a `Model` class."""

    layout = "channels_last"
    fuses_activations = True

    native: bool = False
    """Whether to run in a C library, built with the system's compiler."""
    isa: Collection[str] | None = None

    def __attrs_post_init__(self) -> None:
        if self.isa is not None and not self.native:
            raise OptionError("--isa needs --native or --target c")

    def refusal(self, node: Node[Op]) -> str | None:
        if isinstance(node.op, ops.While):
            return f"loops may nest at most {_MAX_LOOP_DEPTH} deep" if _loop_depth(node) > _MAX_LOOP_DEPTH else None
        return None if isinstance(node.op, ops.Constant | ops.If) or find_kernel(node.op) else ""

    def preparation(self) -> list[Pass]:
        return [*super().preparation(), *([SuitNumpy()] if self.level == 2 and not self.native else [])]

    def finishing(self) -> list[Step]:
        if not self.native:
            return super().finishing()
        from irc.backends.numpy.native import NativeLowering  # noqa: PLC0415  (brings in the whole C backend)

        return NativeLowering(level=self.level).finishing()

    def write(self, module: Module, path: Path) -> None:
        if not self.native:
            write_plain_package(module, path, reassociate=self.level == 2)
            return
        from irc.backends.numpy.native import write_native_package  # noqa: PLC0415

        write_native_package(module, path, self.level == 2, self.isa)


def _loop_depth(node: Node[Op]) -> int:
    owner = node.block.owner if node.block else None
    return isinstance(node.op, ops.While) + (_loop_depth(owner) if owner else 0)
