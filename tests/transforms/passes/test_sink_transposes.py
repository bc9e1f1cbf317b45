from irc.testing import check_pass, check_unchanged


def test_transpose_sinks_behind_activation_and_constant():
    check_pass(
        "sink-transposes",
        before="""graph(%x: float32[n, 3, 2]) {
          %t = transpose(%x, perm=[0, 2, 1])  %c = constant float32[2, 1] [1, 2]
          %a = prelu(%t, %c)  %y = relu(%a)  return %y }""",
        after="""graph(%x: float32[n, 3, 2]) {
          %c = constant float32[1, 1, 2] [1, 2]
          %a = prelu(%x, %c)  %r = relu(%a)  %y = transpose(%r, perm=[0, 2, 1])  return %y }""",
    )


def test_shared_transpose_stays():
    text = "graph(%x: float32[3, 2]) { %t = transpose(%x, perm=[1, 0])  %y = relu(%t)  return %y, %t }"
    check_unchanged("sink-transposes", text)


def test_variable_operand_keeps_it():
    text = "graph(%x: float32[3, 2], %z: float32[3]) { %t = transpose(%x, perm=[1, 0])  %y = add(%t, %z)  return %y }"
    check_unchanged("sink-transposes", text)
