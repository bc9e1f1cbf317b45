"""Runs the optimised model, to measure each node's time and what int8 loses in it."""

from __future__ import annotations

import collections
import re
import shlex
import tempfile
from collections.abc import Callable
from pathlib import Path

import attrs

from irc import api
from irc.backends.base import DEFAULT_TARGET, Backend, find_backend, target_names
from irc.backends.runtime import Session
from irc.frontends.oracle import Feeds
from irc.inspection.command import compile_command
from irc.inspection.cost import node_flops
from irc.inspection.findings import Findings, Progress
from irc.ir import Module, Node, Op, OptionError, ops
from irc.transforms import PassManager

_NUMBER = re.compile(r"\(#(\d+)\)")
_LAYERS = (ops.Conv, ops.Dense, ops.MatMul)
_MAX_FUSED = 16
"""A layer takes in its padding, residual, activation and neighbours, which are fewer."""


def with_times(found: Findings, feed: Callable[[Session], Feeds]) -> Findings:
    """A statement that runs several nodes counts for the costliest of them."""
    module = _optimised(found, "--profile")
    assert found.cost
    nodes, flops = list(module.walk()), node_flops(module, found.cost.assumed_sizes)
    runtime = find_backend(DEFAULT_TARGET).runtime
    assert runtime
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        session = runtime.open(api.compile(_numbered(module), out=Path(folder, "model")).out)
        timings = session.profile(feed(session))
    seconds: dict[Node[Op], float] = collections.defaultdict(float)
    for statement, time in timings.items():
        if named := [nodes[int(number)] for number in _NUMBER.findall(statement.source)]:
            fused = _chain(named[0], named[-1])
            # The assumed sizes may be too small to leave a layer any work.
            seconds[max(fused, key=lambda node: (flops[node], isinstance(node.op, _LAYERS)))] += time
    return attrs.evolve(found, seconds=seconds)


def _chain(first: Node[Op], last: Node[Op]) -> list[Node[Op]]:
    """The nodes of a fused statement, whose comment names only its ends."""
    chain = [first]
    while chain[-1] is not last and len(readers := chain[-1].results[0].users) == 1 and readers[0].results:
        chain.append(readers[0])
        if len(chain) > _MAX_FUSED:
            break
    return chain if chain[-1] is last else [first, last]


def with_losses(found: Findings, quantize: str | None, samples: Path | None, progress: Progress) -> Findings:
    """Calibrates for the first target that was tried and has integer ops, or else the first of all that has."""
    module = _optimised(found, "--quantize")
    # The `ir` target would take any op, and so tell less about a real one.
    names = [*(name for name, gaps in found.targets.items() if not gaps and name != "ir"), *target_names()]
    backend = next(filter(_has_integer_ops, map(find_backend, sorted(names, key="ir".__eq__))))
    calibration = api.calibration_pass(backend, quantize, samples, None, None, False, progress)
    assert calibration
    PassManager(_numbered(module)).run(api.build_pipeline(backend, passes="simplify", calibration=calibration))
    outcome, nodes = calibration.outcomes[-1], list(module.walk())
    numbered = ((_NUMBER.search(loss.source), loss) for loss in reversed(outcome.losses))  # the worst last, to stay
    fidelities = {_layer(nodes[int(number[1])], loss.op): loss.fidelity_db for number, loss in numbered if number}
    command = compile_command(found.path, {**found.flags, "target": backend.name})
    command += " " + shlex.join(["--quantize", str(quantize), "--calibrate", str(samples)])
    return attrs.evolve(found, fidelities=fidelities, fidelity=outcome.summary.fidelity_db, command=command)


def _layer(named: Node[Op], op: str) -> Node[Op]:
    """A layer that the target fuses with its activation goes by the activation's name."""
    before = named.operands[0].node if named.operands else None
    return before if before and named.op.name != op == before.op.name else named


def _has_integer_ops(backend: Backend) -> bool:
    return type(backend).has_integer_form is not Backend.has_integer_form


def _optimised(found: Findings, flag: str) -> Module:
    if found.optimised is None:
        raise OptionError(f"{flag} needs a model that compiles, but {found.problem}")
    return found.optimised


def _numbered(module: Module) -> Module:
    """A copy whose nodes have their positions for sources, since several nodes may share a name."""
    copy = module.clone()
    for number, node in enumerate(copy.walk()):
        node.sources = (f"{node.op.name} (#{number})",)
    return copy
