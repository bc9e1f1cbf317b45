"""The `irc` program: finds the command, and turns errors and warnings into messages."""

from __future__ import annotations

import functools
import gc
import importlib
import io
import signal
import sys
import threading
import warnings
from typing import Any

import click

from irc.cli.terminal import print_message
from irc.ir.errors import CompileWarning, Error, suggest

COMMANDS = ("compile", "inspect", "verify", "run", "generate", "opt", "passes", "ops", "transform-graph")
"""Each is the `command` of a module here, imported only when it runs."""


class _Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            ctx.fail(f"no such command {cmd_name!r}{suggest(cmd_name, COMMANDS)}")
        command: click.Command = importlib.import_module(f"irc.cli.{cmd_name.replace('-', '_')}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        # Like Ctrl-C, a request to terminate must unwind, so that drafts and child processes go too.
        if threading.current_thread() is threading.main_thread():
            previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
            ctx.call_on_close(lambda: signal.signal(signal.SIGTERM, previous))
        # A model's names may hold characters that the encoding of a pipe lacks.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        # A graph is millions of long-lived objects, which the collector would otherwise search over and over.
        ctx.call_on_close(functools.partial(gc.set_threshold, *gc.get_threshold()))
        gc.set_threshold(100_000, 50)
        with warnings.catch_warnings():
            warnings.simplefilter("default", CompileWarning)
            warnings.showwarning = lambda message, *_, **__: print_message("warning", str(message))
            try:
                return super().invoke(ctx)
            except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
                raise
            except Exception as error:
                if ctx.meta.get("debug"):
                    raise
                print_message("error", _describe(error))
                ctx.exit(1)


def _describe(error: Exception) -> str:
    if isinstance(error, Error):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, OSError) and error.strerror:  # a path, a permission or a full disk
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"internal fault in irc ({type(error).__name__}: {error}); --debug shows where"


@click.group(cls=_Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="irc-compiler")
def main() -> None:
    """A compiler for trained neural networks.

    \b
    Examples:
      irc inspect model.pb
      irc compile model.pb --target onnx --verify
      irc run model.onnx --input x.npy --profile
    """
