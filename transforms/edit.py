"""Graph edits that several passes make."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from irc.ir import Node, Op, TensorType, Type, Value, dims

# Enough to name a layer with all that was folded into it. Without a bound, merging a chain would be quadratic.
_MAX_SOURCES = 8


def erase_dead(candidates: Iterable[Node[Op] | None]) -> list[Node[Op]]:
    """Erase those of the nodes that nothing reads, then what only they read. Returns the erased nodes."""
    erased, pending = [], list(candidates)
    while pending:
        node = pending.pop()
        if node and node.block and node.is_dead:
            pending += [value.node for value in node.reads()]
            node.erase()
            erased.append(node)
    return erased


def replace_node(node: Node[Op], values: Sequence[Value]) -> None:
    """Send the readers of a node's results to `values`, and erase what that leaves dead."""
    for old, new in zip(node.results, values, strict=True):
        new.name = new.name or old.name
        old.replace_uses_with(new)
    erase_dead([node])


def merge_sources(nodes: Iterable[Node[Op]]) -> tuple[str, ...]:
    """The sources of nodes that became one. Long chains keep their two ends, so that merging stays linear."""
    names = tuple(dict.fromkeys(name for node in nodes for name in node.sources))
    return names if len(names) <= _MAX_SOURCES else names[:1] + names[1 - _MAX_SOURCES :]


def refined_type(known: Type, inferred: Type) -> Type:
    """Of two true types of one value, the more telling size on each axis. A tie goes to `inferred`."""
    if known == inferred or known.shape is None or inferred.shape is None:
        return inferred
    if not isinstance(known, TensorType):
        pairs = zip(known.shape, inferred.shape, strict=True)
        return type(known)(known.dtype, [new if isinstance(new, int) else old for old, new in pairs])
    pairs = zip(known.shape, inferred.shape, strict=True)
    return TensorType(known.dtype, [old if isinstance(old, int) or dims.is_unknown(new) else new for old, new in pairs])
