"""One of each thing that a plugin can add to irc. Importing the module registers them."""

import gzip
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

import numpy as np

from irc.backends import Backend, Runtime, Session, define_backend, option
from irc.frontends import Candidate, Frontend, LoadOptions, Oracle, Probe, Source, declare_input, define_frontend, onnx
from irc.ir import Array, Builder, DType, ModelError, Module, Node, Op, TensorType, Value, checks, define_op, ops, parse
from irc.runtime import kernel, run
from irc.transforms import Numerics, RewritePass, decomposition, define_pass


@define_op("snake")
class Snake(ops.Unary):
    """`x + sin(alpha * x) ** 2 / alpha`, the periodic activation of audio models."""

    alpha: float = 1.0


@kernel(Snake)
def snake(x: Array, *, alpha: float) -> Array:
    frequency = x.dtype.type(alpha)
    return np.asarray(x + np.square(np.sin(frequency * x)) / frequency)


@decomposition(Snake)
def snake_by_sine(node: Node[Snake], b: Builder) -> Value:
    """How targets without the op write it."""
    (x,), alpha = node.operands, node.op.alpha
    wave = b.emit(ops.Sin(), b.mul(x, alpha))
    return b.add(x, b.div(b.mul(wave, wave), alpha))


@onnx.LOWERINGS.register("org.example.Snake")
def lower_snake(b: Builder, node: onnx.SourceNode) -> Value:
    return b.emit(Snake(node.get("alpha", 1.0)), node.input())


@define_op("centre")
class Centre(Op):
    """`x` less its mean along `axis`. It is not elementwise, so it says how it meets a transpose and what it costs."""

    axis: int

    def infer(self, x: Value) -> TensorType:
        checks.check_axes([self.axis], x.rank)
        return TensorType(checks.common_dtype(x, kinds=checks.FLOAT), x.shape)

    def permutable_operands(self, operands: Sequence[Value]) -> int:
        return 1

    def emit_permuted(self, b: Builder, operands: Sequence[Value], perm: tuple[int, ...]) -> list[Value]:
        return b.emit_all(Centre(perm.index(self.axis)), *operands)

    def flops(self, result: tuple[int, ...], x: tuple[int, ...]) -> int:
        return 2 * math.prod(x)


@kernel(Centre)
def centre(x: Array, *, axis: int) -> Array:
    return np.asarray(x - x.mean(axis, keepdims=True))


@decomposition(Centre)
def centre_by_mean(node: Node[Centre], b: Builder) -> Value:
    (x,) = node.operands
    return b.sub(x, b.emit(ops.ReduceMean((node.op.axis,), keepdims=True), x))


@define_pass("fuse-exponentials")
class FuseExponentials(RewritePass):
    """Multiplies exponentials by adding their exponents. It joins the default pipeline at -O2."""

    numerics = Numerics.REASSOCIATING
    group = "simplify"
    requires = ("pruned",)
    after = ("canonicalize",)


@FuseExponentials.rule(ops.Mul)
def product_of_exponentials(node: Node[ops.Mul], b: Builder) -> Value | None:
    """exp(x) * exp(y) = exp(x + y)"""
    left, right = (operand.private_producer(ops.Exp) for operand in node.operands)
    return b.emit(ops.Exp(), b.add(left.operands[0], right.operands[0])) if left and right else None


@define_backend("census")
class Census(Backend):
    """A text file that counts the ops."""

    suffix = ".txt"

    def write(self, module: Module, path: Path) -> None:
        counts = Counter(node.op.name for node in module.walk())
        path.write_text("".join(f"{name} {count}\n" for name, count in sorted(counts.items())))


@define_frontend("polynomial")
class Polynomial(Frontend):
    """A text file such as `polynomial 2 0 -1`, with the coefficients of `2 * x**2 - 1`."""

    flags = MappingProxyType({"variable": "What a polynomial's input is called. Default: x."})
    oracle = Oracle("numpy.polyval", lambda source, feeds, probes: _evaluate(source, feeds))

    def sniff(self, candidate: Candidate) -> bool:
        return candidate.opens_with(r"polynomial\s")

    def load(self, path: Path, options: LoadOptions) -> Module:
        b = Builder(Module())
        x = declare_input(b, options, options.own.get("variable", "x"), DType.FLOAT32, ["n"])
        first, *rest = _coefficients(path)
        y = b.expand(b.const(first, DType.FLOAT32), b.shape(x))
        for coefficient in rest:
            y = b.add(b.mul(y, x), coefficient)
        b.module.add_output("y", y)
        return b.module


def _coefficients(path: Path) -> list[float]:
    try:
        return [float(word) for word in path.read_text("utf-8-sig").split()[1:]] or [0.0]
    except ValueError as error:
        raise ModelError(f"{path} holds no polynomial: {error}") from None


def _evaluate(source: Source, feeds: Mapping[str, Array]) -> dict[Probe, Array]:
    (x,) = feeds.values()
    return {Probe("y"): np.polyval(_coefficients(source.path), x).astype(np.float32)}


class ArchiveSession(Session):
    def _module(self) -> Module:
        return parse(gzip.decompress(self.path.read_bytes()).decode())

    def run(self, feeds: Mapping[str, Array], outputs: Sequence[str]) -> Mapping[str, Array]:
        return run(self._module(), feeds)

    def signature(self) -> Module:
        return self._module()


@define_backend("archive")
class Archive(Backend):
    """The module as compressed text. It has a runtime, so `verify` and `run` take it too."""

    suffix = ".irz"
    runtime = Runtime("the archive's interpreter", ArchiveSession, may_crash=False)

    effort: int = option(9, "How hard the archive target compresses, from 0 to 9.", "N")

    def write(self, module: Module, path: Path) -> None:
        path.write_bytes(gzip.compress(str(module).encode(), self.effort, mtime=0))

    def recognizes(self, path: Path) -> bool:
        return path.suffix == self.suffix
