"""What the `c` target can express, and its options."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from irc.backends.base import Backend, define_backend, option, precision_option
from irc.backends.c import legality
from irc.backends.c.builder import EMITTERS, CBuilder
from irc.backends.c.emitters.integer import forms
from irc.backends.c.folder import SIGNATURE_FILE, write_folder
from irc.backends.c.printer import Entry
from irc.backends.c.sources import Config, choose_isas
from irc.backends.c.state import StateTable
from irc.backends.c.syntax import RESERVED_WORDS
from irc.backends.program.names import Namer
from irc.backends.program.stages import finish
from irc.backends.program.state import lower_state
from irc.backends.program.views import Buffer, View
from irc.backends.runtime import Runtime
from irc.ir import Gap, Module, Node, Op, OptionError
from irc.transforms.pipeline import Step

# With these, NAME_create, a header NAME.h or a build target would be somebody else's.
_TAKEN_NAMES = (
    *("irc", "timer", "pthread", "thrd", "tss", "epoll", "memfd", "all", "clean", "test", "install", "help", "m"),
    *("math", "string", "time", "stdio", "stdlib", "stddef", "stdint", "stdbool", "features", "limits", "signal"),
)


def _check_name(backend: object, field: object, name: str | None) -> None:
    if name is not None and (not re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,63}", name) or name in _TAKEN_NAMES):
        raise OptionError(f"--symbol-prefix must be a C identifier that no standard library uses, got {name!r}")


@define_backend("c")
class CBackend(Backend):
    """A C library with a header, build files and the program `run`."""

    layout = "channels_last"
    runtime = Runtime("its C library", "irc.backends.c.session:ProgramSession", may_crash=False)
    int4 = "any"
    decompositions = legality.RULES
    keeps_state = True
    disposable = ("build", "run")

    symbol_prefix: str | None = option(
        None, "What the c target's symbols begin with. Default: the name of its folder.", "NAME", validator=_check_name
    )
    isa: Collection[str] = option(
        None, "Build only these of avx512, avx2, neon and generic.", "A,B", converter=choose_isas
    )
    precision: str = precision_option()
    embed_weights: bool = option(False, "Compile the c target's weights into the library.")

    def finishing(self) -> list[Step]:
        return [*legality.own_passes(self.level), *super().finishing()]

    def refusal(self, node: Node[Op]) -> str | None:
        return legality.refusal(node)

    def has_integer_form(self, node: Node[Op]) -> bool:
        return forms.has_integer_form(node)

    def gaps(self, module: Module) -> list[Gap]:
        reasons = {name: legality.type_refusal(value) for name, value in module.inputs.items()}
        return [*(Gap("input", name, reason) for name, reason in reasons.items() if reason), *super().gaps(module)]

    def written_ops(self) -> Collection[type[Op]]:
        return list(EMITTERS)

    def usage(self, out: Path, inputs: Sequence[str], outputs: Sequence[str]) -> str:
        folder = shlex.quote(os.path.join(".", out))
        files = "".join(f" input{index}.npy" for index in range(len(inputs)))
        return f"make -C {folder} && {folder}/run --out results{files}"

    def recognizes(self, path: Path) -> bool:
        return all(os.path.isfile(path / name) for name in (SIGNATURE_FILE, "src/graph.c"))

    def entry(self, module: Module) -> Entry:
        """The finished program of a legal module."""
        lowered = lower_state(module)
        module, p = lowered.module, CBuilder(reassociate=self.level == 2, in_bfloat16=self.precision == "bfloat16")
        program = finish(p.build(module.body.arguments, list(module.body), module.body.results))
        defaults: dict[Buffer, View] = {}
        for name, buffer in zip(module.input_names, program.inputs, strict=True):
            if name in module.defaults:
                array = np.asarray(module.defaults[name], buffer.dtype.numpy)
                defaults[buffer] = p.weights.add(buffer, name, buffer.dtype, array.shape, array)
        growths = [p.size(cache.growth) or 0 for cache in lowered.caches]
        state = StateTable(lowered, program, growths) if lowered.states else None
        return Entry(program, module.input_names, module.output_names, defaults, state)

    def write(self, module: Module, path: Path) -> None:
        stem = Namer().fresh(path.name.removesuffix("_c"), "model")
        prefix = self.symbol_prefix or (f"{stem}_net" if stem in (*_TAKEN_NAMES, *RESERVED_WORDS) else stem)
        write_folder(module, self.entry(module), path, Config(prefix, self.isa), self.embed_weights)
