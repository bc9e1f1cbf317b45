"""Builds `if` and `while` over items: tensors, lists and the variables that the regions assign."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeAlias

import attrs

from irc.frontends.tensorflow.graph.nodes import GraphNode
from irc.frontends.tensorflow.importing.importer import Importer
from irc.frontends.tensorflow.importing.items import ArrayHandle, Entries, Item, Missing, Variable, missing_among
from irc.frontends.tensorflow.resources import lists
from irc.frontends.tensorflow.resources.lists import Form, TensorList
from irc.ir import Block, DType, Gap, InferenceError, Type, Value, ops, types
from irc.runtime.folding import known_array

Carried: TypeAlias = Value | TensorList
Slot: TypeAlias = int | Variable
"""What a region yields: the result at a position, or the value of a variable."""


def _storage(item: Carried) -> Value:
    return item.storage if isinstance(item, TensorList) else item


def _stored_in(item: Carried, storage: Value) -> Carried:
    return attrs.evolve(item, storage=storage) if isinstance(item, TensorList) else storage


def _visible(importer: Importer, items: Iterable[Item]) -> list[Value]:
    items = (importer.read(item) if isinstance(item, ArrayHandle) else item for item in items)
    return [*importer.b.module.body.arguments, *(_storage(item) for item in items if isinstance(item, Carried))]


def _truth(importer: Importer, node: GraphNode, item: Item) -> Value | Missing:
    """TensorFlow's reading of a predicate: a scalar must be non-zero, any other tensor non-empty."""
    b, item = importer.b, importer.read(item)
    if isinstance(item, Missing):
        return item
    if not isinstance(item, Value):
        raise node.error("its predicate must be a tensor")
    if item.rank and node.op in ("Merge", "Enter"):
        return b.reshape(item, [])
    if item.rank:
        item = b.emit(ops.ReduceMin((0,)), b.shape(item))
    return b.cast(b.reshape(item, []), DType.BOOL)


def _run_region(
    importer: Importer, run: Callable[..., list[Item]], argument_types: Iterable[Type] = ()
) -> tuple[Block, dict[Slot, Item]]:
    """A block that yields nothing yet, and all that it has to offer."""
    offered: dict[Slot, Item] = {}

    def build(*arguments: Value) -> list[Value]:
        results, assigned = importer.state.run_speculatively(
            lambda: [importer.snapshot(item) for item in run(*arguments)]
        )
        offered.update([*enumerate(results), *assigned.items()])
        return []

    return importer.b.region(build, argument_types), offered


def _conflict(importer: Importer, node: GraphNode, first: Item, second: Item) -> Missing | None:
    """Why no value can stand for both items, if none can."""
    if causes := missing_among([first, second]):
        return Missing(None, causes)
    reason = "choosing among variables, lists and tensors at run time"
    if isinstance(first, Carried) and isinstance(second, Carried) and type(first) is type(second):
        try:
            types.join(_storage(first).type, _storage(second).type)
        except InferenceError:
            reason = "a value whose rank or dtype is decided at run time"
        else:
            return None
    return Missing(Gap(node.op, importer.source_name(node), reason))


def _finish(importer: Importer, outcome: dict[Slot, Item]) -> list[Item]:
    importer.state.assigned.update((slot, item) for slot, item in outcome.items() if isinstance(slot, Variable))
    return [item for slot, item in outcome.items() if isinstance(slot, int)]


def emit_if(
    importer: Importer,
    node: GraphNode,
    predicate: Item,
    then: Callable[[], list[Item]],
    otherwise: Callable[[], list[Item]],
    outer: Sequence[Item] = (),
) -> list[Item]:
    """A constant predicate selects its branch, and the other is never lowered."""
    b, condition = importer.b, _truth(importer, node, predicate)
    if isinstance(condition, Value) and (known := known_array(condition)) is not None:
        return then() if known else otherwise()
    (left_block, lefts), (right_block, rights) = _run_region(importer, then), _run_region(importer, otherwise)
    outcome: dict[Slot, Item] = {}
    yielded: dict[Slot, tuple[Carried, Carried]] = {}
    for slot in lefts | rights:
        if isinstance(slot, Variable):
            left, right = (side.get(slot) or importer.state.read(slot) for side in (lefts, rights))
        elif slot in lefts and slot in rights:
            left, right = lefts[slot], rights[slot]
        else:
            raise node.error("its branches return different numbers of tensors")
        if isinstance(left, TensorList) and isinstance(right, TensorList):
            while left.form != right.form:
                with b.inside(left_block):
                    left = lists.promote(b, left, right, _visible(importer, outer))
                with b.inside(right_block):
                    right = lists.promote(b, right, left, _visible(importer, outer))
        if isinstance(condition, Missing):
            outcome[slot] = Missing(None, missing_among([condition, left, right]))
        elif left is right or (isinstance(left, Variable) and left == right):
            outcome[slot] = left
        else:
            outcome[slot] = _conflict(importer, node, left, right) or left
            if outcome[slot] is left and isinstance(left, Carried) and isinstance(right, Carried):
                yielded[slot] = left, right
    if isinstance(condition, Value) and yielded:
        left_block.results = [_storage(left) for left, _ in yielded.values()]
        right_block.results = [_storage(right) for _, right in yielded.values()]
        results = b.emit_all(ops.If(), condition, regions=[left_block, right_block])
        outcome |= {slot: _stored_in(yielded[slot][0], value) for slot, value in zip(yielded, results, strict=True)}
    else:
        left_block.clear()
        right_block.clear()
    return _finish(importer, outcome)


def emit_while(
    importer: Importer,
    node: GraphNode,
    state: Sequence[Item],
    test: Callable[[Sequence[Item]], list[Item]],
    body: Callable[[Sequence[Item]], list[Item]],
    unchanged: Collection[int],
    outer: Sequence[Item] = (),
) -> list[Item]:
    """The state at the `unchanged` positions is read from outside the loop, so that constants stay constants."""
    first: dict[Slot, Item] = {slot: importer.snapshot(item) for slot, item in enumerate(state)}
    loop = _Loop(importer, node, dict(first), len(state), _visible(importer, [*state, *outer]))
    for slot, item in first.items():
        if slot not in unchanged:
            loop.carry(slot, item)
            if isinstance(item, ArrayHandle):  # its flow changes, so the body writes it
                loop.carry(item, importer.read(item))
    with importer.loop_memory.recall(
        id(node), *(types.without_symbols(value.type) for value in loop.visible)
    ) as revisions:
        loop.apply(revisions)
        while not (step := loop.try_body(body)):
            pass
        revisions[:] = loop.revisions()
    return _finish(importer, loop.emit(test, step))


Revision: TypeAlias = tuple[Slot, Carried, Type]
"""What a slot came to start from, and its type in the loop."""


@attrs.define
class _Loop:
    """A loop's state, revised until the body preserves it.

    Each revision is a step up a finite lattice: a variable joins the state, a list takes a more general form, a size
    becomes unknown, or a slot goes missing.
    """

    importer: Importer
    node: GraphNode
    first: dict[Slot, Item]
    count: int
    visible: list[Value]
    carried: dict[Slot, Carried] = attrs.Factory(dict)
    slot_types: dict[Slot, Type] = attrs.Factory(dict)

    def carry(self, slot: Slot, item: Item) -> None:
        self.first[slot] = item
        if isinstance(item, Carried):
            self.carried[slot], self.slot_types[slot] = item, _storage(item).type
        elif slot in self.carried:
            del self.carried[slot], self.slot_types[slot]

    def _stable_slots(self) -> dict[Slot, Slot]:
        """Each carried slot by a name that the next lowering shares. An array, made anew, goes by its flow's."""
        flows = {slot: item for slot, item in self.first.items() if isinstance(item, ArrayHandle)}
        return {slot: slot for slot in self.carried if not isinstance(slot, ArrayHandle)} | flows

    def revisions(self) -> list[Revision]:
        slots = self._stable_slots().items()
        return [(name, self.carried[slot], self.slot_types[slot]) for name, slot in slots if slot in self.carried]

    def apply(self, revisions: Sequence[Revision]) -> None:
        """Make at once the revisions that an earlier lowering of this loop found out one by one."""
        b = self.importer.b
        self._add_variables({slot: item for slot, item, _ in revisions})
        slots = self._stable_slots()
        for name, example, type_ in revisions:
            if (slot := slots.get(name)) is None or (first := self.carried.get(slot)) is None:
                continue
            if isinstance(first, TensorList) and isinstance(example, TensorList):
                promoted = lists.promote(b, first, example, self.visible)
                if promoted.form is not example.form:
                    continue  # its sizes were those of the earlier lowering alone
                self.carry(slot, promoted)
            self.slot_types[slot] = types.widen_like(self.slot_types[slot], type_)

    def _with_storage(self, values: Iterable[Value]) -> dict[Slot, Item]:
        pairs = zip(self.carried.items(), values, strict=True)
        return self.first | {slot: _stored_in(item, value) for (slot, item), value in pairs}

    def _region(self, run: Callable[[Sequence[Item]], list[Item]]) -> tuple[Block, dict[Slot, Item], dict[Slot, Item]]:
        """A block, the state that it starts from, and what it offers."""
        current: dict[Slot, Item] = {}

        def enter(*arguments: Value) -> list[Item]:
            current.update(self._with_storage(arguments))
            return run(_finish(self.importer, current))

        block, offered = _run_region(self.importer, enter, self.slot_types.values())
        return block, current, offered

    def try_body(self, body: Callable[[Sequence[Item]], list[Item]]) -> Block | None:
        """The body's block, or None if it showed that the state needs revising."""
        block, current, following = self._region(body)
        if sum(isinstance(slot, int) for slot in following) != self.count:
            raise self.node.error(f"its body must return {self.count} tensors")
        following = current | following
        # Failures count last, since a list that is still blank may be their only cause.
        if self._add_variables(following) or self._promote_lists(block, following) or self._widen(current, following):
            block.clear()
            return None
        block.results = [_storage(item) for slot in self.carried if isinstance(item := following[slot], Carried)]
        for slot, item in self.first.items():
            if isinstance(item, Missing):
                self.first[slot] = Missing(None, missing_among([item, following[slot]]))
        return block

    def _add_variables(self, following: dict[Slot, Item]) -> bool:
        added = [slot for slot in following if isinstance(slot, Variable) and slot not in self.first]
        for variable in added:
            self.carry(variable, self.importer.state.read(variable))
        return bool(added)

    def _promote_lists(self, block: Block, following: dict[Slot, Item]) -> bool:
        b, revised = self.importer.b, False
        for slot, first in list(self.carried.items()):
            result = following[slot]
            if not isinstance(first, TensorList) or not isinstance(result, TensorList):
                continue
            with b.inside(block):
                following[slot] = result = lists.promote(b, result, first, [_storage(first)])
            if result.form > first.form:
                self.carry(slot, lists.promote(b, first, result, self.visible))
                revised = True
            elif first.form is Form.DENSE and result.storage.shape[0] != first.storage.shape[0]:
                # Growing a tensor would copy it on every iteration.
                self.carry(slot, lists.as_sequence(b, first))
                revised = True
        return revised

    def _widen(self, current: dict[Slot, Item], following: dict[Slot, Item]) -> bool:
        revised = False
        for slot, item in current.items():
            result = following[slot]
            if result is item or isinstance(item, Missing) or (isinstance(item, Variable) and item == result):
                continue
            if slot not in self.carried and not isinstance(item, Variable | Entries):
                continue
            if conflict := _conflict(self.importer, self.node, item, result):
                self.carry(slot, conflict)
                revised = True
            elif isinstance(result, Carried):
                widened = types.join(self.slot_types[slot], _storage(result).type)
                revised |= widened != self.slot_types[slot]
                self.slot_types[slot] = widened
        return revised

    def emit(self, test: Callable[[Sequence[Item]], list[Item]], step: Block) -> dict[Slot, Item]:
        importer, node = self.importer, self.node
        check, current, offered = self._region(lambda state: [_truth(importer, node, x) for x in test(state)])
        assigned = [slot for slot in offered if isinstance(slot, Variable) and offered[slot] is not current.get(slot)]
        condition = offered.get(0)
        if condition is None or 1 in offered:
            raise node.error("its condition must return one tensor")
        if assigned:
            condition = Missing(Gap(node.op, importer.source_name(node), "a condition that assigns a variable"))
        if isinstance(condition, Value):
            check.results = [condition]
            return self._with_storage(importer.b.emit_all(ops.While(), *self._operands(), regions=[check, step]))
        check.clear()
        step.clear()
        causes = missing_among([condition, *self.first.values()])
        return self.first | dict.fromkeys([*self.carried, *assigned], Missing(None, causes))

    def _operands(self) -> list[Value]:
        return [_storage(item) for item in self.carried.values()]
