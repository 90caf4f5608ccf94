"""What CUDA demands of us, checked on CPU tensors."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytest
from scipy import sparse

import viewfuse as vf
from viewfuse._runtime.device import resident, use_device
from viewfuse.model.placement import PlacedPipeline
from viewfuse.pipeline import Pipeline, PortableStep, stage

torch = pytest.importorskip("torch")

N_THREADS = 4
PAUSE = 0.05  # in seconds; long enough for every thread to catch up


def slowed(monkeypatch, owner, name):
    """Returns a list that gains, for each call, the number of calls then under way."""
    function, running, calls = getattr(owner, name), [], []

    def slow(*args):
        running.append(1)
        calls.append(len(running))
        time.sleep(PAUSE)
        running.pop()
        return function(*args)

    monkeypatch.setattr(owner, name, slow)
    return calls


@dataclass(frozen=True, eq=False)
class Solve(PortableStep):
    matrix: np.ndarray

    def __call__(self, table):
        return table @ self._inverse

    @cached_property
    def _inverse(self):
        return torch.linalg.inv(self.matrix)


@dataclass(frozen=True, eq=False)
class SolveAlso(Solve):
    """Before Python 3.12, each `cached_property` has a lock. Two of them share none."""

    @cached_property
    def _inverse(self):
        return torch.linalg.inv(self.matrix)


def placed(step):
    return PlacedPipeline(Pipeline([stage(step, ["x"], "y")]), ["y"], "torch-cpu")


def run_together(pipelines):
    barrier = threading.Barrier(len(pipelines))

    def run(pipeline):
        barrier.wait()
        return pipeline({"x": np.ones((1, 2))})[0].tolist()

    with ThreadPoolExecutor(len(pipelines)) as pool:
        assert list(pool.map(run, pipelines)) == [[[0.5, 0.5]]] * len(pipelines)


def test_threads_share_one_upload_of_a_step(monkeypatch):
    calls = slowed(monkeypatch, torch, "from_numpy")
    run_together([placed(Solve(2 * np.eye(2)))] * N_THREADS)
    assert len(calls) == N_THREADS + 1  # each thread's block, and the matrix


def test_no_two_threads_invert_at_once(monkeypatch):
    calls = slowed(monkeypatch, torch.linalg, "inv")
    run_together([placed(step(2 * np.eye(2))) for step in (Solve, SolveAlso)] * 2)
    assert calls == [1, 1]


def test_sparse_tensors_have_sorted_distinct_columns():
    columns = [2, 0, 2, 1, 0]
    table = sparse.csr_array((np.arange(1.0, 6), columns, [0, 3, 5]), shape=(2, 3))
    with use_device("torch-cpu"), torch.sparse.check_sparse_tensor_invariants():
        assert resident(table).to_dense().tolist() == [[2, 0, 4], [5, 4, 0]]
    assert table.indices.tolist() == columns


def test_full_precision_is_held_until_the_last_user_is_done():
    first, second = use_device("torch-cpu"), use_device("torch-cpu")
    torch.set_float32_matmul_precision("medium")
    try:
        with ThreadPoolExecutor(1) as other_thread:
            other_thread.submit(first.__enter__).result()
            with second:
                other_thread.submit(first.__exit__, None, None, None).result()
                assert not torch.backends.cuda.matmul.allow_tf32
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.skipif(torch.__version__ < "2.9", reason="This way to set it came with PyTorch 2.9")
def test_full_precision_is_held_against_the_newer_setting():
    matmul = torch.backends.cuda.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "tf32"
    try:
        with use_device("torch-cpu"):
            assert matmul.fp32_precision == "ieee"
        assert matmul.fp32_precision == "tf32"
    finally:
        matmul.fp32_precision = before


def test_lack_of_memory_on_the_card_is_explained(monkeypatch):
    def fail(_):
        raise torch.cuda.OutOfMemoryError

    views = vf.datasets.make_views(90, 3)
    fitted = vf.ViewFuse(3).fit(views).set_params(device="torch-cpu")
    monkeypatch.setattr(torch, "from_numpy", fail)
    for call in (fitted.predict, vf.ViewFuse(3, device="torch-cpu").fit):
        with pytest.raises(vf.InputError, match=r"out of memory.*max_samples.*'cpu'"):
            call(views)
