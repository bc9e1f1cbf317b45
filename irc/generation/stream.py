"""From a prompt to a stream of text."""

from __future__ import annotations

import os
import tempfile
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import attrs

from irc import api
from irc.backends.base import DEFAULT_TARGET, find_backend
from irc.backends.packages import load_package
from irc.companions import TOKENIZER, Companions, find_tokenizer
from irc.generation.decoder import Decoder, check_decoder
from irc.generation.sampling import Sampler
from irc.ir import ModelError, Module, OptionError
from irc.ir.errors import CompileWarning, NoCompilerError
from irc.ir.state import AUTO, conventional_pairs

# A few paragraphs, so that a model that never gives a stop token still ends soon.
DEFAULT_MAX_TOKENS = 256
_UNFINISHED = "\ufffd"  # what the first bytes of a character decode to


@attrs.define
class Generation:
    """Iterate over it once, for the text piece by piece. Its counts and times grow as that goes on."""

    _decoder: Decoder
    _companions: Companions
    _sampler: Sampler
    prompt: Sequence[int]
    max_tokens: int
    stop: Sequence[str]
    tokens: list[int] = attrs.Factory(list)
    prompt_seconds: float = 0.0
    step_seconds: float = 0.0
    """For all tokens but the first, which the prompt gives."""
    ending: Literal["stop", "max-tokens", "context"] | None = None

    def __iter__(self) -> Iterator[str]:
        held = ""
        for piece in _decode(self._companions.tokenizer, self.prompt, self._tokens()):
            held += piece
            if places := [held.index(text) for text in self.stop if text in held]:
                self.ending, held = "stop", held[: min(places)]
                break
            ready = next(n for n in range(len(held) + 1) if n == len(held) or self._may_stop(held[n:]))
            yield from [held[:ready]] if ready else []
            held = held[ready:]
        yield from [held] if held else []

    def _may_stop(self, start: str) -> bool:
        return any(text.startswith(start) for text in self.stop)

    def _tokens(self) -> Iterator[int]:
        companions = self._companions
        stop_tokens = {*companions.stop_tokens, *map(companions.tokenizer.token_to_id, self.stop)}
        while not self.ending:
            start = time.perf_counter()
            token = self._sampler(self._decoder.feed(self.tokens[-1:] or self.prompt))
            if self.tokens:
                self.step_seconds += time.perf_counter() - start
            else:
                self.prompt_seconds = time.perf_counter() - start
            self.tokens.append(token)
            if token in stop_tokens:
                self.ending = "stop"
                return
            if len(self.tokens) == self.max_tokens:
                self.ending = "max-tokens"
            elif self._decoder.seen == companions.context:
                self.ending = "context"
            yield token


def _decode(tokenizer: Any, prompt: Sequence[int], tokens: Iterable[int]) -> Iterator[str]:
    """A token's text depends on those before it, and a character may take several."""
    decoded, pending = list(prompt), list[int]()

    def new_text() -> str:
        before, after = (tokenizer.decode(ids, skip_special_tokens=False) for ids in (decoded, decoded + pending))
        return str(after[len(before) :])

    for token in tokens:
        pending.append(token)
        if (text := new_text()) and not text.endswith(_UNFINISHED):
            yield text
            decoded, pending = pending, []
    yield new_text()


def generate(
    model: api.StrPath,
    prompt: str,
    *,
    max_tokens: int = DEFAULT_MAX_TOKENS,
    stop: Sequence[str] = (),
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    seed: int | None = None,
    threads: int | None = None,
    tokenizer: api.StrPath | None = None,
    **options: Any,
) -> Generation:
    """The continuation of a prompt by a package, or by a source model, which is compiled with `options` first."""
    model, sampler = Path(model), Sampler(temperature, top_k, top_p, seed)
    stop = [stop] if isinstance(stop, str) else stop
    if max_tokens < 1 or (threads is not None and threads < 1) or "" in stop:
        raise OptionError("--max-tokens and --threads must be 1 or more, and --stop needs some text")
    # Whatever is quick to refuse comes before compiling.
    source = _read_source(model, options)
    if not (tokenizer_file := find_tokenizer(model) if tokenizer is None else Path(tokenizer)):
        raise ModelError(f"no {TOKENIZER} lies beside {model}; name it with --tokenizer")
    companions = Companions.read(tokenizer_file / TOKENIZER if tokenizer_file.is_dir() else tokenizer_file)
    tokens = _encode(companions, prompt)
    package = _compile(source, options) if isinstance(source, Module) else source
    decoder = Decoder(package.Model(threads or _core_count()))
    return Generation(decoder, companions, sampler, tokens, max_tokens, stop)


def _encode(companions: Companions, prompt: str) -> list[int]:
    try:
        prompt.encode()
    except UnicodeEncodeError:
        raise OptionError("the prompt is not valid UTF-8") from None
    tokens: list[int] = companions.tokenizer.encode(prompt).ids
    if not tokens:
        raise OptionError("the prompt is empty")
    if companions.context and len(tokens) > companions.context:
        raise OptionError(f"the prompt has {len(tokens)} tokens, and the model's context holds {companions.context}")
    return tokens


def _read_source(path: Path, options: Mapping[str, Any]) -> Module | ModuleType:
    """The module of a decoder, with its cache as state, or its package."""
    if find_backend(DEFAULT_TARGET).recognizes(path):
        if any(options.values()):
            raise OptionError(f"{path} is compiled already; give the flags that shape a model to `irc compile`")
        package = load_package(path)
        Decoder(package.Model())
        return package
    module = api.load(path, **{key: options[key] for key in api.load_keywords() & options.keys()})
    module.state = module.state or conventional_pairs(module.input_names, module.output_names)
    required = [name for name in module.input_names if name not in module.state and name not in module.defaults]
    check_decoder(required, bool(module.state), f"if --state {AUTO} cannot find its cache, compile it with OUT=IN")
    return module


def _compile(module: Module, options: Mapping[str, Any]) -> ModuleType:
    """The weights stay mapped from a file that is gone by then."""
    options = {key: options[key] for key in options.keys() - api.load_keywords()}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            report = api.compile(module, out=Path(folder, "model"), native=True, **options)
        except NoCompilerError as error:
            warnings.warn(f"running on NumPy alone, which is slower: {error}", CompileWarning, stacklevel=1)
            report = api.compile(module, out=Path(folder, "model"), **options)
        return load_package(report.out)


def _core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
