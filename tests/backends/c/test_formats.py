"""Weights that stay narrow, and products in bfloat16."""

import os
import re
import shutil

import numpy as np
import pytest

import irc
from irc.ir import DType, ExecutionError, ops
from irc.runtime import run
from irc.runtime.c import formats
from tests.support.c import format_cases
from tests.support.c.batches import CPU_FLAGS, Batch, Build
from tests.support.c.folders import make, run_c
from tests.support.c.format_cases import STORAGES, StoringMaker

NARROW, FLOAT32 = list(format_cases.narrow_cases()), format_cases.float32_cases()
ROUNDED = [
    format_cases.rounded_operands("float32", (1, 1, 3, 2100), (1, 1), 130),
    format_cases.rounded_operands("float32", (2, 17, 9, 3), (7, 7), 50),
    format_cases.rounded_operands("float32", (1, 4, 4, 9), (1, 1), 115),
    format_cases.rounded_operands("float32", (1, 5, 7, 150), (3, 2), 66, groups=3, dilations=(1, 2)),
    format_cases.rounded_operands("float16", (1, 6, 6, 67), (3, 3), 70),
    format_cases.rounded_operands("bfloat16", (1, 1, 1, 65), (1, 1), 64),
    format_cases.rounded_operands("int8", (1, 3, 3, 301), (1, 1), 17),
]
PLAIN_C = Build(("gcc",), ("-O1",), ("generic",))
needs_bfloat16 = pytest.mark.skipif("avx512_bf16" not in CPU_FLAGS, reason="the processor lacks AVX512-BF16")


def by_name(cases):
    return {case.name: case.module for case in cases}


@pytest.fixture(scope="module")
def batch():
    return Batch(by_name(NARROW + FLOAT32), level=2)


@pytest.fixture(scope="module")
def lossy_batch():
    return Batch(by_name([*FLOAT32, *(case for case, _ in ROUNDED)]), level=2, precision="bfloat16")


@pytest.mark.parametrize("case", NARROW + FLOAT32, ids=lambda case: case.name)
def test_layer(batch, case):
    code = batch.code_of(case.name)
    assert f"CALL({case.kernel}" in code or "_bits" in code
    assert ("FORMAT_" in code) == (case in NARROW and bool(case.kernel))
    case.check(batch.run(case.name, case.feeds, threads=2))


def test_a_layer_writes_over_its_residual(batch):
    assert len(set(re.findall(r"irc_reserve\(c, (\d+)", batch.code_of("float32-over-its-residual-7")))) == 1


@pytest.mark.parametrize("index", [70, -71, 2**31 - 1])
def test_a_tied_lookup_checks_its_indices(batch, index):
    with pytest.raises(ExecutionError, match="out of range"):
        batch.run("float32-tied", {"x0": np.int32([[0, index, 1]])})


@needs_bfloat16
@pytest.mark.parametrize(("case", "rounded"), ROUNDED, ids=[case.name for case, _ in ROUNDED])
def test_bfloat16_rounds_the_operands_and_sums_in_float32(lossy_batch, case, rounded):
    for threads in (1, 2):
        rounded.check(lossy_batch.run(case.name, case.feeds, threads))


@needs_bfloat16
@pytest.mark.parametrize("case", FLOAT32, ids=lambda case: case.name)
def test_bfloat16_stays_close(lossy_batch, case):
    results, expected = lossy_batch.run(case.name, case.feeds, 2), run(case.module, case.feeds).values()
    errors = [np.linalg.norm(got - want) / np.linalg.norm(want) for got, want in zip(results, expected, strict=True)]
    assert 1e-4 < max(errors) < 1e-2
    assert errors[0] == 0 or case.kernel != "take_columns"


def test_without_bfloat16_products_nothing_is_rounded():
    """Plain C has none, and widens every format in its own way."""
    cases = [*FLOAT32, *(case for case in NARROW if "conv" in case.name or "dense" in case.name)]
    batch = Batch(by_name(cases), PLAIN_C, level=2, trimmed=True, precision="bfloat16")
    assert ".remainders" in batch.source
    for case in cases:
        case.check(batch.run(case.name, case.feeds))


@needs_bfloat16
def test_an_arena_has_room_for_the_rounded_operands(tmp_path):
    source = """
    #include "net.h"
    static _Alignas(64) char arena[NET_ARENA_BYTES];
    static float x[1 << 20];
    int main(int count, char **arguments) {
        net_weights weights;
        net_model *model;
        net_outputs outputs;
        if (net_load_weights(&weights, arguments[count - 1])) return 1;
        return net_create_in(&model, &weights, arena, sizeof arena) ||
               net_run(model, &(net_inputs){.x0 = x}, &outputs);
    }"""
    b = StoringMaker("float32", "arena")
    y = b.conv(b.feed(1, 3, 250, 33, dynamic=()), (1, 1), 45)
    module = b.done("", b.conv(b.conv(y, (3, 3), 45, 45), (1, 1), 19)).module
    folder = irc.compile(module, "c", tmp_path / "net", isa="avx512", precision="bfloat16").out
    make(folder, "static", flags=["-O1"])
    run_c(source, folder, flags=["-O1"])


def test_two_halves_give_back_every_float():
    bits = np.random.default_rng(0).integers(0, 2**32, (33, 70), np.uint32)
    bits[0, :6] = 0x7F800000, 0xFF7FFFFF, 0x7FFFFFFF, 0x7F800001, 0x3F808000, 0x80000000
    weights = bits.view(np.float32)
    halves, remainders = formats.pack_halves(weights, 2, "bfloat16"), formats.pack_remainders(weights, 2)
    np.testing.assert_array_equal(formats.unpack_halves(halves, weights.shape, "bfloat16", remainders), weights)
    assert (np.isnan(formats.unpack_halves(halves, weights.shape, "bfloat16")) == np.isnan(weights)).all()


def network(storage):
    """Each kind of layer, and how many weights they hold."""
    b = StoringMaker(storage, "network")
    x = b.conv(b.feed(1, 13, 13, 64), (3, 3), 64)
    x = b.emit(ops.ConvTranspose(strides=(2, 2)), x, b.filters(4, 4, 128, 64, outputs_last=False))
    results, count = [b.conv(x, (5, 5), 128, 128)], 9 * 64 * 64 + 16 * 128 * 64 + 25 * 128
    if "float" in storage:
        table, picks = b.filters(2048, 64), b.feed(array=np.int64([5, 2047]))
        results += [b.emit(ops.MatMul(), b.emit(ops.Gather(), table, picks), b.transpose(table, (1, 0)))]
        results += [b.emit(ops.Gather(), b.filters(2048, 32), picks)]
        count += 2048 * 96
    return b.done("", *results), count


@pytest.mark.parametrize(
    ("storage", "bits"), [*zip(STORAGES, (16, 16, 8, 8, 4 + (64 + 40) / 16), strict=True), ("float32", 32)], ids=str
)
def test_a_package_stores_weights_once_and_its_fallback_gets_them_back(tmp_path, storage, bits):
    """A block of 16 values has its scale and zero point in float32 for C, and in 40 bits for the fallback."""
    case, count = network(storage)
    precision = "bfloat16" if storage == "float32" else "float32"
    folder = irc.compile(case.module, out=tmp_path / "model", native=True, precision=precision).out
    assert (folder / "weights.bin").stat().st_size < 1.4 * count * bits / 8
    loading = (folder / "weights.py").read_text().partition("if library:")[2].partition("else:")[0]
    assert loading.count("k.") == 1, "nothing but the library is made at load"
    if precision == "float32":
        case.check(irc.load_package(folder).run(case.feeds).values())
    copy = shutil.copytree(folder, tmp_path / "copy")
    os.remove(*copy.glob("native/*.so"))
    with pytest.warns(RuntimeWarning, match="running on NumPy alone"):
        case.check(irc.load_package(copy).run(case.feeds).values())


def test_weights_that_a_source_widened_are_narrow_again(tmp_path):
    b = StoringMaker("float32", "widened")
    weights = b.normal(256, 256).astype(np.float16).astype(np.float32)
    almost = weights.copy()
    almost[-1, -1] = np.nextafter(almost[-1, -1], np.float32(9))
    case = b.done("", *(b.emit(ops.Dense(), b.feed(2, 256), array) for array in (weights, almost)))
    folder = irc.compile(case.module, "c", tmp_path / "model").out
    assert (folder / "weights.bin").stat().st_size == weights.size * (2 + 4)


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("numpy", {"precision": "bfloat16"}, "needs --native or --target c"),
        ("onnx", {"precision": "bfloat16"}, "the onnx target has no option --precision"),
        ("c", {"precision": "bf16"}, "bfloat16"),
    ],
)
def test_where_precision_is_refused(tmp_path, target, options, message):
    b = StoringMaker("float32", "refused")
    module = b.done("", b.cast(b.feed(2), DType.INT32)).module
    with pytest.raises(irc.ir.OptionError, match=message):
        irc.compile(module, target, tmp_path / "model", **options)
