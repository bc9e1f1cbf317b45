"""Imports Python by its path: a generated package, or the file of a plugin."""

from __future__ import annotations

import importlib.util
import itertools
import os
import sys
from pathlib import Path
from types import ModuleType

from irc.ir import ModelError

_serial = itertools.count()


def load_package(folder: str | os.PathLike[str]) -> ModuleType:
    """The package that the `numpy` target wrote at `folder`, imported afresh. This runs its code."""
    entry = Path(folder, "__init__.py")
    if not entry.is_file():
        raise ModelError(f"{folder} is not a package that irc generated")
    return import_file(f"_irc_model_{next(_serial)}", entry)


def import_file(name: str, path: Path) -> ModuleType:
    """Run a Python file as the module `name`."""
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader  # a .py file always has both
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
