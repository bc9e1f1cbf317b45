"""The update rules of ONNX's training domain. Each is a pure function of weights, gradients and state."""

from __future__ import annotations

from collections.abc import Callable

from irc.frontends.onnx.lowering import LOWERINGS, SourceNode
from irc.frontends.onnx.ops.common import scalar
from irc.ir import Builder, Value, checks, ops


def _momentum(b: Builder, node: SourceNode, rate: Value, step: Value, x: Value, g: Value, v: Value) -> list[Value]:
    v = b.add(b.mul(v, node["alpha"]), b.where(b.emit(ops.Greater(), step, 0), b.mul(g, node["beta"]), g))
    direction = b.add(g, b.mul(v, node["alpha"])) if node["mode"] == "nesterov" else v
    return [b.sub(x, b.mul(rate, direction)), v]


def _adagrad(b: Builder, node: SourceNode, rate: Value, step: Value, x: Value, g: Value, h: Value) -> list[Value]:
    rate = b.div(rate, b.add(b.mul(step, node.get("decay_factor", 0)), 1))
    h = b.add(h, b.mul(g, g))
    return [b.sub(x, b.div(b.mul(rate, g), b.add(b.emit(ops.Sqrt(), h), node.get("epsilon", 1e-6)))), h]


def _adam(
    b: Builder, node: SourceNode, rate: Value, step: Value, x: Value, g: Value, v: Value, h: Value
) -> list[Value]:
    alpha, beta = node.get("alpha", 0.9), node.get("beta", 0.999)
    v = b.add(b.mul(v, alpha), b.mul(g, 1 - alpha))
    h = b.add(b.mul(h, beta), b.mul(b.mul(g, g), 1 - beta))
    first, second = (b.sub(1, b.emit(ops.Pow(), decay, step)) for decay in (alpha, beta))
    rate = b.where(b.emit(ops.Greater(), step, 0), b.div(b.mul(rate, b.emit(ops.Sqrt(), second)), first), rate)
    x = b.sub(x, b.div(b.mul(rate, v), b.add(b.emit(ops.Sqrt(), h), node.get("epsilon", 1e-6))))
    return [b.mul(x, 1 - node.get("norm_coefficient_post", 0)), v, h]


_RULES: dict[str, tuple[Callable[..., list[Value]], int]] = {
    "ai.onnx.preview.training.Momentum": (_momentum, 1),
    "ai.onnx.preview.training.Adagrad": (_adagrad, 1),
    "ai.onnx.preview.training.Adam": (_adam, 2),
}


@LOWERINGS.register(*_RULES)
def update(b: Builder, node: SourceNode) -> list[Value]:
    """Inputs and outputs come kind by kind: all weights, then all gradients, then each kind of state."""
    (rule, states), (rate, step, *tensors) = _RULES[node.op], node.operands
    count, rest = divmod(len(tensors), states + 2)
    checks.require(not rest, f"each weight needs a gradient and {states} tensors of state")
    updated = []
    for index in range(count):
        x, gradient, *state = tensors[index::count]
        gradient = b.add(gradient, b.mul(x, node.get("norm_coefficient", 0)))
        updated.append(rule(b, node, *(b.cast(scalar(b, n), x.dtype) for n in (rate, step)), x, gradient, *state))
    return [value for kind in zip(*updated, strict=True) for value in kind]
