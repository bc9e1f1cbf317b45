"""What a release promises: its names, arguments and flags stay, and its IR files open.

tests/promises/api.txt only ever grows. To add to it, run this file as a script.
"""

import importlib
import inspect
from pathlib import Path

import attrs
import click
import numpy as np
import pytest

from irc import ir, runtime
from irc.cli.main import main
from irc.ir.text.printer import VERSION
from irc.transforms.base import PASSES

PROMISES = Path(__file__).with_name("promises")
PACKAGES = """irc irc.backends irc.frontends irc.frontends.caffe irc.frontends.onnx irc.frontends.tensorflow irc.ir
irc.ir.ops irc.onnx_backend irc.runtime irc.testing irc.transforms"""


def surface():
    """One line per name, function parameter, op attribute, pass option and flag."""
    for package in map(importlib.import_module, PACKAGES.split()):
        for name in package.__all__:
            yield f"{package.__name__}.{name}"
            if inspect.isfunction(function := getattr(package, name)):
                for index, parameter in enumerate(inspect.signature(function).parameters.values()):
                    position = f" at {index}" * (parameter.kind is parameter.POSITIONAL_OR_KEYWORD)
                    yield f"{package.__name__}.{name}({parameter.name}{position})"
    for kind, records in (("op", ir.registered_ops()), ("pass", PASSES)):
        for name, record in records.items():
            yield f"{kind} {name}"
            yield from (f"{kind} {name}({field.name})" for field in attrs.fields(record) if field.repr)
    context = click.Context(main)
    for name in main.list_commands(context):
        yield from (
            f"irc {name} {flag}"
            for option in main.get_command(context, name).get_params(context)
            for flag in option.opts
        )


def test_nothing_promised_is_gone():
    assert set((PROMISES / "api.txt").read_text().splitlines()) - set(surface()) == set()


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_saved_file_of_each_format_version_opens(version):
    module = ir.read(PROMISES / f"version{version}.ir")
    x = np.linspace(-1, 1, 20, dtype=np.float32).reshape(2, 10)
    expected = np.maximum(x @ np.arange(100).reshape(10, 10), 0) * 2**3
    np.testing.assert_allclose(runtime.run(module, {"in:0": x})["out:0"], expected, rtol=1e-5)
    assert module.metadata == {"note": "kept"}


if __name__ == "__main__":
    promised = {*(PROMISES / "api.txt").read_text().splitlines(), *surface()}
    (PROMISES / "api.txt").write_text("".join(f"{line}\n" for line in sorted(promised)))
