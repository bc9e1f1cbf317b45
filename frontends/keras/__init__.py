"""Imports a Keras model by rebuilding it from Keras's own layers and tracing it to a GraphDef.

The file's description of the model is read here as plain data and never reaches Keras's deserialiser, so it can
neither run code nor have a module imported.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from irc.frontends.options import LoadOptions
from irc.ir import ModelError, Module

__all__ = ["load"]


@contextlib.contextmanager
def importing_tensorflow() -> Iterator[None]:
    """Keep TensorFlow's chatter off standard output, and explain a package that is missing."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except ModuleNotFoundError as error:
        remedy = 'run `pip install ".[tensorflow]"` in a checkout of irc'
        raise ModelError(f"Keras files need {error.name}, which is not installed; {remedy}") from None


def load(path: Path, options: LoadOptions) -> Module:
    """Import a `.keras` archive or an HDF5 file of any version of Keras."""
    with importing_tensorflow():
        from irc.frontends.keras.tracing import trace_file  # noqa: PLC0415  (imports TensorFlow)

        return trace_file(path, options)
