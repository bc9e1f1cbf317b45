"""How far the source's own outputs move when its inputs are rounded differently."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from irc.frontends.oracle import Feeds, Probe
from irc.ir import ExecutionError, Module, TensorType, Value
from irc.verification.roles import marker
from irc.verification.trial import Trial

# More would sample the source's rounding better, but each is a whole run of the source.
_RUNS = 3
# In units of the last place. It is about what one layer's sum loses, and enough to change each rounding after it.
_NUDGE = 8


def nudged_outputs(trial: Trial, feeds: Feeds) -> dict[str, list[Any]]:
    """Each output of the source, over a few runs that differ from `feeds` in the last bits."""
    names, random = trial.module.output_names, np.random.default_rng(0)
    runs: dict[str, list[Any]] = {name: [] for name in names}
    with contextlib.suppress(ExecutionError):  # what cannot be measured excuses nothing
        starts = {**feeds, **_first_floats(trial, feeds)}
        markers = {name: marker(value) for name, value in trial.module.inputs.items()}
        for run in range(_RUNS):
            trial.progress(f"measuring how the source itself rounds, run {run + 1} of {_RUNS}")
            nudged = {name: _nudged(data, markers.get(name), random) for name, data in starts.items()}
            for probe, data in trial.ask_oracle(nudged, list(map(Probe, names))).items():
                runs[probe.tensor].append(data)
    return runs


def _nudged(data: Any, kept: float | None, random: np.random.Generator) -> Any:
    if isinstance(data, list):
        return [_nudged(item, kept, random) for item in data]
    data = np.asarray(data)
    if data.dtype.kind not in "fc":
        return data
    # Floats may be indices, which must not drop below their integer; or flags, markers and sizes, which must stay.
    factors = 1 + random.uniform(0, _NUDGE * float(np.finfo(data.dtype).eps), data.shape)
    is_exact = data == np.round(data) if data.ndim < 2 else np.abs(data) == 1
    with np.errstate(over="ignore"):
        nudged = np.asarray(data * factors).astype(data.dtype)
    return np.where(is_exact | (data == (kept or 0)) | ~np.isfinite(nudged), data, nudged)


def _first_floats(trial: Trial, feeds: Feeds) -> Mapping[str, Any]:
    """Integers cannot be nudged, so the source is cut where floats first come of them, as at an embedding."""
    if not trial.shares_names:
        return {}
    probes = [Probe(value.name) for value in _floats_of_integers(trial.module) if value.name]
    found = trial.ask_oracle(feeds, probes) if probes else {}
    return {probe.tensor: data for probe, data in found.items() if np.asarray(data).dtype.kind == "f"}


def _floats_of_integers(module: Module) -> list[Value]:
    def is_float(value: Value) -> bool:
        return isinstance(value.type, TensorType) and value.dtype.numpy.kind == "f"

    integers, floats = {value for value in module.body.arguments if not is_float(value)}, list[Value]()
    for node in module.body:
        variables = [operand for operand in node.operands if operand.const is None]
        if variables and integers.issuperset(variables) and not node.regions:
            floats += filter(is_float, node.results)
            integers.update(result for result in node.results if not is_float(result))
    return floats
