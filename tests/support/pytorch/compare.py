"""Holds irc's results for an exported sample against eager PyTorch's."""

import io
import warnings

import numpy as np

from irc.formats.pytorch.archive import Archive
from irc.frontends.options import LoadOptions
from irc.frontends.pytorch.model import load_archive
from irc.ir import ops, verify
from irc.ir.errors import CompileWarning
from irc.runtime.interpreter import run

# Their values are whatever the memory held.
UNINITIALISED = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"}


def load_bytes(archive, **options):
    with warnings.catch_warnings(action="ignore", category=CompileWarning):
        module = load_archive(Archive(memoryview(archive), io.BytesIO(archive), "the sample"), LoadOptions(**options))
    verify(module)
    return module


def check_sample(name, archive, inputs, expected):
    """Raises `UnsupportedError` for a refusal. Of what is random or uninitialised, only the type is compared."""
    module = load_bytes(archive)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        results = list(run(module, dict(zip(module.input_names, inputs, strict=True))).values())
    is_arbitrary = name in UNINITIALISED or any(isinstance(node.op, ops.Random) for node in module.walk())
    assert len(results) >= len(expected)
    for result, wanted in zip(results, expected, strict=False):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.kind not in "fc" and not is_arbitrary:
            np.testing.assert_array_equal(result, wanted)
        elif not is_arbitrary:
            # Sums cancel, so the error that rounding leaves goes with the largest result.
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
            rtol = 2e-3 if wanted.dtype == np.float16 else 1e-4
            np.testing.assert_allclose(result, wanted, rtol=rtol, atol=rtol / 10 * min(scale, 100))
