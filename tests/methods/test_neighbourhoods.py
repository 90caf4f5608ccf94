"""Coordinates and graphs: they help where they can, and do no harm where they cannot."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

import viewfuse as vf
from viewfuse.context import smoothing
from viewfuse.graph.smoothing import RandomWalk, Smooth
from viewfuse.methods import METHODS

TISSUE = vf.datasets.make_tissue(1200, 4)


def ari(truth, labels):
    return vf.metrics.score(truth, labels)["ari"]


def links(groups, homophily, seed=0, degree=6):
    """Directed links, of which a share stays within a group and the others go anywhere."""
    rng = np.random.default_rng(seed)
    sources = np.arange(20, len(groups)).repeat(degree)  # the first nodes link to none
    inside = [rng.choice(np.flatnonzero(groups == groups[source])) for source in sources]
    anywhere = rng.integers(len(groups), size=len(sources))
    targets = np.where(rng.random(len(sources)) < homophily, inside, anywhere)
    return sparse.csr_array((rng.random(len(sources)) + 1, (sources, targets)), (len(groups),) * 2)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_the_layers_also_in_a_new_section(method, tmp_path):
    assert ari(TISSUE.truth, METHODS[method](4).fit(TISSUE.tables).labels_) < 0.55
    model = METHODS[method](4).fit(TISSUE)
    assert ari(TISSUE.truth, model.labels_) > 0.8
    vf.save(model, tmp_path / "model.npz")
    loaded = vf.load(tmp_path / "model.npz")
    assert (loaded.smoothing_steps_ > 0, loaded.graph_weights_.tolist()) == (True, [1])
    half = TISSUE.coordinates[:, 0] < 0.5
    assert (loaded.predict(TISSUE[half]) == model.labels_[half]).mean() > 0.97
    with pytest.raises(vf.InputError, match="fitted with coordinates"):
        loaded.predict(TISSUE.tables)


def test_about_the_number_of_layers_is_found_and_the_report_draws_them(tmp_path):
    model = vf.ViewFuse().fit(TISSUE)
    assert model.n_clusters_ in (3, 4)  # single samples barely tell the closest two layers apart
    assert vf.write_results(model, TISSUE, tmp_path)["smoothing"]["weights"] == {"coordinates": 1}
    assert "at their coordinates" in (tmp_path / "report.html").read_text()


def test_neighbourhoods_take_all_rows_not_only_those_learned_from():
    tissue = vf.datasets.make_tissue(6000, 4)
    assert ari(tissue.truth, vf.ViewFuse(4, max_samples=400).fit(tissue).labels_) > 0.85


def test_the_order_of_rows_changes_no_label():
    forward, backward = (vf.ViewFuse(4).fit(views).labels_ for views in (TISSUE, TISSUE[::-1]))
    np.testing.assert_array_equal(forward, backward[::-1])


def test_no_neighbourhood_crosses_between_sections():
    is_turned = np.arange(len(TISSUE)) % 2
    places = np.where(is_turned[:, None], 1 - TISSUE.coordinates, TISSUE.coordinates)
    apart, mixed = (vf.Views(TISSUE.tables, coordinates=places, batch=b) for b in (is_turned, None))
    assert ari(TISSUE.truth, vf.ViewFuse(4).fit(apart).labels_) > 0.75
    assert ari(TISSUE.truth, vf.ViewFuse(4).fit(mixed).labels_) < 0.6


@pytest.mark.parametrize("estimator", [vf.ViewFuse(4), vf.MVCGE(4, kernel="graph")])
def test_a_useful_graph_is_trusted_beside_a_random_and_a_misleading_one(estimator):
    unrelated = np.arange(len(TISSUE)) % 4
    graphs = [links(TISSUE.truth, 0), links(TISSUE.truth, 0.9), links(unrelated, 1)]
    views = vf.Views(TISSUE.tables, graphs=graphs)
    model = estimator.fit(views)
    assert model.graph_weights_.tolist() == [0, 1, 0]
    assert ari(TISSUE.truth, model.labels_) > 0.93
    np.testing.assert_array_equal(model.predict(views[::-1]), model.labels_[::-1])


def test_neighbourhoods_that_say_nothing_change_nothing():
    places = np.random.default_rng(0).permutation(TISSUE.coordinates)
    views = vf.Views(TISSUE.tables, coordinates=places, graphs=links(TISSUE.truth, 0))
    model = vf.ViewFuse(4).fit(views)
    assert (model.smoothing_steps_, model.graph_weights_.any()) == (0, False)
    np.testing.assert_array_equal(model.labels_, vf.ViewFuse(4).fit(TISSUE.tables).labels_)


def test_a_hexagonal_grid_gives_whole_rings():
    rows, columns = np.divmod(np.arange(400), 20)
    spots = np.round(100 * np.column_stack([columns + rows % 2 / 2, rows * 3**0.5 / 2]))
    (graph,) = RandomWalk(8, 0.05, np.ones(1)).graphs(
        spots, np.zeros(400, int), None, np.arange(400)
    )
    assert set(graph.sum(axis=1).reshape(20, 20)[2:-2, 2:-2].ravel()) == {6}


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 999), st.integers(1, 30), st.integers(1, 3))
def test_smoothing_matches_dense_matrix_powers(seed, n, n_steps):
    rng = np.random.default_rng(seed)
    places, scores = rng.random((n, 3)), rng.normal(size=(n, 2)).astype(np.float32)
    batch, present = rng.integers(2, size=n), rng.random((n, 1)) < 0.8
    weights = rng.random((n, n)) * (rng.random((n, n)) < 0.1)
    walk, sites = RandomWalk(4, 0.0, np.array([0.25, 0.75]))(
        places, batch, [sparse.csr_array(weights)]
    )

    distances = np.where(batch[:, None] == batch, cdist(places, places), np.inf)
    is_near = (distances.argsort(axis=1).argsort(axis=1) <= 4) & np.isfinite(distances)
    expected = np.zeros((n, n))
    for share, graph in ((0.25, 1.0 * is_near), (0.75, np.maximum(weights, weights.T))):
        np.fill_diagonal(graph, 0)
        graph += np.diag([row[row > 0].mean() if row.any() else 1 for row in graph])
        expected += share * graph / graph.sum(axis=1, keepdims=True)
    reach = np.linalg.matrix_power(expected, n_steps)[present[:, 0]] * present.T
    found = Smooth(0, n_steps)(walk, sites, present, scores)[present[:, 0]]
    np.testing.assert_allclose(found, reach @ scores / reach.sum(axis=1)[:, None], atol=1e-4)


def grid(side):
    return np.indices((side, side)).reshape(2, -1).T.astype(float)


def measured(truth, signal, width=70):
    rng = np.random.default_rng(0)
    centres = rng.normal(0, signal, (truth.max() + 1, width))
    return [centres[truth] + rng.normal(size=(len(truth), width))]


def test_a_thin_layer_that_shows_unaided_is_not_smoothed_away():
    places = grid(30)
    truth = np.where(places[:, 1] == 14, 3, places[:, 1] // 10).astype(int)
    assert (
        ari(truth, vf.ViewFuse().fit(vf.Views(measured(truth, 1), coordinates=places)).labels_) == 1
    )


def test_samples_at_one_position_are_pooled_and_the_user_is_told():
    places = np.tile(grid(12), (10, 1))
    truth = (places[:, 0] // 4).astype(int)
    views = vf.Views(measured(truth, 0.17), coordinates=places)
    model = vf.ViewFuse(3).fit(views)
    assert ari(truth, model.labels_) > 0.9
    assert "1,440 samples share their position" in model.notes_[0]
    np.testing.assert_array_equal(model.predict(views[::-1]), model.labels_[::-1])


def test_sections_on_top_of_each_other_are_named_and_one_section_is_not():
    places = TISSUE.coordinates.copy()
    places[600:] = 1 - places[600:]
    order = np.random.default_rng(0).permutation(1200)
    notes = vf.ViewFuse(4).fit(vf.Views(TISSUE.tables, coordinates=places)).notes_
    assert "on top of each other" in notes[0]
    assert not vf.ViewFuse(4).fit(TISSUE[order]).notes_


def test_the_patches_that_smoothing_makes_are_no_levels():
    model = vf.ViewFuse().fit(TISSUE)
    assert max(model.levels_) <= 5


def test_smoothing_is_not_judged_on_the_links_that_it_used(monkeypatch):
    """Its own links are always within its clusters, so their modularity proves nothing."""
    used, judged = [], []
    monkeypatch.setattr(smoothing, "mixed_walk", spy(smoothing.mixed_walk, used))
    monkeypatch.setattr(smoothing, "_modularity", spy(smoothing._modularity, judged))
    views = vf.Views(TISSUE.tables, graphs=[links(TISSUE.truth, 0.9)])
    rows = vf.ViewFuse(4)._reduce(views).sample.rows
    assert judged[0].nnz > 500
    assert used[0][0][rows].multiply(judged[0]).nnz == 0


def spy(function, first_arguments):
    return lambda first, *others: first_arguments.append(first) or function(first, *others)
