"""Control flow, and ops whose result the compiler cannot foresee."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from irc.ir import checks, types
from irc.ir.checks import require
from irc.ir.graph import Block, Value
from irc.ir.op import Op, Trait, define_op
from irc.ir.types import DType, TensorType, Type

_BOOL = TensorType(DType.BOOL, ())


@define_op("if")
class If(Op):
    """The results of the first region if the bool scalar `condition` holds, else those of the second.

    The regions take no arguments. Their results agree in dtype and rank; sizes may differ.
    """

    region_count = 2

    def infer(self, condition: Value, *, regions: Sequence[Block]) -> list[Type]:
        require(condition.type == _BOOL, f"the condition must be bool[], got {condition.type}")
        then, otherwise = regions
        require(not then.arguments and not otherwise.arguments, "the branches take no arguments")
        require(len(then.results) == len(otherwise.results), "the branches must yield equally many values")
        return [types.join(a.type, b.type) for a, b in zip(then.results, otherwise.results, strict=True)]


@define_op("while")
class While(Op):
    """Replaces the state by the second region's results for as long as the first region yields true.

    The operands are the first state, the results the last. Both regions take the state as arguments.
    A size that changes between iterations has a symbol of its own in each region.
    """

    region_count = 2

    def infer(self, *state: Value, regions: Sequence[Block]) -> list[Type]:
        test, body = regions
        require([result.type for result in test.results] == [_BOOL], "the first region must yield one bool[]")
        counts = {len(state), len(test.arguments), len(body.arguments), len(body.results)}
        require(len(counts) == 1, "operands, both regions' arguments and the body's results must be equally many")
        results = []
        for first, tested, current, following in zip(state, test.arguments, body.arguments, body.results, strict=True):
            for argument in (tested, current):
                # A symbol is bound anew in each iteration, so the next state may differ from it.
                holds = types.without_symbols(argument.type)
                for value, room in ((first, argument.type), (following, holds)):
                    require(types.compatible(value.type, room), f"state of type {room} cannot hold {value.type}")
            results.append(types.join(first.type, current.type))
        return results


@define_op("guard")
class Guard(Op):
    """`x` unchanged if the bool scalar `condition` holds; otherwise the run fails with `message`."""

    message: str

    def infer(self, x: Value, condition: Value) -> Type:
        require(condition.type == _BOOL, f"the condition must be bool[], got {condition.type}")
        return x.type


@define_op("random")
class Random(Op):
    """Fresh floats of the given shape on every run: uniform on [0, 1), or standard normal."""

    traits = Trait.EFFECT
    distribution: Literal["uniform", "normal"]
    dtype: DType = DType.FLOAT32

    def infer(self, shape: Value) -> TensorType:
        require(self.dtype.is_float and not self.dtype.is_carried, f"cannot draw {self.dtype}")
        return TensorType(self.dtype, checks.sizes_in(shape, "the shape"))


@define_op("opaque")
class Opaque(Op):
    """A source op that irc does not know, with its declared result types.

    `payload` is the frontend's own encoding of the node. Only a backend of the same `format` can write it back.
    `reason` says why it was not lowered, where irc knows other forms of the op.
    """

    traits = Trait.EFFECT
    format: str
    op: str
    types: tuple[Type, ...]
    payload: bytes = b""
    reason: str = ""

    def infer(self, *operands: Value) -> Sequence[Type]:
        return self.types


@define_op("origin")
class Origin(Op):
    """Its first `count` operands, unchanged. They are the lowering of a source op, whose operands are the others.

    A backend of the same `format` may write the `payload` back in their place, as it would that of an `opaque`.
    `digest` tells whether they are still what they were.
    """

    format: str
    op: str
    count: int
    payload: bytes = b""
    digest: int = 0

    def infer(self, *operands: Value) -> list[Type]:
        require(0 < self.count <= len(operands), f"cannot give {self.count} of {len(operands)} operands")
        return [TensorType(x.dtype, x.shape) for x in operands[: self.count]]
