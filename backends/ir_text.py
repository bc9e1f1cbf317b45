"""The `ir` target: irc's own text form."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from irc.backends.base import Backend, define_backend
from irc.backends.runtime import Runtime, Session
from irc.ir import Module, Node, Op, ops, read, write
from irc.ir.op import registered_ops
from irc.runtime import run
from irc.transforms import Pass
from irc.transforms.pipeline import Step

_USUAL_INTEGER_OPS = (
    ops.Conv, ops.ConvTranspose, ops.Dense, ops.MatMul, ops.Add, ops.Mul, ops.Relu, ops.Clip, ops.Pool, ops.ReduceMean,
    ops.Concat, ops.Pad, ops.Reshaping, ops.Transpose,
)  # fmt: skip


class _Interpreted(Session):
    def run(self, feeds: Mapping[str, Any], outputs: Sequence[str]) -> Mapping[str, Any]:
        return run(read(self.path), feeds)


@define_backend("ir")
class IrText(Backend):
    """The module as text, with its large constants in a file beside it."""

    int4 = "any"
    suffix = ".ir"
    keeps_state = True
    runtime = Runtime("irc's interpreter", _Interpreted)

    def written_ops(self) -> Collection[type[Op]]:
        return registered_ops().values()

    def has_integer_form(self, node: Node[Op]) -> bool:
        """Any target may come next, so these are the ops that integer runtimes commonly have."""
        return isinstance(node.op, _USUAL_INTEGER_OPS)

    def origin_passes(self) -> list[Pass]:
        return []

    def finishing(self) -> list[Step]:
        return []

    def write(self, module: Module, path: Path) -> None:
        write(module, path)
