"""Imports a Keras model by rebuilding it from Keras's own layers and tracing it to a GraphDef.

The file's description of the model is read here as plain data and never reaches Keras's deserialiser, so it can
neither run code nor have a module imported.
"""

from __future__ import annotations

import contextlib
import os
import sys
from pathlib import Path

from irc.frontends.options import LoadOptions
from irc.ir import ModelError, Module

__all__ = ["load_keras"]


def load_keras(path: Path, options: LoadOptions) -> Module:
    """Import a `.keras` archive or an HDF5 file of any version of Keras."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    with contextlib.redirect_stdout(sys.stderr):
        try:
            from irc.frontends.tensorflow.keras.tracing import load  # noqa: PLC0415  (imports TensorFlow)
        except ModuleNotFoundError as error:
            raise ModelError(
                f"Keras files need {error.name}, which is not installed; "
                'run `pip install ".[tensorflow]"` in a checkout of irc'
            ) from None
        return load(path, options)
