"""Caffe as a frontend."""

from __future__ import annotations

from pathlib import Path

from irc.frontends.base import Frontend, define_frontend
from irc.frontends.caffe.importer import load
from irc.frontends.caffe.lowering import LOWERINGS
from irc.frontends.caffe.outline import outline
from irc.frontends.candidate import Candidate
from irc.frontends.options import LoadOptions
from irc.frontends.oracle import Oracle
from irc.frontends.outline import Outline
from irc.ir import Module


@define_frontend("caffe")
class Caffe(Frontend):
    oracle = Oracle("OpenCV", "irc.frontends.caffe.oracle:run", extra="verify", keeps_unit_axes=False)
    sample_shape = (1, 3, 224, 224)

    def sniff(self, candidate: Candidate) -> bool:
        if candidate.opens_with(r"(name|input|input_dim|force_backward)\s*:|(layers?|input_shape|state)\s*:?\s*[{<]"):
            return True
        # Layers are field 100, and those of the first version field 2, with a name and a type in 4 and 5.
        old_layer = candidate.fields_in(candidate.fields.get(2))
        has_layers = 100 in candidate.fields or (old_layer.keys() >= {4, 5} and 1 not in old_layer)
        return has_layers and not isinstance(candidate.fields.get(1), int)

    def load(self, path: Path, options: LoadOptions) -> Module:
        return load(path, options)

    def outline(self, path: Path, options: LoadOptions) -> Outline:
        return outline(path, options)

    def supported_ops(self) -> set[str]:
        return set(LOWERINGS)
