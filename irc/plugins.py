"""Loads plugins. A plugin is a module whose import registers passes, rules, ops, lowerings or backends."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.metadata
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from irc.ir.errors import PluginError
from irc.packages import import_file

ENTRY_POINT_GROUP = "irc.plugins"


def load_plugins(plugins: Iterable[str | os.PathLike[str]] = ()) -> None:
    """Load the installed plugins, then these files or modules. Each is loaded once per process."""
    _load_installed()
    for plugin in map(str, plugins):
        with _loading(plugin):
            if plugin.endswith(".py"):
                _load_file(Path(plugin).resolve())
            else:
                importlib.import_module(plugin)


@contextlib.contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise PluginError(f"plugin {name!r} failed to load: {type(error).__name__}: {error}") from error


@functools.cache
def _load_installed() -> None:
    for entry_point in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP):
        with _loading(entry_point.name):
            entry_point.load()


@functools.cache
def _load_file(path: Path) -> None:
    name = path.stem
    while name in sys.modules or name in sys.stdlib_module_names:
        if getattr(sys.modules.get(name), "__file__", None) == str(path):
            return
        name += "_"
    import_file(name, path)
