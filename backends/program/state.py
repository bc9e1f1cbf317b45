"""How a program keeps a module's state between runs.

The caller of the program holds the state. Most states are plain inputs, which an output replaces after a run. A cache
is an input with room to spare, which the program extends in place.
"""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from irc.ir import Array, Builder, Dim, DType, Module, Node, Op, OptionError, TensorType, Trait, Value, dims, ops
from irc.ir.constant import compact
from irc.ir.types import Shape


@attrs.frozen
class ExtendCache(Op):
    """Writes `update` into `storage` along the axis, in place, and gives a view of all entries that are then valid.

    `extent` holds no data: its shape is `[length, growth, 0]`. Without `starts` the update fills the growth. With
    them the growth is zeroed, and the update is then written as by `update_slice`.
    """

    name = "extend_cache"
    traits = Trait.EFFECT
    operand_range = range(3, 5)

    axis: int

    def infer(self, storage: Value, extent: Value, update: Value, starts: Value | None = None) -> TensorType:
        return TensorType(storage.dtype, _resized(storage.shape, self.axis, extent.shape[0] + extent.shape[1]))


@attrs.frozen
class State:
    name: str
    """That of its input."""
    output: str
    first_shape: Shape
    """Before the first run, when it holds its default or zeros. Each size is an int or a symbol of the other inputs."""
    steady_axes: tuple[int, ...]
    """The axes whose size a run must not change."""


@attrs.frozen
class Cache:
    """States that grow alike, and so share an extent."""

    names: tuple[str, ...]
    axis: int
    extent: str
    """The name of the input that tells the program their length and growth."""
    growth: Dim
    """What a run adds to the length, in the symbols of that length and of the caller's inputs."""


@attrs.frozen
class LoweredModule:
    """A module as a program runs it.

    Its inputs are the caller's, then the states, then the extents. Its outputs are the caller's, then the replaced
    states. Among the states, those that are replaced come first, and then each cache's.
    """

    module: Module
    replaced: Sequence[State] = ()
    cached: Sequence[State] = ()
    caches: Sequence[Cache] = ()

    @property
    def states(self) -> list[State]:
        return [*self.replaced, *self.cached]

    @property
    def inputs(self) -> dict[str, Value]:
        """Those that the caller gives."""
        count = len(self.module.input_names) - len(self.states) - len(self.caches)
        return dict(list(self.module.inputs.items())[:count])

    @property
    def outputs(self) -> dict[str, Value]:
        """Those that the caller gets."""
        return dict(list(self.module.outputs.items())[: len(self.module.output_names) - len(self.replaced)])


def is_storage(value: Value) -> bool:
    """Whether a program writes to this input."""
    return any(isinstance(node.op, ExtendCache) and index == 0 for node, index in value.uses)


def lower_state(module: Module) -> LoweredModule:
    """The module itself stays as it is."""
    if not module.state:
        return LoweredModule(module)
    module = module.clone()
    pairs, module.state = module.state, {}
    inputs, outputs = module.inputs, module.outputs
    given = {name: value for name, value in inputs.items() if name not in pairs}
    known = {name for value in given.values() for size in value.type.shape or () if (name := dims.symbol_name(size))}
    batch = next((value.shape[0] for value in given.values() if isinstance(value.type, TensorType) and value.rank), 1)

    replaced: list[State] = []
    groups: dict[tuple[int, Dim, Dim], list[State]] = {}
    for name in (name for name in inputs if name in pairs):
        past, present = inputs[name], outputs[pairs[name]]
        state = State(name, pairs[name], *_first_shape(module, name, past, present, known, batch))
        if (axis := _growing_axis(past, present, module.defaults.get(name), known)) is None:
            replaced.append(state)
        else:
            groups.setdefault((axis, past.shape[axis], present.shape[axis]), []).append(state)

    kept = [name for name in outputs if name not in pairs.values()] + [state.output for state in replaced]
    module.output_names, module.body.results = kept, [outputs[name] for name in kept]
    arguments = given | {state.name: inputs[state.name] for state in replaced}
    extents, caches = dict[str, Value](), []
    for (axis, before, after), states in groups.items():
        capacity = module.fresh_symbol("capacity")
        extent = Value(TensorType(DType.UINT8, (before, module.fresh_symbol("growth"), 0)))
        extent.name = _unused_name("extent", [*inputs, *extents])
        extents[extent.name] = extent
        caches.append(Cache(tuple(state.name for state in states), axis, extent.name, after - before))
        for state in states:
            past, present = inputs[state.name], outputs[state.output]
            arguments[state.name] = Value(TensorType(past.dtype, _resized(past.shape, axis, capacity)), name=past.name)
            module.defaults.pop(state.name, None)
            _extend_in_place(Builder(module), past, present, arguments[state.name], extent, axis)
    module.input_names, module.body.arguments = [*arguments, *extents], [*arguments.values(), *extents.values()]
    return LoweredModule(module, replaced, [state for states in groups.values() for state in states], caches)


def _resized(shape: Shape, axis: int, size: Dim) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _unused_name(name: str, taken: Sequence[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _first_shape(
    module: Module, name: str, past: Value, present: Value, known: set[str], batch: Dim
) -> tuple[Shape, tuple[int, ...]]:
    """The shape of a state before the first run, and its steady axes."""
    steady = [axis for axis, size in enumerate(past.shape) if isinstance(size, int)]
    if name in module.defaults:
        return module.defaults[name].shape, tuple(steady)
    sizes = [_first_size(before, after, known) for before, after in zip(past.shape, present.shape, strict=True)]
    # Files often leave a state's batch untied. Should the guess be wrong, the size changes, and the run says so.
    if sizes.count(None) == 1 and batch not in sizes and _is_given(batch, known):
        steady.append(sizes.index(None))
        sizes[steady[-1]] = batch
    if None in sizes:
        shape = ",".join("SIZE" if size is None else str(size) for size in sizes)
        raise OptionError(f"--state: the first size of {name!r} is unknown; give it with --input-shape {name}={shape}")
    return tuple(size for size in sizes if size is not None), tuple(sorted(steady))


def _is_given(size: Dim, known: set[str]) -> bool:
    return isinstance(size, int) or dims.symbol_name(size) in known


def _first_size(before: Dim, after: Dim, known: set[str]) -> Dim | None:
    """From the sizes of an axis before and after a run. A state that grows or slides starts empty."""
    own = dims.symbol_name(before)
    if _is_given(before, known):
        return before
    if own is None or after == before:
        return None
    alone = dims.substitute(after, {own: 1})
    if own.startswith("past") or (own in dims.symbols(after) and after != dims.broadcast(before, alone)):
        return 0
    return alone if _is_given(alone, known) else None


def _growing_axis(past: Value, present: Value, default: Array | None, known: set[str]) -> int | None:
    """The axis along which the state can be extended in place, if there is one."""
    node = present.node
    if not node or not isinstance(node.op, ops.Concat | ops.UpdateSlice):
        return None
    if default is not None and compact(default).any():
        return None
    axis, first = node.op.axis, node.operands[0]
    before, after = past.shape[axis], present.shape[axis]
    own = {name for name in [dims.symbol_name(before)] if name}
    if not (own or isinstance(before, int)) or not dims.symbols(after) <= known | own:
        return None  # the room must be made before the run
    if isinstance(node.op, ops.Concat):
        return axis if first is past and len(node.operands) == 2 and own else None
    padding = first.private_producer(ops.Pad)
    writer = padding if padding and own and _adds_zeros(padding, axis) else node
    # Entries are overwritten, so nothing else may read them.
    readers = [use for use in past.uses if not isinstance(use[0].op, ops.Shape)]
    return axis if readers == [(writer, 0)] and past.dtype == DType.FLOAT32 else None


def _adds_zeros(pad: Node[ops.Pad], axis: int) -> bool:
    """Whether it only appends zeros along this axis."""
    _, amounts, *fill = pad.operands
    if pad.op.mode != "constant" or amounts.contents is None or ops.Pad.may_crop(amounts):
        return False
    others = [size for place, size in np.ndenumerate(amounts.contents) if place != (axis, 1)]
    return all(size == 0 for size in others) and all(x.const is not None and x.const == 0 for x in fill)


def _extend_in_place(b: Builder, past: Value, present: Value, storage: Value, extent: Value, axis: int) -> None:
    node = present.node
    assert node
    first, *update = node.operands
    with b.before(node), b.from_source(*node.sources):
        extended = b.emit(ExtendCache(axis), storage, extent, *update)
    extended.type, extended.name = present.type, present.name
    present.replace_uses_with(extended)
    node.erase()
    if first.node:
        first.node.erase()
    if past.uses:
        with b.before(next(iter(b.module.body))):
            old = b.slice(storage, axis, 0, b.size(extent, 0))
        old.type = past.type
        past.replace_uses_with(old)
