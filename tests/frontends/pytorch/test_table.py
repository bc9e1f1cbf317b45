"""The table of lowerings against PyTorch's own schemas."""

import pytest
import torch

from irc.formats.pytorch.program import Node
from irc.frontends.pytorch.lowering import LOWERINGS, find_lowering, is_ignored, parameter_name, parameters_of


def overloads(name):
    packet = getattr(torch.ops.aten, name, None) or getattr(torch.ops.aten, f"{name}_")
    return [getattr(packet, overload) for overload in packet.overloads()]


def lowering_of(op):
    return find_lowering(Node("", op._schema.name.removeprefix("aten::"), op._overloadname, [], []))


def test_core_aten_is_covered_with_all_its_arguments():
    names = {name[6:].partition(".")[0] for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::")}
    core = [op for name in names for op in overloads(name) if torch.Tag.core in op.tags and op._overloadname != "out"]
    assert len(core) > 180
    for op in core:
        parameters = parameters_of(lowering_of(op))
        for argument in op._schema.arguments[len(parameters.positional) :]:
            assert parameter_name(argument.name) in parameters.by_name or is_ignored(argument.name), (op, argument.name)


@pytest.mark.parametrize("name", sorted({key.partition(".")[0] for key in LOWERINGS if "::" not in key}))
def test_defaults_are_those_of_aten(name):
    """An archive leaves out the arguments that have their defaults. None stands for one that depends on the op."""

    def plain(value):
        value = 0 if value == "valid" else value
        return set(value) if isinstance(value, list | tuple) else {value}

    for op in filter(lowering_of, overloads(name)):
        parameters = parameters_of(lowering_of(op))
        for argument in op._schema.arguments[len(parameters.positional) :]:
            parameter = parameters.by_name.get(parameter_name(argument.name))
            if parameter and argument.has_default_value() and None not in (parameter.default, argument.default_value):
                assert plain(parameter.default) == plain(argument.default_value), (op, argument.name)
