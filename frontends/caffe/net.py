"""The TEST phase of a net as a graph, in which each write to a blob is a value of its own."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

import attrs

from irc.formats.caffe import UnknownFields
from irc.frontends.caffe.sources import input_layer, is_source
from irc.ir import ModelError
from irc.ir.errors import suggest

_TEST = 1
# How many leading bottoms of a layer that only scores or discards are the net's predictions. The rest are labels.
_PREDICTIONS = {"Silence": 0, "ContrastiveLoss": 2, "MultiBoxLoss": 3, "DetectionEvaluate": 1, "HDF5Output": 1}


@attrs.define(eq=False)
class Step:
    """A layer, linked to the writes that it reads."""

    spec: Any
    unknown: UnknownFields
    bottoms: list[Blob]
    tops: list[Blob] = attrs.Factory(list)

    @property
    def is_sink(self) -> bool:
        """Whether the layer only scores or discards what the net computed."""
        return self.spec.type in _PREDICTIONS or "Loss" in self.spec.type or "Accuracy" in self.spec.type


@attrs.frozen(eq=False)
class Blob:
    """One write to a named blob."""

    name: str
    writer: Step
    index: int

    @property
    def is_fed(self) -> bool:
        return is_source(self.writer.spec)


class Net:
    def __init__(self, message: Any, unknown: list[UnknownFields]) -> None:
        self.steps: list[Step] = []
        self.first: dict[str, Blob] = {}
        self.last: dict[str, Blob] = {}
        """Each blob as a forward pass leaves it, after the layers that work in place."""
        layers = list(zip(message.layer, unknown, strict=True))
        for spec, fields in layers:
            if not spec.type:
                oldest = any(path.startswith("layer.") for path in fields)
                remedy = "; this is the format of 2013, which Caffe's `upgrade_net_proto_text` converts" * oldest
                raise ModelError(f"layer {spec.name!r} has no type{remedy}")
        active = [(spec, fields) for spec, fields in layers if _is_active(spec, message.state)]
        if message.input:
            active.insert(0, (input_layer(message), {}))
        # A prototxt for training alone may have no data layer in the TEST phase.
        if not any(is_source(spec) for spec, _ in active):
            active[:0] = [(spec, fields) for spec, fields in layers if is_source(spec)][:1]
        for spec, fields in active:
            self._add(spec, fields)

    def _add(self, spec: Any, unknown: UnknownFields) -> None:
        for name in spec.bottom:
            if name not in self.last:
                hint = suggest(name, self.last)
                raise ModelError(f"layer {spec.name!r} reads blob {name!r}, which no layer before it writes{hint}")
        step = Step(spec, unknown, [self.last[name] for name in spec.bottom])
        read = set(spec.bottom)
        for index, name in enumerate(spec.top):
            if name in self.last and name not in read and not step.is_sink:
                earlier = self.last[name].writer.spec.name
                raise ModelError(f"layers {earlier!r} and {spec.name!r} both write blob {name!r}; rename one top")
            self.last[name] = Blob(name, step, index)
            self.first.setdefault(name, self.last[name])
            step.tops.append(self.last[name])
        self.steps.append(step)

    def as_input(self, name: str) -> Blob:
        """Where a given value enters: at the net's own input, or else where `--outputs` would take it out."""
        return self.first[name] if self.first[name].is_fed else self.last[name]

    def results(self) -> list[Blob]:
        """The blobs that nothing reads, or that only losses and accuracies take as predictions."""
        scored: set[Blob] = set()
        predictions: set[Blob] = set()
        read: set[Blob] = set()
        labels: set[Blob] = set()
        for step in self.steps:
            if step.is_sink or not scored.isdisjoint(step.bottoms):
                scored.update(step.tops)
                predictions.update(step.bottoms[: _PREDICTIONS.get(step.spec.type, 1)])
                labels.update(step.bottoms)
            else:
                read.update(step.bottoms)
        hidden = scored | read | (labels - predictions)
        return [blob for blob in self.last.values() if blob not in hidden and not blob.is_fed]

    def needed(self, outputs: Iterable[Blob], given: Collection[Blob]) -> tuple[list[Step], list[Blob]]:
        """The layers that compute `outputs` from `given` blobs, and the net's inputs that they read besides."""
        wanted = set(outputs).difference(given)
        steps = []
        for step in reversed(self.steps):
            if not is_source(step.spec) and not wanted.isdisjoint(step.tops):
                steps.append(step)
                wanted.update(blob for blob in step.bottoms if blob not in given)
        return steps[::-1], [blob for blob in self.first.values() if blob.is_fed and blob in wanted]


def _is_active(spec: Any, state: Any) -> bool:
    if spec.include:
        return any(_meets(rule, state) for rule in spec.include)
    return not any(_meets(rule, state) for rule in spec.exclude)


def _meets(rule: Any, state: Any) -> bool:
    return (
        (not rule.HasField("phase") or rule.phase == _TEST)
        and (not rule.HasField("min_level") or state.level >= rule.min_level)
        and (not rule.HasField("max_level") or state.level <= rule.max_level)
        and set(rule.stage) <= set(state.stage)
        and set(rule.not_stage).isdisjoint(state.stage)
    )
