import itertools
import json

import numpy as np
import pytest

import irc
from irc.backends.base import target_names
from irc.ir import OptionError, UnsupportedError, parse
from irc.testing import assert_same_values, check_pass, run_pass
from irc.transforms.passes.obfuscate import short_names

LAYER = """meta "onnx.doc_string" = "\\"secret doc\\""
meta "onnx.graph_name" = "\\"secret graph\\""
graph(%a: float32[1,4,4,2]) {
  %secret_w = constant float32[1,1,2,2] [1, 2, 3, 4] from "secret/weights"
  %secret_c = conv(%a, %secret_w, strides=[1,1]) from "secret/conv"
  %secret_t = tanh(%secret_c) from "secret/tanh"
  return %secret_t as "c" }"""


def test_names_are_the_shortest_that_are_free():
    names = list(itertools.islice(short_names({"a", "c", "ab"}), 63))
    assert (names[:2], names[-3:], len(set(names))) == (["b", "d"], ["aa", "ac", "ad"], 63)


def test_only_names_change():
    module = check_pass("obfuscate", LAYER, LAYER)
    assert [node.result.name for node in module.walk()] == ["b", "d", "c"]


def test_inner_symbols_and_messages_go_but_the_signature_stays():
    before = parse("""graph(%x: float32[batch], %ok: bool[]) {
        %a = nonzero(%x) : int64[secret_count, 1] %b = guard(%a, %ok, message="secret") %y = reduce_sum(%b, axes=[0])
        return %y }""")
    after = run_pass("obfuscate", before)
    assert ("secret" in str(after), "batch" in str(after)) == (False, True)
    assert_same_values(before, after, inputs={"ok": np.array(True)})


@pytest.mark.parametrize("target", target_names())
def test_no_name_survives_in_any_target(target, tmp_path):
    irc.compile(parse(LAYER), target, tmp_path / "out" / "model", obfuscate=True, name_map=tmp_path / "names.json")
    contents = [path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert contents
    assert not any(b"secret" in content.lower() for content in contents)
    assert any("secret/conv" in originals for originals in json.loads((tmp_path / "names.json").read_text()).values())


def test_the_map_never_ships_inside_the_package(tmp_path):
    with pytest.raises(OptionError, match="outside the result"):
        irc.compile(parse(LAYER), out=tmp_path / "model", obfuscate=True, name_map=tmp_path / "model" / "names.json")


def test_a_foreign_op_is_refused():
    text = 'graph(%x: float32[1]) { %y = opaque(%x, format="onnx", op="a.B", types=[float32[1]]) return %y }'
    with pytest.raises(UnsupportedError, match=r"a\.B"):
        run_pass("obfuscate", text)
