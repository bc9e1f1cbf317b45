"""The files that exporters write beside a decoder: its tokenizer, its stop tokens and the length of its context."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import attrs

from irc.ir import ModelError

TOKENIZER = "tokenizer.json"
# The more specific come first.
_CONFIGS = ("generation_config.json", "genai_config.json", "config.json", "tokenizer_config.json")
_CONTEXT_KEYS = ("context_length", "max_position_embeddings", "n_positions", "model_max_length")
# For a model that comes with no configuration.
_USUAL_ENDS = ("<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "</s>", "<eos>", "<end_of_turn>")


def find_tokenizer(model: Path) -> Path | None:
    """In a package or beside it. Beside a file or, as model hubs lay them out, beside its folder `onnx`."""
    folder = model.absolute().parent
    places = [model, folder, *([folder.parent] if folder.name == "onnx" else [])]
    return next((place / TOKENIZER for place in places if (place / TOKENIZER).is_file()), None)


def companion_files(model: Path) -> list[Path]:
    tokenizer = find_tokenizer(model)
    return [tokenizer, *_config_files(tokenizer)] if tokenizer else []


def _config_files(tokenizer: Path) -> list[Path]:
    return [path for path in map(tokenizer.with_name, _CONFIGS) if path.is_file()]


@attrs.frozen
class Companions:
    tokenizer: Any
    stop_tokens: frozenset[int]
    context: int | None

    @classmethod
    def read(cls, path: Path) -> Companions:
        """From a tokenizer.json, and what lies beside it."""
        try:
            from tokenizers import Tokenizer  # noqa: PLC0415
        except ImportError:
            raise ModelError(
                'generating needs tokenizers; run `pip install ".[generate]"` in a checkout of irc'
            ) from None
        try:
            whole = json.loads(path.read_bytes()) | {"truncation": None, "padding": None}  # a prompt stays as it is
            tokenizer = Tokenizer.from_str(json.dumps(whole))
            # tokenizers 1 needs this step. Users of transformers may still have an earlier release.
            tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        except Exception as error:  # the library raises no narrower class
            raise ModelError(f"cannot read the tokenizer {path}: {error}") from None
        configs = [_Config.read(file, tokenizer) for file in _config_files(path)]
        stops = {token for config in configs for token in config.stop_tokens}
        usual = {token for token in map(tokenizer.token_to_id, _USUAL_ENDS) if token is not None}
        return cls(tokenizer, frozenset(stops or usual), next((n for config in configs for n in config.contexts), None))


@attrs.frozen
class _Config:
    stop_tokens: list[int]
    contexts: list[int]

    @classmethod
    def read(cls, path: Path, tokenizer: Any) -> _Config:
        try:
            fields = dict(json.loads(path.read_bytes()))
            fields |= fields["model"] if isinstance(fields.get("model"), dict) else {}
            numbers, named = fields.get("eos_token_id"), fields.get("eos_token")
            text = named.get("content") if isinstance(named, dict) else named
            stops = [*(numbers if isinstance(numbers, list) else [numbers]), tokenizer.token_to_id(text or "")]
            contexts = [fields.get(key) for key in _CONTEXT_KEYS]
            return cls(*([int(number) for number in found if number is not None] for found in (stops, contexts)))
        except (OverflowError, TypeError, ValueError) as error:
            raise ModelError(f"cannot read {path}: {error}") from None
