"""The same code on memory maps, through PyTorch, and on a Dask cluster."""

import logging
import os
import tracemalloc

import numpy as np
import pytest

import viewfuse as vf
from viewfuse.datasets import make_views

VIEWS = make_views(4000, 5, (10, 30))


def ari(one, other):
    return vf.metrics.score(one, other)["ari"]


def test_memory_maps_are_streamed_not_copied(tmp_path):
    views = make_views(100_000, 3, (400,))
    np.save(tmp_path / "view.npy", views.tables[0])
    mapped = np.load(tmp_path / "view.npy", mmap_mode="r")
    vf.ViewFuse(3, max_samples=500).fit(mapped[:1000])  # compiling allocates too
    tracemalloc.start()
    model = vf.ViewFuse(3, max_samples=500).fit(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ari(views.truth, model.labels_) > 0.99
    assert peak < mapped.nbytes / 2


def test_pytorch_agrees_with_numpy(estimator, monkeypatch):
    torch = pytest.importorskip("torch")
    expected = estimator(5, max_samples=1000).fit(VIEWS)
    sent, send = [], torch.from_numpy
    monkeypatch.setattr(torch, "from_numpy", lambda array: sent.append(array.size) or send(array))
    model = estimator(5, max_samples=1000, device="torch-cpu").fit(VIEWS)
    assert sum(sent) > np.prod(VIEWS.shape)
    assert isinstance(model.embedding_, np.ndarray)
    assert ari(expected.labels_, model.labels_) > 0.99


def test_asking_for_a_gpu_that_is_not_there(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("torch").cuda, "is_available", lambda: False)
    with pytest.raises(vf.InputError, match="finds no GPU"):
        vf.ViewFuse(device="cuda").fit(VIEWS)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def lazy_tables(client, tmp_path):
    import dask.array

    for v, (table, chunk) in enumerate(zip(VIEWS.tables, (700, 500), strict=True)):
        dask.array.from_array(table, chunks=(chunk, 8)).to_zarr(tmp_path / f"{v}.zarr")
    return [dask.array.from_zarr(tmp_path / f"{v}.zarr") for v in range(2)]


def test_a_cluster_gives_the_same_labels_as_one_process(estimator, lazy_tables):
    expected, model = (estimator(5, max_samples=1000).fit(X) for X in (VIEWS, lazy_tables))
    np.testing.assert_array_equal(model.labels_, expected.labels_)
    np.testing.assert_array_equal(
        expected.predict([lazy_tables[0], VIEWS.tables[1]]), expected.labels_
    )


def test_losing_a_worker_in_mid_fit_gives_the_same_labels(client, lazy_tables, tmp_path):
    ticket = tmp_path / "one worker may die"
    ticket.touch()

    def stop_one_worker(block):
        try:
            ticket.unlink()
        except FileNotFoundError:
            return block
        os._exit(1)

    doomed = lazy_tables[1].map_blocks(stop_one_worker, meta=np.empty((0, 0), np.float32))
    model = vf.ViewFuse(5, max_samples=1000).fit([lazy_tables[0], doomed])
    assert not ticket.exists()
    np.testing.assert_array_equal(
        model.labels_, vf.ViewFuse(5, max_samples=1000).fit(VIEWS).labels_
    )
    client.wait_for_workers(2)
