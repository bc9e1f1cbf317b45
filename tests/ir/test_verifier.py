import pytest

from irc.ir import DType, Node, TensorType, VerificationError, ops, parse, verify

TEXT = """graph(%x: float32[2], %c: bool[]) {
  %a = neg(%x) from "first"
  %b = if(%c) { %inner = exp(%a) yield %inner } { yield %x }
  %y = add(%a, %b) from "last"
  return %y
}"""


def use_before_definition(module, first, branch, last):
    last.move_before(first)


def escape_from_a_region(module, first, branch, last):
    last.set_operand(1, branch.regions[0].results[0])


def wrong_type(module, first, branch, last):
    last.result.type = TensorType(DType.FLOAT32, [3])


def wrong_operand_count(module, first, branch, last):
    last.set_operands([first.result])


def wrong_attribute(module, first, branch, last):
    first.op = ops.Softmax(1)


def edit_behind_the_use_list(module, first, branch, last):
    last.operands[0] = branch.result


def node_never_inserted(module, first, branch, last):
    Node(ops.Neg(), [last.result], [last.result.type])


def duplicate_output_names(module, first, branch, last):
    module.add_output("y", first.result)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (use_before_definition, "add from 'last': operand 0 .* must be defined earlier"),
        (escape_from_a_region, "add from 'last': operand 1 .* in this region or one around it"),
        (wrong_type, r"add from 'last': result 0 is declared float32\[3\], but the op gives float32\[2\]"),
        (wrong_operand_count, "add from 'last': takes 2 operands, not 1"),
        (wrong_attribute, "softmax from 'first': axes must be distinct and from 0 to 0"),
        (edit_behind_the_use_list, "add from 'last': operand 0 lacks this use"),
        (node_never_inserted, "use-list holds neg"),
        (duplicate_output_names, "output names must be distinct"),
    ],
)
def test_the_message_names_the_op_and_the_rule(damage, message):
    module = parse(TEXT)
    damage(module, *module.body)
    with pytest.raises(VerificationError, match=message):
        verify(module)
