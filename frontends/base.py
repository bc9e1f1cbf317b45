"""What a frontend is: all that irc knows about one source format."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import ClassVar, TypeVar

from irc.frontends.candidate import Candidate
from irc.frontends.module_outline import outline_of
from irc.frontends.options import LoadOptions
from irc.frontends.oracle import Oracle
from irc.frontends.outline import Outline
from irc.ir import Module, OptionError
from irc.ir.errors import look_up


class Frontend:
    """The base of all frontends. Define one with `@define_frontend`, `sniff` and `load`."""

    name: ClassVar[str]
    """What `--format` calls it."""
    framework: ClassVar[str] = ""
    """What `irc ops` lists its ops under, if several formats share them."""
    oracle: ClassVar[Oracle | None] = None
    """How `verify` runs a source model. Without one, irc's interpreter runs the imported module."""
    flags: ClassVar[Mapping[str, str]] = {}
    """The help for each option of its own, by keyword. `LoadOptions.own` holds their values."""
    sample_shape: ClassVar[tuple[int, ...]] = (1, 224, 224, 3)
    """What `inspect` suggests for an input whose shape the file does not tell."""

    def sniff(self, candidate: Candidate) -> bool:
        """Whether this is a model of its format, and of no other. It may raise a `ModelError` with advice."""
        raise NotImplementedError

    def load(self, path: Path, options: LoadOptions) -> Module:
        raise NotImplementedError

    def save(self, model: object, folder: Path) -> Path | None:
        """If this is a model object of its framework: write it into the folder, and give the file."""
        return None

    def outline(self, path: Path, options: LoadOptions) -> Outline:
        """The graph as the file has it, for `inspect`. A format whose ops irc may lack should not need `load`."""
        return outline_of(self.load(path, options))

    def supported_ops(self) -> Collection[str]:
        """The names of the source ops that it lowers, those of the plugins loaded so far included."""
        return ()


FrontendT = TypeVar("FrontendT", bound=Frontend)

# A built-in frontend is imported, and so registered, only when it is needed. The endings say which to ask first.
_BUILT_IN = {
    "graphdef": ("irc.frontends.tensorflow", ".pb .pbtxt"),
    "savedmodel": ("irc.frontends.tensorflow", ".pb .pbtxt"),
    "checkpoint": ("irc.frontends.tensorflow", ".meta"),
    "keras": ("irc.frontends.keras", ".keras .h5 .hdf5"),
    "onnx": ("irc.frontends.onnx", ".onnx"),
    "caffe": ("irc.frontends.caffe", ".prototxt .caffemodel"),
    "tflite": ("irc.frontends.tflite", ".tflite"),
    "pytorch": ("irc.frontends.pytorch", ".pt2"),
    "ir": ("irc.frontends.ir_text", ".ir"),
}
MODEL_SUFFIXES = frozenset(suffix for _, suffixes in _BUILT_IN.values() for suffix in suffixes.split())
_FRONTENDS: dict[str, Frontend] = {}


def define_frontend(name: str) -> Callable[[type[FrontendT]], type[FrontendT]]:
    """Register a class as the frontend of the format `name`."""

    def register(cls: type[FrontendT]) -> type[FrontendT]:
        if name in format_names() and not cls.__module__.startswith(_BUILT_IN.get(name, " ")[0]):
            raise OptionError(f"a format named {name!r} is already defined")
        cls.name, _FRONTENDS[name] = name, cls()
        return cls

    return register


def format_names() -> list[str]:
    return list(dict.fromkeys((*_BUILT_IN, *_FRONTENDS)))


def find_frontend(name: str) -> Frontend:
    look_up("format", name, dict.fromkeys(format_names()))
    if name not in _FRONTENDS:
        importlib.import_module(_BUILT_IN[name][0])
    return _FRONTENDS[name]


def frontends(suffix: str = "") -> Iterator[Frontend]:
    """All of them, each imported as it is reached: those of plugins, then those whose files have this ending."""

    def search_order(name: str) -> int:
        return 0 if name not in _BUILT_IN else 1 if suffix.lower() in _BUILT_IN[name][1].split() else 2

    return map(find_frontend, sorted(format_names(), key=search_order))


def own_flags() -> dict[str, str]:
    """The flags of the frontends that plugins have added."""
    return {key: text for frontend in _FRONTENDS.values() for key, text in frontend.flags.items()}
