"""Feeds tokens to a package's model by the names that exporters give a decoder's inputs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from irc.ir import Array, ExecutionError, ModelError

TOKENS = "input_ids"
# A prompt's logits take `tokens * vocabulary` floats. This many keep those small, and the products at full speed.
_CHUNK = 256

# Each from the tokens at hand, and how many came before.
_FEEDS: dict[str, Callable[[Sequence[int], int], Any]] = {
    TOKENS: lambda tokens, seen: [tokens],
    "attention_mask": lambda tokens, seen: np.ones((1, seen + len(tokens)), np.int8),
    "position_ids": lambda tokens, seen: np.arange(seen, seen + len(tokens))[None],
    "cache_position": lambda tokens, seen: np.arange(seen, seen + len(tokens)),
    "use_cache_branch": lambda tokens, seen: [seen > 0],
}


def check_decoder(required: Collection[str], has_cache: bool, remedy: str) -> None:
    """`required` are the inputs that are neither state nor have a default."""
    if TOKENS not in required:
        raise ModelError(f"this is no decoder: it has no input {TOKENS!r}")
    if not has_cache:
        raise ModelError(f"this is no decoder with a cache; {remedy}")
    if unknown := [name for name in required if name not in _FEEDS]:
        raise ModelError(f"this decoder also needs {unknown[0]!r}, which does not follow from a prompt")


class Decoder:
    def __init__(self, model: Any) -> None:
        self.model, self.seen = model, 0
        required = [name for name in model.inputs if name not in model._defaults]
        check_decoder(required, hasattr(model, "state"), "compile one with --state auto")
        self._logits = "logits" if "logits" in model.outputs else next(iter(model.outputs), "")
        dtype, shape = model.outputs.get(self._logits, ("", ()))
        if not dtype.startswith("float") or len(shape) not in (2, 3) or "hidden" in self._logits:
            raise ModelError("this is no decoder: it gives no logits")
        _, sizes = model.inputs[TOKENS]
        self._chunk = sizes[-1] if sizes[-1] == 1 else _CHUNK

    def feed(self, tokens: Sequence[int]) -> Array:
        """The logits of the token that follows these."""
        for start in range(0, len(tokens), self._chunk):
            chunk, inputs = tokens[start : start + self._chunk], self.model.inputs.items()
            feeds = {name: np.asarray(_FEEDS[name](chunk, self.seen), x[0]) for name, x in inputs if name in _FEEDS}
            try:
                logits: Array = self.model.run(feeds)[self._logits]
            except (IndexError, ValueError) as error:
                cause = "they may be past its context, or the tokenizer may be another model's"
                raise ExecutionError(f"the model fails on {self.seen + len(chunk)} tokens; {cause}: {error}") from error
            self.seen += len(chunk)
        return np.asarray(logits.reshape(-1, logits.shape[-1])[-1])
