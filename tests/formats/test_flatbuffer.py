import numpy as np
import pytest
from flatbuffers import number_types as types
from flatbuffers.table import Table

from irc.formats import flatbuffer
from irc.ir import ModelError

Leaf = flatbuffer.table_type("Leaf", "weight:float32", tag=7)
Root = flatbuffer.table_type("Root", "count:int32 _ choice:union name:string numbers:[int64] data:bytes leaves:[table]")


def written(tmp_path, root, identifier=None):
    flatbuffer.write(root, tmp_path / "file", identifier)
    data = (tmp_path / "file").read_bytes()
    return Table(data, int.from_bytes(data[:4], "little"))


def field(table, slot):
    return table.Offset(4 + 2 * slot)


def test_skipped_slots_and_unions_are_counted():
    assert [slot for slot, _ in Root.fields.values()] == [0, 3, 4, 5, 6, 7]


def test_every_kind_reads_back(tmp_path):
    leaves = [Leaf(weight=1), Leaf(weight=2)]
    root = written(tmp_path, Root(choice=Leaf(weight=0.5), name="né" * 99, numbers=[2**40, -1], leaves=leaves), b"ABCD")
    assert root.Bytes[4:8] == b"ABCD"
    assert root.Get(types.Uint8Flags, root.Pos + field(root, 2)) == 7
    assert root.String(root.Pos + field(root, 4)).decode() == "né" * 99
    assert root.GetVectorAsNumpy(types.Int64Flags, field(root, 5)).tolist() == [2**40, -1]
    places = [root.Pos + field(root, 3), *(root.Vector(field(root, 7)) + 4 * index for index in range(2))]
    assert [Table(root.Bytes, root.Indirect(at)).GetSlot(4, 0, types.Float32Flags) for at in places] == [0.5, 1, 2]


def test_zero_is_written_and_none_is_not(tmp_path):
    assert field(written(tmp_path, Root(count=0)), 0)
    assert not field(written(tmp_path, Root(count=None)), 0)


@pytest.mark.parametrize(
    "array", [np.arange(600.0).reshape(-1, 2).T, np.broadcast_to(np.int8(3), (5,)), np.array(True)]
)
def test_views_are_written_aligned_in_row_major_order(tmp_path, array):
    root = written(tmp_path, Root(name="odd", data=array))
    assert root.GetVectorAsNumpy(types.Uint8Flags, field(root, 6)).tobytes() == array.tobytes()
    assert root.Vector(field(root, 6)) % flatbuffer.ALIGNMENT == 0


def test_file_past_the_limit_is_refused_before_any_copy(tmp_path):
    with pytest.raises(ModelError, match=r"4\.0 GiB"):
        written(tmp_path, Root(data=np.broadcast_to(np.float32(1), (2**30,))))
