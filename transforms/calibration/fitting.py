"""Fits the layers in order, each to the inputs that the quantised layers before it really give.

So the samples go through the model together, node by node, in float and quantised. Their tensors wait on disk.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator

import attrs

from irc.ir import Node, Op, Value, ops
from irc.runtime.interpreter import Data
from irc.transforms.calibration.channels import is_adjustable
from irc.transforms.calibration.rounding import BiasCorrection, Regression
from irc.transforms.calibration.runner import Compute, Progress, Runner, compute
from irc.transforms.calibration.samples import Subset
from irc.transforms.calibration.scheme import Scheme
from irc.transforms.calibration.selection import has_weights
from irc.transforms.calibration.spool import Spool
from irc.transforms.calibration.weights import round_to_nearest
from irc.transforms.quantized import is_layer

# More samples fit the weights better, but each layer runs on all of them. The least holds even if tensors are huge.
_MAX_SAMPLES, _MIN_SAMPLES = 256, 8
_MAX_TENSOR_BYTES = 2**28  # for one tensor of all samples; a few are on disk at a time


def fit_weights(runner: Runner, scheme: Scheme, samples: Subset, largest_tensor: int, progress: Progress) -> None:
    """Fill in the scheme's weights. `largest_tensor` is the count of elements that one sample gives it."""
    layers = [node for node in scheme.selection.integer if has_weights(node)]
    samples = samples.spread(min(max(_MAX_TENSOR_BYTES // (4 * largest_tensor + 1), _MIN_SAMPLES), _MAX_SAMPLES))
    arguments = runner.module.body.arguments
    exact, rounded = (_Batch(runner, len(samples), {x: Spool() for x in arguments}) for _ in range(2))
    for feeds in samples:
        for value, data in zip(arguments, runner.arguments(feeds), strict=True):
            exact.tensors[value].append(data)
            rounded.tensors[value].append(scheme.result(value, data))
    waiting = set(layers)
    for node, finished in runner.steps(runner.module.body):
        inner = [other for region in node.regions for other in region.walk()]
        if here := [other for other in (node, *inner) if other in waiting]:
            progress(f"rounding the weights of layer {len(scheme.weights) + 1} of {len(layers)}")
            _fit(node, here, scheme, exact, rounded)
            waiting.difference_update(here)
        if not waiting:
            return
        weights = {layer: scheme.weights[layer].floats(layer.op) for layer in here}
        exact.advance(node, finished, compute)
        rounded.advance(node, finished, functools.partial(scheme.simulate, weights))


@attrs.frozen
class _Batch:
    """The live tensors of all samples, at one point of the module's body."""

    runner: Runner
    count: int
    tensors: dict[Value, Spool]

    def operands(self, node: Node[Op]) -> Iterator[dict[Value, Data]]:
        """For each sample, what `Runner.run_node` needs."""
        constants = self.runner.constants
        fixed = constants if node.regions else {x: constants[x] for x in node.operands if x in constants}
        variables = [value for value in dict.fromkeys(node.reads()) if value not in constants]
        columns = [iter(self.tensors[value]) for value in variables]
        for _ in range(self.count):
            yield fixed | dict(zip(variables, map(next, columns), strict=True))

    def advance(self, node: Node[Op], finished: list[Value], how: Compute) -> None:
        spools = [Spool() for _ in node.results]
        for data in self.operands(node):
            for spool, result in zip(spools, self.runner.run_node(node, data, how), strict=True):
                spool.append(result)
        self.tensors.update(zip(node.results, spools, strict=True))
        for value in finished:
            del self.tensors[value]


def _fit(node: Node[Op], layers: list[Node[Op]], scheme: Scheme, exact: _Batch, rounded: _Batch) -> None:
    """`layers` are the node itself, or those in its regions."""
    fits: dict[Node[Op], Regression | BiasCorrection] = {}
    for layer in layers:
        grids = scheme.read[layer][0], scheme.written[scheme.selection.results(layer)[0]]
        if is_adjustable(layer) and not isinstance(layer.op, ops.ConvTranspose):
            fits[layer] = Regression(layer, *grids, exact.count)
        elif is_layer(layer.op):
            fits[layer] = BiasCorrection(layer, *grids)
        else:
            scheme.weights[layer] = round_to_nearest(layer, *grids)

    def observing(inner: Node[Op], operands: list[Data]) -> list[Data]:
        # The two models may take other branches, so in a region a layer sees only its own input's rounding.
        if inner in fits:
            fits[inner].add(operands[0], scheme.read[inner][0].rounded(operands[0]))
        return compute(inner, operands)

    if node in fits:
        x = node.operands[0]
        for wanted, got in zip(exact.operands(node), rounded.operands(node), strict=True):
            given = got[x] if got[x].shape == wanted[x].shape else wanted[x]  # sizes may depend on data
            fits[node].add(wanted[x], scheme.read[node][0].rounded(given))
    elif fits:
        for data in exact.operands(node):
            exact.runner.run_node(node, data, observing)
    scheme.weights.update((layer, fit.weights()) for layer, fit in fits.items())
