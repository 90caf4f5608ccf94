"""The three baselines against plain transcriptions of their authors' forms, in dense float64.

Each transcription starts from the raw features.
"""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import norm, zscore
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

import viewfuse as vf
from benchmarks.common import evaluate, fitting, load
from viewfuse.data.sampling import Sample
from viewfuse.methods.baselines import multi_nmf, snf

N, K = 200, 4
BASELINES = vf.SNF, vf.CoRegSpectral, vf.MultiNMF


def make_tables():
    """Overlapping clusters in views that any transform, scaling or weighting would change."""
    rng = np.random.default_rng(0)
    truth = np.arange(N) % K

    def overlapping(width, separation):
        return separation * rng.normal(size=(K, width))[truth] + rng.normal(size=(N, width))

    return [
        np.exp(0.4 * overlapping(12, 1.1)) * np.geomspace(1, 4, 12),
        rng.poisson(4 * rng.gamma(30, 1 / 30, (N, 1)) * np.exp(0.4 * overlapping(30, 1.0))),
        20 + overlapping(6, 0.3),
    ]


TABLES = make_tables()


def ari(one, other):
    return vf.metrics.score(one, other)["ari"]


def leading(matrix, k):
    return np.linalg.eigh(matrix)[1][:, -k:]


def normalised(W):
    return W / np.sqrt(np.outer(W.sum(axis=1), W.sum(axis=1)))


def plain_fusion(tables, n_neighbours=20, mu=0.5, n_iter=20):
    def affinity(X):
        d = cdist(zscore(X), zscore(X))
        m = np.sort(d, axis=1)[:, 1 : n_neighbours + 1].mean(axis=1)
        return norm.pdf(d, scale=mu * (m[:, None] + m + d) / 3)

    def full_kernel(W):
        others = W - np.diag(np.diag(W))
        P = others / (2 * others.sum(axis=1, keepdims=True)) + np.eye(len(W)) / 2
        return (P + P.T) / 2

    def local_kernel(P):
        return normalize(P * (np.argsort(np.argsort(-P, axis=1), axis=1) < n_neighbours), "l1")

    P = [full_kernel(affinity(X.astype(float))) for X in tables]
    S = list(map(local_kernel, P))
    for _ in range(n_iter):
        others = [np.mean(P[:v] + P[v + 1 :], axis=0) for v in range(len(P))]
        P = [full_kernel(own @ mean @ own.T) for own, mean in zip(S, others, strict=True)]
    return full_kernel(np.mean(P, axis=0))


def plain_discretisation(U):
    k = U.shape[1]
    R = [U[(len(U) - 1) // 2]]
    while len(R) < k:
        R.append(U[np.abs(U @ np.transpose(R)).sum(axis=1).argmin()])
    R = np.transpose(R)
    for _ in range(20):
        labels = (U @ R).argmax(axis=1)
        left, _, right = np.linalg.svd(np.eye(k)[labels].T @ U)
        R = right.T @ left.T
    return labels


def plain_centroid(tables, k, weight=0.5, n_iter=5):
    distances = [cdist(X, X) for X in tables]
    A = [normalised(np.exp(-(d**2) / (2 * np.median(d) ** 2))) for d in distances]
    U = [leading(own, k) for own in A]
    for _ in range(n_iter):
        centroid = leading(sum(weight * own @ own.T for own in U), k)
        U = [leading(own + weight * centroid @ centroid.T, k) for own in A]
    return normalize(centroid)


def plain_consensus(tables, k, rng, weight=0.01, n_rounds=30):
    """V*, and J. Given our generator, it draws our random start."""

    def fit(x, u, v, star, weight):
        for _ in range(200):
            v = v * (x @ u + weight * star) / (v @ u.T @ u + weight * v)
            pull = weight * u.sum(axis=0) * (v**2).sum(axis=0)
            u = u * (x.T @ v + weight * (v * star).sum(axis=0)) / (u @ v.T @ v + pull)
            u, v = u / u.sum(axis=0), v * u.sum(axis=0)
        return u, v

    X = [table / table.sum() for table in tables]
    v = rng.random((len(X[0]), k))
    for _ in range(3):
        factors = []
        for x in X:
            u = rng.random((x.shape[1], k))
            u, v = fit(x, u / u.sum(axis=0), v, 0, 0)
            factors.append((u, v))
    star = factors[0][1]
    for _ in range(n_rounds):
        factors = [fit(x, *own, star, weight) for x, own in zip(X, factors, strict=True)]
        star = np.mean([v for _, v in factors], axis=0)
    terms = zip(X, factors, strict=True)
    return star, sum(
        np.sum((x - v @ u.T) ** 2) + weight * np.sum((v - star) ** 2) for x, (u, v) in terms
    )


def plain_multi_nmf(tables, k):
    """An NMF has many local optima, so this takes the fit's order of rows and views, and seed."""
    sample = Sample.draw(vf.Views(tables), len(tables[0]), seed=0)
    ordered = [table[sample.rows] for table in sorted(tables, key=lambda table: -table.size)]
    consensus, _ = plain_consensus(ordered, k, np.random.default_rng(0))
    return sample.in_given_order(consensus)


def plain_labels(estimator, tables, k, start=None):
    """k-means makes its own random starts, or takes the means of the clusters in `start`."""
    if estimator is vf.SNF:
        return plain_discretisation(normalize(leading(normalised(plain_fusion(tables)), k)))
    points = (plain_multi_nmf if estimator is vf.MultiNMF else plain_centroid)(tables, k)
    if start is None:
        return KMeans(k, n_init=20, random_state=0).fit_predict(points)
    centres = np.array([points[start == cluster].mean(axis=0) for cluster in range(k)])
    return KMeans(k, init=centres).fit_predict(points)


@pytest.mark.parametrize("estimator", BASELINES)
def test_the_default_gives_the_labels_of_the_authors_form(estimator):
    expected = plain_labels(estimator, TABLES, K)
    model = estimator(K).fit(TABLES)
    assert ari(expected, model.labels_) >= 0.98
    np.testing.assert_allclose(model.view_weights_, 1 / 3)
    ours = estimator(K, scaling="viewfuse", weighting="agreement").fit(TABLES)
    assert ari(expected, ours.labels_) < 0.98  # so the data can tell the forms apart


@pytest.mark.parametrize("estimator", BASELINES)
def test_so_it_does_on_real_data(shared, estimator):
    views, truth = load(shared / "data", "scGEM", seed=0)
    tables, k = (
        [table[:, table.std(axis=0) > 0].astype(float) for table in views.tables],
        len(set(truth)),
    )
    labels = estimator(k).fit_predict(tables)
    # Here k-means has several optima that are nearly as good, so both must start alike.
    assert ari(plain_labels(estimator, tables, k, start=labels), labels) >= 0.98


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_the_fused_network_is_the_authors(stored):
    graph = vf.SNF(K).fit(list(map(stored, TABLES))).graph_
    np.testing.assert_allclose(graph, plain_fusion(TABLES) - np.eye(N) / 2, atol=1e-6)


def test_discretisation_equals_its_equations():
    directions = normalize(np.random.default_rng(0).normal(size=(N, K)))
    np.testing.assert_array_equal(snf.discretise(directions), plain_discretisation(directions))


def test_the_centroid_is_that_of_exact_eigendecompositions():
    model, expected = vf.CoRegSpectral(K).fit(TABLES), plain_centroid(TABLES, K)
    cosines = model.embedding_ @ model.embedding_.T
    np.testing.assert_allclose(cosines, expected @ expected.T, atol=0.01)
    assert model.n_iter_ == 5
    assert (np.diff(model.objective_) > 0).all()


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_multi_nmf_equals_its_update_rules_and_descends(stored):
    expected, J = plain_consensus(TABLES, K, np.random.default_rng(0), n_rounds=4)
    tables = [multi_nmf.with_common_total(stored(np.float32(table))) for table in TABLES]
    factors = multi_nmf.start(tables, K, 0, np.random.default_rng(0))
    consensus, objective = multi_nmf.factorise(tables, factors, [0.01] * 3, 0, 4)
    np.testing.assert_allclose(consensus, N * expected, atol=1e-3)
    assert objective[-1] == pytest.approx(N**2 * J, rel=1e-3)
    assert (np.diff(objective) < 0).all()


def test_multi_nmf_shifts_only_the_features_that_have_negative_values():
    table = np.random.default_rng(0).random((N, 1)) * [1, 0, 2] + [-3, 0, 5]
    table[:, 1] = 7 - table[:, 0]
    model = vf.MultiNMF(2).fit(table)
    rebuilt, shifted = model.consensus_ @ model.bases_[0].T, table - [table[:, 0].min(), 0, 0]
    np.testing.assert_allclose(rebuilt, N * shifted / shifted.sum(), atol=0.01)
    assert "shift" in model.preparation_["view0"]
    assert "shift" not in model.fit(shifted).preparation_["view0"]


@pytest.mark.parametrize(("name", "floor"), [("Handwritten", 93), ("BBCSport", 96)])
def test_accuracy_floor_of_co_regularised_knn_graphs(shared, name, floor):
    cluster = fitting(vf.CoRegSpectral, scaling="viewfuse", n_neighbors=20, regularisation=0.1)
    assert evaluate(cluster, shared / "data", name)["accuracy"] >= floor


@pytest.mark.parametrize("estimator", BASELINES)
def test_a_named_preparation_is_not_ignored(estimator):
    assert "arcsinh" not in estimator(K).fit(TABLES[0]).preparation_["view0"]
    model = estimator(K, preparation="continuous").fit(TABLES[0])
    assert "arcsinh" in model.preparation_["view0"]


@pytest.mark.parametrize(
    ("estimator", "remedy"), [(vf.SNF, "another method"), (vf.CoRegSpectral, "n_neighbors")]
)
def test_full_kernels_are_refused_where_they_cannot_be_held(estimator, remedy):
    table = np.random.default_rng(0).random((10_001, 2))
    with pytest.raises(vf.InputError, match=rf"limit is 10000 samples.*{remedy}.*max_samples"):
        estimator(3, max_samples=20_000).fit(table)
    with pytest.raises(vf.InputError, match="each of the 20 views"):
        estimator(3).fit([table[:9000]] * 20)
    assert len(estimator(3, max_samples=200).fit(table).labels_) == 10_001
