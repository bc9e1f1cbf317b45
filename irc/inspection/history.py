"""Follows each node of a module through its import and the passes, from the edits that the graph reports."""

from __future__ import annotations

import collections
import enum
from collections.abc import Iterable, Mapping, Sequence

import attrs

from irc.ir import Module, Node, Op, Value, ops
from irc.ir.listener import Listener, Place, place_of
from irc.runtime.folding import known_array
from irc.transforms import PassRun

_MAX_SUCCESSORS = 32
"""An unrolled loop copies a node any number of times, and listing them all for every ancestor would be quadratic."""


class Change(enum.IntEnum):
    """What a pass can do to a node. The later, the less is left of it."""

    KEPT = enum.auto()
    """A node of the same op took its place, as when a convolution gets new weights."""
    REWRITTEN = enum.auto()
    """Other ops do its work."""
    ABSORBED = enum.auto()
    """A node does its work beside that of others."""
    MERGED = enum.auto()
    """An equal node was there already."""
    FOLDED = enum.auto()
    INLINED = enum.auto()
    """The nodes of a region of it took its place."""
    BYPASSED = enum.auto()
    """Its readers read an earlier value."""
    UNUSED = enum.auto()


@attrs.frozen
class Outcome:
    """What became of a node in the end."""

    change: Change
    by: str
    """The pass that made that change. Empty for a node that was kept."""
    successors: Sequence[Node[Op]]
    steps: Mapping[tuple[str, Change], int]
    """Each pass that changed it and how, with the time."""


@attrs.define(eq=False)
class _Record:
    """What is kept of a node. It holds no op once the node is gone, so that replaced weights are freed."""

    op: str
    sources: tuple[str, ...]
    has_regions: bool
    is_arithmetic: bool
    node: Node[Op] | None
    rewrite: _Rewrite | None = None
    """The rewrite that replaced it, or one of its readers."""
    last_reader: _Record | None = None
    inputs: Sequence[_Record | None] = ()
    """Once it is erased, what defined its operands, constants aside. None is an argument."""
    ignores_data: bool = False
    """Whether it gives only a size or noise."""
    change: Change = Change.UNUSED
    by: str = ""
    time: int = 0
    successors: Sequence[_Record] = ()

    @property
    def is_constant(self) -> bool:
        return self.op == ops.Constant.name


@attrs.define(eq=False)
class _Rewrite:
    """The replacement of one node, the root."""

    root: _Record
    created: list[_Record] = attrs.Factory(list)
    replacements: list[_Record | None] = attrs.Factory(list)
    """What defines each value that its readers now read. None is an argument."""
    found_duplicate: bool = False
    erased: list[_Record] = attrs.Factory(list)
    """The root, and what only it needed."""
    enclosed: list[_Record] = attrs.Factory(list)
    """The nodes of the root's regions."""


class ImportHistory(Listener):
    """Listens to a frontend."""

    def __init__(self) -> None:
        super().__init__()
        self.was_constant: dict[Place, bool] = {}
        """For each source node that had nodes erased: whether they all were known when compiling."""

    def erasing(self, node: Node[Op]) -> None:
        is_known = all(known_array(value) is not None for value in node.operands) or (
            len(node.results) == 1 and known_array(node.result) is not None
        )
        for place in map(place_of, node.sources):
            self.was_constant[place] = self.was_constant.get(place, True) and is_known and not node.regions


class History(Listener):
    """Listens to the edits of one module, and is an observer of the pass manager that makes them."""

    def __init__(self, module: Module) -> None:
        super().__init__()
        self.module = module
        self.op_changes: dict[str, collections.Counter[str]] = {}
        """For each pass, by how much it changed the count of each op."""
        self._live: dict[Node[Op], _Record] = {}
        self._erased: dict[Node[Op], _Record] = {}
        """Those that the present pass erased."""
        self._rewrites: dict[_Rewrite, None] = {}
        self._counts = collections.Counter[str]()
        self._time = 0
        self._first = list(map(self._new_record, module.walk()))
        self._counts.clear()

    def _new_record(self, node: Node[Op]) -> _Record:
        self._counts[node.op.name] += 1
        is_arithmetic = isinstance(node.op, ops.Binary)
        self._live[node] = _Record(node.op.name, node.sources, bool(node.regions), is_arithmetic, node)
        return self._live[node]

    def _record_of(self, value: Value) -> _Record | None:
        return self._live.get(value.node) if value.node else None

    def replacing(self, old: Value, new: Value) -> None:
        if old.node is None or (record := self._live.get(old.node)) is None or old is new:
            return
        rewrite = record.rewrite = record.rewrite or _Rewrite(record)
        pending = [new.node]
        while pending:
            if (node := pending.pop()) and node not in self._live:
                rewrite.created.append(self._new_record(node))
                pending += [value.node for value in node.operands]
                pending += [inner for region in node.regions for inner in region]
        rewrite.replacements.append(self._record_of(new))
        if new.node and new.node.op.name == record.op and not record.is_constant:
            rewrite.found_duplicate = set(new.node.operands) == set(old.node.operands)

    def erasing(self, node: Node[Op]) -> None:
        if (record := self._live.pop(node, None)) is None:
            return  # a rule built it and then declined
        self._erased[node] = record
        self._counts[record.op] -= 1
        self._time += 1
        record.node, record.sources, record.time = None, node.sources, self._time
        owner = self._erased.get(node.block.owner) if node.block and node.block.owner else None
        record.inputs = [self._record_of(value) for value in node.operands if value.const is None]
        record.ignores_data = isinstance(node.op, ops.Shape | ops.Random)
        reader = record.last_reader
        if owner:
            record.rewrite = owner.rewrite
        elif not record.rewrite and reader and not reader.ignores_data:
            record.rewrite = reader.rewrite
        if record.rewrite:
            self._rewrites[record.rewrite] = None
            (record.rewrite.enclosed if owner else record.rewrite.erased).append(record)
        if not owner:
            for value in node.operands:
                if value.node in self._live and all(user is node for user, _ in value.uses):
                    self._live[value.node].last_reader = record

    def __call__(self, run: PassRun) -> None:
        if run.changed:
            self.close(run.pass_.name)

    def close(self, pass_name: str) -> None:
        """Put the edits since the last call down to this pass."""
        for rewrite in self._rewrites:
            _classify(rewrite)
            _classify_enclosed(rewrite)
            rewrite.erased, rewrite.enclosed = [], []
        # A pass that sets operands itself leaves only the sources of its new nodes to go by.
        strays = collections.defaultdict(list)
        for node in self.module.walk():
            if node not in self._live and not (record := self._new_record(node)).is_constant:
                strays[tuple(map(id, node.sources))].append(record)
        for record in self._erased.values():
            record.by = pass_name
            is_traceable = record.sources and not record.is_constant
            successors = strays.get(tuple(map(id, record.sources))) if is_traceable else None
            if successors and not record.rewrite:
                record.change, record.successors = Change.REWRITTEN, successors[:_MAX_SUCCESSORS]
        del self._counts[ops.Constant.name]
        self.op_changes.setdefault(pass_name, collections.Counter()).update(self._counts)
        self._erased, self._rewrites, self._counts = {}, {}, collections.Counter()

    def outcomes(self) -> list[Outcome]:
        """For each node that the module first had, in the order of its `walk`."""
        known: dict[_Record, Outcome] = {}
        entered: set[_Record] = set()
        stack = list(self._first)
        while stack:
            record = stack[-1]
            if record not in entered:
                entered.add(record)
                stack += [successor for successor in record.successors if successor not in entered]
            elif stack.pop() not in known:
                inherited = [known[successor] for successor in record.successors if successor in known]
                known[record] = _outcome(record, inherited)
        return [known[record] for record in self._first]


def _classify(rewrite: _Rewrite) -> None:
    root = rewrite.root
    computing = [record for record in rewrite.created if not record.is_constant]
    replacements = [record for record in rewrite.replacements if record]
    if root.is_constant:
        root.change, root.successors = Change.KEPT, replacements
    elif root.has_regions and not any(_signature(record) == _signature(root) for record in computing):
        root.change = Change.INLINED
    elif computing:
        _classify_fusion(rewrite, computing)
    elif len(replacements) == len(rewrite.replacements) and all(record.is_constant for record in replacements):
        for record in rewrite.erased:
            if record is root or record.is_constant:
                record.change, record.successors = Change.FOLDED, replacements
    elif rewrite.found_duplicate:
        root.change, root.successors = Change.MERGED, replacements[:1]
    else:
        bypassed = set(rewrite.replacements)
        for record in reversed(rewrite.erased):  # a node is erased before those that it read
            if record is root or (not record.ignores_data and not bypassed.isdisjoint(record.inputs)):
                record.change = Change.BYPASSED
                bypassed.add(record)


def _classify_fusion(rewrite: _Rewrite, computing: Sequence[_Record]) -> None:
    """Each new node continues one erased node of its op. The other erased nodes went into the new ones."""
    unclaimed = collections.defaultdict(list)
    for record in reversed(computing):
        unclaimed[record.op].append(record)
    hosts = ([record for record in computing if record.op != ops.Transpose.name] or computing)[:_MAX_SUCCESSORS]
    # Sizes and noise that a rule has found needless went into nothing.
    needless: set[_Record | None] = set()
    for record in reversed(rewrite.erased):
        if record.ignores_data or (record.inputs and needless.issuperset(record.inputs)):
            needless.add(record)
    fused = [record for record in rewrite.erased if record not in needless or rewrite.root in needless]
    is_alone = sum(not record.is_constant for record in fused) == 1
    # Where a formula becomes a new op, a leftover factor continues none of the formula's own products.
    old_ops = {record.op for record in fused}
    is_recognised = not is_alone and any(record.op not in old_ops and not record.is_arithmetic for record in hosts)
    for record in fused:
        if unclaimed[record.op] and not (is_recognised and record.is_arithmetic):
            record.change, record.successors = Change.KEPT, [unclaimed[record.op].pop()]
        else:
            record.change = Change.REWRITTEN if is_alone and record is rewrite.root else Change.ABSORBED
            record.successors = hosts


def _classify_enclosed(rewrite: _Rewrite) -> None:
    copies = collections.defaultdict(list)
    for record in rewrite.created if rewrite.enclosed else ():
        copies[_signature(record)].append(record)
    for record in rewrite.enclosed:
        if successors := copies.get(_signature(record)):
            record.change, record.successors = Change.KEPT, successors[:_MAX_SUCCESSORS]


def _signature(record: _Record) -> tuple[object, ...]:
    """What a copy shares with its original. Names count by identity, since two branches may use equal ones."""
    return record.op, *map(id, record.sources)


def _outcome(record: _Record, inherited: Sequence[Outcome]) -> Outcome:
    if record.node:
        return Outcome(Change.KEPT, "", [record.node], {})
    steps = {(record.by, record.change): record.time}
    own = Outcome(record.change, "" if record.change == Change.KEPT else record.by, (), steps)
    if not inherited:
        return own
    best = min(inherited, key=lambda outcome: outcome.change)
    successors = first_successors(outcome for outcome in inherited if outcome.change < Change.FOLDED or outcome is best)
    if record.change == Change.FOLDED:  # what then happens to the constant is its own story
        return attrs.evolve(own, successors=successors if best.change == Change.KEPT else ())
    for outcome in inherited:
        for (name, change), time in outcome.steps.items():
            if record.change <= Change.REWRITTEN or change > Change.REWRITTEN:
                steps.setdefault((name, change), time)
    last = best if best.change >= record.change else own
    return Outcome(last.change, last.by, successors, steps)


def first_successors(outcomes: Iterable[Outcome]) -> list[Node[Op]]:
    return list(dict.fromkeys(node for outcome in outcomes for node in outcome.successors))[:_MAX_SUCCESSORS]
