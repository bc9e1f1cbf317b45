"""Recurrent layers with the usual functions, over whole sequences."""

from __future__ import annotations

from typing import Any

from irc.runtime.native.layers import channel_vector, native_pointwise
from irc.runtime.native.library import call_kernel, twin_of
from irc.runtime.native.loops import native_copy
from irc.runtime.native.operands import new_array
from irc.runtime.native.panels import Panels
from irc.runtime.reference.common import Array
from irc.runtime.reference.recurrent import gru, lstm


def run_cells(
    sums: Array, recurrence: Panels, bias: Array | None, initial: list[Array], reverse: bool
) -> tuple[Array, ...]:
    """An LSTM if there are two states, and otherwise a GRU."""
    (steps, batch, width), hidden = sums.shape, recurrence.shape[0]
    if recurrence.shape != (hidden, width) or width != (2 + len(initial)) * hidden:
        raise ValueError(f"a recurrence of {list(recurrence.shape)} does not suit {width} gates")
    if any(state.shape != (batch, hidden) for state in initial):
        raise ValueError(f"the states must have {batch} rows, as the input has, and {hidden} columns")
    outputs, states = new_array((steps, batch, hidden)), [native_copy(state) for state in initial]
    h, c = (*states, None)[:2]
    call_kernel(
        "recur", sums, recurrence.data, channel_vector(bias, width), outputs, h, c, steps, batch, hidden, reverse
    )
    return outputs, *states


@twin_of(lstm)
def native_lstm(
    x: Array, weights: Panels, recurrence: Panels, bias: Array, h: Array, c: Array, *, reverse: bool, **usual: Any
) -> tuple[Array, ...]:
    return run_cells(native_pointwise(x, weights, bias), recurrence, None, [h, c], reverse)


@twin_of(gru)
def native_gru(
    x: Array, weights: Panels, recurrence: Panels, bias: Array, h: Array, *, reverse: bool, **usual: Any
) -> tuple[Array, ...]:
    return run_cells(native_pointwise(x, weights, bias[0]), recurrence, bias[1], [h], reverse)
