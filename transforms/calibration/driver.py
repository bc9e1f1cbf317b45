"""Serves one request for quantisation."""

from __future__ import annotations

import warnings
from collections.abc import Callable

import numpy as np

from irc.ir import Builder, Module, Node, Op, OptionError, ops
from irc.ir.errors import CompileWarning
from irc.runtime.interpreter import evaluate
from irc.transforms.calibration.calibrator import Calibrated, Calibrator
from irc.transforms.calibration.fidelity import EXACT_DB
from irc.transforms.calibration.outcome import POOR_DB, Outcome, Quantization
from irc.transforms.calibration.request import Request
from irc.transforms.calibration.samples import read_samples
from irc.transforms.calibration.search import named_layers, reach_fidelity
from irc.transforms.edit import replace_node

# Enough to choose from for `--keep-float`, in a report that stays short.
_REPORTED_LAYERS = 5


def quantize(module: Module, request: Request, has_integer_form: Callable[[Node[Op]], bool]) -> Outcome:
    """Edit the module in place."""
    _prepare(module)
    kept = named_layers(module, request.keep_float)
    request.progress("reading the samples")
    samples = read_samples(request.samples, module)
    calibrator = Calibrator(module, samples, has_integer_form, request.integer_io, request.progress)
    with np.errstate(all="ignore"):
        result = calibrator.calibrate(kept, rank_layers=True)
        if request.min_fidelity is not None and result.fidelity.db < request.min_fidelity:
            if request.integer_io:
                reached = f"the model reaches {result.fidelity.db:.1f} dB, not {request.min_fidelity:g}"
                raise OptionError(f"{reached}, and --integer-io lets no layer stay in float")
            result = reach_fidelity(calibrator, result, request.min_fidelity)
    if doubt := _doubt(result, request):
        warnings.warn(doubt, CompileWarning, stacklevel=1)
    module.body, module.defaults = result.module.body, result.module.defaults
    summary = Quantization(
        calibration_samples=len(samples.calibration),
        held_out_samples=len(samples.held_out),
        fidelity_db=result.fidelity.db,
        output_fidelity_db={module.output_names[index]: noise.db for index, noise in result.fidelity.outputs.items()},
        worst_layers=result.losses[:_REPORTED_LAYERS],
        kept_float=result.kept,
    )
    return Outcome(summary, result.float_ops, result.input_grids, result.output_grids, result.losses)


def _doubt(result: Calibrated, request: Request) -> str | None:
    db = result.fidelity.db
    if db < POOR_DB and request.min_fidelity is None:
        return f"int8 leaves a fidelity of only {db:.1f} dB; ask for more with --min-fidelity"
    if db == EXACT_DB and result.losses and any(y.dtype.is_float for y in result.module.body.results):
        return "the samples held aside show no error at all, as when a detector finds nothing, so they prove little"
    return None


def _prepare(module: Module) -> None:
    """Leave plain float ops with constant weights."""
    module.body.erase_dead_nodes()
    for node in module.walk():
        if isinstance(node.op, ops.Quantize | ops.DynamicQuantize) and node.operands[0].const is None:
            raise OptionError(f"the model is quantised already, as in {node}; compile it without --quantize")
        if isinstance(node.op, ops.Opaque):
            raise OptionError(f"calibration must run the model, but irc only passes {node.op.op} through")
    _expand_weights(module)


def _expand_weights(module: Module) -> None:
    """Those that the source stores smaller are quantised anew, from the floats that they stand for."""
    b = Builder(module)
    for node in module.walk():
        arrays = [operand.const for operand in node.operands]
        expands = isinstance(node.op, ops.Dequantize | ops.Cast | ops.Unpack | ops.Transpose | ops.Reshaping)
        if expands and all(array is not None for array in arrays):
            with b.before(node), b.from_source(*node.sources):
                replace_node(node, [b.const(evaluate(node.op, arrays)[0], node.result.dtype)])
