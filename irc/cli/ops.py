"""`irc ops`."""

from __future__ import annotations

import json
import textwrap

import click

from irc.backends.base import target_names
from irc.cli.options import common_options, split_names
from irc.cli.terminal import print_table
from irc.inspection.support import Support, frameworks, target_support
from irc.ir.errors import look_up


@click.command("ops")
@click.option(
    "--frontend", "frontends", metavar="NAME", multiple=True, callback=split_names, help="A framework, such as onnx."
)
@click.option("--target", "targets", metavar="TARGET", multiple=True, callback=split_names, help="As for compile.")
@click.option("--json", "as_json", is_flag=True, help="Print the table as JSON.")
@common_options
def command(frontends: list[str] | None, targets: list[str] | None, as_json: bool) -> None:
    """List the ops that each frontend reads and each target writes.

    \b
    Examples:
      irc ops
      irc ops --frontend caffe
      irc ops --target tflite,mnn
    """
    known = frameworks() if frontends or not targets else {}
    if not frontends and not targets:
        frontends, targets = list(known), target_names()
    lowered = {name: sorted(look_up("frontend", name, known)) for name in frontends or ()}
    written = {name: target_support(name) for name in targets or ()}
    if as_json:
        click.echo(json.dumps({"frontends": lowered, "targets": written}))
        return
    for name, source_ops in lowered.items():
        listing = textwrap.fill(" ".join(source_ops), 102, initial_indent="  ", subsequent_indent="  ")
        click.echo(f"{name}: {len(source_ops)} ops\n{listing}\n")
    if written:
        # A target may register ops of its own, which those read before it have not seen.
        names = sorted({op for column in written.values() for op in column})
        rows = [(op, *(column.get(op, Support.NONE) for column in written.values())) for op in names]
        print_table(["IR op", *written], rows)
        click.echo("\nA target may refuse some attributes or dtypes of an op; `irc inspect MODEL` tells for a model.")
