"""`irc inspect`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from irc.cli.files import input_files
from irc.cli.flags import SourceCommand
from irc.cli.options import common_options, input_option, source_options, split_names
from irc.cli.run import run_session
from irc.cli.terminal import print_labelled, progress
from irc.destinations import writing
from irc.formats.wire import files_read
from irc.inspection.findings import examine
from irc.inspection.measuring import with_losses, with_times
from irc.inspection.page import render_page
from irc.inspection.summary import summary_rows
from irc.ir import OptionError


@click.command("inspect", cls=SourceCommand)
@click.argument("model", type=Path)
@click.option("--html", type=Path, metavar="FILE", help="Also write a page that draws the graph, and works offline.")
@click.option("--target", "targets", metavar="A,B", multiple=True, callback=split_names, help="Try only these targets.")
@click.option("--profile", "profiling", is_flag=True, help="Run the model, so that the page can show each node's time.")
@input_option
@click.option("--quantize", type=click.Choice(["int8"]), help="Calibrate, so that the page can show each layer's loss.")
@click.option("--calibrate", type=Path, metavar="FILE", help="The samples for --quantize.")
@source_options
@click.option("--json", "as_json", is_flag=True, help="Print only a JSON report.")
@common_options
@click.pass_context
def command(
    ctx: click.Context,
    /,
    model: Path,
    html: Path | None,
    targets: list[str] | None,
    profiling: bool,
    given: Sequence[str],
    quantize: str | None,
    calibrate: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Show a model's inputs, outputs, ops and cost, and how to compile it.

    It also works on a model that does not compile, and then lists all that is in the way.

    \b
    Examples:
      irc inspect model.pb
      irc inspect model.onnx --html model.html --profile
    """
    if given and not profiling:
        raise OptionError("--input is the data for --profile")
    if bool(quantize) != bool(calibrate):
        raise OptionError("--quantize int8 and --calibrate FILE go together")
    with progress() as show, files_read() as read:
        found = examine(model, options | {"plugins": ctx.meta["plugins"]}, targets, show)
        if profiling:
            show("timing the model")
            found = with_times(found, lambda session: run_session(session, given, seed=0, has_shapes=True)[0])
        if quantize:
            found = with_losses(found, quantize, calibrate, show)
        if html:
            show("writing the page")
            page = render_page(found)
            with writing(html, [model, *read, *input_files(given), *filter(None, [calibrate])]) as draft:
                draft.write_text(page, "utf-8", newline="\n")
    if as_json:
        click.echo(json.dumps(found.to_json()))
    else:
        rows = [*summary_rows(found), *([("wrote", str(html))] if html else [])]
        print_labelled(rows, wrapped=("ops", "optimised", "leftovers", "targets"))
