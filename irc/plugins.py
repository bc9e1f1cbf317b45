"""Loads plugins. A plugin is a module whose import registers passes, rules, ops, lowerings, frontends or backends."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.metadata
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from irc.backends.packages import import_file
from irc.ir.errors import PluginError

ENTRY_POINT_GROUP = "irc.plugins"

_files: set[Path] = set()
_named: dict[str, None] = {}


def load_plugins(plugins: Iterable[str | os.PathLike[str]] = ()) -> None:
    """Load the installed plugins, then these files or modules. Each is loaded once per process."""
    _load_installed()
    for plugin in map(str, plugins):
        with _loading(plugin):
            if plugin.endswith(".py"):
                _load_file(Path(plugin).resolve())
            else:
                importlib.import_module(plugin)
        _named[str(Path(plugin).resolve()) if plugin.endswith(".py") else plugin] = None


def named_plugins() -> list[str]:
    """What a child process must load in order to know the same frontends and targets."""
    return list(_named)


def plugin_files() -> list[Path]:
    """The files of the plugins that were named so far, and of the modules that loading any plugin imported."""
    return sorted(_files)


@contextlib.contextmanager
def _loading(name: str) -> Iterator[None]:
    known = set(sys.modules) - {name}
    try:
        yield
    except Exception as error:
        raise PluginError(f"plugin {name!r} failed to load: {type(error).__name__}: {error}") from error
    modules = (sys.modules[new] for new in set(sys.modules) - known)
    _files.update(Path(file) for module in modules if (file := getattr(module, "__dict__", {}).get("__file__")))


@functools.cache
def _load_installed() -> None:
    for entry_point in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP):
        with _loading(entry_point.name):
            entry_point.load()


@functools.cache
def _load_file(path: Path) -> None:
    _files.add(path)
    name = path.stem
    while name in sys.modules or name in sys.stdlib_module_names:
        if getattr(sys.modules.get(name), "__file__", None) == str(path):
            return
        name += "_"
    import_file(name, path)
