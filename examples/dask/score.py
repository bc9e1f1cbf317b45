"""Scores an array too large for one call on a Dask cluster: python score.py [SCHEDULER_ADDRESS]

The workers need only NumPy. They get the compiled package once, and each task carries a model of a few bytes.
"""

import importlib
import sys
import tempfile
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import numpy.typing as npt
from distributed import Client
from distributed.diagnostics.plugin import WorkerPlugin

import irc

MODEL = Path(__file__).parents[1] / "digits" / "model.pb"


class ShipPackage(WorkerPlugin):
    """Writes a package into each worker's own folder, which is on its import path. Later workers get it too."""

    def __init__(self, folder: Path) -> None:
        self.name = folder.name
        self.files = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}

    def setup(self, worker: Any) -> None:
        folder = Path(worker.local_directory, self.name)
        folder.mkdir(exist_ok=True)
        for name, content in self.files.items():
            (folder / name).write_bytes(content)
        importlib.invalidate_caches()


def classify(images: npt.NDArray[np.float32], model: Any) -> Any:
    return model.run({"image": images})["probabilities"].argmax(1)


def score(client: Client, images: da.Array, scratch: Path) -> Any:
    """The digit in each image."""
    folder = irc.compile(MODEL, out=scratch / "digits_numpy").out
    sys.path.insert(0, str(scratch))
    model = importlib.import_module(folder.name).Model()
    client.register_plugin(ShipPackage(folder))
    return images.map_blocks(classify, model, drop_axis=[1, 2, 3], meta=np.empty(0, np.int64)).compute()


if __name__ == "__main__":
    with Client(*sys.argv[1:]) as cluster, tempfile.TemporaryDirectory() as directory:
        noise = da.random.default_rng(0).random((200_000, 16, 16, 1), np.float32, chunks=(2_000, 16, 16, 1))
        print(np.bincount(score(cluster, noise, Path(directory))))
