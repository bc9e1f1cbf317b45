"""`irc transform-graph`."""

from __future__ import annotations

import os
from pathlib import Path

import click

from irc.cli.compile import summary
from irc.cli.options import common_options, split_names
from irc.cli.terminal import print_labelled
from irc.tf_graph_tool import transform_graph


def _path(text: str) -> Path:
    """The shell leaves the tilde of `--in_graph=~/model.pb` alone."""
    return Path(os.path.expanduser(text))


@click.command("transform-graph")
@click.option("--in_graph", required=True, type=_path, metavar="FILE", help="A frozen GraphDef, binary or text.")
@click.option("--out_graph", required=True, type=_path, metavar="FILE", help="Where to write.")
@click.option("--inputs", metavar="A,B", multiple=True, callback=split_names, help="Cut the graph at these tensors.")
@click.option("--outputs", metavar="X,Y", multiple=True, callback=split_names, help="Compute these tensors.")
@click.option("--transforms", required=True, metavar="'NAME(KEY=VALUE) ...'", help="The transforms, in order.")
@click.option(
    "--output_as_text", type=bool, is_flag=False, flag_value=True, metavar="[BOOL]", help="Write the text format."
)
@common_options
def command(
    in_graph: Path,
    out_graph: Path,
    inputs: list[str] | None,
    outputs: list[str] | None,
    transforms: str,
    output_as_text: bool | None,
) -> None:
    """Rewrite a GraphDef, with the flags of TensorFlow's Graph Transform Tool.

    \b
    Example:
      irc transform-graph --in_graph=model.pb --out_graph=small.pb --inputs=x --outputs=y \\
        --transforms='strip_unused_nodes fold_constants fold_batch_norms quantize_weights'
    """
    report = transform_graph(in_graph, out_graph, inputs or (), outputs or (), transforms, bool(output_as_text))
    print_labelled(summary(report))
