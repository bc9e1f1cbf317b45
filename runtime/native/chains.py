"""Runs consecutive native steps in one call.

For given input sizes, a step's buffers stay where they are. So the first run goes through the wrappers, which check
and record each call, and later runs hand C the whole record.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import SimpleNamespace

import numpy as np

from irc.runtime.native.library import NATIVE, RECORDER, Tape, run_steps
from irc.runtime.native.operands import new_array
from irc.runtime.reference.common import Array

RECORDED_BYTES = 2**24
"""The most memory, beyond the planned buffers, that the records for one set of sizes may hold on to."""


def run_chain(
    b: SimpleNamespace, name: str, steps: Callable[..., Sequence[Array]], *inputs: Array, copied: tuple[int, ...] = ()
) -> Sequence[Array]:
    """`steps(*inputs)`.

    The `inputs` lie elsewhere on each run, so the steps read copies. The results at `copied` are not in planned
    buffers, and must outlive the next run.
    """
    results: Sequence[Array]
    if record := b.__dict__.get(name):
        calls, _, stages, results = record
        for stage, x in zip(stages, inputs, strict=True):
            if stage.shape != x.shape:
                raise ValueError(f"expected an array of shape {list(stage.shape)}, got {list(x.shape)}")
            stage[...] = x
        run_steps(calls)
    elif not NATIVE.library or name in b.__dict__:
        return steps(*inputs)
    else:
        results = record_chain(b, name, steps, inputs)
    if copied:
        results = list(results)
        for index in copied:
            results[index] = results[index].copy()
    return results


def record_chain(
    b: SimpleNamespace, name: str, steps: Callable[..., Sequence[Array]], inputs: Sequence[Array]
) -> Sequence[Array]:
    RECORDER.tape = tape = Tape()
    try:
        stages = [new_array(x.shape, x.dtype) for x in inputs]
        for stage, x in zip(stages, inputs, strict=True):
            np.copyto(stage, x)
        results = steps(*stages)
    finally:
        RECORDER.tape = None
    held = b.__dict__.get("recorded_bytes", 0) + tape.own_bytes
    if held <= RECORDED_BYTES:
        b.__dict__.update({"recorded_bytes": held, name: (bytes(tape.steps), tape.arrays, stages, results)})
    else:
        b.__dict__[name] = None
    return results
