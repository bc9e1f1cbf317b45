"""`irc opt`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from irc import api
from irc.cli.options import common_options, pipeline_options, trace_options
from irc.cli.tracing import traced
from irc.ir import ParseError, parse


@click.command("opt")
@click.argument("file", type=Path)
@pipeline_options
@trace_options
@common_options
def command(file: Path, print_pipeline: bool, print_after: list[str] | None, time_passes: bool, **options: Any) -> None:
    """Run passes on IR text and print IR text. FILE may be - for standard input.

    \b
    Example:
      irc opt model.ir --passes 'fold-constants(budget=1024), cse'
    """
    steps = api.build_pipeline(None, **options)
    try:
        piped = str(file) == "-"
        module = parse(sys.stdin.buffer.read().decode("utf-8-sig")) if piped else api.load(file)
    except UnicodeDecodeError as error:
        raise ParseError(f"standard input: {error}") from None
    with traced(steps, print_pipeline, print_after, time_passes) as observers:
        click.echo(str(api.optimize(module, observers=observers, **options)), nl=False)
