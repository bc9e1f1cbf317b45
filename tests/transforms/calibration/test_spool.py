import tempfile

import numpy as np
import pytest

from irc.ir import Error
from irc.transforms.calibration.spool import Spool


def test_arrays_keep_their_order_in_memory_and_leave_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    items = [np.arange(24).reshape(2, 3, 4).transpose(2, 0, 1), np.array(1.5)]
    spool = Spool(items)
    for item, one, other in zip(items, spool, spool, strict=True):
        np.testing.assert_array_equal([one, other], [item, item])
        assert one.strides == item.strides
    del spool
    assert list(tmp_path.iterdir()) == []


def test_a_folder_that_takes_no_files_is_named_as_the_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(Error, match="set TMPDIR"):
        Spool()
