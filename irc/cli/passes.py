"""`irc passes`."""

from __future__ import annotations

import inspect

import attrs
import click

from irc.cli.options import common_options
from irc.transforms.base import PASSES, Pass


@click.command("passes")
@common_options
def command() -> None:
    """List the passes with their options and declarations.

    \b
    Example:
      irc passes --plugin my_pass.py
    """
    click.echo("\n\n".join(_entry(cls) for _, cls in sorted(PASSES.items())))


def _entry(cls: type[Pass]) -> str:
    options = ", ".join(f"{field.name}={field.default}" for field in attrs.fields(cls) if field.repr)
    facts = [cls.numerics.name.lower(), *([] if cls.automatic else ["on request"])]
    facts += [f"group {cls.group}"] if cls.group else []
    for declaration in ("requires", "establishes", "preserves", "after", "before"):
        if names := getattr(cls, declaration):
            facts.append(f"{declaration} {', '.join(names)}")
    summary = " ".join(inspect.cleandoc(cls.__doc__ or "").split("\n\n")[0].split())
    return f"{cls.name}{f'({options})' if options else ''}\n    {summary}\n    {'; '.join(facts)}"
