"""TFLite as a frontend."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from irc.formats import tflite
from irc.frontends.base import Frontend, define_frontend
from irc.frontends.candidate import Candidate
from irc.frontends.options import LoadOptions
from irc.frontends.oracle import Oracle
from irc.frontends.outline import Outline
from irc.frontends.tflite import importer
from irc.frontends.tflite.outline import outline
from irc.ir import Module


@define_frontend("tflite")
class TfLite(Frontend):
    oracle = Oracle("LiteRT", "irc.frontends.tflite.oracle:run", extra="verify", has_integer_kernels=True)

    def sniff(self, candidate: Candidate) -> bool:
        return tflite.sniff(candidate.head)

    def load(self, path: Path, options: LoadOptions) -> Module:
        return importer.load(path, options)

    def outline(self, path: Path, options: LoadOptions) -> Outline:
        return outline(path, options)

    def supported_ops(self) -> Collection[str]:
        return importer.supported_ops()
