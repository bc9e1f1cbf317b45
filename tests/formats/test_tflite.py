"""Holds our slot tables against the classes that LiteRT generates from the schema."""

from unittest.mock import Mock

import pytest
from ai_edge_litert import schema_py_generated as schema

from irc.formats import tflite
from irc.formats.flatbuffer import TableType

TABLES = {
    table.name: table for table in [*vars(tflite).values(), *tflite.OPTIONS.values()] if isinstance(table, TableType)
}


@pytest.mark.parametrize("name", TABLES)
def test_slots_kinds_and_tags(name):
    unions = (schema.BuiltinOptions, schema.BuiltinOptions2, schema.QuantizationDetails, schema.SparseIndexVector)
    assert TABLES[name].tag == max(getattr(union, name, 0) for union in unions)
    for field, (slot, kind) in TABLES[name].fields.items():
        builder = Mock()
        getattr(schema, f"{name}Add{field.title().replace('_', '')}")(builder, 0)
        ((method, arguments, _),) = builder.method_calls
        is_scalar = kind.isalnum() and kind not in ("string", "table", "union", "bytes")
        assert (method, arguments[0]) == (f"Prepend{kind.title() if is_scalar else 'UOffsetTRelative'}Slot", slot)
        assert arguments[2] == TABLES[name].defaults.get(field, 0)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (tflite.OPERATORS, schema.BuiltinOperator),
        (tflite.TENSOR_TYPES | tflite.STORAGE_TYPES, schema.TensorType),
        (tflite.PADDINGS, schema.Padding),
        (tflite.ACTIVATIONS, schema.ActivationFunctionType),
        (tflite.MIRROR_PAD_MODES, schema.MirrorPadMode),
    ],
)
def test_enums(ours, theirs):
    assert ours == {name: getattr(theirs, name.upper()) for name in ours}
