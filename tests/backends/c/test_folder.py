"""The folder as a C programmer meets it: build files, header and the program `run`."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import irc
from irc.ir import Builder, DType, Module, OptionError, TensorType, dims, ops, parse
from irc.runtime import run
from tests.support.c.batches import SANITIZED, STRICT, need
from tests.support.c.folders import call, make, run_c

EXAMPLE = Path(__file__).parents[3] / "examples" / "digits"
IMAGES = np.random.default_rng(0).random((3, 16, 16, 1), np.float32)
LOOKUP = """graph(%table: float32[n, 2], %index: int64[1], %scale: float32[]) {
  %row = gather(%table, %index) from "pick"
  %y = mul(%row, %scale)
  return %y
}"""


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    folder = irc.compile(EXAMPLE / "model.pb", "c", tmp_path_factory.mktemp("c") / "digits_c", isa=["generic"]).out
    make(folder)
    return folder


@pytest.fixture(scope="module")
def lookup(tmp_path_factory):
    module = parse(LOOKUP)
    module.defaults["scale"] = np.float32(10)
    folder = irc.compile(module, "c", tmp_path_factory.mktemp("c") / "lookup").out
    make(folder)
    return folder


@pytest.fixture(scope="module")
def expected():
    return run(irc.load(EXAMPLE / "model.pb"), {"image": IMAGES})["probabilities"]


def test_the_example_reads_its_digits(digits):
    lines = run_c((EXAMPLE / "classify.c").read_text(), digits).splitlines()
    assert [line.split()[0] for line in lines] == ["7", "2", "4"]


@pytest.mark.parametrize("saved", [IMAGES, np.asfortranarray(IMAGES)], ids=["rows", "columns"])
def test_run_reads_arrays_as_numpy_saves_them(digits, expected, saved, tmp_path):
    np.save(tmp_path / "x.npy", saved)
    call(digits / "run", "--out", "y", "x.npy", cwd=tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "y/0.npy"), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "takes 1 inputs, but got 0"),
        (["absent.npy"], "cannot read absent.npy"),
        (["short.npy"], "cannot read short.npy"),
        (["double.npy"], "must be float32[n1, 16, 16, 1], but double.npy holds float64"),
        (["big.npy"], "big-endian"),
        (["-"], "has no default"),
        (["--threads", "0", "0.npy"], "needs a positive number"),
        (["0.npy"], "is an input"),
        (["--out", "y", "--weights", "flipped.bin", "0.npy"], "flipped.bin: the weights"),
        (["--out", "y", "--weights", "0.npy", "0.npy"], "0.npy: the weights"),
    ],
)
def test_run_names_what_is_wrong(digits, arguments, message, tmp_path):
    np.save(tmp_path / "0.npy", IMAGES), np.save(tmp_path / "double.npy", IMAGES.astype(float))
    np.save(tmp_path / "big.npy", IMAGES.astype(">f4"))
    (tmp_path / "short.npy").write_bytes((tmp_path / "0.npy").read_bytes()[:-1])
    weights = bytearray((digits / "weights.bin").read_bytes())
    weights[len(weights) // 2] ^= 1
    (tmp_path / "flipped.bin").write_bytes(weights)
    assert message in call(digits / "run", *arguments, cwd=tmp_path, status=1)


def test_two_models_link_and_an_instance_outlives_its_errors(digits, lookup):
    source = r"""
    #include <stdio.h>
    #include "digits.h"
    #include "lookup.h"
    int main(void) {
        lookup_weights weights;
        lookup_model *model;
        lookup_outputs out;
        if (lookup_load_weights(&weights, "lookup/weights.bin") || lookup_create(&model, &weights, 1)) return 1;
        lookup_inputs in = {.n = 2, .table = (float[]){1, 2, 3, 4}, .index = &(int64_t){2}};
        if (lookup_run(model, &in, &out) != LOOKUP_BAD_INDEX || out.y.data) return 2;
        puts(lookup_message(model));
        in.index = &(int64_t){1};
        if (lookup_run(model, &in, &out)) return 3;
        printf("%g %g\n", out.y.data[0], out.y.data[out.y.shape[1] - 1]);
        lookup_inputs fed_back = {.n = 1, .table = out.y.data, .index = &(int64_t){0}};
        if (lookup_run(model, &fed_back, &out) != LOOKUP_BAD_ARGUMENT) return 4;
        in.n = -1;
        if (lookup_run(model, &in, &out) != LOOKUP_BAD_SIZE) return 5;
        in.n = 2, in.table = NULL;
        if (lookup_run(model, &in, &out) != LOOKUP_BAD_ARGUMENT) return 6;
        digits_weights other;
        if (digits_load_weights(&other, "lookup/weights.bin") != DIGITS_BAD_WEIGHTS) return 7;
        lookup_destroy(model);
        lookup_unload_weights(&weights);
        return 0;
    }"""
    message, values = run_c(source, lookup, digits).splitlines()
    assert "pick" in message
    assert values == "30 40"
    for folder, prefix in (digits, "digits_"), (lookup, "lookup_"):
        names = call("nm", "--defined-only", "--extern-only", "-j", *folder.glob("build/*.a"), cwd=folder).split()
        assert not [name for name in names if prefix not in name and not name.endswith(":")]


def test_instances_share_weights_and_run_at_once(digits):
    source = r"""
    #include <pthread.h>
    #include <stdio.h>
    #include <string.h>
    #include "digits.h"
    static digits_weights weights;
    static float images[64 * 256], results[4][64 * 10];
    static void *work(void *result) {
        digits_model *model;
        digits_outputs out;
        if (digits_create(&model, &weights, 2)) return "not created";
        for (int batch = 4; batch <= 64; batch += 4)
            if (digits_run(model, &(digits_inputs){.batch = batch, .image = images}, &out)) return "not run";
        memcpy(result, out.probabilities.data, sizeof *results);
        digits_destroy(model);
        return NULL;
    }
    int main(int count, char **arguments) {
        for (int at = 0; at < 64 * 256; at++) images[at] = at % 7 == 0;
        if (digits_load_weights(&weights, arguments[count - 1]) || work(results[0])) return 1;
        pthread_t threads[4];
        for (int at = 1; at < 4; at++) pthread_create(&threads[at], NULL, work, results[at]);
        for (int at = 1; at < 4; at++) {
            void *fault;
            pthread_join(threads[at], &fault);
            puts(fault ? fault : memcmp(results[at], results[0], sizeof *results) ? "other" : "same");
        }
    }"""
    assert run_c(source, digits).split() == ["same"] * 3


def test_firmware_needs_no_heap_file_or_thread(expected, tmp_path):
    module = irc.load(EXAMPLE / "model.pb", input_shapes={"image": IMAGES.shape})
    folder = irc.compile(module, "c", tmp_path / "out", symbol_prefix="tiny", embed_weights=True, isa=["generic"]).out
    make(folder, "static", "THREADS=0")
    source = r"""
    #include <stdio.h>
    #include "tiny.h"
    static _Alignas(64) char arena[TINY_ARENA_BYTES];
    static const float images[] = {PIXELS};
    int main(void) {
        tiny_weights weights;
        tiny_model *model;
        tiny_outputs out;
        if (tiny_load_weights(&weights, NULL) || !tiny_create_in(&model, &weights, arena, sizeof arena - 64)) return 1;
        if (tiny_create_in(&model, &weights, arena, sizeof arena)) return 2;
        if (tiny_run(model, &(tiny_inputs){.image = images}, &out)) return 3;
        for (int at = 0; at < 30; at++) printf("%.9g\n", out.probabilities.data[at]);
        tiny_destroy(model);
    }""".replace("PIXELS", ", ".join(map(str, IMAGES.ravel().tolist())))
    heap = ("malloc", "calloc", "realloc", "aligned_alloc", "posix_memalign")
    # Any call of these ends the program.
    traps = [f"-Wl,--wrap={name},--defsym=__wrap_{name}=trap" for name in heap]
    printed = run_c(source + "void trap(void) { __builtin_trap(); }", folder, flags=(*SANITIZED, *traps))
    np.testing.assert_allclose(np.float32(printed.split()), expected.ravel(), atol=1e-5)
    needed = call("nm", "--undefined-only", folder / "build/libtiny.a", cwd=folder)
    assert not any(word in needed for word in ("pthread", "mmap", "fopen"))


@pytest.mark.parametrize(
    "name", ["*/ #error /*", 'a"; abort(); "\\', "x\n#error\n", "??/", "%s%n", "$(shell false)", "int", "NULL", "été"]
)
def test_names_stay_text(name, tmp_path):
    need("gcc")
    module = Module()
    table = module.add_input(name, TensorType(DType.FLOAT32, [dims.symbol(name), 2]))
    index = module.add_input("index", TensorType(DType.INT64, [1]))
    b = Builder(module)
    with b.from_source(name):
        module.add_output(name, b.emit(ops.Gather(), table, index))
    folder = irc.compile(module, "c", tmp_path / "a $b; c").out
    call("gcc", "-std=c11", *STRICT, "-fsyntax-only", *folder.glob("*.c"), "src/graph.c", cwd=folder)
    assert all(name not in (folder / file).read_text() for file in ("Makefile", "CMakeLists.txt") if len(name) > 4)


def test_a_prefix_must_be_an_identifier(tmp_path):
    with pytest.raises(OptionError, match="C identifier"):
        irc.compile(parse(LOOKUP), "c", tmp_path / "out", symbol_prefix="a-b")


def test_cmake_builds_it_and_cpp_takes_the_header(lookup, tmp_path):
    need("cmake", "clang++")
    folder = shutil.copytree(lookup, tmp_path / "lookup", ignore=shutil.ignore_patterns("build", "run"))
    call("cmake", "-B", "build", cwd=folder), call("cmake", "--build", "build", "-j2", cwd=folder)
    np.save(folder / "table.npy", np.float32([[1, 2]])), np.save(folder / "index.npy", np.int64([-1]))
    call("build/run", "table.npy", "index.npy", "-", cwd=folder)
    np.testing.assert_array_equal(np.load(folder / "0.npy"), [[10, 20]])
    assert {path.name for path in folder.glob("build/lib*")} == {"liblookup.a", "liblookup.so"}
    call("clang++", *STRICT, "-fsyntax-only", "-x", "c++", "lookup.h", cwd=folder)


def test_compiling_again_replaces_a_built_folder(lookup, tmp_path):
    folder = shutil.copytree(lookup, tmp_path / "lookup")
    irc.compile(parse(LOOKUP), "c", folder)
    assert not (folder / "run").exists()
