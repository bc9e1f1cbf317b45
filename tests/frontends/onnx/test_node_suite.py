from tests.support.onnx.node_suite import REFUSED, check_case, each_case


@each_case
def test_passes_or_is_listed(name):
    check_case(name, "numpy", REFUSED)
