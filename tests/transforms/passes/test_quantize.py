import numpy as np

import irc
from irc import runtime
from irc.ir import ops, parse, read
from irc.transforms.quantized import match_group


def test_a_layer_gets_the_canonical_form(tmp_path):
    module = parse("graph(%x: float32[n,2]) { %w = constant float32[2,2] [1, 2, -3, 4] %y = dense(%x, %w) return %y }")
    samples = np.random.default_rng(0).standard_normal((64, 2), np.float32)
    report = irc.compile(module, "ir", tmp_path / "model.ir", quantize="int8", calibrate=samples)
    result = read(report.out)
    assert [bool(match_group(node)) for node in result.walk() if isinstance(node.op, ops.Dense)] == [True]
    np.testing.assert_allclose(runtime.run(result, {"x": samples})["y"], samples @ [[1, 2], [-3, 4]], atol=0.3)
