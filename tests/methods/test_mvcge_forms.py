"""MVCGE's dense closed form, given kernels and given graphs, from fit to the model file."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.neighbors import NearestNeighbors

import viewfuse as vf
from benchmarks.papers.inputs import prepared
from benchmarks.papers.plain_mvcge import gaussian_kernel
from viewfuse import datasets
from viewfuse.cluster import classifier
from viewfuse.errors import InputError

N = 150
VIEWS = datasets.make_views(N + 50, 3, (12, 20))


def as_features(table):
    return table


def as_kernel(table):
    return rbf_kernel(table, table[:N], gamma=0.1)


def as_graph(table):
    return NearestNeighbors(n_neighbors=8).fit(table[:N]).kneighbors_graph(table)


@pytest.mark.parametrize(
    ("form", "setting"),
    [
        (as_features, {}),
        (as_features, {"solver": "dense"}),
        (as_features, {"whiten": None}),
        (as_kernel, {"kernel": "precomputed"}),
        (as_kernel, {"kernel": "precomputed", "solver": "dense"}),
        (as_kernel, {"kernel": "precomputed", "max_samples": 100}),
        (as_graph, {"kernel": "graph"}),
        (as_graph, {"kernel": "graph", "max_samples": 120}),
    ],
)
def test_each_form_fits_predicts_and_reloads(form, setting, tmp_path):
    tables = list(map(form, VIEWS.tables))
    known, new = [table[:N] for table in tables], [table[N:] for table in tables]
    model = vf.MVCGE(3, **setting).fit(known)
    assert (model.predict(known) == model.labels_).all()
    for given in (new, {"view1": new[1]}, [np.full(new[0].shape, np.nan), new[1]]):
        labels = np.r_[model.labels_, model.predict(given)]
        assert vf.metrics.score(VIEWS.truth, labels)["accuracy"] > 0.98
    vf.save(model, tmp_path / "model.npz")
    loaded = vf.load(tmp_path / "model.npz")
    assert (loaded.transform(new) == model.transform(new)).all()
    assert (loaded.predict(new) == model.predict(new)).all()


@pytest.mark.usefixtures("equal_prior")  # it comes from the tables as given, so these differ in it
@pytest.mark.parametrize("scale", [1, 1e4])
def test_given_gaussian_kernels_of_any_scale_give_the_default_graph(scale):
    kernels = [scale * gaussian_kernel(table) for table in prepared(VIEWS, vf.MVCGE)]
    default = vf.MVCGE(3, whiten=None, n_neighbors=12).fit(VIEWS)
    given = vf.MVCGE(3, kernel="precomputed", n_neighbors=12).fit(kernels)
    np.testing.assert_allclose(given.graph_.toarray(), default.graph_.toarray(), atol=1e-3)
    np.testing.assert_allclose(given.view_weights_, default.view_weights_, atol=1e-4)


def test_given_graphs_are_averaged_and_held_fixed():
    graphs = [as_graph(table)[:N] for table in VIEWS.tables]
    model = vf.MVCGE(3, kernel="graph").fit([graphs[0], 5 * graphs[1]])
    np.testing.assert_allclose(model.graph_.toarray(), sum(graphs).toarray() / 16, atol=1e-6)


def test_a_rare_cluster_keeps_its_place_among_few_reference_rows(monkeypatch):
    monkeypatch.setattr(classifier, "DISTANCE_BUDGET", 0)
    monkeypatch.setattr(classifier, "MIN_PROTOTYPES", 30)
    views = datasets.make_views(1000, 3, (12, 20), proportions=(49, 49, 2))
    model = vf.MVCGE(3).fit(views)
    assert len(model.pipeline_.step_for("embedding").points) < 100
    assert (model.labels_[views.truth == 2] == 2).all()
    # Not 1: even with every row, the largest entry of H is wrong for a sample in a thousand.
    assert vf.metrics.score(views.truth, model.labels_)["accuracy"] > 0.99


@pytest.mark.parametrize(
    ("kernel", "table", "message"),
    [
        ("precomputed", VIEWS.tables[0], "must be 200 x 200"),
        ("precomputed", euclidean_distances(VIEWS.tables[0]), "not a kernel"),
        ("precomputed", euclidean_distances(VIEWS.tables[0]) < 3, "not a kernel"),
        ("precomputed", np.triu(rbf_kernel(VIEWS.tables[0])), "not a kernel"),
        ("graph", rbf_kernel(VIEWS.tables[0]) - 0.5, "negative weights"),
    ],
)
def test_unsuitable_matrices_are_refused(kernel, table, message):
    with pytest.raises(InputError, match=message):
        vf.MVCGE(3, kernel=kernel).fit([table])


@pytest.mark.parametrize(
    ("n", "setting", "message"),
    [
        (10_001, {"solver": "dense"}, "solver='sparse'"),
        (220_000, {"n_neighbors": 100}, "Lower n_neighbors"),
    ],
)
def test_sizes_that_would_fill_the_memory_are_refused(n, setting, message):
    with pytest.raises(InputError, match=message):
        vf.MVCGE(3, **setting).fit(np.random.default_rng(0).random((n, 2)))


def test_few_reference_rows_cost_no_accuracy(monkeypatch):
    monkeypatch.setattr(classifier, "DISTANCE_BUDGET", 0)
    views = datasets.make_views(8000, 20)
    model = vf.MVCGE(20).fit(views)
    found, own = (
        vf.metrics.score(views.truth, labels)["accuracy"]
        for labels in (model.labels_, model.indicators_.argmax(axis=1))
    )
    assert found > own - 0.003
