"""The files that exporters write beside a decoder: its tokenizer, its stop tokens and the length of its context."""

from __future__ import annotations

import json
from collections.abc import Iterator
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
            tokenizer = Tokenizer.from_str(path.read_text("utf-8-sig"))
        except Exception as error:  # the library raises no narrower class
            raise ModelError(f"cannot read the tokenizer {path}: {error}") from None
        tokenizer.no_truncation()
        tokenizer.no_padding()
        configs = [_read_config(file) for file in _config_files(path)]
        lengths = (config.get(key) for config in configs for key in _CONTEXT_KEYS)
        stops = {token for config in configs for token in _stop_tokens(config, tokenizer)}
        usual = {token for token in map(tokenizer.token_to_id, _USUAL_ENDS) if token is not None}
        return cls(tokenizer, frozenset(stops or usual), next((n for n in lengths if isinstance(n, int)), None))


def _read_config(path: Path) -> dict[str, Any]:
    try:
        config = dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError) as error:
        raise ModelError(f"cannot read {path}: {error}") from None
    return config | config["model"] if isinstance(config.get("model"), dict) else config


def _stop_tokens(config: dict[str, Any], tokenizer: Any) -> Iterator[int]:
    numbers, named = config.get("eos_token_id"), config.get("eos_token")
    text = named.get("content") if isinstance(named, dict) else named
    found = [
        *(numbers if isinstance(numbers, list) else [numbers]),
        isinstance(text, str) and tokenizer.token_to_id(text),
    ]
    return (token for token in found if type(token) is int)
