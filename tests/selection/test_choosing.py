import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import viewfuse as vf
from viewfuse.methods import MAIN_METHODS, METHODS

VIEWS = vf.datasets.make_views(120, 3, (10, 20), absent=0.1)


@pytest.fixture(scope="module")
def signal_and_noise():
    views = vf.datasets.make_views(150, 3, (20,))
    noise = np.random.default_rng(0).normal(size=(150, 20))
    return vf.Views({"signal": views.tables[0], "noise": noise}, truth=views.truth)


def test_compare_runs_all_methods_and_baselines():
    found = vf.compare(VIEWS)
    assert found.n_clusters == 3
    assert set(found.table.index) > {*MAIN_METHODS, "k-means", "spectral"}
    assert len(found.table) == 7
    assert list(found.table) == ["seconds", "score", "agreement", *vf.metrics.score([0], [0])]
    assert found.table.accuracy.min() > 0.85
    assert_array_equal(found.labels["viewfuse"], vf.ViewFuse(3).fit(VIEWS).labels_)
    ari = vf.metrics.score(found.labels["mvcge"], found.labels["k-means"])["ari"]
    assert found.agreement.loc["k-means", "mvcge"] == ari


def test_the_best_single_view_is_picked_without_labels(signal_and_noise):
    found = vf.compare(list(signal_and_noise.tables)[::-1], 3, methods=["single view"])
    assert list(found.table.index) == ["view1 alone"]
    assert "accuracy" not in found.table


def test_large_data_is_compared_on_a_sample():
    found = vf.compare(VIEWS, 3, methods=["k-means"], max_samples=60)
    assert len(found.labels) == 60
    assert vf.metrics.score(VIEWS.truth[found.labels.index], found.labels["k-means"])["ari"] > 0.9


def test_a_method_that_cannot_run_is_named():
    values = VIEWS.tables[0][VIEWS.present[:, 0]]
    rare = np.where(np.arange(len(values))[:, None] < 2, values, np.nan)
    found = vf.compare({"full": values, "rare": rare}, 3, methods=["each view"])
    assert list(found.table.index) == ["full alone"]
    assert "too few" in found.failures["rare alone"]


def test_search_is_label_free_unless_asked(signal_and_noise):
    grid = {"view_weights": [(0.001, 1), (1, 0.001)]}
    estimator, truth = vf.ViewFuse(3), signal_and_noise.truth
    free = vf.search(estimator, signal_and_noise, grid)
    assert not free.used_labels
    assert "accuracy" not in free.table
    assert free.table.score.is_monotonic_decreasing
    assert not hasattr(estimator, "labels_")
    tuned = vf.search(estimator, signal_and_noise, grid, truth=truth, measure="nmi")
    assert tuned.used_labels
    assert tuned.best_params == tuned.settings[0] == {"view_weights": (1, 0.001)}
    assert tuned.table.nmi[0] == vf.metrics.score(truth, tuned.model.labels_)["nmi"]


def test_search_chooses_k_once_and_keeps_fixed_parameters():
    found = vf.search(vf.LRELAMVSC(whiten=0.3), VIEWS, keep=["whiten"])
    assert found.model.k_choice_.best == found.model.n_clusters_ == 3
    assert set(found.table.whiten) == {0.3}
    assert len(found.table) > 1


@pytest.mark.parametrize("method", ["mvdale-nmf", "lre-lamvsc", "mvcge"])
def test_default_grids_hold_valid_parameters(method):
    for name, values in METHODS[method].default_grid(3).items():
        assert all(map(METHODS[method]._rules[name].accepts, values))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "nothing to tune"),
        ({"grid": {"depth": [1]}}, "'depth'"),
        ({"grid": {"max_samples": 99}}, "a list"),
        ({"grid": {"max_samples": [99]}, "truth": VIEWS.truth, "measure": "auc"}, "'auc'"),
    ],
)
def test_a_bad_search_is_refused(arguments, message):
    with pytest.raises(vf.InputError, match=message):
        vf.search(vf.ViewFuse(3), VIEWS, **arguments)


def test_grid_search_splits_samples_not_views():
    grid = GridSearchCV(vf.MVCGE(3), {"n_neighbors": [5, 10]}, cv=2, error_score="raise")
    grid.fit(VIEWS)
    assert grid.best_score_ > 0.5
    assert vf.metrics.score(VIEWS.truth, grid.predict(VIEWS))["accuracy"] > 0.9


def test_a_pipeline_feeds_the_embedding_to_a_classifier():
    pipeline = make_pipeline(vf.ViewFuse(3), LogisticRegression())
    assert cross_val_score(pipeline, VIEWS, VIEWS.truth, cv=2, error_score="raise").min() > 0.9
