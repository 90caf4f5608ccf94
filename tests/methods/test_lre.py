"""LRE-LAMVSC against dense SVDs, planted data and its own invariants."""

import math

import numpy as np
import pytest
from scipy import sparse
from scipy.stats import ortho_group
from sklearn.metrics import roc_auc_score

import viewfuse as vf
from benchmarks.papers import plain_lre as plain
from viewfuse._linalg import products as linalg_products
from viewfuse._linalg.dense import polar, shrink_singular_values
from viewfuse.methods.lre import estimator, solver

K = 6


def planted(n=500):
    """Four rotated, noisy copies of five clusters."""
    rng = np.random.default_rng(0)
    truth = rng.integers(5, size=n)
    latent = 3 * np.eye(5)[truth] + rng.normal(0, 0.5, (n, 5))
    maps = [polar(rng.normal(size=(60, 5))) for _ in range(4)]
    return [latent @ image.T + rng.normal(0, 0.3, (n, 60)) for image in maps], truth


def reduced_views(n=200, widths=(10, 12, 8)):
    return [plain.reduced(X, width, 0.5) for X, width in zip(planted(n)[0], widths, strict=False)]


def prior(views):
    """Unequal, and the same for a view wherever it stands."""
    widths = np.array([view.shape[1] for view in views])
    return widths / widths.sum()


def solved(views, method="block", rank_penalty=0.1, phi=0.4, tol=-1, max_iter=15):
    problem, state = solver.start(views, K, rank_penalty, phi, 0.5, prior(views))
    return problem, solver.solve(problem, state, method, tol, max_iter)


def products(latent):
    """Z Z', which no choice of basis changes."""
    return latent @ latent.T


def test_block_solver_equals_the_transcription():
    problem, state = solver.start(views := reduced_views(), K, 0.1, 0.4, 0.5, prior(views))
    model = plain.Model.like(problem, state)
    solver.solve(problem, state, "block", -1, 4)
    for value in state.objective:
        plain.iterate(model)
        assert value == pytest.approx(plain.objective(model), rel=1e-10)
    assert all(errors.any() for errors in model.E)
    np.testing.assert_allclose(state.latent, model.Z, atol=1e-10)
    np.testing.assert_allclose(state.errors, model.E, atol=1e-10)
    np.testing.assert_allclose(state.weights, model.w, atol=1e-10)


def test_objective_never_rises_also_with_a_view_narrower_than_k():
    problem, state = solved(reduced_views(widths=(10, 12, 3)), max_iter=30)
    assert (np.diff(state.objective) <= 1e-12).all()
    assert state.objective[-1] == pytest.approx(plain.objective(plain.Model.like(problem, state)))
    for projection in state.projections:
        np.testing.assert_allclose(projection.T @ projection, np.eye(K), atol=1e-12)


def test_one_view_keeps_its_top_directions_less_gamma():
    view = reduced_views()[0]
    state = solved([view], rank_penalty=0.6, phi=math.inf)[1]
    values = np.linalg.svd(view, compute_uv=False)[:K]
    expected = np.maximum(values - 0.6 * values[0], 0)
    assert 0 < np.count_nonzero(expected) < K
    np.testing.assert_allclose(np.linalg.svd(state.latent, compute_uv=False), expected, atol=1e-11)


def test_thresholding_by_the_gram_matrix_equals_that_by_svd():
    matrix = reduced_views()[0]
    threshold = np.median(np.linalg.svd(matrix, compute_uv=False))
    ours = matrix @ shrink_singular_values(matrix, threshold)[0]
    np.testing.assert_allclose(ours, plain.threshold_singular_values(matrix, threshold), atol=1e-12)


def test_only_residuals_longer_than_phi_leave_an_error():
    state = solved(reduced_views())[1]
    is_long = np.linalg.norm(np.subtract(state.projected, state.latent), axis=2) > 0.4
    assert 0 < is_long.mean() < 1
    assert (np.any(state.errors, axis=2) == is_long).all()


def test_view_order_rotations_and_row_blocks_do_not_matter(monkeypatch):
    views = reduced_views(n=1100)
    expected = products(solved(views)[1].latent)
    rotated = [views[0] @ ortho_group.rvs(10, random_state=0), *views[1:]]
    for other in (views[::-1], rotated):
        np.testing.assert_allclose(products(solved(other)[1].latent), expected, atol=1e-9)
    monkeypatch.setattr(linalg_products, "TASK_PRODUCTS", 1)
    np.testing.assert_allclose(products(solved(views)[1].latent), expected, atol=1e-9)


def test_sparse_views_give_what_dense_ones_do():
    counts = [(X > 0.7).astype(int) for X in planted(200)[0]]
    one, other = (vf.LRELAMVSC(5).fit(v) for v in (counts, list(map(sparse.csr_array, counts))))
    np.testing.assert_allclose(products(one.latent_), products(other.latent_), atol=1e-5)


def test_alm_reaches_the_objective_of_the_block_solver():
    views = reduced_views()
    block = solved(views, "block", tol=1e-10, max_iter=2000)[1]
    problem, alm = solved(views, "alm", tol=1e-10, max_iter=2000)
    assert alm.objective[0] > 1.01 * alm.objective[-1]
    assert plain.objective(plain.Model.like(problem, alm)) == pytest.approx(alm.objective[-1])
    assert alm.objective[-1] == pytest.approx(block.objective[-1], rel=1e-5)


def test_both_solvers_agree_at_the_default_tolerance():
    views = planted()[0]
    block, alm = (vf.LRELAMVSC(5, solver=name).fit(views) for name in ("block", "alm"))
    assert block.n_iter_ < alm.n_iter_ < alm.max_iter
    assert alm.objective_[-1] == pytest.approx(block.objective_[-1], rel=2e-3)


@pytest.mark.parametrize(("rank_penalty", "rank"), [(0.1, 10), (0.5, 5), (0.7, 4)])
def test_rank_penalty_sets_the_rank(rank_penalty, rank):
    model = vf.LRELAMVSC(5, rank_penalty=rank_penalty).fit(planted()[0])
    assert np.linalg.matrix_rank(model.latent_, rtol=1e-4) == rank


def test_exchanged_rows_are_noticed_and_held_off():
    views, truth = planted()
    is_hit = np.arange(500) < 100
    damaged = [np.vstack([np.roll(views[0][:100], 1, axis=0), views[0][100:]]), *views[1:]]
    moves = []
    for phi in (math.inf, 0.75, 0.5):
        clean, model = (vf.LRELAMVSC(5, error_threshold=phi).fit(v) for v in (views, damaged))
        assert vf.metrics.score(truth, model.labels_)["accuracy"] > 0.99
        assert roc_auc_score(is_hit, model.disagreement_[:, 0]) > 0.9
        assert roc_auc_score(is_hit, model.corruption_[:, 0]) > 0.9
        assert model.view_weights_.argmin() == 0
        aligned = model.latent_ @ polar(model.latent_.T @ clean.latent_)
        moves.append(np.linalg.norm(aligned - clean.latent_, axis=1)[is_hit].mean())
    assert moves[0] > moves[1] > moves[2]


def test_new_rows_get_the_latent_row_that_the_solver_would_give():
    views = planted()[0]
    model = vf.LRELAMVSC(5, error_threshold=0.5, tol=1e-7).fit(views)
    assert all(errors.any() for errors in model.errors_)
    (expected,) = model.pipeline_.run({"latent": model.latent_}, ["embedding"])
    np.testing.assert_allclose(model.transform(views), expected, atol=5e-3)
    alone = model.transform([view[:1] for view in views])
    np.testing.assert_allclose(alone, model.embedding_[:1], atol=1e-5)


def test_rows_beyond_the_spectral_step_follow_by_vote(monkeypatch):
    monkeypatch.setattr(estimator, "SPECTRAL_ROWS", 150)
    monkeypatch.setattr(estimator, "SPECTRAL_ROWS_PER_CLUSTER", 1)
    views, truth = planted()
    labels = vf.LRELAMVSC(5, assign_labels="spectral").fit_predict(views)
    assert vf.metrics.score(truth, labels)["accuracy"] > 0.98


@pytest.mark.parametrize("weight", [0, 0.5, 2])
def test_the_objective_falls_for_any_lambda(weight):
    views = vf.datasets.make_views(150, 3, (20, 30), separation=1)
    objective = vf.LRELAMVSC(3, energy_weight=weight, tol=1e-7).fit(views).objective_
    assert objective[-1] < objective[0]
    assert (np.diff(objective) < 1e-6).all()
