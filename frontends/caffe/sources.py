"""The layers that feed a net, and what they tell of their blobs."""

from __future__ import annotations

from typing import Any

import numpy as np

from irc.formats.caffe import LayerParameter
from irc.frontends.caffe.lowering import LOWERINGS
from irc.frontends.options import ShapeSpec
from irc.ir import ModelError


def is_source(spec: Any) -> bool:
    """Forks and Python modules add data layers of their own, but none has a bottom."""
    return not spec.bottom and spec.type not in LOWERINGS


def input_layer(net: Any) -> Any:
    """The Input layer that stands for a net's `input`, with `input_shape` or `input_dim`."""
    layer = LayerParameter(name="input", type="Input", top=net.input)
    if net.input_dim and (net.input_shape or len(net.input_dim) != 4 * len(net.input)):
        raise ModelError("each `input` needs either four `input_dim` or one `input_shape`")
    layer.input_param.shape.extend(net.input_shape)
    for start in range(0, len(net.input_dim), 4):
        layer.input_param.shape.add(dim=net.input_dim[start : start + 4])
    return layer


def declared_shape(spec: Any, top: int) -> ShapeSpec | None:
    """The shape of a source's top, if the prototxt tells it. A data layer's batch is dynamic."""
    if spec.type == "Input":
        shape = _for_top(spec, spec.input_param.shape, top)
        return None if shape is None else _sizes(shape.dim)
    if spec.type == "DummyData":
        p = spec.dummy_data_param
        if p.shape:
            return _sizes(_for_top(spec, p.shape, top).dim)
        sizes = [_for_top(spec, values, top) for values in (p.num, p.channels, p.height, p.width)]
        return None if None in sizes else _sizes(sizes)
    image = _image_shape(spec)
    return ("batch", *image) if top == 0 and all(image) else None


def constant_fill(spec: Any, top: int) -> float | None:
    """The one value in this top of a DummyData layer, unless it is random."""
    if spec.type != "DummyData":
        return None
    filler = _for_top(spec, spec.dummy_data_param.data_filler, top)
    if filler is None:
        return 0.0
    return filler.value if filler.type == "constant" else None


def transformation(spec: Any) -> str:
    """What a data layer does to each image before its first top holds it, as steps for a person to follow."""
    if spec.type in ("Input", "DummyData", "HDF5Data"):  # these ignore a `transform_param`
        return ""
    size, mean_file, scale = (_transform_field(spec, name) for name in ("crop_size", "mean_file", "scale"))
    means = ", ".join(str(np.float32(mean)) for mean in spec.transform_param.mean_value)
    steps = [
        mean_file and f"subtract the mean image in {mean_file!r}",
        means and f"subtract the mean [{means}]",
        size and f"crop the central {size}x{size}",
        scale not in (None, 1) and f"multiply by the scale {np.float32(scale)!s}",
    ]
    return ", then ".join(step for step in steps if step)


def _transform_field(spec: Any, name: str) -> Any:
    """A field of `transform_param`, which old nets keep among the data layer's own parameters."""
    places = spec.transform_param, spec.data_param, spec.image_data_param, spec.window_data_param
    return next((getattr(place, name) for place in places if place.HasField(name)), None)


def _for_top(spec: Any, values: Any, top: int) -> Any:
    if len(values) not in (0, 1, len(spec.top)):
        raise ModelError(f"layer {spec.name!r} has {len(spec.top)} tops, but describes {len(values)}")
    return values[top % len(values)] if values else None


def _sizes(sizes: Any) -> ShapeSpec:
    """Converters write 0 or -1 for a size that the caller sets."""
    return [size if size > 0 else None if axis else "batch" for axis, size in enumerate(sizes)]


def _image_shape(spec: Any) -> tuple[int, int, int]:
    """Channels, height and width, each 0 where only the data set knows it."""
    transform, images, memory = spec.transform_param, spec.image_data_param, spec.memory_data_param
    if spec.type == "MemoryData":
        channels, height, width = memory.channels, memory.height, memory.width
    elif spec.type == "ImageData":
        channels, height, width = 3 if images.is_color else 1, images.new_height, images.new_width
    else:
        means = len(transform.mean_value)  # a lone mean serves any number of channels
        channels, height, width = means if means > 1 else 0, 0, 0
        if transform.force_color or transform.force_gray:
            channels = 3 if transform.force_color else 1
    crop = _transform_field(spec, "crop_size")
    return channels, crop or height, crop or width
