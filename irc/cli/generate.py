"""`irc generate`."""

from __future__ import annotations

import io
import sys
from pathlib import Path
from typing import Any

import click

from irc.cli.flags import SourceCommand
from irc.cli.options import common_options, compress_option, source_options
from irc.cli.terminal import progress
from irc.generation import Generation, generate
from irc.generation.stream import DEFAULT_MAX_TOKENS

_ENDINGS = {"max-tokens": "; --max-tokens ended it", "context": "; the model's context is full"}


@click.command("generate", cls=SourceCommand)
@click.argument("model", type=Path)
@click.option("--prompt", required=True, metavar="TEXT", help="The text to continue. `-` reads standard input.")
@click.option("--max-tokens", default=DEFAULT_MAX_TOKENS, metavar="N", help=f"Default: {DEFAULT_MAX_TOKENS}.")
@click.option("--stop", multiple=True, metavar="TEXT", help="Also end before this text or token. Repeatable.")
@click.option("--temperature", type=float, metavar="T", help="Sample. Default: 0, greedy; 1 with --top-k or --top-p.")
@click.option("--top-k", type=int, metavar="K", help="Sample among the K likeliest tokens.")
@click.option("--top-p", type=float, metavar="P", help="Sample among the likeliest that make up this probability.")
@click.option("--seed", type=click.IntRange(0), metavar="N", help="Makes sampling repeatable.")
@click.option("--threads", type=int, metavar="N", help="Default: one per core.")
@click.option("--tokenizer", type=Path, metavar="FILE", help="Default: the tokenizer.json beside the model.")
@compress_option
@source_options
@common_options
def command(model: Path, prompt: str, **options: Any) -> None:
    """Continue a text with a language model, or with its package.

    The text goes to standard output as it is made, and the speed to standard error.

    \b
    Examples:
      irc generate model.onnx --prompt "Once upon a time"
      irc generate model_numpy --prompt - --temperature 0.8 --top-p 0.95 --stop .
    """
    if prompt == "-":
        prompt = io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "surrogateescape").read()
    with progress() as show:
        show(f"loading {model.name}")
        generation = generate(model, prompt, **options)
    for piece in generation:
        click.echo(_harmless(piece) if sys.stdout.isatty() else piece, nl=False, color=True)
    click.echo()
    click.echo(_speed(generation), err=True)


def _harmless(text: str) -> str:
    """Without the control characters that could steer a terminal."""
    return "".join(
        char if char in "\n\t" or not ("\0" <= char < " " or "\x7f" <= char < "\xa0") else "" for char in text
    )


def _speed(generation: Generation) -> str:
    prompt, steps = len(generation.prompt), len(generation.tokens) - 1
    text = f"prompt: {prompt} tokens, {prompt / generation.prompt_seconds:.1f} tokens/s; generated: {steps + 1} tokens"
    text += f", {steps / generation.step_seconds:.1f} tokens/s" if steps else ""
    return text + _ENDINGS.get(generation.ending or "", "")
