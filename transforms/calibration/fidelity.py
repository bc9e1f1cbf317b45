"""How close quantised outputs are to the float ones, and what each layer costs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import attrs
import numpy as np

from irc.ir import Array, Node, Op, Value
from irc.runtime.interpreter import Data
from irc.transforms.calibration.grids import picks_qvalues
from irc.transforms.calibration.runner import Progress, Runner, compute, counted
from irc.transforms.calibration.samples import Subset
from irc.transforms.calibration.scheme import Scheme
from irc.transforms.calibration.selection import data_operands

EXACT_DB = 150.0
"""What stands for no error at all. float32 itself resolves no more."""
# To measure one layer on one sample takes a run of the model from there on. These bound the layers, the samples,
# and the runs for each sample that is held aside, so that it takes a fraction of the time of calibration.
_MAX_PROBED_LAYERS, _MAX_PROBED_SAMPLES, _PROBES_PER_SAMPLE = 256, 8, 20


@attrs.define
class Noise:
    """The signal-to-noise ratio of one output over many runs. Integers count as equal or not."""

    signal: float = 0.0
    noise: float = 0.0

    def add(self, actual: Data, expected: Data) -> None:
        if isinstance(expected, list):
            actual, expected = (np.concatenate([np.zeros(0), *map(np.ravel, items)]) for items in (actual, expected))
        if expected.dtype.kind not in "fc":
            self.signal += expected.size
            self.noise += np.count_nonzero(actual != expected) if actual.shape == expected.shape else expected.size
            return
        finite = np.isfinite(expected)
        wanted = expected[finite].astype(np.result_type(expected, np.float64))
        # A result of another shape, as with one detection more, or one that is no number, counts as all lost.
        got = np.nan_to_num(actual[finite], posinf=0, neginf=0) if actual.shape == expected.shape else 0
        self.signal += float(np.vdot(wanted, wanted).real)
        self.noise += float(np.vdot(got - wanted, got - wanted).real)

    @property
    def db(self) -> float:
        if not self.noise or not self.signal:
            return 0.0 if self.noise else EXACT_DB
        return round(min(10 * math.log10(self.signal / self.noise), EXACT_DB), 2)


@attrs.define
class Fidelity:
    """That of each output of a model."""

    outputs: dict[int, Noise] = attrs.Factory(dict)

    def add(self, actual: Iterable[Data], expected: Iterable[Data]) -> None:
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            self.outputs.setdefault(index, Noise()).add(*pair)

    @property
    def db(self) -> float:
        """Of the worst output."""
        return min((noise.db for noise in self.outputs.values()), default=EXACT_DB)


def layer_fidelities(runner: Runner, scheme: Scheme, samples: Subset, progress: Progress) -> dict[Node[Op], float]:
    """For each integer node that adds error, the model's fidelity with it alone quantised. The worst come first.

    Of more than `_MAX_PROBED_LAYERS` nodes, those without weights and then the later ones are taken to cost nothing.
    """
    nodes = [node for node in scheme.selection.integer if _rounds(node)]
    probed = sorted(nodes, key=lambda node: node not in scheme.weights)[:_MAX_PROBED_LAYERS]
    fidelities = {node: Fidelity() for node in nodes}
    steps = runner.steps(runner.module.body)
    inside: dict[Node[Op], list[Node[Op]]] = {}
    for node in probed:
        inside.setdefault(_outermost(node), []).append(node)
    count = min(max(_PROBES_PER_SAMPLE * len(samples) // (len(probed) or 1), 1), _MAX_PROBED_SAMPLES)
    for feeds in counted(samples.spread(count), "measuring each layer on sample", progress):
        expected = runner.run(feeds)
        data = runner.constants | dict(zip(runner.module.body.arguments, runner.arguments(feeds), strict=True))
        for position, step in enumerate(steps):
            for node in inside.get(step[0], ()):
                changed = dict(data)
                runner.run_steps(steps[position:], changed, _Alone(node, scheme))
                fidelities[node].add([changed[value] for value in runner.module.body.results], expected)
            runner.run_steps([step], data)
    return dict(sorted(((node, fidelity.db) for node, fidelity in fidelities.items()), key=lambda item: item[1]))


def _rounds(node: Node[Op]) -> bool:
    """An op that picks quantised values adds error only through a constant, such as a table of embeddings."""
    return not picks_qvalues(node.op) or any(node.operands[index].const is not None for index in data_operands(node))


def _outermost(node: Node[Op]) -> Node[Op]:
    while node.block and node.block.owner:
        node = node.block.owner
    return node


class _Alone:
    """Computes one node as quantised, with its operands and results, and all others in float."""

    def __init__(self, node: Node[Op], scheme: Scheme) -> None:
        self.node, self.scheme = node, scheme
        self.results: Sequence[Value] = scheme.selection.results(node)
        self.weights: Sequence[Array] = ()
        if weights := scheme.weights.get(node):
            self.weights = weights.alone or weights.floats(node.op)

    def __call__(self, node: Node[Op], operands: list[Data]) -> list[Data]:
        if node is self.node:
            grids = self.scheme.read[node]
            operands = [grids[index].rounded(x) if index in grids else x for index, x in enumerate(operands)]
            operands = [operands[0], *self.weights] if self.weights else operands
        results = zip(node.results, compute(node, operands), strict=True)
        return [self.scheme.result(value, data) if value in self.results else data for value, data in results]
