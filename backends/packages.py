"""Imports Python by its path: a generated package, or the file of a plugin."""

from __future__ import annotations

import copyreg
import importlib.util
import os
import sys
import uuid
import zlib
from pathlib import Path
from types import ModuleType
from typing import Any

from irc.backends.manifest import Manifest
from irc.ir import ModelError

_loaded: dict[tuple[Path, int], ModuleType] = {}
"""By folder and fingerprint, so that a worker imports a package once however many tasks bring its model."""


def load_package(folder: str | os.PathLike[str]) -> ModuleType:
    """The package that the `numpy` target wrote at `folder`, imported afresh. This runs its code.

    Its models pickle as a reference to the folder.
    """
    home = Path(os.path.realpath(folder))
    if not os.path.isfile(home / "__init__.py"):
        raise ModelError(f"{folder} is not a package that irc generated: it has no __init__.py")
    try:
        for name in Manifest.read(home).edited(home):
            if name.endswith(".py"):
                raise ValueError(
                    f"{name} has changed since irc wrote it. Delete the folder and compile the model again, "
                    "or, to run your own edits, delete its .irc-files.json"
                )
        key = home, _fingerprint(home)
        # No other process may know the name, or a pickle that holds it could find another model there.
        package = import_file(f"_irc_model_{uuid.uuid4().hex}", home / "__init__.py")
        copyreg.pickle(package.Model, lambda model: (_restore_model, (*key, model.threads), _saved_state(model)))
    except MemoryError:
        raise
    except Exception as error:  # damaged Python can raise anything
        raise ModelError(f"cannot load the package {folder}: {error}") from error
    _loaded[key] = package
    return package


def _fingerprint(folder: Path) -> int:
    """A checksum of a package's code, which includes that of its weights."""
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py"))))


def _saved_state(model: Any) -> Any:
    return model.save_state() if hasattr(model, "save_state") else None


def _restore_model(folder: Path, fingerprint: int, threads: int) -> Any:
    if (folder, fingerprint) not in _loaded:
        load_package(folder)
    if (folder, fingerprint) not in _loaded:
        raise ModelError(f"{folder} no longer holds the model that was pickled")
    return _loaded[folder, fingerprint].Model(threads)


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
