"""Quantisation to int8, calibrated on samples."""

from __future__ import annotations

from collections.abc import Callable

import attrs

from irc.ir import Module, Node, Op, OptionError
from irc.transforms.base import Analyses, Numerics, Pass, define_pass
from irc.transforms.calibration.outcome import Outcome
from irc.transforms.calibration.request import Request


@define_pass("quantize")
class Calibrate(Pass):
    """Runs the model on samples, and puts each op that the target has for integers between dequantize and quantize.

    `--quantize` brings it in, with its samples.
    """

    numerics = Numerics.LOSSY
    automatic = False
    requires = ("legal",)  # so that it sees the ops that others decompose into
    preserves = ("pruned", "layout")
    after = ("lower", "cse", "simplify")
    before = ("compress",)

    request: Request | None = attrs.field(default=None, repr=False)
    has_integer_form: Callable[[Node[Op]], bool] = attrs.field(default=lambda _: False, repr=False)
    outcomes: list[Outcome] = attrs.field(factory=list, repr=False, eq=False)
    """Receives that of each run."""

    def run(self, module: Module, analyses: Analyses) -> bool:
        from irc.transforms.calibration.driver import quantize  # noqa: PLC0415  (every start-up imports the passes)

        if self.request is None:
            raise OptionError("the pass 'quantize' needs samples; use --quantize int8 --calibrate FILE")
        self.outcomes.append(quantize(module, self.request, self.has_integer_form))
        return True
