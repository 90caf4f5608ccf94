"""The steps of MVCGE against dense float64 matrices, and its invariants."""

import numpy as np
import pytest
from scipy import linalg, optimize, sparse

import viewfuse as vf
from benchmarks.papers import plain_mvcge as plain
from benchmarks.papers.inputs import dense
from viewfuse import datasets
from viewfuse._linalg.dense import polar
from viewfuse.methods.mvcge.embedding import alternate, objective_value, smooth
from viewfuse.methods.mvcge.graph import DenseGraph, Penalties, SparseGraph
from viewfuse.methods.mvcge.kernels import GaussianKernel

N, K, COUNT = 40, 3, 6
MILD, STRONG = Penalties(0.15, 0.05, 0.002), Penalties(0.15, 2.0, 1.0)


@pytest.fixture
def tables():
    """A dense and a sparse view, each of total variance 1."""
    rng = np.random.default_rng(0)
    raw = rng.normal(size=(N, 5)), rng.random((N, 30)) * (rng.random((N, 30)) < 0.3)
    first, second = (X / np.sqrt(X.var(axis=0).sum()) for X in raw)
    return [first, sparse.csr_array(second)]


@pytest.fixture
def kernels(tables):
    return list(map(plain.gaussian_kernel, dense(tables)))


@pytest.fixture
def factors():
    """Some O and P."""
    return list(map(plain.polar, np.random.default_rng(1).normal(size=(2, N, K))))


@pytest.fixture(scope="module")
def blobs():
    return datasets.make_views(150, 3, (12, 20), separation=1.5)


def graph_of(tables, penalties):
    return SparseGraph(list(map(GaussianKernel, tables)), COUNT, penalties)


def accuracy(truth, labels):
    return vf.metrics.score(truth, labels)["accuracy"]


def lifted(points, rng):
    """The paper's map from 3 to 100 dimensions."""
    for shape in ((3, 10), (10, 100)):
        points = 1 / (1 + np.exp(-points @ rng.normal(size=shape)))
    return points


def seven_balls(rng):
    truth = rng.permutation(210) % 7
    centres = 3 * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
    return centres[truth] + rng.uniform(-0.4, 0.4, (210, 3)), truth


def linked_rings(rng):
    truth, angles = rng.permutation(600) % 2, np.linspace(0, 2 * np.pi, 600)
    across = np.sin(angles)
    points = np.column_stack([np.cos(angles) + truth, across * truth, across * (1 - truth)])
    return points + rng.normal(0, 0.05, points.shape), truth


def test_lists_hold_the_pooled_neighbours_with_the_largest_summed_kernel(tables, kernels):
    for j, chosen in enumerate(graph_of(tables, MILD).lists):
        pool = np.unique([np.argsort(-kernel[j])[1 : COUNT + 1] for kernel in kernels])
        assert set(chosen) == set(pool[np.argsort(-sum(kernels)[j, pool])[:COUNT]])


@pytest.mark.parametrize("penalties", [MILD, STRONG])
def test_each_row_is_a_non_negative_least_squares_solution(tables, kernels, factors, penalties):
    graph = graph_of(tables, penalties)
    weights = graph.weights
    graph.update(*factors)
    system = sum(map(np.multiply, weights, kernels)) + (penalties[0] + penalties[2]) * np.eye(N)

    def cost(j, row):
        S = np.outer(np.eye(N)[j], row)
        return weights @ plain.residuals(kernels, S) + plain.penalty(S, *factors, *penalties)

    for j in range(0, N, 3):
        chosen = graph.lists[j]
        # The cost is s'As - 2 b's + c, so two evaluations give an entry of b.
        target = [(cost(j, -unit) - cost(j, unit)) / 4 for unit in np.eye(N)[chosen]]
        root = linalg.cholesky(system[np.ix_(chosen, chosen)])
        expected = optimize.nnls(root, linalg.solve(root.T, target))[0]
        np.testing.assert_allclose(graph.values[j], expected, atol=2e-5)
    assert penalties is MILD or not graph.values.all()  # the constraint was at work


def test_objective_equals_the_dense_one_and_the_exact_steps_lower_it(tables, kernels, factors):
    graph, (H, P) = graph_of(tables, STRONG), factors
    values = []
    for _ in range(3):
        S = graph.matrix.toarray()
        values.append(plain.objective(kernels, S, H, P, STRONG))
        assert objective_value(graph, H, P, STRONG) == pytest.approx(values[-1], rel=1e-10)
        np.testing.assert_allclose(graph.weights, plain.weights(kernels, S), rtol=1e-10)
        P = polar(graph.matrix.T @ H.clip(0))
        values.append(plain.objective(kernels, S, H, P, STRONG))
        graph.update(H, P)
    assert (np.diff(values) < 1e-10).all()
    assert not np.allclose(S, S.T)
    assert np.trace(H.T @ plain.laplacian(S) @ H) == pytest.approx(np.sum(plain.gaps(H) * S))


@pytest.mark.parametrize("ratio", [0.0, 30.0])
def test_smoothing_equals_a_dense_solve(tables, factors, ratio):
    S, (start, target) = graph_of(tables, MILD).matrix, factors
    expected = np.linalg.solve(np.eye(N) + ratio * plain.laplacian(S.toarray()), target)
    np.testing.assert_allclose(smooth(S, target, ratio, start), expected, atol=1e-5)


def test_dense_form_equals_equations_9_11_and_15(tables, kernels, factors):
    start, P = graph_of(tables, STRONG), factors[1]
    graph = DenseGraph(list(map(GaussianKernel, tables)), start, STRONG)
    solution = alternate(graph, P, STRONG, 0, 3)
    S, H, w = start.matrix.toarray(), P, start.weights
    for _ in range(3):
        S, H, P, w = plain.iterate(kernels, S, H, P, w, STRONG)
    ours = solution.graph.matrix, solution.scores, solution.projection, solution.graph.weights
    for one, other in zip(ours, (S, H, P, w), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-4)
    expected = plain.objective(kernels, S, H, P, STRONG)
    assert solution.objective[-1] == pytest.approx(expected, rel=1e-5)


def test_orthogonalising_keeps_an_indicator_matrix_and_the_column_order(factors):
    indicators = np.eye(K)[np.arange(N) % K]
    indicators /= np.linalg.norm(indicators, axis=0)
    np.testing.assert_allclose(polar(indicators), indicators, atol=1e-12)
    order = [2, 0, 1]
    np.testing.assert_allclose(polar(factors[0][:, order]), polar(factors[0])[:, order], atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_the_loop_alone_finds_four_touching_balls(seed):
    rng = np.random.default_rng(seed)
    truth = rng.permutation(200) % 4
    points = np.eye(4)[truth] + rng.normal(0, 0.17, (200, 4))
    penalties = Penalties(*np.array([1, 0.3, 0.01]) / (2 * 200**0.5))
    graph = SparseGraph([GaussianKernel(points / np.sqrt(points.var(axis=0).sum()))], 12, penalties)
    solution = alternate(graph, polar(rng.normal(size=(200, 4))), penalties, 1e-3, 100)
    assert accuracy(truth, solution.scores.argmax(axis=1)) > 0.99


def test_labels_are_the_largest_entries_of_h(blobs):
    model = vf.MVCGE(3).fit(blobs)
    assert (model.indicators_.argmax(axis=1) == model.labels_).all()
    np.testing.assert_allclose(model.projection_.T @ model.projection_, np.eye(3), atol=1e-5)


def test_shuffled_rows_shuffle_the_graph_and_labels(blobs):
    order = np.random.default_rng(0).permutation(len(blobs))
    one, other = vf.MVCGE(3).fit(blobs), vf.MVCGE(3).fit(blobs[order])
    assert (one.labels_[order] == other.labels_).all()
    assert (one.graph_[order][:, order] != other.graph_).nnz == 0


def assert_same_graph(one, other):
    graphs = (vf.MVCGE(3).fit(views).graph_.toarray() for views in (one, other))
    np.testing.assert_allclose(*graphs, atol=1e-3)


@pytest.mark.usefixtures("equal_support")  # its folds follow the rows' hashes, which a unit changes
def test_scaling_a_view_leaves_the_graph(blobs):
    assert_same_graph([1000 * blobs.tables[0], blobs.tables[1]], blobs)


@pytest.mark.usefixtures("equal_support")  # a view supports its own copy
def test_repeating_the_views_leaves_the_graph(blobs):
    assert_same_graph(2 * list(blobs.tables), blobs)


@pytest.mark.parametrize("setting", [{}, {"alpha": 0}, {"alpha": 0, "convolution": 1e-12}])
def test_graph_stays_valid_with_duplicates_and_no_ridge(blobs, setting):
    model = vf.MVCGE(3, **setting).fit(blobs[np.r_[:150, :40, [0] * 20]])
    graph = model.graph_.toarray()
    assert (graph >= 0).all()
    assert not graph.diagonal().any()
    assert np.count_nonzero(graph, axis=1).max() <= 12
    assert (model.view_weights_ > 0).all()
    assert np.isfinite(model.embedding_).all()


@pytest.mark.parametrize("shape", [seven_balls, linked_rings])
@pytest.mark.parametrize("seed", range(3))
def test_connected_components_are_found(shape, seed):
    rng = np.random.default_rng(seed)
    points, truth = shape(rng)
    assert accuracy(truth, vf.MVCGE(truth.max() + 1).fit_predict(lifted(points, rng))) == 1


def test_surplus_components_are_merged_whole():
    points, truth = seven_balls(np.random.default_rng(0))
    model = vf.MVCGE(5).fit(points)
    assert model.indicators_.any(axis=1).all()
    assert len(set(zip(truth, model.labels_, strict=True))) == 7


@pytest.mark.parametrize("setting", [{}, {"solver": "dense"}, {"smoothness": 30}, {"alpha": 0}])
def test_the_reported_objective_falls_and_never_rises(blobs, setting):
    objective = vf.MVCGE(5, **setting).fit(blobs).objective_
    assert objective[-1] < objective[0]
    assert (np.diff(objective) <= 0).all()


def test_a_view_of_noise_gets_no_say(blobs):
    noise = np.random.default_rng(0).normal(size=(len(blobs), 300))
    model = vf.MVCGE(3).fit([*blobs.tables, noise])
    assert model.view_weights_[-1] < 0.05
    assert accuracy(vf.MVCGE(3).fit_predict(blobs), model.labels_) > 0.97


def test_the_model_file_holds_32_more_components_of_each_sample_than_that_of_the_default(tmp_path):
    views = datasets.make_views(307, 3, (200, 400))

    def values_per_sample(model):
        vf.save(model.fit(views), tmp_path / "model.npz", overwrite=True)
        with np.load(tmp_path / "model.npz") as arrays:
            return sum(array.size for array in arrays.values() if array.shape[:1] == (307,)) / 307

    assert values_per_sample(vf.MVCGE(3)) - 32 <= values_per_sample(vf.ViewFuse(3)) < 100
