"""One plain NumPy kernel per op, for the interpreter, constant folding and the steps that have no tuned kernel.

`@kernel(Op)` binds a kernel to its op. A kernel takes the operands by position and every attribute by keyword,
never writes to an operand, and may return a view of one. Sequences are lists. An optional `out` is a buffer of
the result's type that the kernel must fill and return; an elementwise kernel's `out` may be strided, or one of
its operands. A kernel that takes `out` and is given none returns a new array, never a view.

Generated packages copy the kernels that they call, less that decorator, with the top-level names that those use.
So kernels use only NumPy (1.26 or newer), the standard library and, by `from ... import`, each other, and each
top-level name is defined once across this package and `irc.runtime.numpy`.
"""

from irc.runtime.reference import (  # noqa: F401 (importing a module registers its kernels)
    activation,
    attention,
    cast,
    control,
    detection,
    elementwise,
    indexing,
    linear,
    matrix,
    normalization,
    quantization,
    recurrent,
    reduction,
    sampling,
    sequence,
    sets,
    shape,
    signal,
    spatial,
    ufuncs,
)
