"""Findings as labelled lines, for the terminal and the page alike."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping, Sequence

from irc.frontends.outline import Endpoint
from irc.inspection.findings import Findings
from irc.inspection.units import amount, short_type
from irc.ir import Gap, ops
from irc.ir.state import conventional_pairs


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in collections.Counter(counts).most_common())


def summary_rows(found: Findings) -> Iterator[tuple[str, str]]:
    yield "format", found.format
    yield from (("input", _port(port)) for port in found.inputs)
    yield from (("output", _port(port)) for port in found.outputs)
    inputs, outputs = ({port.name for port in ports} for ports in (found.inputs, found.outputs))
    if pairs := conventional_pairs(inputs, sorted(outputs)):
        others = f", and {len(pairs) - 1} more such pairs" * (len(pairs) > 1)
        name, output = next(iter(pairs.items()))
        yield "state", f"{output} feeds {name}{others}; --state auto keeps that inside a numpy or c result"
    counts = found.source.op_counts()
    total = sum(counts.values())
    yield "ops", f"{total}: {tally(counts)}"
    yield "parameters", f"{found.parameters:,}"
    yield "leftovers", tally(found.leftovers) or "none from training"
    if found.problem:
        yield "problem", found.problem
    if found.optimised and (cost := found.cost):
        if found.part is not None:
            yield "part", f"what follows is only about the part that imports: {found.part} of {total} nodes"
        remaining = collections.Counter(node.op.name for node in found.optimised.walk())
        del remaining[ops.Constant.name]
        yield "optimised", f"{remaining.total()}: {tally(remaining)}"
        sizes = ", ".join(f"{name}={size}" for name, size in cost.assumed_sizes.items())
        bound, assuming = "at least " * cost.is_lower_bound, f", for {sizes}" if sizes else ""
        yield "compute", f"{bound}{amount(cost.flops, 'FLOPs')}{assuming}"
        yield "activations", f"{bound}{amount(cost.peak_activation_bytes, 'B')} at the peak"
    if found.seconds:
        yield "time", f"{sum(found.seconds.values()) * 1e3:.3g} ms in the NumPy package"
    if found.fidelity is not None:
        yield "int8", f"a fidelity of {found.fidelity:.1f} dB"
    if ready := [name for name, gaps in found.targets.items() if not gaps]:
        verdict = "ready for" if found.part is None else "the whole model suits none; that part alone suits"
        yield "targets", f"{verdict} {', '.join(ready)}"
    yield from (("targets", f"{name} lacks {_lacks(gaps)}") for name, gaps in found.targets.items() if gaps)
    if found.command:
        yield "command", f"# {found.command_note}\n" * bool(found.command_note) + found.command


def _port(port: Endpoint) -> str:
    return f"{port.name}: {short_type(port.type)}" if port.type else port.name


def _lacks(gaps: Sequence[Gap]) -> str:
    return tally(collections.Counter(f"{gap.op} ({gap.reason})" if gap.reason else gap.op for gap in gaps))
