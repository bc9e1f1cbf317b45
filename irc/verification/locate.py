"""Finds the stage, and the first source node, at which a compilation departs from its source."""

from __future__ import annotations

import bisect
import collections
import contextlib
import functools
import gc
import itertools
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import attrs

from irc import api, runtime
from irc.frontends.oracle import Feeds, Probe
from irc.frontends.outline import Outline, Vertex, walk
from irc.frontends.registry import read_outline
from irc.ir import Error, ExecutionError, Module, Node, Op, TensorType, Value, ops
from irc.transforms import PassRun
from irc.verification.probing import compute, first_wrong, measure
from irc.verification.trial import Trial


class _ReachedError(BaseException):
    """Ends a compilation at the wanted stage. It is no `Exception`, so that nothing reports it as a pass's failure."""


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
    nudged: Mapping[str, Sequence[Any]]
    """How the source's outputs vary with rounding, for which no stage is to blame."""

    def culprit(self) -> Culprit:
        trial = self.trial
        if any(isinstance(node.op, ops.Opaque) for node in trial.module.walk()):
            return Culprit("unknown", "the model has ops that irc only passes through")
        outline = read_outline(trial.path, trial.source.format, trial.source.options)
        stage, name, node = self._stage(outline)
        op = next((vertex.op for vertex in walk(outline.vertices) if vertex.name == node), None)
        return Culprit(stage, name, node, op or None)

    def _stage(self, outline: Outline) -> tuple[Literal["frontend", "pass", "backend"], str, str | None]:
        trial = self.trial
        if self._is_wrong(trial.module, "the frontend"):
            return "frontend", trial.source.format, self._in_frontend(outline)
        passes, _ = self._replay(None)

        def is_wrong_after(count: int) -> bool:
            return count > 0 and self._is_wrong(self._replay(count)[1], f"the pass {passes[count - 1]}")

        if not is_wrong_after(len(passes)):
            return "backend", trial.target, self._in_backend(self._replay(len(passes) - passes.count("obfuscate"))[1])
        first = bisect.bisect_left(range(len(passes)), True, 1, key=is_wrong_after)
        return "pass", passes[first - 1], self._in_pass(self._replay(first - 1)[1], self._replay(first)[1])

    def _replay(self, count: int | None) -> tuple[list[str], Module]:
        """The first `count` passes that change the module, or all, and what they leave.

        Compiling again is quick, whereas keeping every stage would keep every version of the weights.
        """
        trial, passes, module = self.trial, list[str](), self.trial.module

        def observe(run: PassRun) -> None:
            nonlocal module
            if run.changed or run.pass_.plugins():  # a plugin may not own up to its change
                passes.append(run.pass_.name)
                module = run.module
                if len(passes) == count:
                    raise _ReachedError

        gc.collect()
        if count != 0:
            with tempfile.TemporaryDirectory() as folder, contextlib.suppress(_ReachedError):
                api.compile(module, trial.target, Path(folder, "model"), observers=[observe], **trial.compile_options)
        return passes, module

    def _is_wrong(self, module: Module, stage: str) -> bool:
        self.trial.progress(f"locating the difference: trying {stage}")
        try:
            results = runtime.run(module, self.feeds)
        except ExecutionError:
            return True
        return any(
            self.trial.compare(results.get(name, []), data, self.nudged[name], output=name).is_fault
            for name, data in self.expected.items()
        )

    def _differ(self, actual: Any, expected: Any) -> bool:
        return self.trial.compare(actual, expected).problem is not None

    def _against_source(
        self, module: Module, probes: Mapping[Value, Probe], checked: set[Probe], batch: list[Value]
    ) -> dict[Value, bool]:
        """Which of the values differ from their probes. Those that the oracle gives are added to `checked`."""
        self.trial.progress(f"locating the difference: comparing tensors up to {probes[batch[-1]].tensor}")
        truth = self.trial.ask_oracle(self.feeds, [probes[value] for value in batch])
        checked.update(truth)
        ours = compute(module, self.feeds, [value for value in batch if probes[value] in truth])
        return {value: self._differ(data, truth[probes[value]]) for value, data in ours.items()}

    def _in_frontend(self, outline: Outline) -> str | None:
        module, checked, wrong = self.trial.module, set[Probe](), None
        sizes = measure(module, self.feeds)
        probes = {
            value: Probe(value.name, value.node.sources[-1])
            for value in sizes
            if value.name and value.node and value.node.sources and self.trial.shares_names
        }
        with contextlib.suppress(ExecutionError):
            judge = functools.partial(self._against_source, module, probes, checked)
            wrong = first_wrong({value: sizes[value] for value in probes}, judge)
        suspect = probes[wrong].node if wrong else _source(_first_unreached(module, sizes))

        # A lowering that hands on an existing value leaves none under its own name, so its readers take the blame.
        vertex = next((vertex for vertex in outline.vertices if vertex.name == suspect), None)
        seen = {probe.node for probe in checked}
        compared = [name for vertex in outline.vertices if vertex.name in seen for name in vertex.writes]
        roots = vertex.needs if vertex else () if suspect else list(self.expected)
        unseen = [v for v in outline.upstream(roots, [*compared, *self.feeds]) if v.writes and not v.is_constant]
        return self._first_wrong_cut(unseen) or suspect

    def _first_wrong_cut(self, vertices: Sequence[Vertex]) -> str | None:
        """Cut the source at these nodes: all at once, or if some cannot be cut at, the last few one by one."""
        for groups in ([vertices], [[vertex] for vertex in vertices[-8:]]):
            for group in filter(None, groups):
                names = {vertex.writes[0]: vertex.name for vertex in group}
                with contextlib.suppress(Error, KeyError):
                    part = self.trial.load(outputs=list(names))
                    sizes, found = measure(part, self.feeds), []
                    for probes in _distinct(part.outputs):
                        judge = functools.partial(self._against_source, part, probes, set())
                        if wrong := first_wrong({value: sizes[value] for value in probes}, judge):
                            found.append(probes[wrong].tensor)
                    if found or group is vertices:
                        return next((node for name, node in names.items() if name in found), None)
        return None

    def _in_pass(self, before: Module, after: Module) -> str | None:
        """Values keep their names through a rewrite, which pairs those of the two modules."""
        old_values, sizes = measure(before, self.feeds), measure(after, self.feeds)
        counts = collections.Counter(value.name for value in sizes)
        named = {value.name: value for value in old_values if value.name and counts[value.name] == 1}
        earlier = {v: named[v.name] for v in sizes if v.name in named and v.node and v.const is None}

        def differing(pairs: Sequence[tuple[Value, Value]]) -> list[bool]:
            self.trial.progress("locating the difference: comparing tensors before and after the pass")
            old = compute(before, self.feeds, [was for was, _ in pairs])
            new = compute(after, self.feeds, [now for _, now in pairs])
            return [was in old and now in new and self._differ(new[now], old[was]) for was, now in pairs]

        def judge(batch: list[Value]) -> dict[Value, bool]:
            return dict(zip(batch, differing([(earlier[value], value) for value in batch]), strict=True))

        first = first_wrong({value: sizes[value] for value in earlier}, judge)
        pairs = [(earlier[first], first)] if first else list(zip(before.body.results, after.body.results, strict=False))
        for was, now in itertools.compress(pairs, differing(pairs)):
            # Where the node is the same and reads another value, the pass mistook what it used to read.
            if was.node and now.node and was.node.op == now.node.op and was.name == now.name:
                operands = list(zip(was.node.operands, now.node.operands, strict=False))
                for lost, _ in itertools.compress(operands, differing(operands)):
                    if lost.node and lost.const is None:
                        return _source(lost.node)
            return _source(was.node) or _source(now.node)
        return _source(_first_unreached(after, sizes))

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
        self.trial.progress(f"locating the difference: trying the backend on {module.count_ops()} ops")
        trial, expected = self.trial, runtime.run(module, self.feeds)
        options: dict[str, Any] = trial.compile_options | {"passes": [], "compress": None, "obfuscate": False}
        with tempfile.TemporaryDirectory() as folder:
            report = api.compile(module, trial.target, Path(folder, "model"), **options)
            try:
                results = trial.run_compiled(report, self.feeds)
            except ExecutionError:
                return True
        return any(trial.compare(results[name], data, compiled=True).problem for name, data in expected.items())


def _distinct(outputs: Mapping[str, Value]) -> list[dict[Value, Probe]]:
    """The outputs in groups that hold no value twice, since a lowering may hand its input on under a second name."""
    groups: list[dict[Value, Probe]] = []
    counts = collections.Counter[Value]()
    for name, value in outputs.items():
        if counts[value] == len(groups):
            groups.append({})
        groups[counts[value]][value] = Probe(name)
        counts[value] += 1
    return groups


def _first_unreached(module: Module, reached: Mapping[Value, int]) -> Node[Op] | None:
    return next((node for node in module.body if node.results and node.results[0] not in reached), None)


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
