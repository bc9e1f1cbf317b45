"""What ONNX can express at an opset."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import irc.backends.onnx.ops  # noqa: F401  (registers the emitters)
from irc.backends.base import Backend, define_backend, feeds_text, option
from irc.backends.float_nodes import float_nodes
from irc.backends.onnx.blocks import WriteBlocks
from irc.backends.onnx.graph import EMITTERS
from irc.backends.onnx.kernels import OLDEST_OPSET, needed_opset, storage_opset
from irc.backends.onnx.model import save
from irc.backends.onnx.ops.signal import DFT_OPSET, to_dft
from irc.backends.onnx.ops.spatial import share_zero_point
from irc.backends.onnx.origins import RestoreOrigins, restored_opset
from irc.backends.onnx.qdq import WEIGHT_DTYPES, SpellQdq, has_integer_form
from irc.backends.runtime import Runtime
from irc.formats.onnx import NEWEST_OPSET
from irc.ir import Gap, Module, Node, Op, OptionError, ops
from irc.ir.errors import look_up
from irc.transforms import Pass, Rule
from irc.transforms.decompositions.reduction import last_running_total
from irc.transforms.pipeline import Step

# The first with LayerNormalization and DFT. A later one would shut out older runtimes, for ops that few models have.
DEFAULT_OPSET = 17


@define_backend("onnx")
class Onnx(Backend):
    """An ONNX model that ONNX Runtime's CPU kernels run.

    Without an `opset` it is written in 17, or in the first later one that the model cannot do without.
    """

    suffix = ".onnx"
    mark = b"\x12\x03irc"  # the producer_name
    layout = "channels_first"
    int4 = "any"
    runtime = Runtime("ONNX Runtime", "irc.backends.onnx.session:OnnxSession", extra="verify")

    opset: int | None = option(None, "The opset of the onnx target.", "N")
    qdq: str = option("auto", "The onnx target's activation and weight dtypes: auto, u8s8, u8u8 or source.", "TYPES")

    def __attrs_post_init__(self) -> None:
        if self.opset is not None and not OLDEST_OPSET <= self.opset <= NEWEST_OPSET:
            raise OptionError(f"--opset must be from {OLDEST_OPSET} to {NEWEST_OPSET}, not {self.opset}")
        look_up("--qdq form", self.qdq, dict.fromkeys([*WEIGHT_DTYPES, "source"]))

    @property
    def decompositions(self) -> Sequence[Rule]:  # type: ignore[override]
        has_dft = (self.opset or DEFAULT_OPSET) >= DFT_OPSET
        return [
            Rule((ops.ConvInteger,), share_zero_point),
            Rule((Op,), EMITTERS.widen),
            Rule((ops.ReduceSum, ops.ReduceProd), last_running_total),
            *([Rule((ops.Fourier,), to_dft)] if has_dft else []),
        ]

    def refusal(self, node: Node[Op]) -> str | None:
        is_complex = any(value.dtype.numpy.kind == "c" for value in (*node.operands, *node.results))
        if is_complex and not isinstance(node.op, ops.Opaque):
            return "ONNX has no complex arithmetic"
        if (reason := EMITTERS.refusal(node)) is not None:
            return reason
        needed, available = needed_opset(node), self.opset or max(DEFAULT_OPSET, storage_opset(node))
        return f"it needs --opset {needed}" if needed > available else None

    def origin_passes(self) -> list[Pass]:
        return [RestoreOrigins(self.opset)]

    def has_integer_form(self, node: Node[Op]) -> bool:
        return has_integer_form(node)

    def float_nodes(self, module: Module) -> Mapping[Node[Op], str]:
        return float_nodes(module, self.has_integer_form)

    def finishing(self) -> list[Step]:
        spelling = [SpellQdq(WEIGHT_DTYPES[self.qdq])] if self.qdq in WEIGHT_DTYPES else []
        return [*super().finishing(), *spelling, WriteBlocks()]

    def gaps(self, module: Module) -> list[Gap]:
        return super().gaps(module) if self.opset else Onnx(opset=NEWEST_OPSET).gaps(module)

    def written_ops(self) -> Collection[type[Op]]:
        return list(EMITTERS)

    def usage(self, out: Path, inputs: Sequence[str], outputs: Sequence[str]) -> str:
        return f"onnxruntime.InferenceSession({str(out)!r}).run(None, {feeds_text(inputs)})"

    def write(self, module: Module, path: Path) -> None:
        save(
            module, self.opset or max([DEFAULT_OPSET, restored_opset(module), *map(needed_opset, module.walk())]), path
        )
