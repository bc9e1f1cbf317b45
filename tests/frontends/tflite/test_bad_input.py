"""A damaged or hostile file gets one clear error, quickly."""

import copy
import itertools
import random
import struct

import attrs
import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import irc
from irc.ir import Error, ModelError
from tests.support.tflite.cases import CASES, X
from tests.support.tflite.files import (
    Graph,
    Op,
    assert_same,
    build,
    const,
    data,
    litert,
    op,
    out,
    pack,
    save,
    variable,
    weights,
)
from tests.support.tflite.programs import accumulator, counting_loop, signed
from tests.support.tflite.quantized import SPARSE, integer_cases, sparse

SAMPLES = [
    *(build(graph) for graph in (*CASES, *integer_cases("int8"))),
    *[build(*accumulator()), build(*counting_loop()), signed(), build(op("DENSIFY", sparse(SPARSE, (2, 4))))] * 20,
]
EDGES = [0, 1, 2, 3, 5, -1, -2, 127, 2**16, 2**31 - 1, -(2**31)]


def mutate_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        place = rng.randrange(8, len(content) - 4)
        if rng.random() < 0.5:
            content[place] = rng.randrange(256)
        else:
            struct.pack_into("<i", content, place & ~3, rng.choice(EDGES))
    return bytes(content)


def mutate_fields(model, rng):
    """Leaves a well-formed FlatBuffer, so that the damage reaches the lowerings."""
    model = copy.deepcopy(model)
    graph = rng.choice(model.subgraphs)
    tensor, operator = rng.choice(graph.tensors), rng.choice(graph.operators)
    match rng.randrange(6):
        case 0:
            tensor.shape = [rng.choice(EDGES[:5] * 3 + EDGES) for _ in range(rng.randrange(5))]
        case 1:
            tensor.type = rng.randrange(24)
        case 2:
            operator.inputs.insert(rng.randint(0, len(operator.inputs)), rng.randrange(-1, len(graph.tensors)))
            del operator.inputs[rng.randrange(len(operator.inputs)) :: rng.choice([1, 99])]
        case 3:
            model.operatorCodes[operator.opcodeIndex] = rng.choice(rng.choice(SAMPLES).operatorCodes)
        case 4 if tensor.buffer:
            count = len(model.buffers[tensor.buffer].data) // 4 + 1
            model.buffers[tensor.buffer].data = np.array(rng.choices(EDGES, k=count), np.int32).view(np.uint8)
        case _:
            tensor.shapeSignature = [rng.choice([-1, size]) for size in tensor.shape]
    return pack(model)


def mutant(seed):
    rng = random.Random(seed)
    model = rng.choice(SAMPLES)
    return mutate_bytes(pack(model), rng) if seed % 2 else mutate_fields(model, rng)


@pytest.mark.filterwarnings("ignore::irc.ir.errors.CompileWarning")
@pytest.mark.parametrize("first", range(0, 2000, 250))
def test_a_mutated_file_loads_or_is_refused(first, tmp_path):
    refused = 0
    for seed in range(first, first + 250):
        (path := tmp_path / f"{seed}.tflite").write_bytes(mutant(seed))
        try:
            irc.load(path)
        except Error:
            refused += 1
    assert 50 < refused < 240


def test_a_file_cut_anywhere(tmp_path):
    content = pack(signed())
    for length in range(8, len(content) - 8, 7):
        (path := tmp_path / f"{length}.tflite").write_bytes(content[:length])
        with pytest.raises(ModelError, match="damaged or cut TFLite file"):
            irc.load(path)


def dense():
    return build(op("FULLY_CONNECTED", data(2, 4), weights(3, 4), None))


@pytest.mark.parametrize(
    ("owner", "fields", "message"),
    [
        ("model", {"version": 4}, "schema version is 4"),
        ("model", {"subgraphs": []}, "no subgraph"),
        ("operator", {"opcodeIndex": 7}, "operator code 7, and has 1"),
        ("operator", {"inputs": [0, -2]}, "tensor -2, and has 3"),
        ("operator", {"inputs": [-1, 2]}, "omits an input"),
        ("operator", {"inputs": [1, 2]}, "'y0' is read, but"),
        ("tensor", {"buffer": 9}, "buffer 9, and has 2"),
        ("tensor", {"shape": [30, 4]}, "needs 480 bytes, and its buffer has 48"),
        ("tensor", {"shape": [-3, -4]}, "negative size"),
        ("tensor", {"shape": [1] * 33}, "33 axes"),
        ("tensor", {"shape": [0, *[2**31 - 1] * 3]}, "over 2 GiB"),
        ("buffer", {"offset": 2**40, "size": 48}, "runs past the end"),
    ],
)
def test_a_field_out_of_range(owner, fields, message, tmp_path):
    model = dense()
    (graph,) = model.subgraphs
    owners = {"model": model, "operator": graph.operators[0], "tensor": graph.tensors[2], "buffer": model.buffers[1]}
    vars(owners[owner]).update(fields)
    with pytest.raises(ModelError, match=message):
        irc.load(save(tmp_path, model))


def test_weights_after_the_flatbuffer(tmp_path):
    model, start, x = dense(), 1024, data(2, 4).array
    stored, model.buffers[1] = model.buffers[1].data, schema.BufferT(offset=start, size=48)
    (path := tmp_path / "large.tflite").write_bytes(pack(model).ljust(start, b"\0") + stored.tobytes())
    assert_same(irc.runtime.run(irc.load(path), {"x0": x})["y0"], litert(path)([x])[0])


def test_shared_tables_cannot_pose_as_a_huge_model(tmp_path):
    def repeated(offset):
        builder.StartVector(4, 1000, 4)
        for _ in range(1000):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    builder = flatbuffers.Builder()
    tensors = repeated(schema.TensorT().Pack(builder))
    schema.SubGraphStart(builder)
    schema.SubGraphAddTensors(builder, tensors)
    subgraphs = repeated(schema.SubGraphEnd(builder))
    schema.ModelStart(builder)
    schema.ModelAddSubgraphs(builder, subgraphs)
    builder.Finish(schema.ModelEnd(builder), b"TFL3")
    (path := tmp_path / "m.tflite").write_bytes(builder.Output())
    with pytest.raises(ModelError, match="over 16 times its size"):
        irc.load(path)


def calling(index, times=1):
    values = [X, *(out() for _ in range(times))]
    options = {"decompositionSubgraphIndex": index}
    return Graph(
        [X], values[-1:], [Op("STABLEHLO_COMPOSITE", [x], [y], options) for x, y in itertools.pairwise(values)]
    )


@pytest.mark.parametrize(
    ("graphs", "message"),
    [
        ([calling(0)], "call themselves"),
        ([calling(3)], "subgraph 3, and has 1"),
        ([*(calling(index, 2) for index in range(1, 40)), op("RESHAPE", X, newShape=[2, 3, 4])], "50 times as large"),
        ([op("RNN", data(2, 4), weights(5, 4), weights(5, 5), weights(5), variable(2**20, 2**20))], "over 2 GiB"),
        ([op("DENSIFY", attrs.evolve(sparse(SPARSE, (1, 1)), shape=(4, 2**30)))], "over 2 GiB"),
        ([op("DENSIFY", attrs.evolve(sparse(SPARSE, (1, 1)), shape=(4, 4)))], "indices that do not fit"),
        ([op("DEQUANTIZE", data(3, dtype="int8").q(np.nan), to="float32")], "negative or not finite"),
        ([op("DEQUANTIZE", data(3, dtype="int8").q(1, 200), to="float32")], "zero point of 'x0' does not fit int8"),
        ([op("Mfcc", X, const([1]), custom=b"\xff" * 9)], "custom options are damaged"),
    ],
)
def test_a_limit(graphs, message, tmp_path):
    with pytest.raises(ModelError, match=message):
        irc.load(save(tmp_path, build(*graphs)))


def test_names_stay_text(tmp_path):
    model, hostile = dense(), '"""\n\x1b[2J\'); raise SystemExit  # <script>'
    for tensor in model.subgraphs[0].tensors:
        tensor.name = hostile.encode() + b"\xff"
    path, x = save(tmp_path, model), data(2, 4).array
    report = irc.compile(path, "numpy", tmp_path / "named")
    (fed_port,), (result_port,) = report.inputs, report.outputs
    assert fed_port.source_name == hostile + "\ufffd" != result_port.source_name
    got = irc.load_package(report.out).run({fed_port.name: x})[result_port.name]
    assert_same(got, litert(save(tmp_path, dense()))([x])[0])
