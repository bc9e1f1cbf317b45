"""NumPy kernels, shared by constant folding, the interpreter and generated packages.

A kernel is a function named after its op, with a trailing underscore where Python owns the name. It takes the
operands by position and every attribute by keyword, never writes to an operand, and may return a view of one.
Sequences are lists. An optional `out` is a buffer of the result's type that the kernel must fill and return;
an elementwise kernel's `out` may be strided, or one of its operands. A kernel that takes `out` and is given
none returns a new array, never a view. `order.py` has the one exception to filling `out` as it is.

Generated packages copy the kernels that they call, with the top-level names that those use. So these modules
import only NumPy (1.26 or newer), the standard library and, by `from ... import`, each other, and each
top-level name is defined once across them all.
"""
