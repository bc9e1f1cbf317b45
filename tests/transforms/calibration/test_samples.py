import tracemalloc

import numpy as np
import pytest

from irc.ir import OptionError, parse
from irc.transforms.calibration.samples import read_samples
from tests.support.calibration.models import Net, quantised

ONE = parse("graph(%x: float32[n,2,3]) { return %x }")
TWO = parse("graph(%x: float32[1,3], %ids: int32[1,2]) { return %x, %ids }")
ROWS = np.arange(16 * 6, dtype=np.float32).reshape(16, 2, 3)
PAIR = {"x": ROWS[:, 0], "ids": np.arange(32).reshape(16, 2)}


def everything(source, module=ONE, name="x"):
    samples = read_samples(source, module)
    assert not samples.calibration.indices & samples.held_out.indices
    return sorted((feeds[name] for part in (samples.calibration, samples.held_out) for feeds in part), key=np.sum)


@pytest.mark.parametrize(
    "rows", [ROWS, ROWS[:, None], np.float64(ROWS), np.float16(ROWS), ROWS.astype(">f4"), np.asfortranarray(ROWS)]
)
@pytest.mark.parametrize("save", [np.save, np.savez, lambda file, rows: np.savez_compressed(file, x=rows)])
def test_files_as_numpy_saves_them(tmp_path, rows, save):
    with open(tmp_path / "samples.data", "wb") as file:
        save(file, rows)
    np.testing.assert_array_equal(everything(tmp_path / "samples.data"), ROWS[:, None], strict=True)


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: x[None], lambda x: [x[None]], lambda x: {"x": x[None]}])
def test_an_iterable_is_read_once(wrap):
    np.testing.assert_array_equal(everything(wrap(row) for row in ROWS), ROWS[:, None], strict=True)


def test_rows_fill_a_fixed_batch():
    module = parse("graph(%x: float32[5,2,3]) { return %x }")
    np.testing.assert_array_equal(everything(ROWS, module), ROWS[:15].reshape(3, 5, 2, 3))


def test_several_inputs_and_a_shared_scalar():
    module = parse("graph(%x: float32[1,3], %ids: int32[1,2], %rate: int64[]) { return %x, %ids, %rate }")
    np.testing.assert_array_equal(everything(PAIR | {"rate": 8}, module, "ids"), PAIR["ids"][:, None])
    assert everything(PAIR | {"rate": 8}, module, "rate") == [8] * 16


def test_state_without_samples_is_carried_along():
    module = parse("graph(%x: float32[1], %sum: float32[1]) { %next = add(%x, %sum) return %next }")
    module.state = {"sum": "next"}
    np.testing.assert_array_equal(np.ravel(everything(np.ones(5, np.float32), module, "sum")), range(5))


@pytest.mark.parametrize(
    ("source", "module", "message"),
    [
        (ROWS.swapaxes(1, 2), ONE, r"must have shape \[samples, 2, 3\], got \[16, 3, 2\]"),
        (ROWS[0], ONE, r"must have shape \[samples, 2, 3\], got \[2, 3\]"),
        (np.float32(ROWS[0, 0, 0])[None][0, ...], ONE, r"must have shape"),
        (np.uint8(ROWS), ONE, "must be float32, got uint8"),
        (ROWS.astype(str), ONE, "must be float32, got <U"),
        (ROWS[:1], ONE, "at least 2 samples.* got 1"),
        (ROWS[:0], ONE, "at least 2 samples.* got 0"),
        (iter(()), ONE, "at least 2 samples.* got 0"),
        (np.where(ROWS == 20, np.nan, ROWS), ONE, "sample 3: input 'x' holds NaN"),
        (np.where(ROWS == 20, 1e300, np.float64(ROWS)), ONE, "sample 3: input 'x' holds an infinity"),
        ([ROWS[0], ROWS[1].T], ONE, r"sample 1: input 'x' must have shape"),
        (3, ONE, "takes a file, arrays or an iterable"),
        (ROWS, TWO, r"takes \['x', 'ids'\]"),
        ({"x": PAIR["x"]}, TWO, r"no samples for \['ids'\]"),
        (PAIR | {"idz": 0}, TWO, "did you mean 'ids'"),
        (PAIR | {"x": PAIR["x"][:9]}, TWO, "9 of 'x', 16 of 'ids'"),
        (PAIR | {"ids": PAIR["ids"] / 2}, TWO, "must be int32, got float64"),
        (PAIR | {"ids": PAIR["ids"] << 40}, TWO, "cannot hold these int64 values"),
    ],
)
def test_wrong_samples(source, module, message):
    with pytest.raises(OptionError, match=message):
        read_samples(source, module)


def test_bad_files(tmp_path):
    np.save(tmp_path / "pickled.npy", np.array([ROWS[0], None], object))
    np.save(tmp_path / "short.npy", ROWS)
    np.savez(tmp_path / "flipped.npz", x=ROWS)
    np.savez(tmp_path / "none.npz")
    (tmp_path / "short.npy").write_bytes((tmp_path / "short.npy").read_bytes()[:-5])
    (tmp_path / "flipped.npz").write_bytes(
        (tmp_path / "flipped.npz").read_bytes().replace(ROWS[9].tobytes(), bytes(24))
    )
    (tmp_path / "text.npy").write_text("1, 2, 3")
    (tmp_path / "empty.npy").touch()
    messages = dict.fromkeys(["short.npy", "flipped.npz", "text.npy", "empty.npy"], "no whole .npy or .npz file")
    messages |= {"pickled.npy": "pickled objects", "none.npz": "no arrays", "absent": "cannot read", "": "cannot read"}
    for name, message in messages.items():
        with pytest.raises(OptionError, match=message):
            read_samples(tmp_path / name, ONE)


@pytest.mark.parametrize("kind", ["file", "generator"])
def test_memory_does_not_grow_with_the_samples(tmp_path, kind):
    net = Net(1, 32, 32, 4)
    module = net.giving(net.conv(net.conv(net.x, 4, activation="relu"), 4))

    def peak(count):
        samples = (net.normal(32, 32, 4) for _ in range(count))
        if kind == "file":
            np.save(tmp_path / "samples.npy", list(samples))
            samples = tmp_path / "samples.npy"
        tracemalloc.start()
        quantised(module, samples)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(16)  # the first calibration imports parts of NumPy
    assert peak(160) < peak(16) + 16 * 32 * 32 * 4 * 4
