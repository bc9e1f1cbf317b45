"""The grids and weights of a module's integer nodes, and a simulation of them in floats."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import attrs

from irc.ir import Array, Module, Node, Op, Value, ops
from irc.runtime.interpreter import Data
from irc.transforms.calibration.grids import Grid, fixed_grid, picks_qvalues, shares_grid
from irc.transforms.calibration.histograms import Histogram
from irc.transforms.calibration.ranges import best_grid
from irc.transforms.calibration.runner import compute
from irc.transforms.calibration.selection import Selection, data_operands, is_float32
from irc.transforms.calibration.sets import DisjointSets
from irc.transforms.calibration.weights import Weights


@attrs.frozen
class Scheme:
    selection: Selection
    written: Mapping[Value, Grid]
    """The values that exist only in quantised form: the results of integer nodes, and integer inputs."""
    read: Mapping[Node[Op], Mapping[int, Grid]]
    """For each integer node, the grids in which it takes its data operands."""
    outputs: Mapping[Value, Grid]
    """Those of the module that are given as quantised values."""
    weights: dict[Node[Op], Weights] = attrs.Factory(dict)

    def operands(self, node: Node[Op], operands: Sequence[Data]) -> list[Data]:
        """As the node gets them in the quantised module, weights aside."""
        rounded = list(operands)
        for index, grid in self.read.get(node, {}).items():
            if self.written.get(node.operands[index]) != grid:
                rounded[index] = grid.rounded(operands[index])
        return rounded

    def result(self, value: Value, data: Data) -> Data:
        return self.written[value].rounded(data) if value in self.written else data

    def simulate(self, weights: Mapping[Node[Op], list[Array]], node: Node[Op], operands: list[Data]) -> list[Data]:
        """The node's results in the quantised module. `weights` are those of the layers, as floats."""
        rounded = self.operands(node, operands)
        results = compute(node, [rounded[0], *weights[node]] if node in weights else rounded)
        return list(map(self.result, node.results, results))


def integer_ports(module: Module, integer_io: bool) -> tuple[list[Value], list[Value]]:
    """The inputs and the outputs that become integers."""
    inputs, outputs = (filter(is_float32, ports) for ports in (module.body.arguments, module.body.results))
    return (list(inputs), list(outputs)) if integer_io else ([], [])


def make_scheme(
    module: Module, selection: Selection, histograms: Mapping[Value, Histogram], integer_io: bool
) -> Scheme:
    """Choose every grid."""
    inputs, outputs = integer_ports(module, integer_io)
    families = DisjointSets[Value]()
    fixed: dict[Value, Grid] = {}
    for node in selection.integer:
        _link(node, selection, families, fixed)
    # A state that is fed back as quantised values must leave on the grid on which it enters.
    pairs = [(module.inputs[name], module.outputs[output]) for name, output in module.state.items()]
    fed_into = {y: x for x, y in pairs if x in inputs}
    for y, x in fed_into.items():
        families.join([x] if y in fixed else [x, y])
    grids = dict(fixed)
    tensors = [*inputs, *(value for node in selection.integer for value in selection.tensors(node))]
    for members in families.partition(value for value in dict.fromkeys(tensors) if value not in fixed):
        # What is only moved on counts where it arrives, since a slice or a max pool may drop the rest.
        used = [value for value in members if not _is_only_picked(value, selection)] or members
        grids |= dict.fromkeys(members, best_grid({value: histograms[value] for value in used}))

    def grid_of(value: Value) -> Grid:
        return grids[value] if value.const is None else Grid.of_constant(value.const)

    read = {}
    for node in selection.integer:
        results = selection.results(node)
        shared = grids[results[0]] if shares_grid(node.op) else None
        read[node] = {index: shared or grid_of(node.operands[index]) for index in data_operands(node)}
    written = [*inputs, *(result for node in selection.integer for result in selection.results(node))]
    return Scheme(selection, {x: grids[x] for x in written}, read, {y: grid_of(fed_into.get(y, y)) for y in outputs})


def _link(node: Node[Op], selection: Selection, families: DisjointSets[Value], fixed: dict[Value, Grid]) -> None:
    """Note the grid that the node's results must have, or whose they must share."""
    results = selection.results(node)
    operands = [node.operands[index] for index in data_operands(node)]
    variables = [x for x in operands if x.const is None]
    if grid := fixed_grid(node.op):
        fixed |= dict.fromkeys(results, grid)
    elif not shares_grid(node.op):
        return
    elif not variables:  # a table, of which the samples need not show every row
        ends = [end for x in operands if x.const is not None for end in (x.const.min(), x.const.max())]
        fixed |= dict.fromkeys(results, Grid.covering(min(ends), max(ends)))
    elif len(given := {fixed.get(x) for x in operands}) == 1 and (grid := given.pop()) and not _fills(node):
        fixed |= dict.fromkeys(results, grid)
    else:  # operands with a fixed grid are converted on the way in
        families.join([*results, *(x for x in variables if x not in fixed)])


def _fills(node: Node[Op]) -> bool:
    """Whether it adds a number of its own, which may lie off its operand's grid."""
    return isinstance(node.op, ops.Pad) and len(node.operands) > 2


def _is_only_picked(value: Value, selection: Selection) -> bool:
    readers = (user for user in value.users if not isinstance(user.op, ops.Shape))
    return all(reader in selection.integer and picks_qvalues(reader.op) for reader in readers)
