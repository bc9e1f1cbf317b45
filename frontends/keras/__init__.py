"""Imports a Keras model by rebuilding it from the layers of the major version that saved it, and tracing that.

The file's description of the model is read here as plain data and never reaches Keras's deserialiser, so it can
neither run code nor have a module imported.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from irc.frontends.base import Frontend, define_frontend
from irc.frontends.candidate import Candidate
from irc.frontends.options import LoadOptions
from irc.frontends.oracle import Oracle
from irc.frontends.outline import Outline
from irc.ir import Error, ModelError, Module

__all__ = ["load"]

_MAX_CAUSE = 400  # Keras appends whole configurations to its messages


@contextlib.contextmanager
def importing_tensorflow() -> Iterator[None]:
    """Keep TensorFlow's chatter off standard output, and explain a package that is missing."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0].replace("_", "-")
        files = "Files of Keras 1 and 2" if package == "tf-keras" else "Keras files"
        remedy = 'run `pip install ".[tensorflow]"` in a checkout of irc'
        raise ModelError(f"{files} need {package}, which is not installed; {remedy}") from None


@contextlib.contextmanager
def blaming(subject: str) -> Iterator[None]:
    """Keras, TensorFlow and h5py raise every kind of exception on a damaged model."""
    try:
        yield
    except (Error, ModuleNotFoundError):
        raise
    except Exception as error:
        cause = " ".join(str(error).replace("\x1b[1m", "").replace("\x1b[0m", "").split())[:_MAX_CAUSE]
        raise ModelError(f"{subject} ({type(error).__name__}: {cause})") from error


def load(path: Path, options: LoadOptions) -> Module:
    """Import a `.keras` archive or an HDF5 file of any version of Keras."""
    with importing_tensorflow():
        from irc.frontends.keras.tracing import trace_file  # noqa: PLC0415  (imports TensorFlow)

        return trace_file(path, options)


@define_frontend("keras")
class Keras(Frontend):
    # The names of the inner values are irc's own.
    oracle = Oracle("Keras", "irc.frontends.keras.oracle:run", extra="tensorflow", knows_inner_names=False)

    def sniff(self, candidate: Candidate) -> bool:
        if candidate.head.startswith(b"PK\x03\x04") and not candidate.members and b"keras_version" in candidate.head:
            raise ModelError(f"{candidate.path} is a Keras file that is cut short; fetch or save it again")
        return candidate.head.startswith(b"\x89HDF\r\n") or {"config.json", "metadata.json"} <= set(candidate.members)

    def load(self, path: Path, options: LoadOptions) -> Module:
        return load(path, options)

    def outline(self, path: Path, options: LoadOptions) -> Outline:
        from irc.frontends.keras.outline import outline  # noqa: PLC0415  (imports h5py)

        return outline(path, options)
