"""Extends a cache in place."""

from __future__ import annotations

from irc.backends.c.builder import EMITTERS, CBuilder
from irc.backends.c.kernels import OVERWRITE
from irc.backends.program.maps.indexing import checked_starts
from irc.backends.program.scalars import Element, Number
from irc.backends.program.state import ExtendCache
from irc.backends.program.views import View
from irc.ir import Node, dims


@EMITTERS.register(ExtendCache)
def extend_cache(p: CBuilder, node: Node[ExtendCache]) -> View:
    storage, extent, update, *starts = (p[operand] for operand in node.operands)
    axis, (length, growth, _) = node.op.axis, extent.shape
    p.require_at_most(length + growth, storage.shape[axis], "the cache has no room")
    valid, added = storage.sliced(axis, 0, length + growth), storage.sliced(axis, length, growth)
    if not starts:
        p.require_equal(update.shape, added.shape, "the new entries do not fit the cache")
        p.assign(added, Element(update))
        return valid
    p.require_equal(update.shape, storage.sliced(axis, 0, update.shape[axis]).shape, "the entries do not fit the cache")
    places = checked_starts(p, starts[0], valid, update, axis)
    p.assign(added, Number(0, added.dtype))

    def as_runs(view: View) -> list[dims.Dim]:
        rows = view.shape[0] if axis else 1
        return [rows, dims.product(view.shape[1:axis]), view.shape[axis], dims.product(view.shape[axis + 1 :])]

    out = p.reshaped(storage, as_runs(storage)).sliced(2, 0, length + growth)
    places = places if places.rank else places.repeated(0, out.shape[0])
    p.call(OVERWRITE, p.reshaped(update, as_runs(update)), places, out=out, length=length)
    return valid
