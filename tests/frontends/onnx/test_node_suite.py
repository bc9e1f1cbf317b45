from tests.frontends.onnx.node_suite import REFUSED, faults


def test_every_case_passes_or_is_listed():
    assert faults("numpy", REFUSED) == {}
