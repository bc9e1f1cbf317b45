"""Rules, and the one worklist driver that applies them."""

from __future__ import annotations

import heapq
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, TypeAlias, TypeVar

import attrs

from irc.ir import Builder, Error, InferenceError, Module, Node, Op, PassError, Value, ops, types
from irc.transforms.base import Analyses, Pass, define_analysis, outside_irc
from irc.transforms.edit import erase_dead, merge_sources, refined_type

Replacement: TypeAlias = Value | Sequence[Value] | None
RuleFunction: TypeAlias = Callable[[Node[Any], Builder], Replacement]
NodeIndex: TypeAlias = dict[str, list[tuple[int, Node[Op]]]]
NodeFilter: TypeAlias = Callable[[Node[Op]], bool]
RuleFunctionT = TypeVar("RuleFunctionT", bound=RuleFunction)

# Far more than rules that converge need, so that only a cycle of rules reaches the limit.
_REWRITES_PER_NODE = 50
_INCIDENTAL = (ops.Constant, ops.Transpose)
# In a small graph, one node may still decompose into thousands.
_SPARE_REWRITES = 5000


@define_analysis("nodes-by-op")
def nodes_by_op(module: Module) -> NodeIndex:
    """Each op's nodes with their positions, so that a pass pays only for the nodes that its rules could match."""
    index: NodeIndex = {}
    for position, node in enumerate(module.walk()):
        index.setdefault(node.op.name, []).append((position, node))
    return index


@attrs.frozen
class Rule:
    """A function that is offered each node whose op is one of `roots`, with a builder placed just before it.

    It returns what replaces the node's results, or None to decline. It only adds nodes: the driver does the
    replacing, and erases whatever ends up unused.
    """

    roots: tuple[type[Op], ...]
    function: RuleFunction

    @property
    def name(self) -> str:
        return f"{self.function.__module__}.{self.function.__name__}"


class RewritePass(Pass):
    """A pass made of rules. Add one with the decorator `@ThePass.rule(ops.Root)`, from any module."""

    __slots__ = ()
    rules: ClassVar[list[Rule]]
    preserves: ClassVar[tuple[str, ...]] = ("pruned",)

    def __init_subclass__(cls) -> None:
        cls.rules = list(getattr(cls, "rules", ()))

    @classmethod
    def rule(cls, *roots: type[Op]) -> Callable[[RuleFunctionT], RuleFunctionT]:
        def add(function: RuleFunctionT) -> RuleFunctionT:
            cls.rules.append(Rule(roots, function))
            return function

        return add

    def run(self, module: Module, analyses: Analyses) -> bool:
        return _Driver(module, self.rules, analyses.get(nodes_by_op)).run()

    def plugins(self) -> list[str]:
        return outside_irc([type(self), *(rule.function for rule in self.rules)])


def apply_rules(module: Module, rules: Sequence[Rule], *, where: NodeFilter | None = None) -> bool:
    """Apply rules until none fires, and tell whether any did.

    Earlier rules get the first offer. With `where`, they are offered only the nodes that it accepts.
    """
    return _Driver(module, rules, nodes_by_op.compute(module)).run(where)


class _RecordingBuilder(Builder):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self.created: list[Node[Op]] = []

    def insert(self, node: Node[Op]) -> list[Value]:
        self.created.append(node)
        return super().insert(node)


class _Driver:
    def __init__(self, module: Module, rules: Sequence[Rule], nodes: NodeIndex) -> None:
        self.rules = rules
        self.index: dict[str, list[Rule]] = {}
        self.builder = _RecordingBuilder(module)
        wanted = [group for group in nodes.values() if self.rules_for(group[0][1].op)]
        self.worklist = deque(node for _, node in heapq.merge(*wanted))
        self.queued = set(self.worklist)
        self.limit = _REWRITES_PER_NODE * len(self.worklist) + _SPARE_REWRITES
        self.fired: Counter[str] = Counter()

    def rules_for(self, op: Op) -> list[Rule]:
        if op.name not in self.index:
            self.index[op.name] = [rule for rule in self.rules if isinstance(op, rule.roots)]
        return self.index[op.name]

    def run(self, where: NodeFilter | None = None) -> bool:
        rewrites = 0
        while self.worklist:
            node = self.worklist.popleft()
            self.queued.remove(node)
            if not node.block or node.is_dead or (where and not where(node)):
                continue
            for rule in self.rules_for(node.op):
                if self.offer(rule, node):
                    rewrites += 1
                    break
            if rewrites > self.limit:
                looping = [name for name, count in self.fired.most_common(4) if count > self.limit // 10]
                raise PassError(f"these rules keep undoing each other near {node}: {', '.join(looping)}")
        return rewrites > 0

    def offer(self, rule: Rule, node: Node[Op]) -> bool:
        b = self.builder
        b.created, b.sources = [], node.sources
        try:
            with b.before(node):
                replacement = rule.function(node, b)
        except Exception as error:
            if isinstance(error, Error) and not isinstance(error, InferenceError):
                raise
            raise PassError(f"rule {rule.name} failed on {node}: {type(error).__name__}: {error}") from error
        values = [replacement] if isinstance(replacement, Value) else replacement
        if values is None or tuple(values) == node.results:
            if b.created:
                erase_dead(b.created)
            return False
        self.check(rule, node, values)
        self.replace(node, values)
        self.fired[rule.name] += 1
        return True

    def check(self, rule: Rule, node: Node[Op], values: Sequence[Value]) -> None:
        old, new = [result.type for result in node.results], [value.type for value in values]
        if len(old) != len(new) or not all(map(types.compatible, old, new)):
            raise PassError(f"rule {rule.name} replaced {node}, of type {old}, by {new}")
        if any(operand.node is node for created in self.builder.created for operand in created.operands):
            raise PassError(f"rule {rule.name} built the replacement of {node} on that node's own result")

    def replace(self, node: Node[Op], values: Sequence[Value]) -> None:
        created = self.builder.created
        fresh, readers = set(created), []
        for old, new in zip(node.results, values, strict=True):
            if new.node in fresh:
                new.name = old.name or new.name
                new.type = refined_type(new.type, old.type) if new.type.shape is not None else new.type
            readers += old.users
            old.replace_uses_with(new)
        operands = list(node.operands)
        # Constants and the transposes of a change of layout belong to no particular source op.
        absorbed = [gone for gone in erase_dead([*created, node]) if not isinstance(gone.op, _INCIDENTAL)]
        sources = merge_sources(
            [*reversed([gone for gone in absorbed if gone is not node and gone not in fresh]), node]
        )
        for survivor in created:
            if survivor.sources == node.sources:
                survivor.sources = sources
        # A value that is down to one reader may now let that reader absorb its producer.
        lone_readers = [user for value in (*operands, *values) if len(value.uses) == 1 for user, _ in value.uses]
        self.revisit([*created, *readers, *lone_readers])

    def revisit(self, nodes: Iterable[Node[Op]]) -> None:
        """Put nodes at the front, so that a chain collapses in one sweep."""
        for node in reversed(list(nodes)):
            if node.block and node not in self.queued and self.rules_for(node.op):
                self.queued.add(node)
                self.worklist.appendleft(node)
