"""The arrays that commands read and write."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from irc.ir import Array, OptionError


def split_input(text: str) -> tuple[str, Path]:
    """The name, which may be empty, and the file of an `--input`. Either may hold an equals sign."""
    splits = [(text[:index], text[index + 1 :]) for index, char in enumerate(text) if char == "="]
    readings = [(name.strip(), os.path.expanduser(file.strip())) for name, file in [("", text), *splits]]
    name, file = next((reading for reading in readings if os.path.exists(reading[1])), readings[-1])
    return name, Path(file)


def input_files(texts: Sequence[str]) -> list[Path]:
    return [split_input(text)[1] for text in texts]


def read_inputs(texts: Sequence[str], needed: Sequence[str]) -> dict[str, Array]:
    """The arrays that `--input` flags give. Those without names go to the `needed` inputs, in order."""
    inputs: dict[str, Array] = {}
    for name, file in map(split_input, texts):
        arrays = _read_arrays(file)
        if name and name not in arrays and len(arrays) != 1:
            raise OptionError(f"{file} holds no array {name!r}, but {list(arrays)}")
        if name:
            arrays = {name: arrays[name] if name in arrays else next(iter(arrays.values()))}
        elif list(arrays) == [f"arr_{index}" for index in range(len(arrays))]:  # as NumPy saves unnamed arrays
            if len(arrays) > len(needed) or (len(needed) > 1 and file.suffix.lower() == ".npy"):
                raise OptionError(f"say which input {file} is, as in --input NAME={file}; the model takes {needed}")
            arrays = dict(zip(needed, arrays.values(), strict=False))
        for key in arrays.keys() & inputs.keys():
            raise OptionError(f"--input gives {key!r} twice")
        inputs |= arrays
    return inputs


def _read_arrays(file: Path) -> dict[str, Array]:
    try:
        loaded = np.load(file, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"arr_0": loaded}
        with loaded:
            return {name: np.asarray(array) for name, array in loaded.items()}
    except OSError as error:
        raise OptionError(f"cannot read {file}: {error.strerror or error}") from error
    except MemoryError:
        raise
    except Exception as error:  # NumPy parses a header as Python, and each kind of archive fails in its own way
        raise OptionError(f"{file} is no whole .npy or .npz file of numbers; write it with numpy.save") from error
