"""Tests a pass in isolation: IR text in, IR text out.

    def test_double_negation():
        check_pass(
            "my-pass",
            before="graph(%x: float32[n]) { %a = neg(%x)  %y = neg(%a)  return %y }",
            after='graph(%x: float32[n]) { return %x as "y" }',
        )

Both checks verify the IR and the pass's declarations, and compare the signature and the computed values.
"""

from irc.testing.checks import check_pass, check_unchanged, run_pass
from irc.testing.values import assert_same_values, sample_inputs

__all__ = ["assert_same_values", "check_pass", "check_unchanged", "run_pass", "sample_inputs"]
