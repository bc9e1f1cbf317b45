import numpy as np
import pytest

import irc
from irc import runtime
from irc.ir import DType, OptionError, UnsupportedError, ops
from irc.transforms.quantized import dequantized, match_group, quantized
from tests.support.calibration.models import Net, feeds, fidelity, nodes, quantised


def classifier():
    net = Net(None, 6, 6, 3)
    x = net.emit(ops.Relu(), net.conv(net.x, 8))
    x = net.emit(ops.Relu(), net.add(x, net.conv(net.conv(x, 8, groups=8, activation="relu6"), 8)))
    x = net.emit(ops.MaxPool(strides=(2, 2), window=(2, 2)), net.concat([x, net.conv(x, 4)], 3))
    return net.giving(net.emit(ops.Softmax(axis=1), net.dense(net.reshape(x, [-1, 108]), 5)))


def reasons(outcome):
    return {op.op: op.reason for op in outcome.float_ops}


def test_every_op_gets_the_canonical_form():
    module = classifier()
    result, outcome = quantised(module)
    groups = [
        match_group(node)
        for node in result.walk()
        if not isinstance(node.op, ops.Constant | ops.Quantization | ops.Relu)
    ]
    assert len(groups) == 10 and all(groups)
    assert len(nodes(result, ops.Quantize)) == 11
    for group in groups:
        if isinstance(group.node.op, ops.Conv | ops.Dense):
            weights, (qvalues, scale) = group.inputs[1], group.node.operands[2].node.operands
            assert (
                np.abs(np.moveaxis(weights.const, weights.axis, 0)).reshape(len(weights.scale), -1).max(1) > 120
            ).all()
            assert weights.const.min() >= -127 and not weights.zero_point.any() and qvalues.dtype == DType.INT32
            np.testing.assert_allclose(scale.const, group.sum_scale, rtol=1e-7)
        elif isinstance(group.node.op, ops.Concat | ops.MaxPool | ops.Reshape):
            assert all(x.has_parameters_of(group.result) for x in group.inputs)
    assert (groups[-1].result.scale, groups[-1].result.zero_point) == (1 / 256, -128)
    assert outcome.float_ops == ()
    assert fidelity(result, module) > 30


@pytest.mark.filterwarnings("ignore:int8 leaves a fidelity of only")
def test_the_fidelity_is_that_of_the_result_on_samples_held_aside():
    module = classifier()
    samples = feeds(module, 16)
    result, outcome = quantised(module, samples)
    assert (outcome.summary.calibration_samples, outcome.summary.held_out_samples) == (14, 2)
    assert outcome.summary.fidelity_db == pytest.approx(fidelity(result, module, samples[4::8]), abs=0.01)
    samples[4] = {"x": 100 * samples[4]["x"]}
    assert str(quantised(module, samples)[0]) == str(result)


def test_fixed_scales_are_converted_where_they_meet_others():
    net = Net(1, 8)
    parts = [net.emit(op, net.dense(net.x, 4)) for op in (ops.Sigmoid(), ops.Tanh(), ops.Neg())]
    module = net.giving(net.concat(parts, 1))
    result, _ = quantised(module)
    sigmoid, tanh, concat = map(match_group, nodes(result, ops.Sigmoid, ops.Tanh, ops.Concat))
    assert [(group.result.scale, group.result.zero_point) for group in (sigmoid, tanh)] == [
        (1 / 256, -128),
        (1 / 128, 0),
    ]
    assert all(x.has_parameters_of(concat.result) for x in concat.inputs)
    assert fidelity(result, module) > 30


@pytest.mark.parametrize("input_size", [1, 1e-6, 0])
@pytest.mark.parametrize("weight_sizes", [[1, 0, 1e-12, 1], [0, 0, 0, 0]])
@pytest.mark.filterwarnings("ignore:input 'x' is 0 throughout")
def test_dead_channels_and_constant_tensors(input_size, weight_sizes):
    net = Net(1, 8)
    live = net.layer(ops.Dense(), net.x, net.normal(8, 4) * weight_sizes, [0, 0, 5, -1])
    dead = net.layer(ops.Dense("relu"), net.x, net.normal(8, 4), [-100] * 4)
    module = net.giving(net.add(live, net.dense(dead, 4)))
    samples = [{"x": each["x"] * np.float32(input_size)} for each in feeds(module, 32)]
    result, _ = quantised(module, samples)
    assert all((node.operands[1].const >= np.finfo(np.float32).tiny).all() for node in nodes(result, ops.Quantization))
    assert all(map(match_group, nodes(result, ops.Dense)))
    assert fidelity(result, module, samples) > 30


def test_an_input_that_never_varies_gets_a_warning():
    net = Net(1, 8)
    with pytest.warns(irc.CompileWarning, match="'x' is 0 throughout"):
        quantised(net.giving(net.dense(net.x, 4)), np.zeros((4, 8), np.float32))


def test_outputs_that_show_nothing_get_a_warning():
    net = Net(1, 8)
    with pytest.warns(irc.CompileWarning, match="no error at all"):
        quantised(net.giving(net.layer(ops.Dense("relu"), net.x, net.normal(8, 4), [-100] * 4)))


def test_shared_weights_are_stored_once():
    net = Net(1, 16)
    weights = net.const(net.normal(16, 16) / 4)
    module = net.giving(net.emit(ops.Dense(), net.emit(ops.Tanh(), net.emit(ops.Dense(), net.x, weights)), weights))
    result, _ = quantised(module)
    assert [node.result.dtype for node in nodes(result, ops.Constant) if node.result.rank == 2] == [DType.INT8]
    assert fidelity(result, module) > 30


def test_a_table_keeps_rows_that_no_sample_reads():
    net = Net(1, 4)
    table = net.normal(10, 4) * np.float32([[1]] * 9 + [[5]])
    module = net.giving(net.emit(ops.Gather(), table, net.input("ids", None, dtype=DType.INT64)))
    samples = [{"x": table[:1], "ids": np.arange(count)} for count in (2, 5, 9)]
    assert fidelity(quantised(module, samples)[0], module, [{"x": table[:1], "ids": np.array([9])}]) > 40
    assert quantised(module, samples, min_fidelity=90)[1].summary.kept_float == ("gather",)


@pytest.mark.parametrize("huge", [-1e4, np.finfo(np.float32).min])
def test_a_mask_works_although_no_sample_has_padding(huge):
    net = Net(1, 8)
    mask = net.mul(net.sub(1.0, net.input("mask", 1, 4)), np.float32(huge))
    module = net.giving(net.dense(net.emit(ops.Softmax(axis=1), net.add(net.dense(net.x, 4), mask)), 4))
    samples = [each | {"mask": np.ones((1, 4), np.float32)} for each in feeds(module, 64)]
    result, outcome = quantised(module, samples)
    assert all("mask" in reasons(outcome)[op] for op in ("mul", "add", "softmax"))
    assert fidelity(result, module, [each | {"mask": np.float32([[1, 1, 1, 0]])} for each in samples]) > 25


def test_a_mask_that_is_fed_stays_in_float():
    net = Net(1, 8)
    module = net.giving(net.emit(ops.Softmax(axis=1), net.add(net.dense(net.x, 4), net.input("mask", 1, 4))))
    samples = [each | {"mask": np.float32([[0, 0, 0, -1e9]])} for each in feeds(module, 32)]
    result, outcome = quantised(module, samples)
    assert "mask" in reasons(outcome)["add"]
    assert fidelity(result, module, samples) > 35


def test_positions_stay_in_float():
    net = Net(1, 8)
    module = net.giving(net.dense(net.x, 4), net.emit(ops.Floor(), net.add(net.mul(net.x, 500.0), 0.5)))
    _, outcome = quantised(module)
    assert outcome.summary.output_fidelity_db["z"] == 150


def test_a_decomposed_op_that_needs_floats_keeps_all_its_arithmetic_in_them():
    net = Net(1, 8)
    x = net.dense(net.x, 8)
    with net.from_source("wave"):
        y = net.emit(ops.Sin(), net.mul(x, x))
    _, outcome = quantised(net.giving(y))
    assert [(op.source, op.op) for op in outcome.float_ops] == [("wave", "mul"), ("wave", "sin")]


def test_layers_in_a_loop_and_in_the_branch_that_is_taken():
    net = Net(1, 8)
    first = net.dense(net.x, 8)
    never = net.emit(ops.Less(), net.input("steps", dtype=DType.INT64), 0)
    (chosen,) = net.if_(never, lambda: [net.dense(first, 8)], lambda: [net.dense(first, 8)])
    _, y = net.while_(
        [net.module.inputs["steps"], chosen],
        lambda left, _: net.emit(ops.Greater(), left, 0),
        lambda left, x: [net.sub(left, 1), net.dense(x, 8)],
    )
    module = net.giving(y)
    samples = [each | {"steps": np.int64(index % 3)} for index, each in enumerate(feeds(module, 64))]
    result, outcome = quantised(module, samples)
    assert [bool(match_group(node)) for node in nodes(result, ops.Dense)] == [True, False, True, True]
    assert reasons(outcome)["dense"] == "no sample reaches it"
    assert fidelity(result, module, samples) == pytest.approx(outcome.summary.fidelity_db, abs=6)
    assert outcome.summary.fidelity_db > 25


def fragile():
    """The third layer adds a large number to all of its outputs, which the norm takes off again."""
    net = Net(4, 16)
    x = net.dense(net.dense(net.x, 16, activation="relu"), 16)
    x = net.layer(ops.Dense(), net.emit(ops.Sin(), x), net.normal(16, 16) / 4, np.full(16, 50))
    x = net.emit(ops.LayerNorm(axes=(1,), epsilon=1e-5), x)
    return net.giving(net.dense(x, 16))


def test_the_worst_layer_is_named_and_alone_kept_for_a_fidelity():
    module = fragile()
    plain = quantised(module)[1].summary
    assert plain.worst_layers[0].source == "layer2" and plain.fidelity_db < 25
    result, outcome = quantised(module, min_fidelity=28)
    assert outcome.summary.kept_float == ("layer2",) and outcome.summary.fidelity_db >= 28
    assert str(result) == str(quantised(module, keep_float=("*r2",))[0])
    assert quantised(module, min_fidelity=plain.fidelity_db)[1].summary == plain


def test_all_layers_are_kept_for_a_fidelity_that_needs_them():
    result, outcome = quantised(fragile(), min_fidelity=90)
    assert len(outcome.summary.kept_float) == 4 and not nodes(result, ops.Quantize)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"keep_float": ("layer9",)}, OptionError, "did you mean 'layer"),
        ({"min_fidelity": 151}, OptionError, "out of reach"),
        ({"min_fidelity": np.nan}, OptionError, "must be a number"),
        ({"integer_io": True}, UnsupportedError, r"--integer-io does not support:\n  layer_norm .*\n  sin "),
        ({"integer_io": True, "keep_float": ("layer0",)}, OptionError, "excludes --keep-float"),
        ({"has_integer_form": lambda _: False}, UnsupportedError, "No op of the model would run on integers"),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        quantised(fragile(), **options)


def test_a_quantised_model_is_refused_and_compressed_weights_are_not():
    module = classifier()
    with pytest.raises(OptionError, match="quantised already"):
        quantised(quantised(module)[0])
    result, outcome = quantised(irc.optimize(module, passes="compress(to=int8, min_elements=1)"))
    assert outcome.float_ops == () and fidelity(result, module) > 28


def test_integer_ports_hold_the_values_of_the_float_ones():
    module = classifier()
    (plain, _), (result, outcome) = quantised(module), quantised(module, integer_io=True)
    assert [x.dtype for x in (*result.inputs.values(), *result.outputs.values())] == [DType.INT8] * 2
    first, last = quantized(nodes(plain, ops.Quantize)[0].result), dequantized(plain.outputs["y"])
    x, y, (sample,) = outcome.input_grids["x"], outcome.output_grids["y"], feeds(module, 1, seed=3)
    assert [(x.scale, x.zero_point), (y.scale, y.zero_point)] == [(t.scale, t.zero_point) for t in (first, last)]
    qvalues = runtime.run(result, {"x": x.qvalues(sample["x"])})["y"]
    np.testing.assert_array_equal(y.numbers(qvalues), runtime.run(plain, sample)["y"])


@pytest.mark.parametrize("last", [ops.Tanh(), ops.Neg()])
def test_an_integer_state_leaves_on_the_grid_on_which_it_enters(last):
    net = Net(1, 8)
    state = net.input("state", 1, 8)
    module = net.giving(net.emit(last, net.add(net.dense(net.x, 8), net.dense(state, 8, 0.3))))
    module.state = {"state": "y"}
    _, outcome = quantised(module, net.normal(64, 8), integer_io=True)
    assert outcome.input_grids["state"] == outcome.output_grids["y"]
    assert outcome.summary.fidelity_db > 30
