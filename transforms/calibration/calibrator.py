"""One calibration, from a float module to a quantised copy."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Collection, Mapping

import attrs

from irc.ir import Gap, Module, Node, Op, OptionError, UnsupportedError, Value
from irc.ir.errors import CompileWarning
from irc.transforms.calibration.equalization import equalize
from irc.transforms.calibration.fidelity import Fidelity, layer_fidelities
from irc.transforms.calibration.fitting import fit_weights
from irc.transforms.calibration.grids import Grid
from irc.transforms.calibration.hazards import MASKED
from irc.transforms.calibration.histograms import Histogram
from irc.transforms.calibration.insertion import insert
from irc.transforms.calibration.outcome import FloatOp, LayerLoss
from irc.transforms.calibration.ranges import observe
from irc.transforms.calibration.runner import Progress, Runner, counted
from irc.transforms.calibration.samples import Samples
from irc.transforms.calibration.scheme import Scheme, integer_ports, make_scheme
from irc.transforms.calibration.selection import Selection, select, source_name
from irc.transforms.calibration.spool import Spool

KEPT = "it was kept in float"
# A tensor that reaches this far below zero, and that many times further than above it, is taken for a mask.
_MASK_DEPTH, _MASK_RATIO = 5e3, 64
# Equalising costs a run per sample, and needs only rough ranges.
_MAX_EQUALIZING_SAMPLES = 128


@attrs.frozen
class Calibrated:
    module: Module
    kept: tuple[str, ...]
    input_grids: Mapping[str, Grid]
    output_grids: Mapping[str, Grid]
    fidelity: Fidelity
    float_ops: tuple[FloatOp, ...]
    losses: tuple[LayerLoss, ...]
    """Worst first, one for each source name. Empty unless asked for."""


@attrs.define
class Calibrator:
    """Quantises copies of one module."""

    module: Module
    samples: Samples
    has_integer_form: Callable[[Node[Op]], bool]
    integer_io: bool
    progress: Progress
    _expected: Spool | None = attrs.field(default=None, init=False)
    """The float module's outputs for the samples that are held aside."""

    def calibrate(self, kept: Collection[str], *, rank_layers: bool) -> Calibrated:
        """`kept` are the source names of the nodes that stay in float."""
        module = self.module.clone()
        barred = {node: KEPT for node in module.walk() if source_name(node) in kept}
        selection = self._select(module, barred)
        if not selection.integer and not kept:
            self._refuse(selection, "--quantize", "No op of the model would run on integers.")
        calibration = self.samples.calibration
        # The samples that the gains do not see tell the ranges how far new data may pass them.
        first_look = calibration.spread(min(math.ceil(len(calibration) / 2), _MAX_EQUALIZING_SAMPLES))
        rescalers = equalize(module, selection, counted(first_look, "equalising on sample", self.progress))
        barred |= dict.fromkeys(rescalers, "it evens out the channels of the integer tensor beside it")
        runner = Runner(module)
        scheme, largest_tensor = self._choose_grids(runner, self._select(module, barred), barred)
        fit_weights(runner, scheme, calibration, largest_tensor, self.progress)
        losses: dict[str, LayerLoss] = {}
        if rank_layers:
            for node, db in layer_fidelities(runner, scheme, self.samples.held_out, self.progress).items():
                losses.setdefault(source_name(node), LayerLoss(source_name(node), node.op.name, db))
        floats = tuple(FloatOp(source_name(node), node.op.name, why) for node, why in scheme.selection.floats.items())
        inputs = {name: scheme.written[x] for name, x in module.inputs.items() if x in scheme.written}
        outputs = {name: scheme.outputs[y] for name, y in module.outputs.items() if y in scheme.outputs}
        del runner  # and with it a copy of the weights
        insert(module, scheme)
        fidelity = self._measure(module, inputs, outputs)
        return Calibrated(module, tuple(kept), inputs, outputs, fidelity, floats, tuple(losses.values()))

    def _select(self, module: Module, barred: Mapping[Node[Op], str]) -> Selection:
        selection = select(module, self.has_integer_form, barred)
        if self.integer_io and selection.floats:
            remedy = "These ops would stay in float. Cut the graph before them with --outputs, or drop --integer-io."
            self._refuse(selection, "--integer-io", remedy)
        return selection

    def _refuse(self, selection: Selection, flag: str, remedy: str) -> None:
        if not selection.floats:
            raise OptionError("the model computes nothing in floats, so there is nothing to quantise")
        gaps = [Gap(node.op.name, source_name(node), reason) for node, reason in selection.floats.items()]
        raise UnsupportedError(flag, gaps, remedy)

    def _choose_grids(self, runner: Runner, selection: Selection, barred: dict[Node[Op], str]) -> tuple[Scheme, int]:
        """The scheme without weights, and the most elements that a tensor had."""
        module = runner.module
        inputs, _ = integer_ports(module, self.integer_io)
        tensors = [*inputs, *(value for node in selection.integer for value in selection.tensors(node))]
        histograms = observe(runner, tensors, counted(self.samples.calibration, "observing sample", self.progress))
        while unfit := {
            node: reason
            for node in selection.integer
            for value in selection.tensors(node)
            if (reason := _unfit(value, histograms.get(value)))
        }:
            barred |= unfit
            selection = self._select(module, barred)
        for name, value in module.inputs.items():
            if (seen := histograms.get(value)) and seen.largest_size > 1 and seen.low == seen.high:
                message = f"input {name!r} is {seen.high:g} throughout the samples, so other values may be clipped"
                warnings.warn(message, CompileWarning, stacklevel=1)
        largest_tensor = max((histogram.largest_size for histogram in histograms.values()), default=0)
        return make_scheme(module, selection, histograms, self.integer_io), largest_tensor

    def _measure(self, module: Module, inputs: Mapping[str, Grid], outputs: Mapping[str, Grid]) -> Fidelity:
        held_out = self.samples.held_out
        if self._expected is None:
            self._expected = Spool(map(Runner(self.module).run, counted(held_out, "running sample", self.progress)))
        runner, fidelity = Runner(module), Fidelity()
        for feeds, expected in zip(counted(held_out, "checking sample", self.progress), self._expected, strict=True):
            results = runner.run({name: inputs[name].qvalues(x) if name in inputs else x for name, x in feeds.items()})
            named = zip(module.output_names, results, strict=True)
            fidelity.add([outputs[name].numbers(y) if name in outputs else y for name, y in named], expected)
        return fidelity


def _unfit(value: Value, histogram: Histogram | None) -> str | None:
    """Why no grid can hold the tensor."""
    if histogram and not histogram.is_finite:
        return "it meets NaN or an infinity on the samples"
    if not histogram or not histogram.largest_size:
        return "no sample reaches it"
    is_mask = -histogram.low > max(_MASK_DEPTH, _MASK_RATIO * histogram.high)
    return MASKED if is_mask else None
