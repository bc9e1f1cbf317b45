"""Lowers the part of a net that the outputs need."""

from __future__ import annotations

import functools
import math
import warnings
from pathlib import Path

import attrs
import numpy as np

from irc.formats.caffe import read_prototxt
from irc.frontends.caffe import layers  # noqa: F401  (fills LOWERINGS)
from irc.frontends.caffe.files import Weights, locate
from irc.frontends.caffe.lowering import LOWERINGS, Layer
from irc.frontends.caffe.net import Blob, Net, Step
from irc.frontends.caffe.sources import constant_fill, declared_shape, transformation
from irc.frontends.lowering import Unsupported, accepts, lowering_node
from irc.frontends.options import LoadOptions, ShapeSpec, declare_input, reserve_size_names
from irc.ir import DType, Error, Gap, ModelError, Module, OptionError, UnsupportedError, Value, dims
from irc.ir.checks import require
from irc.ir.errors import CompileWarning
from irc.ir.types import MAX_RANK
from irc.runtime.folding import FoldingBuilder

MAX_ELEMENTS = 2**31 - 1
"""Caffe's own limit on a blob."""


def load(path: Path, options: LoadOptions) -> Module:
    """Import the net that a prototxt describes. `path` may also be the caffemodel beside it."""
    prototxt, caffemodel = locate(path, options.weights)
    message, unknown = read_prototxt(prototxt)
    if not message.layer:
        raise ModelError(f"{prototxt} describes no layers")
    net = Net(message, unknown)
    options.check_names(net.last)
    module = _Importer(net, Weights(prototxt, caffemodel, [step.spec for step in net.steps]), options).run()
    for name in options.input_shapes:
        if not (net.first[name].is_fed or name in module.input_names or name in options.freeze):
            raise OptionError(f"--input-shape: {name!r} is no input; to cut the net there, name it in --inputs")
    for blob in map(net.as_input, module.input_names):
        if blob.is_fed and blob.index == 0 and (steps := transformation(blob.writer.spec)):
            notice = f"input {blob.name!r} is the blob after its data layer's transform, so before you feed an image,"
            warnings.warn(f"{notice} {steps}", CompileWarning, stacklevel=1)
    module.source_node_count = len(message.layer)
    return module


class _Importer:
    def __init__(self, net: Net, weights: Weights, options: LoadOptions) -> None:
        self.net, self.weights, self.options = net, weights, options
        self.b = FoldingBuilder(Module())
        self.values: dict[Blob, Value] = {}
        self.refusals: dict[Step, str] = {}
        self.untaken: dict[Step, dict[str, list[str]]] = {}

    def run(self) -> Module:
        net, options = self.net, self.options
        given = dict.fromkeys(net.as_input(name) for name in (*(options.inputs or ()), *options.freeze))
        outputs = [net.last[name] for name in options.outputs] if options.outputs else net.results()
        if not outputs:
            raise ModelError("the net computes nothing in its TEST phase; name the blobs you want with --outputs")
        steps, fed = net.needed(outputs, given)
        try:
            self.declare_inputs(list(given), fed)
            for step in steps:
                self.lower(step)
        except Error:
            # A missing layer or an unknown field is the likelier cause, and has to be dealt with anyway.
            self.report_gaps(steps)
            raise
        self.report_gaps(steps)
        for blob in outputs:
            self.b.module.add_output(blob.name, self.values[blob])
        self.b.module.body.erase_dead_nodes()
        return self.b.module

    def declare_inputs(self, given: list[Blob], fed: list[Blob]) -> None:
        reserve_size_names(self.b.module, self.options.input_shapes.values())
        # Beside a real input, DummyData supplies constants. Without one it stands in for the input.
        has_input = bool(given) or any(blob.writer.spec.type != "DummyData" for blob in fed)
        for blob in (*given, *fed):
            fill = constant_fill(blob.writer.spec, blob.index) if has_input and blob not in given else None
            if fill is None and self.options.inputs is not None and blob not in given:
                raise OptionError(f"--inputs: the outputs also depend on {blob.name!r}; add it, or cut after it")
            shape = self.shape_of(blob)
            if fill is not None and shape is not None and all(isinstance(size, int) for size in shape):
                self.values[blob] = self.b.const(np.broadcast_to(np.float32(fill), np.array(shape, np.int64)))
            else:
                self.values[blob] = declare_input(self.b, self.options, blob.name, DType.FLOAT32, shape)

    def shape_of(self, blob: Blob) -> ShapeSpec | None:
        shape = self.options.input_shapes.get(blob.name)
        if shape is None:
            shape = declared_shape(blob.writer.spec, blob.index) if blob.is_fed else self.computed_shape(blob)
        if shape is None and blob.name not in self.options.freeze:
            raise OptionError(
                f"the prototxt does not tell the shape of {blob.name!r}; give it as batch, channels, height and "
                f"width, as in --input-shape {blob.name}=1,3,224,224"
            )
        sizes = [size for size in shape or () if isinstance(size, int)]
        if len(shape or ()) > MAX_RANK or math.prod(sizes) > MAX_ELEMENTS:
            raise ModelError(f"input {blob.name!r} exceeds Caffe's limits of {MAX_RANK} axes and 2**31 - 1 elements")
        return shape

    def computed_shape(self, blob: Blob) -> ShapeSpec | None:
        """The shape that a blob has in the uncut net, if that much of the net can be imported."""
        upstream = attrs.evolve(self.options, inputs=None, outputs=[blob.name], freeze={})
        try:
            (value,) = _Importer(self.net, self.weights, upstream).run().body.results
        except Error:
            return None
        return [size if isinstance(size, int) else dims.symbol_name(size) for size in value.shape]

    def lower(self, step: Step) -> None:
        spec = step.spec
        if spec.type not in LOWERINGS or not all(blob in self.values for blob in step.bottoms):
            return
        self.untaken[step] = dict(step.unknown)
        layer = Layer(spec, self.untaken[step], functools.partial(self.weights.of, spec))
        try:
            with lowering_node(self.b, spec.type, spec.name):
                tops = self.apply(layer, [self.values[blob] for blob in step.bottoms])
        except Unsupported as refusal:
            self.refusals[step] = str(refusal)
            return
        for blob, value in zip(step.tops, tops, strict=True):
            value.name = value.name or blob.name
            self.values.setdefault(blob, value)

    def apply(self, layer: Layer, bottoms: list[Value]) -> list[Value]:
        lowering = LOWERINGS[layer.spec.type]
        require(accepts(lowering, 2 + len(bottoms)), f"cannot take {len(bottoms)} bottoms")
        result = lowering(self.b, layer, *bottoms)
        tops = [result] if isinstance(result, Value) else list(result)
        require(len(tops) == len(layer.spec.top), f"gives {len(tops)} tops, not {len(layer.spec.top)}")
        for top in tops:
            count = math.prod(size for size in top.shape if isinstance(size, int))
            require(count > 0, f"its input is too small, and leaves a top of {top.type}")
            require(count <= MAX_ELEMENTS, f"a top of {top.type} exceeds Caffe's limit of 2**31 - 1 elements")
        return tops

    def report_gaps(self, steps: list[Step]) -> None:
        gaps = []
        for step in steps:
            spec = step.spec
            if spec.type not in LOWERINGS:
                gaps.append(Gap(spec.type, spec.name, "it only serves training" if step.is_sink else ""))
                continue
            fields = self.untaken.get(step, step.unknown)
            gaps += [Gap(spec.type, spec.name, f"the unknown field {path} may change its result") for path in fields]
            if step in self.refusals:
                gaps.append(Gap(spec.type, spec.name, self.refusals[step]))
        if gaps:
            remedy = "Cut these layers off with --inputs or --outputs, or lower them in a --plugin."
            raise UnsupportedError("the Caffe frontend", gaps, remedy) from None
