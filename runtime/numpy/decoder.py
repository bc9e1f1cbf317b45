"""Float32 attention over a cache. Its sizes change with every call, so it is not recorded."""

from __future__ import annotations

import numpy as np

from irc.runtime.numpy.blocks import BLOCK, spans
from irc.runtime.reference.attention import attention, clear_nan_rows, hidden_keys
from irc.runtime.reference.common import Array, deliver

# Enough rows for the BLAS, and few enough that causality hides little within a block.
SCORE_ROWS = 192
SCORE_BLOCK = 8 * BLOCK  # heads go together while their scores fit in the second-level cache
# A key that is masked this far down gets no weight beside one that is not, whatever their scores.
MASKED_OUT = -1e30


def attend_cache(
    query: Array, key: Array, value: Array, mask: Array | None = None,
    starts: Array | None = None, lengths: Array | None = None, *,
    scale: float, zero_nan_rows: bool, group: int, causal: bool, window: int, softcap: float, out: Array | None = None,
) -> Array:  # fmt: skip
    """On `[batch, heads, length, depth]`, a block of queries at a time, with only the keys that those see."""
    batch, heads, queries, depth = query.shape
    key_heads, keys = key.shape[1:3]
    if key.shape[:3] != value.shape[:3] or (len(key), key_heads * group) != (batch, heads) or not query.size:
        result = attention(
            query, key, value, mask, starts, lengths,
            scale=scale, zero_nan_rows=zero_nan_rows, group=group, causal=causal, window=window, softcap=softcap,
        )  # fmt: skip
        return deliver(result, out)
    out = np.empty((batch, heads, queries, value.shape[3]), np.float32) if out is None else out
    mask = None if mask is None or not (mask.ndim or mask) else mask[(None,) * (4 - mask.ndim)]
    if mask is not None:
        mask = np.broadcast_to(mask, (batch, heads if mask.shape[1] != 1 else 1, queries, keys))
    firsts, counts = per_row(starts, batch, 0), per_row(lengths, batch, keys)
    for image, (start, length) in enumerate(zip(firsts, counts, strict=True)):
        for rows in spans(queries, SCORE_ROWS // group):
            places = range(start + rows.start, start + rows.stop)
            seen, hidden = seen_keys(places, min(keys, length), causal, window)
            if seen.start >= seen.stop:
                out[image, :, rows] = 0
                continue
            if mask is not None and hidden is None and len(places) > 1:
                seen = unmasked_keys(mask[image, :, rows], seen)
            for shared in spans(key_heads, SCORE_BLOCK // (group * len(places) * (seen.stop - seen.start))):
                own = slice(shared.start * group, shared.stop * group)
                scaled = np.multiply(query[image, own, rows], np.float32(scale), order="C")
                # The queries of a group are the rows of one product.
                weights = scaled.reshape(len(scaled) // group, -1, depth) @ key[image, shared, seen].swapaxes(1, 2)
                offsets = None if mask is None else mask[image, own if mask.shape[1] > 1 else slice(1), rows, seen]
                scores = weights.reshape(*scaled.shape[:2], -1)
                totals = exponentiate_scores(scores, softcap, offsets, hidden)
                if zero_nan_rows:
                    clear_nan_rows(scores, totals)
                mixed = weights @ value[image, shared, seen]
                np.divide(mixed.reshape(*scaled.shape[:2], value.shape[3]), totals, out[image, own, rows])
            if hidden is not None and hidden.shape[1] == seen.stop - seen.start:
                out[image, :, rows][:, hidden.all(1)] = 0
    return out


def seen_keys(places: range, length: int, causal: bool, window: int) -> tuple[slice, Array | None]:
    """The keys that any query at these positions sees, and which of the last of them are hidden from each."""
    first, end = max(places[0] + 1 - window, 0) if window else 0, min(length, places.stop) if causal else length
    edge = first if window else max(places[0], 0)
    if len(places) == 1 or not (causal or window) or edge >= end:
        return slice(first, end), None
    hidden = hidden_keys((end - edge, len(places)), np.asarray(places[0] - edge), None, causal, window)
    return slice(first, end), np.ascontiguousarray(hidden.T)


def exponentiate_scores(scores: Array, softcap: float, mask: Array | None, hidden: Array | None) -> Array:
    """Turns scores into weights in place, and gives the total of each row."""
    if softcap:
        scores *= np.float32(1 / softcap)
        np.multiply(np.tanh(scores, scores), np.float32(softcap), scores)
    if mask is not None:
        scores += mask
    if hidden is not None:
        np.copyto(scores[..., -hidden.shape[1] :], -np.inf, where=hidden)
    scores -= scores.max(-1, keepdims=True)
    totals: Array = np.exp(scores, scores).sum(-1, keepdims=True)
    return totals


def per_row(numbers: Array | None, batch: int, default: int) -> list[int]:
    rows: list[int] = [default] * batch if numbers is None else np.broadcast_to(numbers, batch).tolist()
    return rows


def unmasked_keys(mask: Array, keys: slice) -> slice:
    """Less those at both ends that `[heads, queries, keys]` masks out. A query that has no others keeps them all."""
    is_masked = mask[..., keys] <= MASKED_OUT
    if is_masked.all(2).any():
        return keys
    kept = np.flatnonzero(~is_masked.all((0, 1)))
    return slice(keys.start + int(kept[0]), keys.start + int(kept[-1]) + 1)
