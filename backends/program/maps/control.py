"""Branches and loops. Their results have buffers of their own, which the regions copy into."""

from __future__ import annotations

from collections.abc import Sequence

from irc.backends.program.maps.table import MAPS
from irc.backends.program.names import name_hint
from irc.backends.program.scalars import Element, Size
from irc.backends.program.steps import Alloc, Branch, Check, Let, Loop
from irc.backends.program.strided import StridedBuilder
from irc.backends.program.views import Buffer, View
from irc.ir import Block, Dim, Node, Op, Value, dims, ops


@MAPS.register(ops.Guard)
def guard(p: StridedBuilder, node: Node[ops.Guard]) -> View:
    p.add(Check(p.element(node.operands[1], ()), node.op.message))
    return p[node.operands[0]]


class _Variables:
    """Buffers that are assigned more than once, with a symbol for each size that may then change."""

    def __init__(self, p: StridedBuilder, values: Sequence[Value], names: Sequence[Value]) -> None:
        self.p = p
        self.changing: set[Dim] = set()
        self.buffers = [
            p.buffer("temp", value.dtype, list(map(self._size, value.shape)), name_hint(name))
            for value, name in zip(values, names, strict=True)
        ]

    def _size(self, claimed: Dim) -> Dim:
        if (known := self.p.size(claimed)) is not None:
            return known
        symbol = self.p.symbol(dims.symbol_name(claimed) or "n")
        self.changing.add(symbol)
        return symbol

    @property
    def views(self) -> list[View]:
        return [buffer.whole for buffer in self.buffers]

    def assign(self, sources: Sequence[View], is_first: bool = True) -> None:
        """All at once: a source may be a view of another variable, or have its sizes."""
        p, own = self.p, set(self.buffers)
        pairs = [
            (target, source) for target, source in zip(self.buffers, sources, strict=True) if source != target.whole
        ]
        if not is_first:
            pairs = [(target, self._detached(source, own)) for target, source in pairs]
        for target, source in pairs:
            shape = target.whole.shape
            for size, given in zip(shape, source.shape, strict=True):
                if size in self.changing:
                    p.add(Let(str(size), Size(given)))
                else:
                    p.require_equal([given], [size], "a size differs from the one that the model declares")
            if is_first or not self.changing.isdisjoint(shape):
                p.add(Alloc(target))
            p.assign(target.whole, Element(source.with_axes(shape, source.strides)))

    def _detached(self, source: View, own: set[Buffer]) -> View:
        """The same elements, in a view that no assignment to the variables disturbs."""
        names = {str(symbol) for symbol in self.changing}

        def snapshot(size: Dim) -> Dim:
            if names.isdisjoint(dims.symbols(size)):
                return size
            symbol = self.p.symbol("next")
            self.p.add(Let(str(symbol), Size(size)))
            return symbol

        shape = tuple(map(snapshot, source.shape))
        is_steady = all(names.isdisjoint(dims.symbols(size)) for size in (source.offset, *source.strides))
        if source.buffer in own or not is_steady:
            return self.p.copy_of(source.with_axes(shape, source.strides))
        return source.with_axes(shape, source.strides)


def _lower_region(p: StridedBuilder, region: Block, arguments: Sequence[View] = ()) -> None:
    comment = p.comment
    for value, view in zip(region.arguments, arguments, strict=True):
        p.bind(value, view)
    p.lower(list(region))
    p.comment = comment


@MAPS.register(ops.If)
def branch(p: StridedBuilder, node: Node[Op]) -> list[View]:
    condition, results, bodies = p.element(node.operands[0], ()), _Variables(p, node.results, node.results), []
    for region in node.regions:
        with p.nested() as steps:
            _lower_region(p, region)
            results.assign([p[value] for value in region.results])
        bodies.append(steps)
    p.add(Branch(condition, *bodies))
    return results.views


def _is_only_appended(node: Node[Op], index: int) -> bool:
    """Whether a loop does nothing with this state but add rows. Doing that in place keeps the loop's time linear."""
    test, body = node.regions
    state, concat = body.arguments[index], body.results[index].private_producer(ops.Concat)
    if not concat or concat.op.axis or concat.operands[0] is not state or len(state.uses) > 1:
        return False
    sizes = [size for argument in body.arguments for size in argument.shape]
    return (
        not test.arguments[index].uses
        and dims.symbol_name(state.shape[0]) is not None
        and sizes.count(state.shape[0]) == 1
    )


@MAPS.register(ops.While)
def loop(p: StridedBuilder, node: Node[Op]) -> list[View]:
    test, body = node.regions
    state = _Variables(p, body.arguments, node.results)
    state.assign([p[value] for value in node.operands])
    growing = {
        index
        for index, view in enumerate(state.views)
        if _is_only_appended(node, index) and view.shape[0] in state.changing
    }
    p.growing.update(body.arguments[index] for index in growing)
    with p.nested() as test_steps:
        _lower_region(p, test, state.views)
        condition = p.element(test.results[0], ())
    with p.nested() as body_steps:
        _lower_region(p, body, state.views)
        following = [view if index in growing else p[body.results[index]] for index, view in enumerate(state.views)]
        state.assign(following, is_first=False)
    p.add(Loop(test_steps, condition, body_steps))
    return state.views
