"""Each hand-written routine against the library's, as a ratio of CPU time on one thread."""

import argparse
import time
from unittest.mock import patch

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

import viewfuse as vf
from benchmarks.common import print_table
from benchmarks.interface import word_counts
from viewfuse._linalg import products, top_k
from viewfuse._linalg.eigen import principal_axes
from viewfuse._runtime.types import as_sparse
from viewfuse.cluster.kmeans import kmeans
from viewfuse.cluster.spectral import spectral_embedding
from viewfuse.graph.affinity import adaptive_graph, normalised
from viewfuse.graph.neighbours import neighbours
from viewfuse.report.tsne import map_points

REPEATS = 3

# A part yields a description, our call and the library's call, for each of its inputs.


def blobs(n, width):
    return vf.datasets.make_views(n, 10, (width,), separation=1.5).tables[0]


def rng():
    return np.random.default_rng(0)


def replaced(call, module, name, replacement):
    def run():
        with patch.object(module, name, replacement):
            call()

    return run


def k_means():
    points = blobs(2000, 20)
    yield (
        "2,000 x 20, 10 clusters, 10 runs; `KMeans`",
        lambda: kmeans(points, 10, rng()),
        lambda: KMeans(10, n_init=10, random_state=0).fit(points),
    )


def pca():
    table = blobs(2000, 1000)
    yield (
        "2,000 x 1,000, 40 components; randomised `PCA`",
        lambda: principal_axes(table, 40, rng(), table.mean(axis=0)),
        lambda: PCA(40, svd_solver="randomized", random_state=0).fit(table),
    )


def eigensolver():
    points = blobs(8000, 20)
    graph = adaptive_graph(*neighbours(points, 16))
    yield (
        "Graph of 8,000 nodes, 20 vectors; `eigsh` with `tol=0.01`",
        lambda: spectral_embedding(graph, 20, points, rng()),
        lambda: eigsh(normalised(graph)[0], 20, which="LA", tol=0.01),
    )


def neighbour_search():
    for n, kind in [(4000, "exact"), (20_000, "approximate")]:
        points = blobs(n, 20)
        yield (
            f"{n:,} x 20, {kind}; `NearestNeighbors`",
            lambda points=points: neighbours(points, 15),
            lambda points=points: NearestNeighbors(n_neighbors=15).fit(points).kneighbors(),
        )


def top_scores():
    def by_partition(scores, _n_lanes, indices, best):
        count = indices.shape[1]
        columns = np.argpartition(scores, -count, axis=1)[:, -count:]
        values = np.take_along_axis(scores, columns, axis=1)
        order = np.argsort(-values, axis=1)
        indices[:] = np.take_along_axis(columns, order, axis=1)
        best[:] = np.take_along_axis(values, order, axis=1)

    for n in (2000, 1_000_000):
        views = vf.datasets.make_views(n, 6, (16, 16, 16))

        def fit(views=views):
            vf.ViewFuse(6).fit(views)

        with_numpy = replaced(fit, top_k, "_largest_in_rows", by_partition)
        yield f"A whole `ViewFuse` fit, {n:,} x 48; `argpartition`", fit, with_numpy


def sparse_product():
    for method, n, width in [(vf.ViewFuse, 10_000, 30_000), (vf.MVDALENMF, 500, 3000)]:
        views = vf.Views([word_counts(n, width)])

        def fit(method=method, views=views):
            method(6).fit(views)

        with_scipy = replaced(fit, products, "_sparse_product", lambda left, right: left @ right)
        yield f"A whole `{method.__name__}` fit, {n:,} x {width:,}; SciPy's `@`", fit, with_scipy


def to_sparse():
    table = word_counts(2000, 5000).toarray().astype(np.float32)
    yield "2,000 x 5,000; `csr_array`", lambda: as_sparse(table), lambda: sparse.csr_array(table)


def t_sne():
    points = blobs(500, 20)
    yield "500 x 20; `TSNE`", lambda: map_points(points), lambda: TSNE(random_state=0).fit(points)


PARTS = {
    "k-means": k_means,
    "pca": pca,
    "eigensolver": eigensolver,
    "neighbours": neighbour_search,
    "top-k": top_scores,
    "sparse-product": sparse_product,
    "to-sparse": to_sparse,
    "t-sne": t_sne,
}


def cpu_seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


def rows(parts):
    for part in parts:
        for description, *calls in PARTS[part]():
            # Minima of alternating repeats leave out compilation and a drift in the load.
            seconds = [[cpu_seconds(call) for call in calls] for _ in range(REPEATS)]
            ours, library = np.min(seconds, axis=0)
            yield part, description, f"{ours:.3f}", f"{library / ours:.2f}"


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    header = ["Part", "Input; the library's routine", "Our seconds", "Library's time over ours"]
    with threadpool_limits(1):
        print_table("Hand-written routines", header, rows(arguments.parse_args().parts))


if __name__ == "__main__":
    main()
