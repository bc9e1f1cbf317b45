from pathlib import Path

from irc.transforms.base import PASSES


def test_every_built_in_pass_has_a_test_file():
    modules = {pass_.__module__ for pass_ in PASSES.values() if pass_.__module__.startswith("irc.transforms.passes.")}
    wanted = {f"test_{module.rpartition('.')[2]}.py" for module in modules}
    assert not wanted - {path.name for path in Path(__file__).parent.iterdir()}
