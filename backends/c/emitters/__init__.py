"""Chooses the C kernels. An op that none of these takes becomes maps."""

from irc.backends.c.emitters import (  # noqa: F401
    attention,
    blocks,
    convolution,
    integer,
    lookups,
    pooling,
    products,
    rows,
    selection,
    state,
)
