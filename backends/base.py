"""What a backend is: a statement of what its target can express, and a writer."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar, dataclass_transform

import attrs

from irc.backends.runtime import Runtime
from irc.ir import DType, Gap, Module, Node, Op, OptionError, UnsupportedError, ops
from irc.ir.constant import compact
from irc.ir.errors import look_up
from irc.ir.records import base_record
from irc.transforms import Fixpoint, Pass, Rule
from irc.transforms.passes.cse import Cse
from irc.transforms.passes.drop_origins import DropOrigins
from irc.transforms.passes.fold_constants import FoldConstants
from irc.transforms.passes.fuse_activations import FuseActivations
from irc.transforms.passes.layout import SetLayout
from irc.transforms.passes.legalize import Legalize
from irc.transforms.passes.prune import Prune
from irc.transforms.pipeline import Step


@attrs.frozen
class Written:
    """Where a target forced the signature to change. Keys are the module's own input and output names."""

    input_names: Mapping[str, str] = attrs.Factory(dict)
    output_names: Mapping[str, str] = attrs.Factory(dict)
    dtypes: Mapping[DType, DType] = attrs.Factory(dict)


@base_record()
class Backend:
    """The base of all backends. Define one with `@define_backend`; its fields are the target's options and flags."""

    __attrs_attrs__: ClassVar[Any]
    name: ClassVar[str]
    suffix: ClassVar[str] = ""
    """The ending of the file that it writes. Without one it writes a folder."""
    mark: ClassVar[bytes] = b""
    """Bytes that tell its files from those of other tools, which only an explicit `--out` may replace."""
    disposable: ClassVar[Sequence[str]] = ()
    """What using the folder leaves in it and compiling again may delete, as in `("build", "*.o")`."""
    layout: ClassVar[ops.Layout | None] = None
    """The layout that every spatial op must have, if only one will do."""
    fuses_activations: ClassVar[bool] = False
    compresses: ClassVar[bool] = True
    """Whether it can store `cast` and `dequantize` of constants as they are, which `--compress` needs."""
    int4: ClassVar[Literal["any", "portable"] | None] = None
    """Which of the 4-bit blocks of the `compress` pass it can store."""
    holds_defaults: ClassVar[bool] = True
    """Whether a caller can leave out an input that has a default. If not, `write` ends with `save_defaults`."""
    states_port_scales: ClassVar[bool] = False
    """Whether its files give the scales of integer inputs and outputs, as `--integer-io` needs without `--quantize`."""
    keeps_state: ClassVar[bool] = False
    """Whether its results hold `Module.state` between runs. If not, those pairs stay plain inputs and outputs."""
    max_bytes: ClassVar[int | None] = None
    """The size of the largest file that the format allows, if all weights must lie in one."""
    max_axis: ClassVar[int | None] = None
    """The longest axis that the format can describe."""
    decompositions: ClassVar[Sequence[Rule]] = ()
    """Rules for refused nodes, tried before the shared ones."""

    runtime: ClassVar[Runtime | None] = None
    """How `verify` and `run` execute its results."""

    level: int = attrs.field(default=2, kw_only=True)
    """The `-O` level."""

    def refusal(self, node: Node[Op]) -> str | None:
        """None if the target can express the node as it is. Otherwise why not, which may be left empty."""
        return None

    def has_integer_form(self, node: Node[Op]) -> bool:
        """Whether it would run this float node on integers, were its operands dequantized and its result quantized."""
        return False

    def float_nodes(self, module: Module) -> Mapping[Node[Op], str]:
        """If a legal module has quantised activations, the nodes that will still run in float, each with the reason."""
        return {}

    def write(self, module: Module, path: Path) -> Written | None:
        """Write a legal module at `path`, which does not exist yet. Companion files go beside it."""
        raise NotImplementedError

    def written_ops(self) -> Collection[type[Op]] | None:
        """For `irc ops`: those that it has a form for, at least for some attributes. None if it keeps no table."""
        return None

    def usage(self, out: Path, inputs: Sequence[str], outputs: Sequence[str]) -> str:
        """One line that runs the result."""
        return ""

    def stateful_usage(self, out: Path, inputs: Sequence[str], outputs: Sequence[str]) -> str:
        """The same for a result that keeps state."""
        return self.usage(out, inputs, outputs)

    def recognizes(self, path: Path) -> bool:
        """Whether `irc run` should hand this path to the target's runtime, rather than compile it as a source."""
        return False

    def origin_passes(self) -> list[Pass]:
        """Passes that choose between each lowered source op and its `origin`, once the optimiser has run."""
        return [DropOrigins()]

    def preparation(self) -> list[Pass]:
        """Passes that move the module toward the target's habits. The optimiser tidies up after them."""
        return [SetLayout(self.layout)] if self.layout else []

    def lowering(self) -> list[Pass]:
        """Passes that alternate with the legaliser, to tidy up after its decompositions."""
        return []

    def finishing(self) -> list[Step]:
        """The passes that make the module legal. Their declarations order them, as they do those of `preparation`."""
        legalize = Legalize(refusal=self.refusal, extra_rules=tuple(self.decompositions))
        fusion = [FuseActivations()] if self.fuses_activations and self.level else []
        layout = [SetLayout(self.layout)] if self.layout else []
        return [
            *fusion,
            Fixpoint("lower", (Prune(), FoldConstants(), *self.lowering(), legalize, *layout)),
            *([Cse()] if self.level else []),
        ]

    def gaps(self, module: Module) -> list[Gap]:
        """Every node that the target cannot express, and weights that it has no room for."""
        nodes = [_gap(node, reason) for node in module.walk() if (reason := self.refusal(node)) is not None]
        return nodes + self._size_gaps(module) + self._axis_gaps(module)

    def stored_bytes(self, node: Node[ops.Constant]) -> int:
        """The least room that a constant takes in the file."""
        return compact(node.op.value).nbytes

    def _size_gaps(self, module: Module) -> list[Gap]:
        if self.max_bytes is None:
            return []
        constants = (result.producer(ops.Constant) for node in module.walk() for result in node.results)
        sizes = {node: self.stored_bytes(node) for node in constants if node}
        total = sum(sizes.values())
        if total <= self.max_bytes:
            return []
        reason = f"the weights take {total / 2**30:.2f} GiB" + ("; try --compress" if self.compresses else "")
        largest = max(sizes, key=sizes.__getitem__)
        return [Gap(f"file over {self.max_bytes / 2**30:.3g} GiB", _source(largest), reason)]

    def _axis_gaps(self, module: Module) -> list[Gap]:
        if self.max_axis is None:
            return []
        values = [*module.inputs.items(), *((_source(node), x) for node in module.walk() for x in node.results)]
        return [
            Gap(f"axes longer than {self.max_axis:,}", name)
            for name, value in values
            if any(isinstance(size, int) and size > self.max_axis for size in value.type.shape or ())
        ]

    def check_legal(self, module: Module) -> None:
        if gaps := self.gaps(module):
            remedy = "Cut the graph before them with --outputs, or choose another target."
            raise UnsupportedError(f"the {self.name} target", gaps, remedy)


def option(default: Any, help: str, metavar: str | None = None, **details: Any) -> Any:
    """A field of a backend, with the help for its flag. `details` are those of `attrs.field`."""
    return attrs.field(default=default, metadata={"help": help, "metavar": metavar}, **details)


def precision_option() -> Any:
    """The field `precision`, of the backends that run on the C kernels."""
    return option(
        "float32",
        "With --native or c: bfloat16 takes products in that type where the processor has it. It is lossy.",
        "TYPE",
        validator=lambda _, __, name: look_up("precision", name, dict.fromkeys(("float32", "bfloat16"))),
    )


def feeds_text(inputs: Sequence[str]) -> str:
    """A Python dictionary to fill in, for `usage`."""
    return "{" + ", ".join(f"{name!r}: ..." for name in inputs) + "}"


def _gap(node: Node[Op], reason: str) -> Gap:
    if isinstance(node.op, ops.Opaque):
        return Gap(node.op.op, _source(node), node.op.reason or reason)
    return Gap(node.op.name, _source(node), reason)


def _source(node: Node[Op]) -> str:
    return node.sources[-1] if node.sources else next((result.name for result in node.results), "")


BackendT = TypeVar("BackendT", bound=Backend)

DEFAULT_TARGET = "numpy"
# A built-in backend is imported, and so registered, only when it is asked for.
_BUILT_IN = {
    "numpy": "irc.backends.numpy",
    "c": "irc.backends.c",
    "onnx": "irc.backends.onnx",
    "graphdef": "irc.backends.graphdef",
    "tflite": "irc.backends.tflite",
    "mnn": "irc.backends.mnn",
    "mace": "irc.backends.mace",
    "ir": "irc.backends.ir_text",
}
_BACKENDS: dict[str, type[Backend]] = {}


@dataclass_transform(frozen_default=True, field_specifiers=(attrs.field,))
def define_backend(name: str) -> Callable[[type[BackendT]], type[BackendT]]:
    """Make a class a frozen backend record and register it as the target `name`."""

    def register(cls: type[BackendT]) -> type[BackendT]:
        if name in target_names() and not cls.__module__.startswith(_BUILT_IN.get(name, " ")):
            raise OptionError(f"a target named {name!r} is already defined")
        record = attrs.frozen(cls)
        record.name, _BACKENDS[name] = name, record
        return record

    return register


def target_names() -> list[str]:
    return list(_BUILT_IN | _BACKENDS)


def backend_class(name: str) -> type[Backend]:
    look_up("target", name, dict.fromkeys(target_names()))
    if name not in _BACKENDS:
        importlib.import_module(_BUILT_IN[name])
    return _BACKENDS[name]


def find_backend(name: str, **options: Any) -> Backend:
    """The backend of a target. Options that are None are left at their defaults."""
    record, given = backend_class(name), {key: value for key, value in options.items() if value is not None}
    for key in given.keys() - attrs.fields_dict(record).keys():
        raise OptionError(f"the {name} target has no option --{key.replace('_', '-')}")
    return record(**given)
