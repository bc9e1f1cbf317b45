"""The table of ONNX Runtime's own ops, and the means to define them by standard ones."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

from irc.frontends.lowering import Lowerings, Unsupported
from irc.frontends.onnx.lowering import LOWERINGS, Lowering, SourceNode
from irc.ir import Builder, Value

CONTRIB: Lowerings[Lowering] = Lowerings()
"""Apart from `LOWERINGS`, since their results get an `origin`, and a node that they refuse still passes through."""

# The standard ops that these lowerings build on are read in this opset, whatever the model's own.
_OPSET = 23


def contrib(*names: str, inputs: int | None, attributes: Collection[str] = ()) -> Callable[[Lowering], Lowering]:
    """Register a lowering that understands so many inputs and these attributes.

    These ops gain features without a new version, so anything further is refused rather than ignored.
    """

    def register(lowering: Lowering) -> Lowering:
        @functools.wraps(lowering)
        def checked(b: Builder, node: SourceNode) -> Value | Sequence[Value | None]:
            if unknown := sorted(node.attributes.keys() - set(attributes)):
                raise Unsupported(f"irc does not know its attribute {unknown[0]!r}")
            if inputs is not None and any(node.inputs[inputs:]):
                raise Unsupported(f"irc knows only its first {inputs} inputs")
            return lowering(b, node)

        CONTRIB.register(*(f"com.microsoft.{name}" for name in names))(checked)
        return lowering

    return register


def standard(b: Builder, op: str, *inputs: Value | None, opset: int = _OPSET, **attributes: Any) -> Value:
    """The first output of a standard ONNX op."""
    result = LOWERINGS[op](b, SourceNode(op, op, opset, inputs, attributes, [True]))
    first = result if isinstance(result, Value) else result[0]
    assert first is not None
    return first


def biased(b: Builder, x: Value, bias: Value | None) -> Value:
    return b.add(x, bias) if bias else x


def require_defaults(node: SourceNode, **defaults: Any) -> None:
    for name, default in defaults.items():
        if node.get(name, default) != default:
            raise Unsupported(f"irc lowers it only with {name}={default}")
