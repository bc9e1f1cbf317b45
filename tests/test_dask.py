import sys

import dask.array
import distributed

from examples.dask.score import score
from examples.digits.handwriting import sample


def test_workers_score_with_a_shipped_package(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    images, digits = sample(200, seed=4)
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path / "workers"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster,
        cluster.get_client() as client,
    ):
        guesses = score(client, dask.array.from_array(images, chunks=(25, 16, 16, 1)), tmp_path)
        homes = client.run(lambda: getattr(sys.modules.get("digits_numpy"), "__file__", None))
    assert (guesses == digits).mean() > 0.97
    assert {"workers" in home for home in homes.values() if home} == {True}
