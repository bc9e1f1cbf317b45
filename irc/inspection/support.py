"""Which ops each frontend lowers and each target writes, read from the registries."""

from __future__ import annotations

import enum
from collections.abc import Collection

from irc.backends.base import find_backend
from irc.frontends.base import frontends
from irc.ir import Op, ops
from irc.ir.op import registered_ops
from irc.transforms.decompositions.registry import DECOMPOSITIONS


class Support(enum.StrEnum):
    """How a target takes an op. Some attributes and dtypes of it may still be refused."""

    DIRECT = "yes"
    DECOMPOSED = "decomposed"
    NONE = "-"
    UNKNOWN = "?"
    """The target decides node by node, and keeps no table."""


def frameworks() -> dict[str, Collection[str]]:
    """The source ops that each lowers."""
    found = {frontend.framework or frontend.name: frontend for frontend in frontends()}
    return {name: source_ops for name, frontend in found.items() if (source_ops := frontend.supported_ops())}


def target_support(target: str) -> dict[str, Support]:
    """By IR op."""
    backend = find_backend(target)
    written = backend.written_ops()
    # A rule on every op changes dtypes, and says nothing about any one op.
    roots = tuple({root for rule in (*backend.decompositions, *DECOMPOSITIONS) for root in rule.roots} - {Op})

    def support(op: type[Op]) -> Support:
        if written is None:
            return Support.UNKNOWN
        if op in written:
            return Support.DIRECT
        return Support.DECOMPOSED if issubclass(op, roots) else Support.NONE

    return {
        name: support(op)
        for name, op in sorted(registered_ops().items())
        if op not in (ops.Constant, ops.Opaque, ops.Origin)
    }
