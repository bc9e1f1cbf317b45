"""Flags that several commands share. Each group reaches its command as keyword arguments of the Python API."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from irc.backends.base import DEFAULT_TARGET, target_names
from irc.frontends.base import format_names
from irc.plugins import load_plugins

F = TypeVar("F", bound=Callable[..., Any])


def _together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def split_names(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> list[str] | None:
    """The callback of a repeatable flag that takes `a,b`."""
    return [name.strip() for text in texts for name in text.split(",") if name.strip()] if texts else None


def split_assignments(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    """The callback of a repeatable flag that takes `NAME=VALUE`."""
    assignments = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.rpartition("="))
        if not name:
            raise click.BadParameter(f"{text!r} is not of the form {param.metavar}")
        if name in assignments:
            raise click.BadParameter(f"{name!r} is given twice")
        assignments[name] = value
    return assignments


def _split_shapes(
    ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]
) -> dict[str, list[int | str | None]]:
    def size(word: str) -> int | str | None:
        if word in ("?", "-1", "None"):
            return None
        if re.fullmatch(r"[0-9]{1,18}", word):
            return int(word)
        if not word.isidentifier():
            raise click.BadParameter(f"{word!r} is neither a size nor a name, as in x=batch,224,224,3")
        return word

    def shape(text: str) -> list[int | str | None]:
        # An x separates sizes only where no comma does and a number follows, so names such as idx1 stay whole.
        separator = r"\s*,\s*" if "," in text else r"\s*[xX\u00d7]\s*(?=\d)|(?<=\d)[xX\u00d7]|\s+"
        sizes = text.strip("[]() ").removesuffix(",")
        return [size(word) for word in re.split(separator, sizes)] if sizes else []

    return {name: shape(text) for name, text in split_assignments(ctx, param, texts).items()}


def _load_plugins(ctx: click.Context, param: click.Parameter, plugins: tuple[str, ...]) -> None:
    ctx.meta["plugins"] = plugins
    load_plugins(plugins)


def _remember_debug(ctx: click.Context, param: click.Parameter, debug: bool) -> None:
    ctx.meta["debug"] = debug


common_options = _together(
    click.option(
        "--plugin",
        metavar="FILE_OR_MODULE",
        multiple=True,
        expose_value=False,
        help="Load a plugin. Repeatable.",
        callback=_load_plugins,
    ),
    click.option(
        "--debug",
        is_flag=True,
        is_eager=True,
        expose_value=False,
        callback=_remember_debug,
        help="Show a traceback with an error.",
    ),
)

source_options = _together(
    click.option(
        "--format", metavar="FORMAT", help=f"Override the format told from the content: {', '.join(format_names())}."
    ),
    click.option(
        "--weights", type=Path, metavar="FILE", help="The caffemodel of a prototxt, or the checkpoint of a graph."
    ),
    click.option(
        "--inputs", metavar="A,B", multiple=True, callback=split_names, help="Cut the graph at these tensors."
    ),
    click.option("--outputs", metavar="X,Y", multiple=True, callback=split_names, help="Compute these tensors."),
    click.option(
        "--input-shape",
        "input_shapes",
        metavar="NAME=1,224,224,3",
        multiple=True,
        callback=_split_shapes,
        help="Override an input's shape. A word names a dynamic size. Repeatable.",
    ),
    click.option(
        "--freeze",
        metavar="NAME=VALUE",
        multiple=True,
        callback=split_assignments,
        help="Turn an input into a constant. Repeatable.",
    ),
    click.option("--signature", metavar="KEY", help="Choose within a SavedModel, TFLite file or PyTorch archive."),
    click.option(
        "--tags", metavar="A,B", multiple=True, callback=split_names, help="The tags of a SavedModel's graph."
    ),
)

compress_option = click.option(
    "--compress", type=click.Choice(["float16", "int8", "int4"]), help="Store the weights smaller."
)

target_options = _together(
    click.option(
        "--target",
        default=DEFAULT_TARGET,
        metavar="TARGET",
        help=f"{', '.join(target_names())}. Default: {DEFAULT_TARGET}.",
    ),
    compress_option,
    click.option(
        "--layout",
        metavar="NAME=nhwc",
        multiple=True,
        callback=split_assignments,
        help="Put the channels of an input or output last, or with nchw first. Repeatable.",
    ),
    click.option(
        "--state",
        metavar="OUT=IN",
        multiple=True,
        help="Keep an output inside the model as the next run's input. `*` matches in both names, and `auto` finds "
        "the usual pairs. Repeatable.",
    ),
    click.option("--obfuscate", is_flag=True, help="Replace every internal name."),
)

quantize_options = _together(
    click.option("--quantize", type=click.Choice(["int8"]), help="Compute on integers. It needs --calibrate."),
    click.option(
        "--calibrate", type=Path, metavar="FILE", help="The samples: a .npy file of rows, or a .npz file by input name."
    ),
    click.option(
        "--keep-float",
        metavar="A,B",
        multiple=True,
        callback=split_names,
        help="Do not quantise the layers of these source nodes. * matches any text.",
    ),
    click.option("--min-fidelity", type=float, metavar="DB", help="Keep the fewest layers in float that reach this."),
    click.option("--integer-io", is_flag=True, help="Make inputs and outputs int8, and let no op stay in float."),
)

input_option = click.option(
    "--input",
    "given",
    metavar="[NAME=]FILE",
    multiple=True,
    help="Input data: a .npy file, or a .npz file of named arrays. Repeatable.",
)

check_options = _together(
    input_option,
    click.option("--seed", type=click.IntRange(0), metavar="N", help="Seeds the inputs that are not given."),
    click.option("--rtol", type=click.FloatRange(0), metavar="R", help="The relative tolerance. Default: 1e-4."),
    click.option(
        "--atol", type=click.FloatRange(0), metavar="A", help="The absolute one. Default: R times an output's scale."
    ),
)


def take_check_options(options: dict[str, Any]) -> dict[str, Any]:
    """Remove those of `check_options` from a command's keyword arguments, which leaves the API's."""
    return {key: options.pop(key) for key in ("given", "seed", "rtol", "atol")}


pipeline_options = _together(
    click.option(
        "-O",
        "level",
        type=click.IntRange(0, 2),
        default=2,
        metavar="LEVEL",
        help="0: only what the target needs. 1: exact passes. 2: also reassociating ones (default).",
    ),
    click.option("--passes", metavar="A,B(OPTION=1)", help="Run these passes instead; `default` names the usual ones."),
    click.option(
        "--disable-pass",
        "disable",
        metavar="PASS",
        multiple=True,
        help="Leave a pass out. Repeatable.",
        callback=lambda ctx, param, texts: split_names(ctx, param, texts) or [],
    ),
)

trace_options = _together(
    click.option("--print-pipeline", is_flag=True, help="Show the passes in order."),
    click.option(
        "--print-after",
        metavar="PASS",
        multiple=True,
        callback=split_names,
        help="Show the IR after each run of a pass; `all` shows it after every change.",
    ),
    click.option("--time-passes", is_flag=True, help="Show the time that each pass took."),
)
