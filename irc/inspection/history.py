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

_MAX_HEIRS = 32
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
    heirs: Sequence[Node[Op]]
    steps: Mapping[tuple[str, Change], int]
    """Each pass that changed it and how, with the time."""


@attrs.define(eq=False)
class _Life:
    """What is kept of a node. It holds no op once the node is gone, so that replaced weights are freed."""

    op: str
    sources: tuple[str, ...]
    has_regions: bool
    is_arithmetic: bool
    node: Node[Op] | None
    rewrite: _Rewrite | None = None
    """The rewrite that replaced it, or one of its readers."""
    last_reader: _Life | None = None
    inputs: Sequence[_Life | None] = ()
    """Once it is erased, what defined its operands, constants aside. None is an argument."""
    ignores_data: bool = False
    """Whether it gives only a size or noise."""
    change: Change = Change.UNUSED
    by: str = ""
    time: int = 0
    heirs: Sequence[_Life] = ()

    @property
    def is_constant(self) -> bool:
        return self.op == ops.Constant.name


@attrs.define(eq=False)
class _Rewrite:
    """The replacement of one node, the root."""

    root: _Life
    created: list[_Life] = attrs.Factory(list)
    replacements: list[_Life | None] = attrs.Factory(list)
    """What defines each value that its readers now read. None is an argument."""
    found_duplicate: bool = False
    erased: list[_Life] = attrs.Factory(list)
    """The root, and what only it needed."""
    enclosed: list[_Life] = attrs.Factory(list)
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
        self._living: dict[Node[Op], _Life] = {}
        self._dying: dict[Node[Op], _Life] = {}
        """Those that the present pass erased."""
        self._rewrites: dict[_Rewrite, None] = {}
        self._counts = collections.Counter[str]()
        self._time = 0
        self._first = list(map(self._born, module.walk()))
        self._counts.clear()

    def _born(self, node: Node[Op]) -> _Life:
        self._counts[node.op.name] += 1
        is_arithmetic = isinstance(node.op, ops.Binary)
        self._living[node] = _Life(node.op.name, node.sources, bool(node.regions), is_arithmetic, node)
        return self._living[node]

    def _life_of(self, value: Value) -> _Life | None:
        return self._living.get(value.node) if value.node else None

    def replacing(self, old: Value, new: Value) -> None:
        if old.node is None or (life := self._living.get(old.node)) is None or old is new:
            return
        rewrite = life.rewrite = life.rewrite or _Rewrite(life)
        pending = [new.node]
        while pending:
            if (node := pending.pop()) and node not in self._living:
                rewrite.created.append(self._born(node))
                pending += [value.node for value in node.operands]
                pending += [inner for region in node.regions for inner in region]
        rewrite.replacements.append(self._life_of(new))
        if new.node and new.node.op.name == life.op and not life.is_constant:
            rewrite.found_duplicate = set(new.node.operands) == set(old.node.operands)

    def erasing(self, node: Node[Op]) -> None:
        if (life := self._living.pop(node, None)) is None:
            return  # a rule built it and then declined
        self._dying[node] = life
        self._counts[life.op] -= 1
        self._time += 1
        life.node, life.sources, life.time = None, node.sources, self._time
        owner = self._dying.get(node.block.owner) if node.block and node.block.owner else None
        life.inputs = [self._life_of(value) for value in node.operands if value.const is None]
        life.ignores_data = isinstance(node.op, ops.Shape | ops.Random)
        reader = life.last_reader
        if owner:
            life.rewrite = owner.rewrite
        elif not life.rewrite and reader and not reader.ignores_data:
            life.rewrite = reader.rewrite
        if life.rewrite:
            self._rewrites[life.rewrite] = None
            (life.rewrite.enclosed if owner else life.rewrite.erased).append(life)
        if not owner:
            for value in node.operands:
                if value.node in self._living and all(user is node for user, _ in value.uses):
                    self._living[value.node].last_reader = life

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
            if node not in self._living and not (life := self._born(node)).is_constant:
                strays[tuple(map(id, node.sources))].append(life)
        for life in self._dying.values():
            life.by = pass_name
            heirs = strays.get(tuple(map(id, life.sources))) if life.sources and not life.is_constant else None
            if heirs and not life.rewrite:
                life.change, life.heirs = Change.REWRITTEN, heirs[:_MAX_HEIRS]
        del self._counts[ops.Constant.name]
        self.op_changes.setdefault(pass_name, collections.Counter()).update(self._counts)
        self._dying, self._rewrites, self._counts = {}, {}, collections.Counter()

    def outcomes(self) -> list[Outcome]:
        """For each node that the module first had, in the order of its `walk`."""
        known: dict[_Life, Outcome] = {}
        entered: set[_Life] = set()
        stack = list(self._first)
        while stack:
            life = stack[-1]
            if life not in entered:
                entered.add(life)
                stack += [heir for heir in life.heirs if heir not in entered]
            elif stack.pop() not in known:
                known[life] = _outcome(life, [known[heir] for heir in life.heirs if heir in known])
        return [known[life] for life in self._first]


def _classify(rewrite: _Rewrite) -> None:
    root = rewrite.root
    computing = [life for life in rewrite.created if not life.is_constant]
    replacements = [life for life in rewrite.replacements if life]
    if root.is_constant:
        root.change, root.heirs = Change.KEPT, replacements
    elif root.has_regions and not any(_signature(life) == _signature(root) for life in computing):
        root.change = Change.INLINED
    elif computing:
        _classify_fusion(rewrite, computing)
    elif len(replacements) == len(rewrite.replacements) and all(life.is_constant for life in replacements):
        for life in rewrite.erased:
            if life is root or life.is_constant:
                life.change, life.heirs = Change.FOLDED, replacements
    elif rewrite.found_duplicate:
        root.change, root.heirs = Change.MERGED, replacements[:1]
    else:
        bypassed = set(rewrite.replacements)
        for life in reversed(rewrite.erased):  # a node is erased before those that it read
            if life is root or (not life.ignores_data and not bypassed.isdisjoint(life.inputs)):
                life.change = Change.BYPASSED
                bypassed.add(life)


def _classify_fusion(rewrite: _Rewrite, computing: Sequence[_Life]) -> None:
    """Each new node continues one erased node of its op. The other erased nodes went into the new ones."""
    unclaimed = collections.defaultdict(list)
    for life in reversed(computing):
        unclaimed[life.op].append(life)
    hosts = [life for life in computing if life.op != ops.Transpose.name][:_MAX_HEIRS] or computing[:_MAX_HEIRS]
    # Sizes and noise that a rule has found needless went into nothing.
    needless: set[_Life | None] = set()
    for life in reversed(rewrite.erased):
        if life.ignores_data or (life.inputs and needless.issuperset(life.inputs)):
            needless.add(life)
    fused = [life for life in rewrite.erased if life not in needless or rewrite.root in needless]
    is_alone = sum(not life.is_constant for life in fused) == 1
    # Where a formula becomes a new op, a leftover factor continues none of the formula's own products.
    old_ops = {life.op for life in fused}
    is_recognised = not is_alone and any(life.op not in old_ops and not life.is_arithmetic for life in hosts)
    for life in fused:
        if unclaimed[life.op] and not (is_recognised and life.is_arithmetic):
            life.change, life.heirs = Change.KEPT, [unclaimed[life.op].pop()]
        else:
            life.change, life.heirs = Change.REWRITTEN if is_alone and life is rewrite.root else Change.ABSORBED, hosts


def _classify_enclosed(rewrite: _Rewrite) -> None:
    copies = collections.defaultdict(list)
    for life in rewrite.created if rewrite.enclosed else ():
        copies[_signature(life)].append(life)
    for life in rewrite.enclosed:
        if heirs := copies.get(_signature(life)):
            life.change, life.heirs = Change.KEPT, heirs[:_MAX_HEIRS]


def _signature(life: _Life) -> tuple[object, ...]:
    """What a copy shares with its original. Names count by identity, since two branches may use equal ones."""
    return life.op, *map(id, life.sources)


def _outcome(life: _Life, inherited: Sequence[Outcome]) -> Outcome:
    if life.node:
        return Outcome(Change.KEPT, "", [life.node], {})
    steps = {(life.by, life.change): life.time}
    own = Outcome(life.change, "" if life.change == Change.KEPT else life.by, (), steps)
    if not inherited:
        return own
    best = min(inherited, key=lambda outcome: outcome.change)
    heirs = first_heirs(outcome for outcome in inherited if outcome.change < Change.FOLDED or outcome is best)
    if life.change == Change.FOLDED:  # what then happens to the constant is its own story
        return attrs.evolve(own, heirs=heirs if best.change == Change.KEPT else ())
    for outcome in inherited:
        for (name, change), time in outcome.steps.items():
            if life.change <= Change.REWRITTEN or change > Change.REWRITTEN:
                steps.setdefault((name, change), time)
    last = best if best.change >= life.change else own
    return Outcome(last.change, last.by, heirs, steps)


def first_heirs(outcomes: Iterable[Outcome]) -> list[Node[Op]]:
    return list(dict.fromkeys(node for outcome in outcomes for node in outcome.heirs))[:_MAX_HEIRS]
