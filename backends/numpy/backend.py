"""What the `numpy` target can express."""

from __future__ import annotations

import keyword
import os
from collections.abc import Collection, Sequence
from pathlib import Path

from irc.backends.base import Backend, define_backend, feeds_text, option, precision_option
from irc.backends.numpy.distribution import BUILD_PRODUCTS
from irc.backends.numpy.package import write_plain_package
from irc.backends.runtime import Runtime
from irc.ir import Module, Node, Op, OptionError, ops
from irc.ir.op import registered_ops
from irc.runtime.registry import find_kernel
from irc.transforms import Pass
from irc.transforms.passes.prepare_numpy import PrepareNumpy
from irc.transforms.passes.sum_quantized import SumQuantized
from irc.transforms.pipeline import Step

_MAX_LOOP_DEPTH = 18  # Python compiles no more than 20 nested loops


@define_backend("numpy")
class NumpyBackend(Backend):
    """A package with `run(inputs)` and a `Model` class."""

    layout = "channels_last"
    runtime = Runtime("NumPy", "irc.backends.numpy.session:PackageSession", may_crash=False)
    fuses_activations = True
    int4 = "any"
    keeps_state = True
    disposable = BUILD_PRODUCTS

    native: bool = option(False, "Run a numpy package in a C library, built with the system's compiler.")
    isa: Collection[str] | None = option(
        None, "With --native or c: only these of avx512, avx2, neon and generic.", "A,B"
    )
    precision: str = precision_option()

    def __attrs_post_init__(self) -> None:
        if self.isa is not None and not self.native:
            raise OptionError("--isa needs --native or --target c")
        if self.precision != "float32" and not self.native:
            raise OptionError(f"--precision {self.precision} needs --native or --target c")

    def refusal(self, node: Node[Op]) -> str | None:
        if isinstance(node.op, ops.While):
            return f"loops may nest at most {_MAX_LOOP_DEPTH} deep" if _loop_depth(node) > _MAX_LOOP_DEPTH else None
        return None if isinstance(node.op, ops.Constant | ops.If) or find_kernel(node.op) else ""

    def has_integer_form(self, node: Node[Op]) -> bool:
        """As in C, with or without `native`, so that both packages of a model compute the same."""
        from irc.backends.c.emitters.integer import forms  # noqa: PLC0415  (brings in the whole C backend)

        return forms.has_integer_form(node)

    def preparation(self) -> list[Pass]:
        return [*super().preparation(), *([PrepareNumpy()] if self.level == 2 and not self.native else [])]

    def finishing(self) -> list[Step]:
        if not self.native:
            return [*([SumQuantized()] if self.level == 2 else []), *super().finishing()]
        from irc.backends.numpy.native import NativeLowering  # noqa: PLC0415  (brings in the whole C backend)

        return NativeLowering(level=self.level).finishing()

    def written_ops(self) -> Collection[type[Op]]:
        return [op for op in registered_ops().values() if op.region_count or find_kernel(op)]

    def usage(self, out: Path, inputs: Sequence[str], outputs: Sequence[str]) -> str:
        module, package = _spelling(out)
        return f"import {module}; outputs = {package}.run({feeds_text(inputs)})"

    def stateful_usage(self, out: Path, inputs: Sequence[str], outputs: Sequence[str]) -> str:
        module, package = _spelling(out)
        return f"import {module}; model = {package}.Model(); outputs = model.run({feeds_text(inputs)})"

    def recognizes(self, path: Path) -> bool:
        # Any two of a package's files tell it, so that one that lacks a file is reported as such.
        return (
            sum(os.path.isfile(path / name) for name in ("graph.py", "kernels.py", "weights.json", "weights.bin")) > 1
        )

    def write(self, module: Module, path: Path) -> None:
        if not self.native:
            write_plain_package(module, path, reassociate=self.level == 2)
            return
        from irc.backends.numpy.native import write_native_package  # noqa: PLC0415

        write_native_package(module, path, self.level == 2, self.isa, self.precision == "bfloat16")


def _spelling(out: Path) -> tuple[str, str]:
    """What to import, and the expression that then gives the package."""
    if str(out).isidentifier() and not keyword.iskeyword(str(out)):
        return str(out), str(out)
    return "irc", f"irc.load_package({str(out)!r})"


def _loop_depth(node: Node[Op]) -> int:
    owner = node.block.owner if node.block else None
    return isinstance(node.op, ops.While) + (_loop_depth(owner) if owner else 0)
