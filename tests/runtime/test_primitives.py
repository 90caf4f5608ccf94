"""The fast primitives and drivers against slow, obvious references."""

import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_info, threadpool_limits

from viewfuse._linalg.distances import nearest
from viewfuse._linalg.products import gram, project
from viewfuse._linalg.top_k import largest
from viewfuse._runtime.device import use_device
from viewfuse._runtime.rows import map_rows, sum_rows
from viewfuse._runtime.threads import claim_cores, in_parallel
from viewfuse.data.hashing import hash_rows

small_tables = arrays(
    np.float32,
    st.tuples(st.integers(1, 6), st.integers(1, 150)),
    elements=st.sampled_from([0, 0, 1, -1, 2.5, 7]),
)


@pytest.fixture(params=["cpu", "torch-cpu"])
def device(request):
    if request.param != "cpu":
        pytest.importorskip("torch")
    with use_device(request.param):
        yield


@given(small_tables, st.integers(1, 40))
def test_largest_matches_sorting_even_with_ties(scores, count):
    count = min(count, scores.shape[1])
    columns, values = largest(scores, count)
    np.testing.assert_array_equal(values, -np.sort(-scores)[:, :count])
    np.testing.assert_array_equal(np.take_along_axis(scores, columns, axis=1), values)
    assert all(len(set(row)) == count for row in columns)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.usefixtures("device")
def test_primitives_match_plain_numpy(storage):
    rng = np.random.default_rng(0)
    table = rng.random((1500, 600), np.float32) * (rng.random((1500, 600)) < 0.1)
    right, tall = rng.random((600, 70), np.float32), rng.random((1500, 9), np.float32)
    np.testing.assert_allclose(project(storage(table), right), table @ right, rtol=1e-4)
    np.testing.assert_allclose(gram(storage(table), tall), table.T @ tall, rtol=1e-4)
    np.testing.assert_allclose(gram(storage(table)), table.T @ table, rtol=1e-4)
    indices, squares = nearest(storage(table[:300]), storage(table[300:]), 5)
    reference = cdist(table[:300], table[300:], "sqeuclidean")
    np.testing.assert_allclose(squares, np.sort(reference)[:, :5], rtol=1e-4)
    np.testing.assert_allclose(np.take_along_axis(reference, indices, 1), squares, rtol=1e-4)


@given(small_tables, st.integers(1, 7))
def test_drivers_do_not_depend_on_the_block_size(table, block_rows):
    doubled, sums = map_rows(lambda b: (2 * b, b.sum(axis=1)), table, block_rows=block_rows)
    np.testing.assert_array_equal(doubled, 2 * table)
    np.testing.assert_array_equal(sums, table.sum(axis=1))
    total = sum_rows(lambda b: b.sum(axis=0), table, block_rows=block_rows)
    np.testing.assert_array_equal(total, table.sum(axis=0))


@given(small_tables)
def test_row_hashes_follow_values_not_storage(table):
    hashes = hash_rows(table)
    for same in (sparse.csr_array(table), np.asfortranarray(table, float), -(-table + 0)):
        np.testing.assert_array_equal(hash_rows(same), hashes)
    assert len(set(hashes)) == len(np.unique(table, axis=0))


def test_row_hashes_never_change_because_model_files_hold_some():
    assert hash_rows(np.array([[0, 0, 0], [1, 2.5, np.nan]])).tolist() == [
        16294208416658607535,
        13119672569032277309,
    ]


def test_tasks_respect_a_thread_limit_and_restore_blas():
    def blas_threads():
        return [lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"]

    before = blas_threads()
    with claim_cores():
        assert set(blas_threads()) == {1}
    assert blas_threads() == before
    with threadpool_limits(1):
        assert len(set(in_parallel(lambda _: threading.get_ident(), range(200)))) == 1


def test_nested_tasks_keep_their_order_and_the_thread_limit():
    running, most, lock = 0, 0, threading.Lock()

    def leaf(item):
        nonlocal running, most
        with lock:
            running += 1
            most = max(most, running)
        np.linalg.eigh(np.eye(60) + 1)
        with lock:
            running -= 1
        return item

    with threadpool_limits(2):
        results = in_parallel(lambda size: in_parallel(leaf, range(size)), [2, 90, 3, 40])
    assert results == [list(range(size)) for size in (2, 90, 3, 40)]
    assert most <= 2


def test_a_nested_call_stays_on_the_thread_of_its_task():
    def leaf(_):
        np.linalg.eigh(np.eye(100) + 1)
        return threading.get_ident()

    with threadpool_limits(2):  # the empty task frees a thread, which must not join in
        _, threads = in_parallel(lambda size: set(in_parallel(leaf, range(size))), [0, 200])
        threads_too, _ = in_parallel(lambda size: set(in_parallel(leaf, range(size))), [200, 0])
    assert len(threads) == len(threads_too) == 1


def test_a_failing_task_cancels_those_not_yet_started():
    started = []

    def task(item):
        started.append(item)
        if item == 0:
            raise KeyboardInterrupt
        np.linalg.eigh(np.eye(200) + 1)

    with pytest.raises(KeyboardInterrupt):
        in_parallel(task, range(2000))
    assert len(started) < 2000
