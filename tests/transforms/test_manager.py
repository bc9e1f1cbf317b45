import pytest

import irc
from irc.ir import OptionError, PassError, ops, parse
from irc.transforms import (
    Fixpoint,
    Numerics,
    Pass,
    PassManager,
    default_pipeline,
    define_analysis,
    define_pass,
    define_property,
    order,
    parse_passes,
)
from irc.transforms.pipeline import describe

pytestmark = pytest.mark.usefixtures("scratch_registries")

TEXT = "graph(%x: float32[2]) { %dead = exp(%x) %y = neg(%x) return %y }"


def make(name, run=lambda module, analyses: False, **declarations):
    return define_pass(name)(type("Made", (Pass,), {"run": lambda self, *arguments: run(*arguments), **declarations}))()


def trace(steps, text=TEXT):
    names = []
    PassManager(parse(text), [lambda run: names.append(run.pass_.name)]).run(steps)
    return names


def test_a_provider_runs_only_where_its_property_fails():
    needy = make("needy", requires=("pruned",))
    assert trace([needy, needy]) == ["prune", "needy", "needy"]
    assert trace([needy], "graph(%x: float32[2]) { return %x }") == ["needy"]
    assert describe([needy, needy]).splitlines()[:2] == ["prune  (unless pruned holds)", "needy"]


def test_a_change_drops_the_properties_that_it_does_not_preserve():
    def orphan(module, analyses):
        module.body.results = module.body.arguments
        return True

    needy = make("needy", requires=("pruned",))
    assert trace([needy, make("orphan", orphan), needy]) == ["prune", "needy", "orphan", "prune", "needy"]


def test_analyses_are_cached_until_a_change_that_does_not_preserve_them():
    computed = []
    counter = define_analysis("counter")(lambda module: computed.append(1))
    reader = make("reader", lambda module, analyses: bool(analyses.get(counter)))
    careful, careless = make("careful", lambda *_: True, preserves=("counter",)), make("careless", lambda *_: True)
    trace([reader, reader, careful, reader])
    assert len(computed) == 1
    trace([reader, careless, reader])
    assert len(computed) == 3


def test_order_follows_declarations_and_otherwise_stays():
    passes = [make("a", after=("c",)), make("b"), make("c"), make("d", before=("b", "prune"))]
    assert [step.name for step in order(passes)] == ["c", "a", "d", "b"]


def test_a_plugin_pass_takes_its_declared_place_at_its_level():
    make("early", before=("simplify",))
    make("member", group="simplify", before=("prune",), numerics=Numerics.REASSOCIATING)
    make("rough", numerics=Numerics.LOSSY)
    lines = [line.strip() for line in describe(default_pipeline(2)).splitlines()]
    assert lines.index("early") < lines.index("member") < lines.index("prune")
    assert "rough" not in lines
    assert "member" not in describe(default_pipeline(1))
    assert default_pipeline(0) == []


def test_an_ordering_cycle_shows_its_chain():
    passes = [make("a", after=("c",)), make("b", after=("a",)), make("c", after=("b",))]
    with pytest.raises(PassError, match="a -> b -> c -> a"):
        order(passes)


def test_a_provider_cycle_shows_its_chain():
    define_property("egg", provider="hen")(lambda module: False)
    define_property("chick", provider="hatch")(lambda module: False)
    make("hen", requires=("chick",))
    with pytest.raises(PassError, match=r"hatch -> \(egg\) -> hen -> \(chick\) -> hatch"):
        trace([make("hatch", requires=("egg",))])


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(PassError, match="requires 'pruend', which is unknown; did you mean 'pruned'"):
        trace([make("a", requires=("pruend",))])


def test_a_fixpoint_stops_after_one_quiet_round():
    answers = iter([True, True, False])
    group = Fixpoint("g", (make("a", lambda *_: next(answers)), make("b")))
    assert trace([group]) == ["a", "b", "a", "b", "a"]


def test_a_fixpoint_that_never_converges_names_the_pass():
    with pytest.warns(irc.CompileWarning, match="after 3 rounds, through restless"):
        trace([Fixpoint("g", (make("restless", lambda *_: True), make("calm")), max_rounds=3)])


def test_misbehaving_plugins_are_named():
    def corrupt(module, analyses):
        next(iter(module.body)).op = ops.Softmax(7)
        return True

    for pass_, message in [
        (make("corrupt", corrupt), "'corrupt' .* left invalid IR: softmax"),
        (make("boast", establishes=("pruned",)), "'boast' .* declares that 'pruned' holds"),
        (make("crash", lambda *_: 1 / 0), "'crash' .* failed: ZeroDivisionError"),
        (make("mute", lambda *_: None), "'mute' .* must return whether"),
    ]:
        with pytest.raises(PassError, match=message):
            trace([pass_])


def test_passes_are_spelled_with_options():
    steps = parse_passes("prune , fold-constants(budget=16, dequantize=True),layout(to=channels_first)")
    assert list(map(str, steps)) == ["prune", "fold-constants(budget=16, dequantize=True)", "layout(to=channels_first)"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("prun", "did you mean 'prune'"),
        ("fold-constants(budgt=1)", "did you mean 'budget'"),
        ("fold-constants(budget=big)", "must be int"),
        ("layout(to=nhwc)", "channels_last"),
        ("cse(", "cannot read"),
    ],
)
def test_misspelled_passes_are_explained(text, message):
    with pytest.raises(OptionError, match=message):
        parse_passes(text)


def test_optimize_leaves_its_argument_alone():
    module = parse(TEXT)
    assert (irc.optimize(module).count_ops(), module.count_ops()) == (1, 2)
