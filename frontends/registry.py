"""Reads a model through whichever frontend it belongs to."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from irc.frontends.base import Frontend, find_frontend, frontends
from irc.frontends.detect import detect_frontend
from irc.frontends.options import LoadOptions
from irc.frontends.outline import Outline
from irc.ir import ModelError, Module, OptionError, verify


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report a file of the model at `path` that the system cannot read."""
    try:
        yield
    except OSError as error:
        raise ModelError(f"cannot read {error.filename or path}: {error.strerror or error}") from error


def frontend_for(path: Path, format: str | None = None) -> Frontend:
    """Without a `format`, the file's content tells it."""
    with reading(path):
        return find_frontend(format) if format else detect_frontend(path)


def load_model(path: Path, options: LoadOptions, format: str | None = None) -> Module:
    """Import a model as a verified module."""
    frontend = frontend_for(path, format)
    for key in options.own.keys() - frontend.flags.keys():
        raise OptionError(f"the {frontend.name} format has no option --{key.replace('_', '-')}")
    with reading(path):
        module = frontend.load(path, options)
    verify(module)
    return module


def load_object(model: object, options: LoadOptions) -> Module:
    """Import a framework's model object. The weights stay mapped from a file that is gone by then."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for frontend in frontends():
            if path := frontend.save(model, Path(folder)):
                return load_model(path, options, frontend.name)
    raise OptionError(f"irc cannot read a {type(model).__name__}; save it to a file, and give its path")


def read_outline(path: Path, format: str, options: LoadOptions) -> Outline:
    with reading(path):
        return find_frontend(format).outline(path, options)
