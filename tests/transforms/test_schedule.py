import itertools

import pytest

import irc
from irc.api import build_pipeline
from irc.backends.base import Backend, find_backend
from irc.ir import PassError, ops, parse
from irc.transforms import RewritePass, default_pipeline, define_pass
from irc.transforms.passes.compress import Compress
from irc.transforms.pipeline import describe
from irc.transforms.schedule import schedule

pytestmark = pytest.mark.usefixtures("scratch_registries")

ORDERS = {
    "numpy": "layout prepare-numpy simplify sum-quantized fuse-activations lower cse compress",
    "tflite": "layout sink-transposes simplify fuse-activations lower cse compress",
    "mnn": "layout sink-transposes simplify narrow-integers fuse-activations lower cse place-int8 lower compress",
}
NEGATION = "graph(%x: float32[4]) { %y = neg(%x) return %y }"


def late_names(steps):
    names = [step.name for step in steps]
    return " ".join(names[names.index("layout") :])


def define(**declarations):
    return define_pass("mine")(type("Mine", (RewritePass,), declarations))


@pytest.mark.parametrize("target", ORDERS)
def test_the_order_follows_from_declarations_however_a_backend_lists_its_passes(target):
    backend, optimiser = find_backend(target), default_pipeline()
    for preparation in itertools.permutations(backend.preparation()):
        for finishing in itertools.permutations([*backend.finishing(), Compress()]):
            assert late_names(schedule(optimiser, preparation, finishing)) == ORDERS[target]


class ChannelsFirst(Backend):
    """A target with no passes of its own."""

    layout = "channels_first"


ALL = ("layout", "legal", "compressed")


@pytest.mark.parametrize(
    ("declarations", "order"),
    [
        ({"requires": ("layout",)}, "layout mine simplify lower cse compress"),
        ({"requires": ("layout",), "after": ("simplify",)}, "layout simplify layout mine lower cse compress"),
        ({"requires": ("legal",), "preserves": ALL}, "layout simplify lower mine cse compress"),
        ({"requires": ("legal",), "preserves": ALL, "group": "simplify"}, "layout simplify lower mine cse compress"),
        ({"after": ("legalize",), "preserves": ALL}, "layout simplify lower mine cse compress"),
        ({"requires": ("legal",), "preserves": ("layout",)}, "layout simplify lower mine cse lower compress"),
        ({"requires": ("compressed",), "preserves": ALL}, "layout simplify lower cse compress mine"),
        ({"requires": ("compressed",)}, "layout simplify lower cse compress mine layout lower compress"),
    ],
)
def test_a_pass_waits_for_what_it_requires_and_providers_mend_what_it_breaks(declarations, order):
    define(**declarations)
    steps = build_pipeline(ChannelsFirst(), compress="float16")
    assert late_names(steps) == order
    assert describe(steps).split().count("mine") == 1


def brings_in_hard_swish(**declarations):
    define(requires=("legal",), **declarations).rule(ops.Neg)(lambda node, b: b.emit(ops.HardSwish(), *node.operands))


def test_what_a_late_pass_brings_in_is_legalised(tmp_path):
    brings_in_hard_swish()
    assert irc.compile(parse(NEGATION), "onnx", tmp_path / "y.onnx", opset=13).ops_after > 1


def test_a_false_claim_to_preserve_is_caught(tmp_path):
    brings_in_hard_swish(preserves=("legal",))
    with pytest.raises(PassError, match="declares that 'legal' holds"):
        irc.compile(parse(NEGATION), "onnx", tmp_path / "y.onnx", opset=13)


def test_without_a_target_its_properties_hold():
    brings_in_hard_swish()
    assert [node.op.name for node in irc.optimize(parse(NEGATION)).walk()] == ["hard_swish"]


def test_an_impossible_order_shows_its_cycle():
    define(requires=("legal",), before=("layout",))
    with pytest.raises(PassError, match=r"cycle: .*mine"):
        build_pipeline(find_backend("onnx"))
