"""The attributes that convolution and pooling share."""

from __future__ import annotations

from typing import Any

from irc.frontends.onnx.lowering import SourceNode
from irc.ir import checks, ops
from irc.ir.types import Shape


def window_attributes(node: SourceNode, sizes: Shape, window: Shape) -> dict[str, Any]:
    """The `layout`, `strides`, `dilations` and `pads` of an op that slides `window` over `sizes`."""
    count = len(sizes)
    strides, dilations = node.get("strides") or (1,) * count, node.get("dilations") or (1,) * count
    flat, mode = node.get("pads") or (0,) * 2 * count, node.get("auto_pad") or "NOTSET"
    fits = len(window) == len(strides) == len(dilations) == len(flat) / 2 == count > 0
    checks.require(fits, f"the window, strides, dilations and pads must each cover the input's {count} spatial axes")
    checks.require(min(strides) > 0, "strides must be positive")
    checks.require(mode in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), f"unknown auto_pad {mode!r}")
    pads: Any = tuple(zip(flat[:count], flat[count:], strict=True)) if mode == "NOTSET" else ((0, 0),) * count
    if mode.startswith("SAME"):
        rule: ops.SamePadding = "same_upper" if mode == "SAME_UPPER" else "same_lower"
        pads = ops.resolve_same_padding(rule, sizes, window, strides, dilations)
    return {"layout": "channels_first", "strides": strides, "dilations": dilations, "pads": pads}
