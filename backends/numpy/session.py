"""Runs a generated package."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from irc.backends.numpy.profiling import profile
from irc.backends.packages import load_package
from irc.backends.runtime import Session, Timed
from irc.ir import DType, ExecutionError, Module, SequenceType, TensorType, dims


class PackageSession(Session):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.package = load_package(path)

    def run(self, feeds: Mapping[str, Any], outputs: Sequence[str]) -> Mapping[str, Any]:
        try:
            states = getattr(self.package.Model, "_next", {})
            if not states.keys() & feeds.keys():
                return dict(self.package.run(feeds))
            model = self.package.Model()
            model.load_state({name: feeds[name] for name in states})
            results = model.run({name: data for name, data in feeds.items() if name not in states})
            return dict(results) | {states[name]: array for name, array in model.save_state().items()}
        except (ArithmeticError, IndexError, TypeError, ValueError) as error:
            raise ExecutionError(str(error)) from error

    def signature(self) -> Module:
        model = self.package.Model
        module = Module(defaults=dict(model._defaults))
        for name, (dtype, shape) in model.inputs.items():
            kind = SequenceType if name in model._sequences else TensorType
            sizes = shape and [dims.symbol(size) if isinstance(size, str) else size for size in shape]
            module.add_input(name, kind(DType(dtype), sizes))
        return module

    def profile(self, feeds: Mapping[str, Any]) -> dict[Timed, float]:
        return profile(self.package, feeds)
