"""MVDALE-NMF against finite differences, a dense transcription and its own invariants."""

from copy import deepcopy

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

import viewfuse as vf
from benchmarks.papers import plain_mvdale as plain
from benchmarks.papers.inputs import dense
from viewfuse import datasets
from viewfuse.methods.mvdale import consensus as consensus_module
from viewfuse.methods.mvdale import pretraining, updates
from viewfuse.methods.mvdale.consensus import equation_30, fine_tune
from viewfuse.methods.mvdale.updates import Input, Network, net_graph

SIZES, DELTA, LAMBDA = (7, 5, 3), 0.3, 2.0
WEIGHTS = np.array([0.7, 0.2])
QUICK = {"layers": (10, 5), "pretrain_iter": 20, "max_iter": 10}


def random_views(n=30):
    """One tall and one wide view, whose products take different routes."""
    rng = np.random.default_rng(0)
    views = []
    for width in (9, n + 10):
        X = rng.random((n, width)) * (rng.random((n, width)) < 0.5)
        W = [rng.random(shape) / 2 for shape in zip((width, *SIZES[:-1]), SIZES, strict=True)]
        H = [rng.random((n, size)) for size in SIZES]
        views.append(plain.View(X, W, H, dense(net_graph(h, 4, True) for h in H), DELTA, LAMBDA))
    return views, rng.random((n, SIZES[-1]))


def networks_of(views, storage=np.asarray, dtype=float):
    return [
        Network(
            Input(storage(view.X.astype(dtype))),
            [W.astype(dtype) for W in view.W],
            [H.astype(dtype) for H in view.H],
            [sparse.csr_array(view.lam * S, dtype=dtype) for S in view.S],
            view.delta,
        )
        for view in views
    ]


@pytest.fixture(scope="module")
def blobs():
    return datasets.make_views(150, 3, (12, 20, 8))


@pytest.mark.parametrize("i", range(len(SIZES)))
@pytest.mark.parametrize("factor", ["W", "H"])
def test_update_terms_are_the_gradient(factor, i):
    views, consensus = random_views(n=12)
    view, step = views[1], 1e-5
    numerator, denominator = (
        plain.basis_terms(view, i)
        if factor == "W"
        else plain.layer_terms(view, i, consensus, WEIGHTS[1])
    )
    matrix = getattr(view, factor)[i]
    slopes = np.zeros_like(matrix)
    for entry in np.ndindex(matrix.shape):
        for move, sign in ((step, 1), (-2 * step, -1), (step, 0)):
            matrix[entry] += move
            slopes[entry] += sign * plain.objective(views, consensus, WEIGHTS) / (2 * step)
    np.testing.assert_allclose(2 * (denominator - numerator), slopes, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("block_rows", [7, 2048])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_updates_equal_the_transcription(storage, block_rows, monkeypatch):
    monkeypatch.setattr(updates, "BLOCK_ROWS", block_rows)
    views, consensus = random_views()
    networks = networks_of(views, storage)
    for _ in range(2):
        pairs = zip(networks, WEIGHTS.tolist(), strict=True)
        own_terms = sum(network.update(consensus, weight) for network, weight in pairs)
        consensus = plain.iterate(views, consensus, WEIGHTS)
    assert own_terms == pytest.approx(plain.objective(views, consensus, [0, 0]), rel=1e-11)
    for network, view in zip(networks, views, strict=True):
        for ours, theirs in zip(network.bases + network.layers, view.W + view.H, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-11)


@pytest.mark.parametrize("weighting", ["equal", "agreement", "paper"])
def test_objective_is_true_and_never_rises(weighting, monkeypatch):
    monkeypatch.setattr(consensus_module, "BLOCK_ROWS", 7)
    views, _ = random_views()
    views.append(deepcopy(views[0]))  # with three views, their agreement differs
    networks = networks_of(views)
    consensus, alpha, objective = fine_tune(networks, weighting, 3.0, 40)
    for view, network in zip(views, networks, strict=True):
        view.W, view.H = network.bases, network.layers
    assert objective[-1] == pytest.approx(plain.objective(views, consensus, alpha**3), rel=1e-10)
    assert (np.diff(objective) <= 1e-10).all()
    assert objective[-1] >= 0
    assert alpha.sum() == pytest.approx(1)


def test_float32_tracks_float64_without_subnormals():
    views, _ = random_views()
    single, double = (networks_of(views, dtype=dtype) for dtype in (np.float32, float))
    ours, precise = (fine_tune(networks, "equal", 2.0, 400)[0] for networks in (single, double))
    assert ours.dtype == np.float32
    assert np.linalg.norm(ours - precise) < 1e-3 * np.linalg.norm(precise)
    smallest = min(factor.min() for net in single for factor in net.bases + net.layers)
    assert np.finfo(np.float32).tiny < smallest < 1e-11  # some entries did reach the floor


@pytest.mark.parametrize("repulsion", [True, False])
def test_graph_is_equations_7_and_8_on_rescaled_distances(repulsion):
    points = np.random.default_rng(0).random((60, 4))
    squares = ((points[:, None] - points) ** 2).sum(axis=2)
    is_near = np.isin(squares.argsort(axis=1).argsort(axis=1), range(1, 6))
    scaled = squares / squares[is_near].mean()
    expected = (is_near | is_near.T) * (np.exp(-scaled / 2) - repulsion * np.exp(-scaled))
    for scale in (1, 1000):
        graph = net_graph(scale * points, 5, repulsion).toarray()
        np.testing.assert_allclose(graph, expected, atol=1e-5)
        assert (graph == graph.T).all()


def test_joint_pretraining_gives_each_view_its_own_copy():
    tables = [view.X for view in random_views()[0]]
    (bases, layers), (other_bases, other_layers) = pretraining.pretrain(
        tables, SIZES, 10, "nndsvd", np.random.default_rng(0)
    )
    assert [len(bases[0]), len(other_bases[0])] == [table.shape[1] for table in tables]
    for one, other in zip(bases[1:] + layers, other_bases[1:] + other_layers, strict=True):
        assert one.dtype == np.float64
        assert (one == other).all()
        assert not np.shares_memory(one, other)


@pytest.mark.parametrize("basis_rows", [100, 4096])
def test_pretraining_solves_for_the_layer_of_every_row(basis_rows, monkeypatch):
    monkeypatch.setattr(pretraining, "BASIS_ROWS", basis_rows)
    rng = np.random.default_rng(0)
    X = (rng.random((300, 4)) ** 4) @ np.kron(np.eye(4), rng.random(5))
    [([W], [H])] = pretraining.pretrain([X], [4], 300, "nndsvd", rng)
    assert np.linalg.norm(X - H @ W.T) < 0.05 * np.linalg.norm(X)
    assert np.linalg.norm(H - X @ W) < 0.05 * np.linalg.norm(H)


def test_fitted_matrices_give_the_objective_and_consensus(blobs):
    """This fails if any matrix comes back in another row order."""
    model = vf.MVDALENMF(3, **QUICK).fit(blobs)
    inputs = dict(zip(blobs.names, blobs.tables, strict=True))
    tables = dense(model.pipeline_.run(inputs, [f"{name}/scaled" for name in blobs.names]))
    parts = zip(tables, model.bases_, model.representations_, model.graphs_, strict=True)
    views = [plain.View(X, W, H, dense(S), 0.01, 10) for X, W, H, S in parts]
    weights = model.view_weights_**2
    mean = np.average([view.H[-1] for view in views], axis=0, weights=weights)
    np.testing.assert_allclose(model.consensus_, mean, rtol=1e-5)
    expected = plain.objective(views, model.consensus_, weights)
    assert model.objective_[-1] == pytest.approx(expected, rel=1e-4)


def test_equal_weights_stay_equal(blobs):
    model = vf.MVDALENMF(3, weighting="equal", **QUICK).fit(blobs)
    np.testing.assert_allclose(model.view_weights_, 1 / 3)


def test_equation_30():
    np.testing.assert_allclose(equation_30(np.array([1.0, 4.0]), 3), [2 / 3, 1 / 3])
    np.testing.assert_allclose(equation_30(np.array([0.0, 4.0]), 1.001), [1, 0], atol=1e-12)


def test_the_collapse_of_equation_30_is_reported(blobs):
    with pytest.warns(UserWarning, match="collapsed onto view 'view"):
        vf.MVDALENMF(3, weighting="paper", **QUICK | {"max_iter": 40}).fit(blobs)


def test_agreement_lowers_the_weight_of_a_noise_view(blobs):
    noise = np.random.default_rng(0).random((len(blobs), 50))
    weights = vf.MVDALENMF(3, **QUICK).fit([*blobs.tables, noise]).view_weights_
    assert weights[-1] < 0.1 < weights[:-1].min()


def test_a_features_units_and_origin_do_not_matter(blobs):
    rng = np.random.default_rng(0)
    moved = [
        t * rng.uniform(0.1, 50, t.shape[1]) + rng.normal(size=t.shape[1]) for t in blobs.tables
    ]
    # The default's view weights come from Pareto scaling, which does heed a feature's unit.
    model = vf.MVDALENMF(3, weighting="equal", **QUICK)
    one, other = (clone(model).fit(views) for views in (blobs, moved))
    np.testing.assert_allclose(one.consensus_, other.consensus_, atol=2e-3)


@pytest.mark.parametrize("setting", [{}, {"error_correction": 0}, {"layers": (40, 30)}])
def test_awkward_views_give_finite_factors(setting):
    rng = np.random.default_rng(0)
    signed = np.column_stack([rng.normal(size=(60, 3)), np.ones(60)])
    signed[:10] = signed[0]
    counts = rng.poisson(0.05, (60, 40))
    counts[:10] = 0
    model = vf.MVDALENMF(3, **QUICK | setting).fit([signed, sparse.csr_array(counts)])
    for matrix in (model.consensus_, model.objective_, model.embedding_, *model.bases_[1]):
        assert np.isfinite(matrix).all()


@pytest.mark.parametrize("max_iter", [0, 12])
def test_a_very_wide_view_ends_with_a_basis_row_for_each_feature(max_iter):
    views = datasets.make_views(60, 3, (4200, 10))
    model = vf.MVDALENMF(3, layers=(8, 4), pretrain_iter=20, max_iter=max_iter).fit(views)
    assert model.bases_[0][0].shape == (4200, 8)
    assert (len(np.unique(model.bases_[0][0], axis=0)) == 4200) == (max_iter > 0)
    assert (np.diff(model.objective_) < 0).all()
    assert vf.metrics.score(views.truth, model.labels_)["accuracy"] == 1
