"""The flags that backends and frontends declare for themselves."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import click

from irc.backends.base import DEFAULT_TARGET, backend_class, target_names
from irc.frontends.base import own_flags
from irc.plugins import load_plugins

_TYPES = {"int": click.INT, "float": click.FLOAT}


class SourceCommand(click.Command):
    """A command that takes the flags of frontends too."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # A plugin may bring flags, so it is loaded before they are parsed.
        ctx.meta["debug"] = "--debug" in args
        load_plugins(_values_of("--plugin", args))
        return super().parse_args(ctx, args)

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        own = [click.Option([_flag(key)], metavar="TEXT", help=text) for key, text in own_flags().items()]
        return [*super().get_params(ctx), *own]


class TargetCommand(SourceCommand):
    """A command that takes the flags of backends too."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = list(args)
        return super().parse_args(ctx, args)

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        common, arguments = super().get_params(ctx), ctx.meta.get("arguments", ["--help"])
        chosen = [name for name in _values_of("--target", arguments)[-1:] or [DEFAULT_TARGET] if name in target_names()]
        params = [*common, *_target_flags(chosen)]
        # Importing every backend takes time, so it happens only for help, or for a flag that this target lacks.
        known = {flag for param in params for flag in param.opts} - {"--help"}
        is_enough = all(word.partition("=")[0] in known for word in arguments if word.startswith("--"))
        return params if is_enough and "-h" not in arguments else [*common, *_target_flags(target_names())]


def _values_of(flag: str, words: Sequence[str]) -> list[str]:
    pairs = zip(["", *words], words, strict=False)
    return [word.removeprefix(f"{flag}=") for before, word in pairs if before == flag or word.startswith(f"{flag}=")]


def _flag(keyword: str) -> str:
    return f"--{keyword.replace('_', '-')}"


def _target_flags(targets: Iterable[str]) -> list[click.Option]:
    """One for each field of these backends. Left out, it is None, so that the field keeps its default."""
    options: dict[str, click.Option] = {}
    for field in (
        field for target in targets for field in attrs.fields(backend_class(target)) if field.name != "level"
    ):
        kind = getattr(field.type, "__name__", str(field.type)).partition(" ")[0]
        details: dict[str, Any] = {"is_flag": True} if kind == "bool" else {"type": _TYPES.get(kind, click.STRING)}
        options.setdefault(field.name, click.Option([_flag(field.name)], default=None, **details, **field.metadata))
    return list(options.values())
