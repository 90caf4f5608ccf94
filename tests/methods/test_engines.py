"""The same code on memory maps, through PyTorch, and on a Dask cluster."""

import logging
import os
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from copy import copy

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import viewfuse as vf
from tests.methods import raw
from viewfuse._runtime import device, threads
from viewfuse._runtime.types import as_dense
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


def test_one_thread_and_two_give_the_same_results(estimator, monkeypatch):
    helpers, count = [], threads._Cores.count
    monkeypatch.setattr(threads._Cores, "count", lambda *args: helpers.append(1) or count(*args))
    models = []
    for n_threads in (1, 2):  # the limit also raises the number, if the environment has set 1
        with threadpool_limits(n_threads):
            models.append(estimator(5, max_samples=600).fit(VIEWS))
        assert bool(helpers) == (n_threads == 2)
    for name in ("labels_", "embedding_", "confidence_", "view_weights_"):
        np.testing.assert_array_equal(*(getattr(model, name) for model in models), err_msg=name)


def test_pytorch_agrees_with_numpy(estimator, monkeypatch):
    torch = pytest.importorskip("torch")
    expected = estimator(5, max_samples=1000).fit(VIEWS)
    sent, send = [], torch.from_numpy
    monkeypatch.setattr(torch, "from_numpy", lambda array: sent.append(array.size) or send(array))
    model = estimator(5, max_samples=1000, device="torch-cpu").fit(VIEWS)
    assert sum(sent) > np.prod(VIEWS.shape)
    assert isinstance(model.embedding_, np.ndarray)
    assert ari(expected.labels_, model.labels_) > 0.99


@pytest.fixture
def uploads(monkeypatch):
    """The bytes of each array that goes to PyTorch."""
    torch = pytest.importorskip("torch")
    sent, send = [], torch.from_numpy
    monkeypatch.setattr(torch, "from_numpy", lambda array: sent.append(array.nbytes) or send(array))
    return sent


def assert_same_on_the_device(model, views):
    expected = model.assign(views)
    found = copy(model).set_params(device="torch-cpu").assign(views)
    for name in ("labels", "level_labels", "novel"):
        assert getattr(found, name).dtype == getattr(expected, name).dtype
        assert (getattr(found, name) == getattr(expected, name)).mean() > 0.99
    # Rounding decides between two neighbours that are equally far, and so moves a rare row.
    is_moved = ~(abs(found.embedding - expected.embedding).max(axis=1) <= 2e-3)
    assert is_moved.mean() < 1e-4
    np.testing.assert_allclose(found.disagreement, expected.disagreement, atol=2e-3)
    assert np.median(abs(found.confidence - expected.confidence)) < 1e-4


def test_a_block_goes_to_the_device_once(estimator, uploads):
    views = make_views(40_000, 5, (40, 80), absent=0.1)
    assert_same_on_the_device(estimator(5).fit(views[:500]), views)
    assert 1 < sum(uploads) / sum(table.nbytes for table in views.tables) < 1.1


@pytest.mark.parametrize("make", [*raw.DEPTH, *raw.PREPARATION], ids=lambda make: make.__name__)
def test_every_preparation_gives_the_same_on_the_device(make, uploads):
    tables = make(0)[0]
    before = [table.copy() for table in tables]
    assert_same_on_the_device(vf.ViewFuse().fit(tables), tables)
    assert uploads
    for table, earlier in zip(tables, before, strict=True):
        np.testing.assert_array_equal(as_dense(table), as_dense(earlier))


def test_batches_and_neighbourhoods_give_the_same_on_the_device(uploads):
    tissue, batch = vf.datasets.make_tissue(800, 3), np.arange(800) % 2
    table = tissue.tables[0] + batch[:, None]
    views = vf.Views([table], batch=batch, coordinates=tissue.coordinates)
    assert_same_on_the_device(vf.ViewFuse(3).fit(views), views)


def test_a_solver_keeps_its_matrices_on_the_device(uploads):
    def uploaded(n_iter):
        uploads.clear()
        vf.MVDALENMF(5, pretrain_iter=n_iter, max_iter=n_iter, device="torch-cpu").fit(VIEWS[:500])
        return sum(uploads)

    assert uploaded(20) < 1.2 * uploaded(2)


def test_helper_threads_keep_the_callers_card(monkeypatch):
    cuda = pytest.importorskip("torch").cuda
    monkeypatch.setattr(cuda, "is_available", lambda: True)
    caller = threading.current_thread()
    monkeypatch.setattr(cuda, "current_device", lambda: 3 * (threading.current_thread() is caller))

    def card():
        with device.use_device("cuda"):
            return device._torch_device.get()

    with device.use_device("cuda"), ThreadPoolExecutor() as pool:
        assert pool.submit(copy_context().run, card).result() == "cuda:3"


def test_asking_for_a_gpu_that_is_not_there(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("torch").cuda, "is_available", lambda: False)
    with pytest.raises(vf.InputError, match="finds no GPU"):
        vf.ViewFuse(device="cuda").fit(VIEWS)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": logging.CRITICAL,
    }
    settings["scheduler_kwargs"] = {"dashboard": False}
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


@pytest.fixture
def counted():
    """Lazy tables, and a list with the size of each chunk that was read."""
    import dask
    import dask.array

    reads = []

    def read(block):
        reads.append(block.size)
        return block

    with dask.config.set(scheduler="threads"):
        lazy = (dask.array.from_array(table, (500, -1)) for table in VIEWS.tables)
        yield [table.map_blocks(read, meta=table._meta) for table in lazy], reads


@pytest.mark.parametrize("seed", [0, 5])
def test_a_fit_reads_the_data_twice_and_leaves_the_embedding_with_it(estimator, seed, counted):
    tables, reads = counted
    model = estimator(5, max_samples=1000, random_state=seed).fit(vf.Views(tables))
    assert sum(reads) == 2 * np.prod(VIEWS.shape)
    expected = estimator(5, max_samples=1000, random_state=seed).fit(VIEWS)
    expected.predict(tables)
    assert sum(reads) == 4 * np.prod(VIEWS.shape)
    np.testing.assert_array_equal(model.labels_, expected.labels_)
    np.testing.assert_allclose(model.embedding_.compute(), expected.embedding_, atol=1e-4)


def test_lazy_results_are_written_from_the_workers(lazy_tables, tmp_path):
    import dask.array

    model = vf.ViewFuse(max_samples=1000).fit(lazy_tables)
    lazy = model.assign(lazy_tables, lazy=True)
    results = model.assign(VIEWS)._asdict()
    assert results.pop("probabilities") is lazy.probabilities is None  # the model is untaught
    for name, expected in results.items():
        getattr(lazy, name).rechunk(1000).to_zarr(tmp_path / name)
        written = dask.array.from_zarr(tmp_path / name).compute()
        if name == "names":
            assert written.tolist() == [each or "" for each in expected]
        else:
            np.testing.assert_allclose(written, expected, atol=1e-4)
    assert vf.write_results(model, lazy_tables, tmp_path / "out")["n_samples"] == len(VIEWS)


def test_lazy_tables_are_checked_when_they_are_first_read():
    import dask.array

    table = VIEWS.tables[0].copy()
    table[1234, 2] = np.inf
    with pytest.raises(vf.InputError, match="infinite value in row 1234, column 2"):
        vf.ViewFuse(3).fit(dask.array.from_array(table, (500, -1)))
