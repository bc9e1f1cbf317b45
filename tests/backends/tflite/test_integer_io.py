"""What the compiler says of ops that stay in float, and `--integer-io` for a source that is quantised already."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import irc
from irc import ir
from irc.cli.compile import summary
from irc.ir import OptionError, UnsupportedError
from tests.support.passes import graph
from tests.support.runtimes.tflite import RUNTIMES, float_tensors


def between_conversions(call, result="f'0.00390625', s'-128'"):
    body = f"""%a = quantize(%x, f'0.5', s'3', dtype=int8)  %b = dequantize(%a, f'0.5', s'3')
        %middle = {call}  %c = quantize(%middle, {result}, dtype=int8)  %y = dequantize(%c, {result})"""
    return ir.parse(graph("%x: float32[2, 4]", body))


SOFTMAX = "softmax(%b, axis=1)"
FLOAT_OPS = {
    "no-kernel": (between_conversions("cumsum(%b, axis=1)"), "cumsum", "no integer form"),
    "other-scale": (between_conversions(SOFTMAX, "f'0.0001', s'-128'"), "softmax", "cannot take its scales"),
    "float-operand": (between_conversions("add(%b, w'4')"), "add", "not all quantised"),
}


@pytest.mark.parametrize(("module", "op", "reason"), FLOAT_OPS.values(), ids=FLOAT_OPS)
def test_float_op_is_named_and_integer_io_refuses_it(module, op, reason, tmp_path):
    report = irc.compile(module, "tflite", tmp_path / "m.tflite")
    assert [(found.source, found.op) for found in report.float_ops] == [("middle", op)]
    assert dict(summary(report))["float"].startswith(f"{op} (middle): ")
    assert reason in report.float_ops[0].reason
    with pytest.raises(UnsupportedError, match=f"{op}.*middle"):
        irc.compile(module, "tflite", tmp_path / "n.tflite", integer_io=True)
    assert not (tmp_path / "n.tflite").exists()


def test_compressed_weights_make_no_quantised_model(tmp_path):
    body = "%w = dequantize(s'[[1, 2], [3, 4]]', f'0.5')  %a = gather(%w, %i)  %y = cumsum(%a, axis=1)"
    assert irc.compile(ir.parse(graph("%i: int32[3]", body)), "tflite", tmp_path / "m.tflite").float_ops == ()


def test_integer_io_takes_the_sources_own_values(tmp_path):
    report = irc.compile(between_conversions(SOFTMAX), "tflite", tmp_path / "m.tflite", integer_io=True)
    grids = [(0.5, 3), (1 / 256, -128)]
    assert [(port.scale, port.zero_point) for port in (*report.inputs, *report.outputs)] == grids
    interpreter = Interpreter(str(report.out))
    assert [x["quantization"] for x in interpreter.get_input_details() + interpreter.get_output_details()] == grids
    assert (float_tensors(report.out), report.float_ops) == (0, ())
    np.testing.assert_array_equal(RUNTIMES["micro"](report.out, {"x": np.ones((2, 4), np.int8)})["y"], -64)


def test_integer_io_needs_a_quantised_model(tmp_path):
    with pytest.raises(OptionError, match="not quantised"):
        irc.compile(ir.parse(graph("%x: float32[2]", "%y = relu(%x)")), "tflite", tmp_path / "m", integer_io=True)


@pytest.mark.parametrize("target", ["onnx", "mnn"])
def test_other_targets_name_their_float_ops_too(target, tmp_path):
    body = """%a = dequantize(%x, f'0.5', s'3')  %w = dequantize(s'[[1, 2], [3, 4]]', f'0.5')  %layer = dense(%a, %w)
        %b = quantize(%layer, f'2', s'0', dtype=int8)  %c = dequantize(%b, f'2', s'0')  %y = sin(%c)"""
    report = irc.compile(ir.parse(graph("%x: int8[3, 2]", body)), target, tmp_path / "model")
    assert {"sin", "dense", "conv"} & {found.op for found in report.float_ops} == {"sin"}
