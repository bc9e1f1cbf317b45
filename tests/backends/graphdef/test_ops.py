import pytest
from tensorflow.python.framework import dtypes, op_def_registry

from irc.backends.graphdef.graph import EMITTERS
from irc.backends.graphdef.signatures import SIGNATURES
from tests.support.conformance import check_case, check_compression, never_written, parameters, refused_names
from tests.support.runtimes.graphdef import load

REFUSED = refused_names("graphdef/refused.txt")


@pytest.mark.parametrize("case", list(parameters(every=30)))
def test_case_runs_on_tensorflow(case, tmp_path):
    check_case(case, "graphdef", load, tmp_path / "m.pb", REFUSED)


def test_every_legal_op_is_run():
    assert never_written(EMITTERS, "graphdef", REFUSED) == []


def test_signatures_are_those_of_tensorflow():
    def agrees(slot, argument, definition):
        """An attribute that is left at its default is spelled as that dtype."""
        default = next((a.default_value.type for a in definition.attr if a.name == argument.type_attr), argument.type)
        names = [argument.type_attr, default and dtypes.as_dtype(default).name]
        return slot.rstrip("*") in names and slot.endswith("*") == bool(argument.number_attr)

    for name, signature in SIGNATURES.items():
        definition = op_def_registry.get(name)
        assert [label for label, _ in signature.outputs] == [argument.name for argument in definition.output_arg]
        slots = [*signature.inputs, *(slot for _, slot in signature.outputs)]
        arguments = [*definition.input_arg, *definition.output_arg]
        assert all(agrees(*pair, definition) for pair in zip(slots, arguments, strict=True)), name


@pytest.mark.parametrize("compress", ["float16", "int8"])
def test_compressed_weights_stay_small(compress, tmp_path):
    check_compression("graphdef", load, tmp_path, compress)
