"""Imports a generated package by its path."""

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
    name = f"_irc_model_{next(_serial)}"
    spec = importlib.util.spec_from_file_location(name, entry)
    assert spec and spec.loader  # a .py file always has both
    package = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    return package
