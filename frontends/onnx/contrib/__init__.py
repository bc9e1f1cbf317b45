"""Lowerings of the `com.microsoft` ops that ONNX Runtime's optimiser and quantiser leave in models."""

from irc.frontends.onnx.contrib import blocks, decoder, fused, quantized, recurrent, transformer  # noqa: F401  (they fill the table)
from irc.frontends.onnx.contrib.nodes import lower_contrib, lower_stored_nodes
from irc.frontends.onnx.contrib.table import CONTRIB

__all__ = ["CONTRIB", "lower_contrib", "lower_stored_nodes"]
