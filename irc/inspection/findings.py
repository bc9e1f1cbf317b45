"""Gathers what `irc inspect` shows."""

from __future__ import annotations

import collections
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from irc import api
from irc.backends.base import find_backend, target_names
from irc.frontends.base import own_flags
from irc.frontends.module_outline import endpoints, outline_of
from irc.frontends.options import LoadOptions
from irc.frontends.outline import Endpoint, Outline
from irc.frontends.registry import frontend_for, read_outline
from irc.inspection.advice import attempt
from irc.inspection.command import compile_command
from irc.inspection.cost import Cost, estimate
from irc.ir import Error, Gap, Module, Node, Op, UnsupportedError, ops
from irc.ir.errors import CompileWarning
from irc.ir.origins import drop_origins
from irc.transforms import PassManager, PassRun

Progress = Callable[[str], None]


@attrs.define
class PassEffect:
    """What all runs of a pass did to the nodes, constants aside."""

    removed: collections.Counter[str] = attrs.Factory(collections.Counter)
    added: collections.Counter[str] = attrs.Factory(collections.Counter)
    sources: dict[str, None] = attrs.Factory(dict)
    """The source nodes of those that it removed."""


@attrs.frozen(kw_only=True)
class Findings:
    """All that is known of a model. What needs a module is absent if no part of the model imports."""

    path: Path
    format: str
    source: Outline
    inputs: Sequence[Endpoint]
    outputs: Sequence[Endpoint]
    problem: str | None
    """Why the whole model does not import."""
    unsupported: Sequence[Gap]
    command: str | None
    command_note: str
    imported: Module | None = None
    optimised: Module | None = None
    passes: Mapping[str, PassEffect] = attrs.Factory(dict)
    cost: Cost | None = None
    targets: Mapping[str, Sequence[Gap]] = attrs.Factory(dict)

    @property
    def parameters(self) -> int:
        return sum(vertex.weights for vertex in self.source.vertices)

    @property
    def leftovers(self) -> dict[str, int]:
        return dict(collections.Counter(v.leftover for v in self.source.vertices if v.leftover).most_common())

    def to_json(self) -> dict[str, Any]:
        optimised = self.optimised and outline_of(self.optimised).op_counts()
        return {
            "model": str(self.path),
            "format": self.format,
            "inputs": [attrs.asdict(port) for port in self.inputs],
            "outputs": [attrs.asdict(port) for port in self.outputs],
            "ops": self.source.op_counts(),
            "optimised_ops": optimised and {op: count for op, count in optimised.items() if op != ops.Constant.name},
            "parameters": self.parameters,
            "cost": self.cost and attrs.asdict(self.cost),
            "leftovers": self.leftovers,
            "problem": self.problem,
            "unsupported": [attrs.asdict(gap) for gap in self.unsupported],
            "targets": {name: [attrs.asdict(gap) for gap in gaps] for name, gaps in self.targets.items()},
            "command": self.command,
        }


def examine(
    path: Path, options: Mapping[str, Any], targets: Sequence[str] | None = None, progress: Progress = lambda _: None
) -> Findings:
    """`options` are those of `irc.load`. Only a file whose graph cannot be read at all is an error."""
    for target in targets or ():
        find_backend(target)
    format = frontend_for(path, options.get("format")).name
    progress(f"reading {path.name}")
    source = read_outline(path, format, container_options(options))
    outcome = attempt(path, format, source, options)
    module, flags = outcome.module, dict(outcome.options)
    is_whole = module is not None and outcome.failure is None
    if module is not None and not source.is_marked and not flags.get("outputs"):
        # Spelling out the guess shows what to edit.
        guessed = [name for name in module.output_names if source.writer(name) and "," not in name]
        flags["outputs"] = guessed if guessed == module.output_names else None
    found = Findings(
        path=path,
        format=format,
        source=source,
        inputs=endpoints(module.inputs) if module and is_whole else source.inputs,
        outputs=endpoints(module.outputs) if module and is_whole else source.outputs,
        problem=str(outcome.failure) if outcome.failure else None,
        unsupported=outcome.gaps,
        command=compile_command(path, flags) if module or outcome.note else None,
        command_note=outcome.note,
    )
    if module is None:
        return found
    progress("optimising")
    lowered = module.clone()
    has_origins = drop_origins(lowered)
    recorder = _Recorder(lowered)
    PassManager(recorder.module, [recorder]).run(api.plan(None))
    lacks = {}
    for target in targets or target_names():
        progress(f"trying the {target} target")
        lacks[target] = _gaps(recorder.module, target)
        if lacks[target] and has_origins and not _gaps(module, target):
            lacks[target] = []  # it writes the foreign ops back as they were
    cost = estimate(recorder.module)
    return attrs.evolve(
        found, imported=module, optimised=recorder.module, passes=recorder.effects, cost=cost, targets=lacks
    )


def container_options(options: Mapping[str, Any]) -> LoadOptions:
    """Of the options of `irc.load`, those that choose the graph and its weights."""
    weights = options.get("weights")
    own = {key: options[key] for key in own_flags() if options.get(key) is not None}
    return LoadOptions(
        weights=weights and Path(weights), signature=options.get("signature"), tags=options.get("tags"), own=own
    )


def _gaps(source: Module, target: str) -> list[Gap]:
    backend, module = find_backend(target), source.clone()
    try:
        with warnings.catch_warnings(action="ignore", category=CompileWarning):  # nobody has chosen this target yet
            PassManager(module).run(api.plan(backend, passes="simplify"))
    except UnsupportedError as error:
        return list(error.gaps)
    except Error as error:
        return [Gap("the model", "", str(error))]
    return backend.gaps(module)


class _Recorder:
    """An observer that tells what each pass removed and added."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.effects: dict[str, PassEffect] = {}
        self._nodes = self._snapshot()

    def _snapshot(self) -> dict[Node[Op], None]:
        return dict.fromkeys(node for node in self.module.walk() if not isinstance(node.op, ops.Constant))

    def __call__(self, run: PassRun) -> None:
        if run.changed:
            before, self._nodes = self._nodes, self._snapshot()
            effect = self.effects.setdefault(run.pass_.name, PassEffect())
            gone = [node for node in before if node not in self._nodes]
            effect.removed.update(node.op.name for node in gone)
            effect.added.update(node.op.name for node in self._nodes if node not in before)
            effect.sources.update(dict.fromkeys(name for node in gone for name in node.sources))
