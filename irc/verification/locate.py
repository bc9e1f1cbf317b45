"""Finds the stage, and the first source node, at which a compilation departs from its source."""

from __future__ import annotations

import bisect
import collections
import contextlib
import itertools
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import attrs

from irc import api, runtime
from irc.inspection.outline import Outline, Vertex, read_outline
from irc.ir import Error, ExecutionError, Module, Node, Op, TensorType, Value, ops
from irc.transforms import PassRun
from irc.verification.oracles import Feeds, Tap
from irc.verification.trial import Trial


@attrs.frozen
class Culprit:
    stage: Literal["frontend", "pass", "backend", "unknown"]
    name: str
    """That of the format, pass or target. For an unknown stage, why it is unknown."""
    node: str | None = None
    """The first source node whose result differs."""
    op: str | None = None

    def __str__(self) -> str:
        if self.stage == "unknown":
            return f"a stage that cannot be told, since {self.name}"
        where = f"the pass {self.name!r}" if self.stage == "pass" else f"the {self.name} {self.stage}"
        if not self.node:
            return where
        return f"{where}, first at source node {self.node!r}" + (f" ({self.op})" if self.op else "")


@attrs.frozen
class Search:
    """The search for why the compiled model does not give `expected` for `feeds`."""

    trial: Trial
    feeds: Feeds
    expected: Mapping[str, Any]

    def culprit(self) -> Culprit:
        trial = self.trial
        if any(isinstance(node.op, ops.Opaque) for node in trial.module.walk()):
            return Culprit("unknown", "the model has ops that irc only passes through")
        outline = read_outline(trial.path, trial.source.format, trial.source.options)
        stage, name, node = self._stage(outline)
        op = next((vertex.op for vertex in outline.vertices if vertex.name == node), None)
        return Culprit(stage, name, node, op or None)

    def _stage(self, outline: Outline) -> tuple[Literal["frontend", "pass", "backend"], str, str | None]:
        trial = self.trial
        if self._is_wrong(trial.module):
            return "frontend", trial.source.format, self._in_frontend(outline)
        stages = [("", trial.module)]

        def keep(run: PassRun) -> None:
            if run.changed or run.pass_.plugins():  # a plugin may not own up to its change
                stages.append((run.pass_.name, run.module.clone()))

        with tempfile.TemporaryDirectory() as folder:
            api.compile(trial.module, trial.target, Path(folder, "model"), observers=[keep], **trial.compile_options)
        if not self._is_wrong(stages[-1][1]):
            last = next(module for name, module in reversed(stages) if name != "obfuscate")
            return "backend", trial.target, self._in_backend(last)
        first = bisect.bisect_left(stages, True, 1, len(stages) - 1, key=lambda stage: self._is_wrong(stage[1]))
        return "pass", stages[first][0], self._in_pass(stages[first - 1][1], stages[first][1])

    def _is_wrong(self, module: Module) -> bool:
        try:
            results = runtime.run(module, self.feeds)
        except ExecutionError:
            return True
        return any(self._differ(results.get(name, []), data) for name, data in self.expected.items())

    def _differ(self, actual: Any, expected: Any) -> bool:
        return self.trial.compare(actual, expected).problem is not None

    def _trace(self, module: Module) -> dict[Value, Any]:
        """The inputs and the results of the outermost nodes, in order, as far as the module runs."""
        values = {value: self.feeds[name] for name, value in module.inputs.items()}

        def observe(node: Node[Op], results: Sequence[Any]) -> None:
            if node.block is module.body:
                values.update(zip(node.results, results, strict=True))

        with contextlib.suppress(ExecutionError):
            runtime.run(module, {name: self.feeds[name] for name in module.input_names}, observe)
        return values

    def _in_frontend(self, outline: Outline) -> str | None:
        values = self._trace(self.trial.module)
        named = {
            Tap(value.name, value.node.sources[-1]): data
            for value, data in values.items()
            # The nodes that irc sees in a Keras model are those of its own trace.
            if value.name and value.node and value.node.sources and self.trial.source.format != "keras"
        }
        truth: dict[Tap, Any] = {}
        with contextlib.suppress(ExecutionError):
            truth = self.trial.ask_oracle(self.feeds, list(named)) if named else {}
        checked = {tap: self._differ(data, truth[tap]) for tap, data in named.items() if tap in truth}
        stuck = next((node for node in self.trial.module.body if node.results and node.results[0] not in values), None)
        suspect = next((tap.node for tap, differs in checked.items() if differs), _source(stuck))

        # A lowering that hands on an existing value leaves none under its own name, so its readers take the blame.
        vertex = next((vertex for vertex in outline.vertices if vertex.name == suspect), None)
        seen = {tap.node for tap in checked}
        compared = [name for vertex in outline.vertices if vertex.name in seen for name in vertex.writes]
        roots = vertex.reads if vertex else () if suspect else list(self.expected)
        unseen = [v for v in outline.upstream(roots, [*compared, *self.feeds]) if v.writes and not v.is_constant]
        return self._first_wrong_cut(unseen) or suspect

    def _first_wrong_cut(self, vertices: Sequence[Vertex]) -> str | None:
        """Cut the source at these nodes: all at once, or if some cannot be cut at, the last few one by one."""
        for groups in ([vertices], [[vertex] for vertex in vertices[-8:]]):
            for group in filter(None, groups):
                names = {vertex.writes[0]: vertex.name for vertex in group}
                with contextlib.suppress(Error, KeyError):
                    part = self.trial.load(outputs=list(names))
                    ours = runtime.run(part, {name: self.feeds[name] for name in part.input_names})
                    truth = self.trial.ask_oracle(self.feeds, list(map(Tap, names)))
                    known = [name for name in names if Tap(name) in truth]
                    wrong = [name for name in known if self._differ(ours[name], truth[Tap(name)])]
                    if wrong or group is vertices:
                        return names[wrong[0]] if wrong else None
        return None

    def _in_pass(self, before: Module, after: Module) -> str | None:
        """Values keep their names through a rewrite, which pairs those of the two modules."""
        old, new = self._trace(before), self._trace(after)
        counts = collections.Counter(value.name for value in new)
        twins = {value.name: value for value in old if value.name and counts[value.name] == 1}
        pairs = [(twins[v.name], v) for v in new if v.name in twins and v.node and v.const is None]
        for was, now in [*pairs, *zip(before.body.results, after.body.results, strict=False)]:
            if now in new and self._differ(new[now], old[was]):
                # Where the node is the same and reads another value, the pass mistook what it used to read.
                if was.node and now.node and was.node.op == now.node.op and was.name == now.name:
                    for lost, read in zip(was.node.operands, now.node.operands, strict=False):
                        if lost.node and lost.const is None and self._differ(new[read], old[lost]):
                            return _source(lost.node)
                return _source(was.node) or _source(now.node)
        return _source(next((node for node in after.body if node.results and node.results[0] not in new), None))

    def _in_backend(self, module: Module) -> str | None:
        """Compile ever shorter beginnings of the module."""
        nodes = list(module.body)
        counts = [index + 1 for index, node in enumerate(nodes) if not isinstance(node.op, ops.Constant)]
        try:
            first = bisect.bisect_left(counts, True, key=lambda count: self._runs_wrongly(_beginning(module, count)))
        except Error:  # the target cannot give out some value
            return None
        return _source(nodes[counts[first] - 1]) if first < len(counts) else None

    def _runs_wrongly(self, module: Module) -> bool:
        trial, expected = self.trial, runtime.run(module, self.feeds)
        options: dict[str, Any] = trial.compile_options | {"passes": [], "compress": None, "obfuscate": False}
        with tempfile.TemporaryDirectory() as folder:
            report = api.compile(module, trial.target, Path(folder, "model"), **options)
            try:
                results = trial.run_compiled(report, self.feeds)
            except ExecutionError:
                return True
        return any(trial.compare(results[name], data, compiled=True).problem for name, data in expected.items())


def _source(node: Node[Op] | None) -> str | None:
    """A node that no source node explains, such as a change of layout, goes by its value's name."""
    if node is None:
        return None
    return node.sources[-1] if node.sources else next((result.name for result in node.results), "") or None


def _beginning(module: Module, count: int) -> Module:
    """The first nodes alone, with all that they hand on as outputs."""
    part = module.clone()
    nodes = list(part.body)
    later = {value for node in (*nodes[count:], part.body.terminator) for value in node.reads()}
    results = itertools.chain.from_iterable(node.results for node in nodes[:count])
    live = [value for value in results if value in later and value.const is None and isinstance(value.type, TensorType)]
    part.body.results, part.output_names = live, [f"irc_probe_{index}" for index in range(len(live))]
    for node in reversed(nodes[count:]):
        node.erase()
    return part
