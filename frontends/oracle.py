"""How `verify` runs a source model on its own framework."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import numpy.typing as npt

from irc.frontends.options import LoadOptions, ShapeSpec, declare_input
from irc.ir import Builder, DType, Module


class Probe(NamedTuple):
    """A tensor of the source. `node` tells apart the writes to one Caffe blob; without it the last is meant."""

    tensor: str
    node: str = ""


@attrs.frozen
class Source:
    path: Path
    format: str
    options: LoadOptions

    def frozen(self, name: str, dtype: npt.DTypeLike, shape: ShapeSpec | None) -> Any:
        """What `--freeze` gives an input of this declared type."""
        return declare_input(Builder(Module()), self.options, name, DType.of(dtype), shape).const


Feeds = Mapping[str, Any]


@attrs.frozen
class Oracle:
    title: str
    run: Callable[[Source, Feeds, Sequence[Probe]], Mapping[Probe, Any]] | str
    """Gives the arrays of those probes that the framework can reach. It is called in a child process, and
    `"module:function"` keeps the import there too."""
    extra: str = ""
    """The extra of irc that installs the framework."""
    knows_inner_names: bool = True
    """Whether the names of the module's inner values are tensors of the source."""
    keeps_unit_axes: bool = True
    has_integer_kernels: bool = False
    """Whether it runs quantised ops in fixed point, which rounds otherwise than the floats that they are lowered to."""

    def ask(self, source: Source, feeds: Feeds, probes: Sequence[Probe]) -> dict[Probe, Any]:
        return dict((pkgutil.resolve_name(self.run) if isinstance(self.run, str) else self.run)(source, feeds, probes))
