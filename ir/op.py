"""What an op is: a frozen record of attributes whose class holds inference and traits."""

from __future__ import annotations

import enum
import inspect
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias, TypeVar, dataclass_transform

import attrs
import numpy as np

from irc.ir.errors import InferenceError, OptionError
from irc.ir.records import base_record
from irc.ir.types import Array, Type

if TYPE_CHECKING:
    from irc.ir.builder import Builder
    from irc.ir.graph import Block, Value

Perm: TypeAlias = tuple[int, ...]
"""Axis `i` of a tensor that is transposed by it was axis `perm[i]`."""
StaticShape: TypeAlias = tuple[int, ...]


class Trait(enum.Flag):
    """What passes and backends may assume about an op that they do not know."""

    NONE = 0
    ELEMENTWISE = enum.auto()
    """Each result element depends only on the operands' elements at its position, after broadcasting."""
    COMMUTATIVE = enum.auto()
    """Its two operands may swap."""
    RESHAPE = enum.auto()
    """The result holds the first operand's elements in the same order."""
    EFFECT = enum.auto()
    """Two runs may differ, so it is never folded, merged or moved out of a loop."""
    KEEP_UNFOLDED = enum.auto()
    """Folding would undo the op's purpose, as with dequantised weights; it is folded only on request."""


@base_record()
class Op:
    """The base of all ops. Define one with `@define_op`, a docstring, its attributes and `infer`."""

    __attrs_attrs__: ClassVar[Any]
    name: ClassVar[str]
    traits: ClassVar[Trait] = Trait.NONE
    region_count: ClassVar[int] = 0
    operand_range: ClassVar[range]

    if TYPE_CHECKING:
        # Each op names its own operands, which no single signature describes.
        @property
        def infer(self) -> Callable[..., Type | Sequence[Type]]:
            """From the operands, the type of the result or of each result; raises `InferenceError`."""

        @property
        def contents(self) -> Callable[..., Array | None]:
            """From the operands, the result's symbolic contents (see `Value.contents`), if any are known."""

        @property
        def flops(self) -> Callable[..., int]:
            """From the static shapes of the first result and of the operands, the arithmetic of one run.

            A multiply-add counts as two. By default an elementwise op costs one per element, and any other nothing.
            """

    else:

        def contents(self, *operands):
            return None

        def flops(self, result, *operands):
            return math.prod(result) if Trait.ELEMENTWISE in self.traits else 0

    def permutable_operands(self, operands: Sequence[Value]) -> int:
        """How many leading operands must be transposed for the op to run in another axis order; 0 if it cannot."""
        return len(operands) if Trait.ELEMENTWISE in self.traits else 0

    def emit_permuted(self, b: Builder, operands: Sequence[Value], perm: Perm) -> list[Value]:
        """The op again, where its permutable operands are transposed by `perm`."""
        if Trait.ELEMENTWISE not in self.traits:
            raise NotImplementedError(f"{self.name} has permutable operands, so it must define emit_permuted")
        return b.emit_all(self, *operands)

    def permutes_results(self) -> bool:
        """Whether `emit_permuted` gives results that are transposed like the operands, or else as they were."""
        return True

    def result_types(self, operands: Sequence[Value], regions: Sequence[Block] = ()) -> Sequence[Type]:
        """Check the counts of operands and regions, then infer."""
        allowed = self.operand_range
        if len(operands) not in allowed:
            most = "" if len(allowed) == 1 else " or more" if allowed.stop == _MANY else f" to {allowed[-1]}"
            raise InferenceError(f"takes {allowed.start}{most} operands, not {len(operands)}")
        if len(regions) != self.region_count:
            raise InferenceError(f"takes {self.region_count} regions, not {len(regions)}")
        inferred = self.infer(*operands, regions=regions) if regions else self.infer(*operands)
        return (inferred,) if isinstance(inferred, Type) else inferred

    def attributes(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in self.__attrs_attrs__}

    def replace(self, **changes: Any) -> Self:
        """A copy with other attributes."""
        return type(self)(**self.attributes() | changes)

    def key(self) -> Hashable:
        """Equal for ops that compute the same. `==` will not do: it equates 0.0 with -0.0."""
        return (self.name, repr(self.attributes())) if self.__attrs_attrs__ else self.name


OpT = TypeVar("OpT", bound=Op)

# Stands for "no limit" at the end of an `operand_range`.
_MANY = 2**31
_OPS: dict[str, type[Op]] = {}


def registered_ops() -> Mapping[str, type[Op]]:
    return _OPS


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple | range | np.ndarray):
        return tuple(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value


def _normalise_fields(cls: type, fields: list[attrs.Attribute[Any]]) -> list[attrs.Attribute[Any]]:
    """Convert attributes to one spelling each, so that equal ops print and hash alike."""
    converters: dict[object, Callable[[Any], Any]] = {"float": float, float: float, "bool": bool, bool: bool}
    return [field.evolve(converter=field.converter or converters.get(field.type, _plain)) for field in fields]


@dataclass_transform(frozen_default=True, field_specifiers=(attrs.field,))
def define_op(name: str) -> Callable[[type[OpT]], type[OpT]]:
    """Make a class a frozen op record that the text form knows as `name`.

    The parameters of its `infer` method give the number of operands; those with defaults are optional.
    """

    def register(cls: type[OpT]) -> type[OpT]:
        if name in _OPS:
            raise OptionError(f"an op named {name!r} is already defined")
        # Half of all ops have no attributes, and `Op` is all the record they need. Making one slows every start-up.
        has_attributes = attrs.fields(cls) or inspect.get_annotations(cls)
        record = attrs.frozen(cls, field_transformer=_normalise_fields) if has_attributes else cls
        _, *parameters = inspect.signature(record.infer).parameters.values()
        named = [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
        variadic = any(p.kind is p.VAR_POSITIONAL for p in parameters)
        record.name = name
        record.operand_range = range(sum(p.default is p.empty for p in named), _MANY if variadic else len(named) + 1)
        _OPS[name] = record
        return record

    return register
