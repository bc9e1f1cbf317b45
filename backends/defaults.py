"""Saves the defaults of inputs for a format that has no place for them, so that the caller can feed them."""

from __future__ import annotations

import zipfile
from pathlib import Path

import numpy as np

from irc.backends.base import Backend, Written
from irc.formats.npz import write_arrays
from irc.ir import Module, OptionError

# An archive's comment. `numpy.savez` writes none, so a file that the user has saved again lacks it.
_MARK = b"input defaults, written by irc"


def defaults_path(backend: Backend, module: Module, out: Path) -> Path | None:
    """Where the defaults of the result `out` go, if it needs such a file."""
    if backend.holds_defaults or not module.defaults:
        return None
    return out.with_name(f"{out.name}.defaults.npz") if backend.suffix else out / "defaults.npz"


def check_replaceable(path: Path) -> None:
    """Refuse to write over a file of that name which is the user's own."""
    if not path.is_file():
        return
    try:
        with zipfile.ZipFile(path) as archive:
            is_ours = archive.comment == _MARK
    except (OSError, zipfile.BadZipFile):
        is_ours = False
    if not is_ours:
        raise OptionError(f"the inputs' defaults would replace {path}, which irc did not write; move it")


def save_defaults(backend: Backend, module: Module, out: Path, written: Written) -> Written:
    """Save each default under the name and in the dtype that the result takes. Gives `written` back."""
    if path := defaults_path(backend, module, out):
        arrays = {}
        for name, array in module.defaults.items():
            dtype = module.inputs[name].dtype
            arrays[written.input_names.get(name, name)] = np.asarray(array, written.dtypes.get(dtype, dtype).numpy)
        write_arrays(arrays, path, _MARK)
    return written
