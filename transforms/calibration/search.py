"""Finds the layers that must stay in float: those that the user names, and those that a fidelity needs."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterable, Sequence

import attrs

from irc.ir import Module, OptionError, ops
from irc.ir.errors import suggest
from irc.transforms.calibration.calibrator import Calibrated, Calibrator
from irc.transforms.calibration.selection import source_name

_MAX_RELEASES = 16  # each costs a calibration


def named_layers(module: Module, patterns: Iterable[str]) -> list[str]:
    """The layers that come from source nodes of these names, in which `*` matches any text."""
    nodes = [node for node in module.walk() if not isinstance(node.op, ops.Constant)]
    pairs = [(name, source_name(node)) for node in nodes for name in (*node.sources, source_name(node))]
    layers: list[str] = []
    for pattern in patterns:
        literal = pattern.replace("[", "[[]")  # names have brackets more often than patterns do
        if not (found := [layer for name, layer in pairs if fnmatch.fnmatchcase(name, literal)]):
            hint = suggest(pattern, dict(pairs))
            raise OptionError(f"--keep-float names {pattern!r}, but no layer comes from such a source node{hint}")
        layers += found
    return list(dict.fromkeys(layers))


def reach_fidelity(calibrator: Calibrator, start: Calibrated, wanted_db: float) -> Calibrated:
    """Keep more layers in float, as few as can be found. `start` falls short, and has its layers ranked.

    It bisects for the shortest run of the worst layers that is enough, then quantises again each one that it can.
    """
    ranked = [loss.source for loss in start.losses]

    def keeping(layers: Sequence[str]) -> Calibrated:
        return calibrator.calibrate([*start.kept, *layers], rank_layers=False)

    too_few, enough = 0, 1
    while (best := keeping(ranked[:enough])).fidelity.db < wanted_db:
        if enough >= len(ranked):
            reached = f"{best.fidelity.db:.1f} dB"
            raise OptionError(f"{wanted_db:g} dB is out of reach: with every layer in float it is {reached}")
        too_few, enough = enough, min(2 * enough, len(ranked))
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        if (trial := keeping(ranked[:middle])).fidelity.db >= wanted_db:
            best, enough = trial, middle
        else:
            too_few = middle
    needed = ranked[:enough]
    for layer in needed[:-1][::-1][:_MAX_RELEASES]:
        fewer = [other for other in needed if other != layer]
        if (trial := keeping(fewer)).fidelity.db >= wanted_db:
            best, needed = trial, fewer
    in_float = {op.source for op in best.float_ops}
    return attrs.evolve(best, losses=tuple(loss for loss in start.losses if loss.source not in in_float))
