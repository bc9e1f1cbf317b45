"""The calls of a program that are Python syntax or array methods rather than functions."""

from irc.backends.program.steps import KernelSpec

INDEX = KernelSpec("index", returns_views=True)
"""`x[index]`, where an item is an int, None for a new axis, or the start, stop and step of a slice."""
RESHAPE = KernelSpec("reshape", returns_views=True)
SQUEEZE = KernelSpec("squeeze", returns_views=True)
TRANSPOSE = KernelSpec("transpose", returns_views=True)
COPY = KernelSpec("copy")
ASSIGN = KernelSpec("assign", returns_views=True)
"""Binds all outputs to the inputs at once."""
NATIVE = KernelSpec("native")
"""Runs the program of the package's C library whose number is the first input."""
NATIVE_WITH_STATE = KernelSpec("native", writes_state=True)

ALL = (None, None, None)
"""The slice `:`."""
