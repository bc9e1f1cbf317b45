"""`irc inspect`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import click

from irc.cli.flags import SourceCommand
from irc.cli.options import common_options, source_options, split_names
from irc.cli.terminal import print_labelled, progress
from irc.destinations import writing
from irc.formats.wire import files_read
from irc.inspection.findings import examine
from irc.inspection.page import render_page
from irc.inspection.summary import summary_rows


@click.command("inspect", cls=SourceCommand)
@click.argument("model", type=Path)
@click.option("--html", type=Path, metavar="FILE", help="Also write a page that draws the graph, and works offline.")
@click.option("--target", "targets", metavar="A,B", multiple=True, callback=split_names, help="Try only these targets.")
@source_options
@click.option("--json", "as_json", is_flag=True, help="Print only a JSON report.")
@common_options
@click.pass_context
def command(
    ctx: click.Context, /, model: Path, html: Path | None, targets: list[str] | None, as_json: bool, **options: Any
) -> None:
    """Show a model's inputs, outputs, ops and cost, and how to compile it.

    It also works on a model that does not compile, and then lists all that is in the way.

    \b
    Examples:
      irc inspect model.pb
      irc inspect model.onnx --html model.html
    """
    with progress() as show, files_read() as read:
        found = examine(model, options | {"plugins": ctx.meta["plugins"]}, targets, show)
        if html:
            show("laying the graph out")
            page = render_page(found)
            with writing(html, [model, *read]) as draft:
                draft.write_text(page, "utf-8", newline="\n")
    if as_json:
        click.echo(json.dumps(found.to_json()))
    else:
        rows = [*summary_rows(found), *([("wrote", str(html))] if html else [])]
        print_labelled(rows, wrapped=("ops", "optimised", "leftovers", "targets"))
