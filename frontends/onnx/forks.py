"""Gives a graph known ranks where a run-time condition decides one, as PyTorch's `squeeze` does."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence

from irc.frontends.lowering import Unsupported
from irc.frontends.onnx.lowering import Fork
from irc.ir import Block, Builder, InferenceError, ModelError, Value, ops, types


def resolve_fork(
    b: Builder, fork: Fork, finish: Callable[[Sequence[Value]], list[Value]], ranks: Sequence[int | None]
) -> list[Value]:
    """The graph's results, where `finish` lowers all that follows the fork and `ranks` are the declared ones.

    If both outcomes type-check to results of the same ranks, both stay. If only one does, a guard insists on it.
    """
    with contextlib.ExitStack() as cleanup:
        outcomes: dict[bool, Block] = {}
        errors = []
        for holds, build in ((True, fork.then), (False, fork.otherwise)):
            try:
                outcomes[holds] = b.region(lambda build=build: finish(build()))
                cleanup.callback(outcomes[holds].clear)
            except (InferenceError, ModelError) as error:
                errors.append(error)
        if not outcomes:
            raise errors[0]
        if len(outcomes) == 2:
            if _agree(*outcomes.values()):
                cleanup.pop_all()
                return b.emit_all(ops.If(), fork.condition, regions=list(outcomes.values()))
            outcomes = {holds: block for holds, block in outcomes.items() if _has_ranks(block, ranks)}
        if len(outcomes) != 1:
            raise Unsupported("the rank of its result depends on run-time values; try --input-shape or --freeze")
        ((holds, block),) = outcomes.items()
        guard = ops.Guard(f"these inputs give node {b.sources[-1]!r} a rank or shape that the model cannot use")
        condition = fork.condition if holds else b.emit(ops.Not(), fork.condition)
        # The first guard speaks before any op can fail; the others keep it alive.
        checked = b.emit(guard, condition, condition)
        return [b.emit(guard, result, checked) for result in b.inline(block)]


def _agree(first: Block, second: Block) -> bool:
    try:
        for a, b in zip(first.results, second.results, strict=True):
            types.join(a.type, b.type)
    except InferenceError:
        return False
    return True


def _has_ranks(block: Block, ranks: Sequence[int | None]) -> bool:
    return all(rank in (None, len(value.type.shape or ())) for value, rank in zip(block.results, ranks, strict=True))
