from irc.testing import check_pass
from tests.support.passes import graph


def test_bias_and_activation():
    x = "%x: float32[n, m, 4]"
    check_pass(
        "legalize(only=dense)",
        graph(x, """%y = dense(%x, w'4, 2', w'2', activation="relu")"""),
        graph(x, "%a = matmul(%x, w'4, 2')  %b = add(%a, w'2')  %y = relu(%b)"),
    )


def test_vector_becomes_a_row():
    x = "%x: float32[4]"
    check_pass(
        "legalize(only=dense)",
        graph(x, "%y = dense(%x, w'4, 2')"),
        graph(x, "%a = unsqueeze(%x, axes=[0])  %b = matmul(%a, w'4, 2')  %y = squeeze(%b, axes=[0])"),
    )
