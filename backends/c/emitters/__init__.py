"""Chooses the C kernels. An op that none of these takes becomes maps."""

from irc.backends.c.emitters import attention, convolution, pooling, products, quantization, rows, selection  # noqa: F401
