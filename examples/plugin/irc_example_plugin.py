"""One of each thing that a plugin can add to irc. Importing the module registers them."""

from collections import Counter
from pathlib import Path

import numpy as np

from irc.backends import Backend, define_backend
from irc.frontends import onnx
from irc.ir import Array, Builder, Module, Node, Value, define_op, ops
from irc.runtime import kernel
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
