"""Signatures, cuts, control flow and variables."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

import irc
from irc.ir import OptionError, UnsupportedError
from irc.ir.errors import CompileWarning
from irc.runtime import run
from tests.support.tflite.files import (
    Graph,
    Op,
    assert_same,
    build,
    check,
    const,
    data,
    fed,
    litert,
    op,
    out,
    save,
)
from tests.support.tflite.programs import ROW, accumulate, accumulator, counting_loop, handle, initialiser, signed


@pytest.mark.parametrize("grows", [False, True])
def test_a_loop(grows, tmp_path):
    check(tmp_path, *counting_loop(grows))


@pytest.mark.parametrize("condition", [fed([True]), fed(False), const(True), const([False])])
def test_a_branch(condition, tmp_path):
    main = op("IF", condition, ROW, to="float32", thenSubgraphIndex=1, elseSubgraphIndex=2)
    check(tmp_path, main, op("NEG", ROW), op("TILE", ROW, const([2])))


def test_a_composite_is_its_decomposition(tmp_path):
    main = op("STABLEHLO_COMPOSITE", ROW, decompositionSubgraphIndex=1)
    main.operators[0].options["name"] = "mine.square"
    check(tmp_path, main, op("SQUARE", ROW))


def test_a_variable_that_is_assigned_becomes_state(tmp_path):
    module = check(tmp_path, *accumulator())
    assert (module.input_names, module.output_names) == (["x0", "v"], ["y0", "v_next"])
    assert module.defaults["v"].tolist() == [1, 2, 3]


def test_state_that_inputs_leaves_out_is_frozen(tmp_path):
    path = save(tmp_path, build(*accumulator()))
    module = irc.load(path, inputs=["x0"], outputs=["y0"])
    assert (module.input_names, module.output_names) == (["x0"], ["y0"])
    assert_same(run(module, {"x0": ROW.array})["y0"], litert(path)([ROW.array])[0])
    module = irc.load(path, inputs=["v", "x0"], outputs=["v_next"])
    assert module.input_names == ["v", "x0"]
    assert_same(run(module, {"x0": ROW.array, "v": ROW.array})["v_next"], 2 * ROW.array)


def test_a_variable_assigned_in_a_loop(tmp_path):
    main, test, body = counting_loop()
    (outer, declare), (inner, declare_again), final = handle(), handle(), out(shape=(3,))
    body.operators += [declare_again, *accumulate(inner, body.inputs[1], out(shape=(3,)))]
    once = Op("CALL_ONCE", [], [], {"initSubgraphIndex": 3})
    main.operators = [once, *main.operators, declare, Op("READ_VARIABLE", [outer], [final])]
    main.outputs = [final]
    assert list(check(tmp_path, main, test, body, initialiser(v=const([1.0, 2, 3]))).defaults) == ["v"]


@pytest.mark.parametrize("condition", [True, False])
def test_a_variable_assigned_in_a_branch(condition, tmp_path):
    main, (v, declare), total = (
        op("IF", fed(condition), ROW, to="float32", thenSubgraphIndex=1, elseSubgraphIndex=2),
        handle(),
        out(shape=(3,)),
    )
    main.operators.insert(0, Op("CALL_ONCE", [], [], {"initSubgraphIndex": 3}))
    branch = Graph([ROW], [total], [declare, *accumulate(v, ROW, total)])
    assert list(check(tmp_path, main, branch, op("NEG", ROW), initialiser(v=const([1.0, 2, 3]))).defaults) == ["v"]


def test_a_variable_with_no_value_is_refused(tmp_path):
    with pytest.raises(UnsupportedError, match="'v' is read before it has a value"):
        irc.load(save(tmp_path, build(accumulator()[0], initialiser())))


def test_a_signature_names_and_orders_the_ports(tmp_path):
    module = irc.load(path := save(tmp_path, signed()))
    assert (module.input_names, module.output_names) == (["left", "right"], ["result"])
    feeds = {"left": data(5, 3).array, "right": ROW.array}
    assert_same(run(module, feeds)["result"], Interpreter(str(path)).get_signature_runner()(**feeds)["result"])


def test_tensors_answer_to_their_own_names_too(tmp_path):
    path = save(tmp_path, signed())
    module = irc.load(path, inputs=["x0", "left"], outputs=["y0", "t3"], input_shapes={"x1": [4, 3]})
    assert [(name, x.shape) for name, x in module.inputs.items()] == [("x0", (3,)), ("left", (4, 3))]
    assert module.output_names == ["y0", "t3"]
    assert irc.load(path, inputs=["t3"]).input_names == ["t3"]
    assert irc.load(path, freeze={"x0": [1, 2, 3]}).input_names == ["left"]


def test_one_of_several_signatures(tmp_path):
    model = signed(["encode", "decode"])
    model.signatureDefs[1].outputs = [schema.TensorMapT("difference", 3)]
    path = save(tmp_path, model)
    with pytest.warns(CompileWarning, match="'encode'.*--signature"):
        assert irc.load(path).output_names == ["result"]
    assert irc.load(path, signature="decode").output_names == ["difference"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"signature": "serving"}, "unknown signature"),
        ({"outputs": ["reslt"]}, "did you mean 'result'"),
        ({"inputs": ["left"]}, "also depend on 'right'"),
        ({"inputs": ["left", "x1"]}, "the same tensor"),
        ({"input_shapes": {"t3": [1, 3]}}, "is no input"),
    ],
)
def test_options_that_do_not_fit(options, message, tmp_path):
    with pytest.raises(OptionError, match=message):
        irc.load(save(tmp_path, signed()), **options)


def test_unknown_operators_are_reported_together_and_can_be_cut_off(tmp_path):
    first, second, third, y = (out(shape=(3,)) for _ in range(4))
    steps = [("NEG", ROW, first), ("Mine", first, second), ("ABS", second, third), ("Yours", third, y)]
    path = save(tmp_path, Graph([ROW], [y], [Op(name, [x], [result]) for name, x, result in steps]))
    with pytest.raises(UnsupportedError) as refusal:
        irc.load(path)
    assert sorted(gap.op for gap in refusal.value.gaps) == ["Mine", "Yours"]
    np.testing.assert_array_equal(run(irc.load(path, outputs=["t2"]), {"x0": ROW.array})["t2"], -ROW.array)
