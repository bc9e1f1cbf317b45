"""Gathers what `irc inspect` shows."""

from __future__ import annotations

import collections
import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from irc import api
from irc.backends.base import DEFAULT_TARGET, find_backend, target_names
from irc.frontends.base import own_flags
from irc.frontends.module_outline import endpoints, outline_of
from irc.frontends.options import LoadOptions
from irc.frontends.outline import Endpoint, Outline, Vertex, walk
from irc.frontends.registry import frontend_for, read_outline
from irc.inspection.advice import Attempt, attempt
from irc.inspection.command import compile_command, is_spellable
from irc.inspection.cost import Cost, estimate
from irc.inspection.history import History
from irc.ir import Error, Gap, Module, Node, Op, UnsupportedError, ops
from irc.ir.errors import CompileWarning
from irc.ir.origins import drop_origins
from irc.transforms import PassManager

Progress = Callable[[str], None]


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
    attempt: Attempt
    flags: Mapping[str, Any]
    """The options of `irc.load` that the command spells."""
    part: int | None = None
    """If only a part of the model imports, how many source nodes that has."""
    optimised: Module | None = None
    history: History | None = None
    """How the imported module became the optimised one."""
    cost: Cost | None = None
    targets: Mapping[str, Sequence[Gap]] = attrs.Factory(dict)
    seconds: Mapping[Node[Op], float] = attrs.Factory(dict)
    """The measured time of the optimised nodes."""
    fidelity: float | None = None
    """Of the model in int8, in dB."""
    fidelities: Mapping[Node[Op], float] = attrs.Factory(dict)
    """The same, with only one optimised node in int8."""

    @property
    def parameters(self) -> int:
        return sum(vertex.weights for vertex in walk(self.source.vertices))

    @property
    def leftovers(self) -> dict[str, int]:
        kinds = (vertex.leftover for vertex in walk(self.source.vertices) if vertex.leftover)
        return dict(collections.Counter(kinds).most_common())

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
            "seconds": sum(self.seconds.values()) or None,
            "fidelity_db": self.fidelity,
            "leftovers": self.leftovers,
            "problem": self.problem,
            "part": self.part,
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
        guessed = [name for name in module.output_names if source.writer(name) and is_spellable(name)]
        flags["outputs"] = guessed if guessed == module.output_names else None
    found = Findings(
        path=path,
        format=format,
        source=source,
        inputs=endpoints(module.inputs) if module and is_whole else source.inputs,
        outputs=endpoints(module.outputs) if module and is_whole else source.outputs,
        problem=str(outcome.failure) if outcome.failure else None,
        unsupported=outcome.gaps,
        command=compile_command(path, flags) if module is None and outcome.note else None,
        command_note=outcome.note,
        attempt=outcome,
        flags=flags,
        part=None if module is None or is_whole else _part_size(source, flags),
    )
    if module is None:
        return found
    progress("optimising")
    optimised = module.clone()
    try:
        with History(optimised) as history:
            if has_origins := drop_origins(optimised):
                history.close("drop-origins")
            PassManager(optimised, [history]).run(api.build_pipeline(None))
    except Error as error:
        return attrs.evolve(found, problem=found.problem or str(error))

    @functools.cache
    def lacks(target: str) -> list[Gap]:
        progress(f"trying the {target} target")
        gaps = _gaps(optimised, target)
        # A target may write the foreign ops back as they were.
        return [] if gaps and has_origins and not _gaps(module, target) else gaps

    tried = {target: lacks(target) for target in targets or target_names()}
    # The `ir` target takes everything and runs nothing, so it is offered only to those who ask for it.
    choices = [*(targets or ()), DEFAULT_TARGET, *(name for name in target_names() if name != "ir")]
    chosen = next((target for target in choices if not lacks(target)), None)
    command = chosen and compile_command(path, flags | {"target": None if chosen == DEFAULT_TARGET else chosen})
    return attrs.evolve(
        found, optimised=optimised, history=history, cost=estimate(optimised), targets=tried, command=command
    )


def needed_vertices(source: Outline, options: Mapping[str, Any]) -> list[Vertex]:
    """Those outside all regions that lie between the inputs and the outputs that these options choose."""
    outputs = options.get("outputs") or [port.name for port in source.outputs]
    return source.upstream(outputs, [*(options.get("inputs") or ()), *(options.get("freeze") or ())])


def _part_size(source: Outline, options: Mapping[str, Any]) -> int:
    return sum(bool(vertex.op) for vertex in walk(needed_vertices(source, options)))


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
            PassManager(module).run(api.build_pipeline(backend, passes="simplify"))
    except UnsupportedError as error:
        return list(error.gaps)
    except Error as error:
        return [Gap("the model", "", str(error))]
    return backend.gaps(module)
