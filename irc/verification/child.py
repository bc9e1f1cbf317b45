"""Calls functions in a child process, since frameworks and runtimes may abort, and are slow and noisy to import."""

from __future__ import annotations

import contextlib
import os
import pickle
import pkgutil
import subprocess
import sys
import tempfile
from typing import Any, Self

from irc.ir import ExecutionError
from irc.ir.errors import UnavailableError

_QUIET = {"ORT_DISABLE_TELEMETRY": "1", "TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}
_QUIET |= {"CUDA_VISIBLE_DEVICES": "", "KERAS_BACKEND": "tensorflow"}  # a GPU may compute in less than float32
# Otherwise glibc keeps the heap that a parsed model has left, beside the copy that the runtime then makes.
_FRUGAL = {"MALLOC_MMAP_THRESHOLD_": str(2**20)}
# A runtime's error may hold a whole graph or stack trace. Its start names the cause.
_MAX_MESSAGE = 600


class Child:
    """A process that serves calls until the `with` block ends. It runs `title`, which `extra` installs."""

    def __init__(self, title: str, extra: str = "") -> None:
        self.title, self.extra = title, extra
        self._stack = contextlib.ExitStack()
        self._start()

    def _start(self) -> None:
        self._log = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | _QUIET | _FRUGAL | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        )
        self._stack.enter_context(self._process)
        self._stack.callback(self._process.kill)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._stack.close()

    def stop(self) -> None:
        """Give the process's memory back. The next call starts another."""
        self._process.kill()
        self._process.wait()

    def call(self, function: str, *arguments: Any) -> Any:
        """The result of `module:function`. Its failure, or the death of the process, is an `ExecutionError`."""
        if self._process.poll() is not None:
            self._start()
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((function, arguments), self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()
            outcome, value = pickle.load(self._process.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            status = self._process.wait()
            self._log.seek(0)
            last_words = self._log.read().decode(errors="replace").strip().rpartition("\n")[2][:_MAX_MESSAGE]
            raise ExecutionError(f"{self.title} crashed with status {status}. {last_words}".strip()) from None
        if outcome == "missing":
            remedy = f'; run `pip install ".[{self.extra}]"` in a checkout of irc' if self.extra else ""
            raise UnavailableError(f"{self.title} is not installed (there is no module {value}){remedy}")
        if outcome == "unavailable":
            raise UnavailableError(value)
        if outcome == "failed":
            raise ExecutionError(f"{self.title} failed: {value[:_MAX_MESSAGE]}")
        return value


def serve() -> None:
    """The child's side."""
    # Native libraries print to standard output, so the replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    requests = os.fdopen(0, "rb")
    while requests.peek():
        function, arguments = pickle.load(requests)
        try:
            reply = "done", pkgutil.resolve_name(function)(*arguments)
        except ModuleNotFoundError as error:
            reply = "missing", str(error.name).partition(".")[0]
        except UnavailableError as error:
            reply = "unavailable", str(error)
        except Exception as error:
            # TensorFlow appends the stack of the code that built a node.
            reply = "failed", " ".join((str(error) or type(error).__name__).split("\n\nOriginal stack")[0].split())
        pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()
