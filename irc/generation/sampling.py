"""Chooses the next token from its logits."""

from __future__ import annotations

import math

import numpy as np

from irc.ir import Array, ExecutionError, OptionError


class Sampler:
    """At a temperature of 0 it is greedy. Otherwise it draws among the `top_k` likeliest that make up `top_p`.

    The temperature is 1 if only those are given, and else 0.
    """

    def __init__(
        self,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
    ) -> None:
        self.temperature = float(top_k is not None or top_p is not None) if temperature is None else temperature
        self.top_k, self.top_p = top_k, 1.0 if top_p is None else top_p
        if not 0 <= self.temperature < math.inf:
            raise OptionError(f"--temperature must be 0 or more, not {self.temperature}")
        if (self.top_k is not None and self.top_k < 1) or not 0 < self.top_p <= 1:
            raise OptionError("--top-k must be 1 or more, and --top-p above 0 and at most 1")
        self._random = np.random.default_rng(seed)

    def __call__(self, logits: Array) -> int:
        best = int(logits.argmax())
        if not np.isfinite(logits[best]):
            raise ExecutionError(f"the model's logits hold {logits[best]}")
        if not self.temperature:
            return best
        tokens = np.arange(len(logits))
        if self.top_k is not None and self.top_k < len(logits):
            tokens = np.argpartition(-logits, self.top_k - 1)[: self.top_k]
        if self.top_p < 1:
            tokens = tokens[np.argsort(-logits[tokens])]
        with np.errstate(over="ignore"):
            totals = np.cumsum(np.exp((logits[tokens].astype(np.float64) - logits[best]) / self.temperature))
        kept = totals[np.searchsorted(totals, self.top_p * totals[-1])]
        return int(tokens[np.searchsorted(totals, self._random.random() * kept, side="right")])
