"""Files often come sorted by class, so no routine may take the first rows for a sample."""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs

from viewfuse.cluster.agglomeration import agglomerate
from viewfuse.cluster.kmeans import kmeans
from viewfuse.graph import neighbours as search
from viewfuse.graph.affinity import adaptive_graph
from viewfuse.graph.neighbours import neighbours
from viewfuse.metrics import score


def sorted_blobs(n, k, width=10):
    points, truth = make_blobs(n, width, centers=k, shuffle=False, random_state=0)
    return points.astype(np.float32), truth


def test_kmeans_finds_sorted_blobs():
    points, truth = sorted_blobs(10_000, 20)
    assert score(truth, kmeans(points, 20, np.random.default_rng(0)))["accuracy"] > 0.99


def test_agglomeration_finds_sorted_blobs():
    points, truth = sorted_blobs(8000, 80)
    graph = adaptive_graph(*neighbours(points, 16))
    assert score(truth, next(agglomerate(graph, [80])))["accuracy"] > 0.99


def test_cell_search_finds_the_neighbours_of_sorted_rows():
    points = np.random.default_rng(0).random((20_000, 2), np.float32) * np.float32([30, 1])
    points = points[np.argsort(points[:, 0])]
    _, found = neighbours(points, 5)
    expected = np.sort(cdist(points[::100], points, "sqeuclidean"))[:, 1:6]
    assert np.isclose(found[::100], expected, atol=1e-4).mean() > 0.95


def test_sparse_search_sees_the_columns_of_the_last_rows(monkeypatch):
    monkeypatch.setattr(search, "EXACT_ROWS", 700)
    rng = np.random.default_rng(0)
    table = sparse.block_diag([rng.random((700, 10), np.float32) for _ in range(3)])
    indices, _ = neighbours(sparse.csr_array(table), 5)
    assert (indices // 700 == np.arange(2100)[:, None] // 700).mean() > 0.99
