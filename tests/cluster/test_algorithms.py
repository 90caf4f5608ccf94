"""Eigenvectors, neighbours, k-means and merging against references."""

from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from viewfuse._linalg import eigen
from viewfuse._linalg.dense import descending_eigh, polar, whitening
from viewfuse._linalg.eigen import leading_eigenpairs, principal_axes
from viewfuse.cluster import spectral
from viewfuse.cluster.agglomeration import SIZE_POWER, _Edges, _merge, _partners, agglomerate
from viewfuse.cluster.consensus import consensus
from viewfuse.cluster.kmeans import group_means, kmeans, lloyd
from viewfuse.cluster.spectral import spectral_embedding, spectral_labels
from viewfuse.cluster.validity import MIN_CUT, cut_of
from viewfuse.graph import neighbours as search
from viewfuse.graph.affinity import adaptive_graph, normalised
from viewfuse.graph.neighbours import distinct_neighbours, neighbours
from viewfuse.metrics import score


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def blobs(sizes, spread=1.0, width=6):
    points, truth = make_blobs(sizes, width, cluster_std=spread, random_state=0)
    return points.astype(np.float32), truth


def test_a_repeated_top_eigenvalue_is_found_every_time(rng):
    rotation = np.linalg.qr(rng.normal(size=(300, 300)))[0]
    spectrum = np.r_[[1.0] * 5, np.linspace(0.9, 0, 295)]
    matrix = (rotation * spectrum @ rotation.T).astype(np.float32)
    values, vectors = leading_eigenpairs(lambda block: matrix @ block, 300, 6, rng)
    np.testing.assert_allclose(values, spectrum[:6], atol=2e-3)
    assert np.linalg.svd(rotation[:, :5].T @ vectors[:, :5], compute_uv=False).min() > 0.99


@pytest.mark.parametrize("shape", [(900, 40), (40, 900), (900, 800), (800, 900)])
@pytest.mark.parametrize(
    ("storage", "max_fill"), [(np.asarray, 1), (sparse.csr_array, 1), (sparse.csr_array, 0)]
)
def test_principal_axes_match_a_full_svd(shape, storage, max_fill, rng, monkeypatch):
    monkeypatch.setattr(eigen, "MAX_SPARSE_FILL", max_fill)
    signal = rng.normal(size=(shape[0], 5)) * [9, 7, 5, 3, 2] @ rng.normal(size=(5, shape[1]))
    table = (signal + rng.normal(4, 1, shape)).astype(np.float32)
    values, axes = principal_axes(storage(table), 5, rng, table.mean(axis=0))
    _, expected, expected_axes = np.linalg.svd(table - table.mean(axis=0), full_matrices=False)
    np.testing.assert_allclose(values, expected[:5], rtol=1e-3)
    np.testing.assert_allclose(np.abs(np.sum(axes * expected_axes[:5].T, axis=0)), 1, atol=1e-3)


@pytest.mark.parametrize(("n", "cached_values"), [(60, 10**6), (600, 10**6), (600, 0)])
def test_spectral_embedding_matches_a_dense_solver(n, cached_values, rng, monkeypatch):
    monkeypatch.setattr(spectral, "CACHED_VALUES", cached_values)
    points, _ = blobs([n // 3] * 3, spread=2)
    graph = adaptive_graph(*neighbours(points, 11))
    before, affinity = graph.toarray(), normalised(graph)[0].toarray()
    values, vectors = spectral_embedding(graph, 6, points, rng)
    np.testing.assert_array_equal(graph.toarray(), before)  # other cuts read it at the same time
    np.testing.assert_allclose(values, np.linalg.eigvalsh(affinity)[::-1][:6], atol=1e-3)
    np.testing.assert_allclose(affinity @ vectors, vectors * values, atol=5e-3)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(6), atol=1e-3)


def test_more_components_than_clusters_leave_no_tail_of_tiny_ones(rng):
    points, _ = blobs([300, 300, 300] + [25] * 12, spread=0.05)
    assert np.bincount(spectral_labels(points, 3, rng)).min() >= 300


def test_neighbours_leave_out_the_row_itself_among_duplicates():
    points = np.repeat(np.eye(3, dtype=np.float32), 20, axis=0)
    indices, squares = neighbours(points, 5)
    assert (indices != np.arange(60)[:, None]).all()
    assert (indices // 20 == np.arange(60)[:, None] // 20).all()
    assert squares.max() < 1e-6


@pytest.mark.parametrize("duplicates", [0, 5000])
def test_cell_search_finds_nearly_all_true_neighbours(duplicates, rng):
    points = blobs([1000] * 10, spread=3, width=12)[0]
    points[rng.permutation(len(points))[:duplicates]] = 0
    assert len(points) > search.EXACT_ROWS
    squares = neighbours(points, 10)[1][:300]
    expected = np.sort(cdist(points[:300], points, "sqeuclidean"))[:, 1:11]
    assert np.isclose(squares, expected, atol=1e-2).mean() > 0.95


def test_kmeans_is_as_good_as_scikit_learns(rng):
    points, _ = blobs([50] * 30, spread=2.5)
    labels = kmeans(points, 30, rng)
    cost = np.square(points - group_means(points, labels, 30)[labels]).sum()
    assert cost < 1.02 * KMeans(30, n_init=10, random_state=0).fit(points).inertia_


def test_lloyd_takes_the_same_steps_as_scikit_learn():
    points, _ = blobs([300] * 5, spread=4)
    centres = points[:7].copy()
    expected = KMeans(7, init=centres, max_iter=3, tol=0).fit(points).cluster_centers_
    lloyd(points, centres, 3)
    np.testing.assert_allclose(centres, expected, atol=1e-3)


def test_kmeans_leaves_no_cluster_empty(rng):
    assert len(set(kmeans(np.zeros((9, 2), np.float32), 4, rng))) == 4


def test_merging_gives_each_count_and_keeps_a_small_distinct_group():
    points, truth = blobs([900, 500, 300, 20])
    graph = adaptive_graph(*neighbours(points, 16))
    partitions = list(agglomerate(graph, [9, 4, 2]))
    assert [len(set(labels)) for labels in partitions] == [9, 4, 2]
    assert score(truth, partitions[1])["accuracy"] == 1


@pytest.mark.parametrize("target", [1, 6, 25])
def test_groups_merge_in_the_order_of_an_exhaustive_search(target, rng):
    links = np.triu(rng.random((30, 30)) ** 8, 1)
    links, volumes = links + links.T, rng.uniform(1, 9, 30)

    def tie(pair):
        one, other = pair
        sizes = volumes[one].sum() * volumes[other].sum()
        return links[np.ix_(one, other)].sum() / sizes**SIZE_POWER

    groups = [[group] for group in range(30)]
    while len(groups) > target:
        one, other = max(combinations(groups, 2), key=tie)
        groups.remove(other)
        one += other
    numbers = _merge(links.copy(), volumes.copy(), target)
    found = [np.flatnonzero(numbers == number).tolist() for number in range(target)]
    assert sorted(found) == sorted(map(sorted, groups))


def test_whitening_holds_for_a_singular_scatter(rng):
    rows = rng.normal(size=(5, 20))
    whitener = whitening(rows.T @ rows, 0.1)
    product = whitener.T @ (rows.T @ rows + 0.1 * np.eye(20)) @ whitener
    np.testing.assert_allclose(product, np.eye(20), atol=1e-10)


@pytest.mark.parametrize("count", [3, 30, 99])
def test_the_first_eigenpairs_are_the_same_when_found_alone(count, rng):
    matrix = np.cov(rng.normal(size=(40, 90)))
    (values, vectors), (every, axes) = descending_eigh(matrix, count), descending_eigh(matrix)
    np.testing.assert_allclose(values, every[:count])
    np.testing.assert_allclose(np.abs(vectors), np.abs(axes[:, :count]), atol=1e-8)


def test_tied_eigenvalues_are_all_found():
    for size in range(50, 140):
        values = descending_eigh((np.eye(size) - 1 / size).astype(np.float32), 9)[0]
        np.testing.assert_allclose(values, np.ones(9), atol=1e-5)


@pytest.mark.parametrize("rank", [4, 2])
def test_polar_factor_is_orthonormal_and_nearest(rank, rng):
    matrix = rng.normal(size=(200, rank)) @ rng.normal(size=(rank, 4))
    factor = polar(matrix)
    np.testing.assert_allclose(factor.T @ factor, np.eye(4), atol=1e-8)
    np.testing.assert_allclose(np.sum(factor * matrix), np.linalg.norm(matrix, "nuc"))


def test_the_consensus_mends_scattered_errors_and_follows_the_weights(rng):
    truth = rng.integers(4, size=400)
    damaged = [
        np.where(np.arange(400) % 5 == part, rng.integers(4, size=400), truth) for part in range(5)
    ]
    renamed = [rng.permutation(4)[labels] for labels in damaged]
    assert score(truth, consensus(renamed, np.ones(5), 4))["accuracy"] == 1
    assert score(damaged[1], consensus(renamed, np.array([1, 9, 1, 1, 1]), 4))["accuracy"] == 1


def test_equal_rows_count_as_one_neighbour(rng):
    distinct = rng.normal(size=(30, 3)).astype(np.float32)
    identities = rng.permutation(np.r_[:30, rng.integers(10, size=200)])
    indices, squares = distinct_neighbours(distinct[identities], 5, identities)
    assert (indices != np.arange(230)[:, None]).all()
    for row, identity in enumerate(identities):
        nearest = cdist(distinct[[identity]], distinct, "sqeuclidean")[0]
        skipped = int((identities == identity).sum() == 1)
        np.testing.assert_array_equal(identities[indices[row]], nearest.argsort()[skipped:][:5])
        np.testing.assert_allclose(squares[row], np.sort(nearest)[skipped:][:5], atol=1e-4)


def test_a_cut_equals_sums_over_the_dense_graph(rng):
    graph = adaptive_graph(*neighbours(blobs([60, 60], spread=4)[0], 8))
    members = np.eye(3)[labels := rng.choice(3, 120, p=[0.6, 0.3, 0.1])]
    links = members.T @ graph.toarray() @ members / graph.sum()
    shares = links.sum(axis=1)
    balance = 1 - shares @ shares
    expected = (1 - links.trace()) / balance + MIN_CUT, balance, np.prod(shares**-shares) / 3
    np.testing.assert_allclose(cut_of(graph, labels), expected, rtol=1e-5)


def test_partners_are_those_of_a_dense_search(rng):
    graph = adaptive_graph(*neighbours(blobs([60, 60], spread=4)[0], 8))
    labels, degrees = rng.permutation(120).astype(np.uint32) % 30, graph.sum(axis=1).astype(float)
    members = np.eye(30)[labels]
    factors = (degrees @ members) ** -SIZE_POWER
    linkages = members.T @ graph @ members * np.outer(factors, factors) * (1 - np.eye(30))
    edges = _Edges(
        graph.indptr.astype(np.uint64), graph.indices.astype(np.uint32), graph.data, labels
    )
    np.testing.assert_array_equal(_partners(edges, degrees, labels, 30)[0], linkages.argmax(axis=1))


def test_agglomeration_does_not_depend_on_the_order_of_the_nodes(rng):
    graph = adaptive_graph(*neighbours(blobs([200] * 5, spread=5)[0], 16))
    order = rng.permutation(1000)
    one, other = (next(agglomerate(g, [5])) for g in (graph, graph[order][:, order]))
    assert score(one[order], other)["accuracy"] == 1
