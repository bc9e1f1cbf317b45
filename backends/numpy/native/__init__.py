"""`--native`: a second set of kernels under the same schedule.

Before memory is planned, calls get their C twins (`twins`) and elementwise calls merge into generated loops
(`formulas`). After it, consecutive native calls become one (`chains`). `build` compiles the library.
"""
