"""The default method, and the choice of k, on made-up data."""

from itertools import combinations

import numpy as np
import pytest
from sklearn.datasets import make_circles, make_moons
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from threadpoolctl import threadpool_limits

import viewfuse as vf
from viewfuse.cluster.ridge import SCORING_RIDGE, LeaveOneOutRidge
from viewfuse.cluster.spaces import SPACES
from viewfuse.datasets import make_views

HARD = make_views(600, 6, (8, 30, 100), separation=1.5, noise=0.6)


def accuracy(views, model):
    return vf.metrics.score(views.truth, model.labels_)["accuracy"]


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_view_order_and_thread_count_change_nothing():
    model = vf.ViewFuse(6).fit(HARD)
    with threadpool_limits(1):
        again = vf.ViewFuse(6).fit(HARD.select("view2", "view0", "view1"))
    np.testing.assert_array_equal(again.labels_, model.labels_)
    np.testing.assert_allclose(again.view_weights_, model.view_weights_[[2, 0, 1]])


@pytest.mark.parametrize("n_good", [1, 3])
def test_a_wide_noise_view_gets_almost_no_weight(n_good, rng):
    views = make_views(600, 6, (8, 30, 100), separation=2)
    good = list(views.tables[-n_good:])
    model = vf.ViewFuse(6).fit([*good, rng.normal(size=(600, 500))])
    assert model.view_weights_[-1] < 0.01
    assert accuracy(views, model) > accuracy(views, vf.ViewFuse(6).fit(good)) - 0.02


def test_twelve_views_of_any_width_share_the_weight():
    views = make_views(300, 4, (1, 2, 4, 8, 16, 16, 32, 32, 64, 64, 128, 2000))
    model = vf.ViewFuse(4).fit(views)
    assert accuracy(views, model) == 1
    assert model.view_weights_.max() < 2 / 12


def test_weights_can_be_set(rng):
    other = make_views(600, 6, (50,), random_state=5)
    tables = {"ours": HARD.tables[2], "other": other.tables[0]}
    model = vf.ViewFuse(6, view_weights={"ours": 0}).fit(tables)
    assert model.view_weights_.tolist() == [0, 1]
    assert accuracy(other, model) > 0.97
    with pytest.raises(vf.InputError, match="all 0"):
        vf.ViewFuse(view_weights=[0, 0]).fit(tables)


def in_space(space, tables, k):
    """The training rows in one space, in the caller's order."""
    reduced = vf.ViewFuse(k)._reduce(vf.data.as_views(tables))
    return reduced.sample.in_given_order(reduced.embed(k)[space].points)


def test_the_spaces_differ():
    kernels = [(e := in_space(space, HARD, 6)) @ e.T for space in SPACES]
    for one, other in combinations(kernels, 2):
        assert np.linalg.norm(one - other) > 0.03 * np.linalg.norm(one)


def test_the_local_space_plays_down_the_directions_in_which_neighbours_differ(rng):
    truth = rng.integers(2, size=400)
    table = np.column_stack([truth + rng.normal(0, 0.02, 400), rng.normal(size=(400, 6))])

    def share_of_variance(space):
        embedding = in_space(space, [table], 2)
        within = np.mean([embedding[truth == side].var(axis=0).sum() for side in (0, 1)])
        return 1 - within / embedding.var(axis=0).sum()

    assert share_of_variance("local") > 2 * share_of_variance("shared")


def test_refinement_mends_wrong_labels_and_adds_other_candidates(rng):
    truth = rng.integers(3, size=300)
    scores = (3 * np.eye(10)[truth] + rng.normal(0, 0.5, (300, 10))).astype(np.float32)
    damaged = np.where(rng.random(300) < 0.3, rng.integers(3, size=300), truth)
    assert (LeaveOneOutRidge(scores).refine(damaged) == truth).mean() > 0.99
    assert sum("refined" in name for name in vf.ViewFuse(6).fit(HARD).candidates_) == 5


@pytest.mark.parametrize("n", [3000, 30_000])
def test_rare_groups_survive(n):
    """Small types around a large central one, as in single-cell data."""
    rng = np.random.default_rng(n)
    truth = rng.choice(5, n, p=[0.6, 0.25, 0.12, 0.02, 0.01])
    latent = 8 * np.eye(8, k=-1)[truth] + rng.normal(size=(n, 8))
    tables = [latent @ rng.normal(size=(8, d)) + rng.normal(size=(n, d)) for d in (20, 60)]
    counts = vf.metrics.contingency(truth, vf.ViewFuse(5).fit(tables).labels_)[0]
    assert (counts.max(axis=1) / counts.sum(axis=1)).min() > 0.95
    assert len(set(counts.argmax(axis=1))) == 5


@pytest.mark.parametrize("filler", [np.nan, 0.0, 3.0])
def test_clusters_do_not_follow_absent_or_placeholder_rows(filler, rng):
    lacks = rng.random(600) < 0.4
    tables = [*HARD.tables[:2], np.where(lacks[:, None], filler, HARD.tables[2])]
    model = vf.ViewFuse(6).fit(tables)
    assert vf.metrics.score(lacks, model.labels_)["nmi"] < 0.02
    np.testing.assert_array_equal(model.predict(tables), model.labels_)


def test_heaps_of_identical_rows_are_sampled_in_proportion(rng):
    truth = rng.integers(3, size=20_000)
    tables = [np.eye(3)[truth], (truth + rng.integers(2, size=20_000))[:, None]]
    model = vf.ViewFuse(3, max_samples=900).fit(tables)
    assert np.bincount(truth[model.sample_indices_]).min() > 250
    assert len(set(model.labels_)) == 3


def test_absent_views_are_filled_by_ridge_regression():
    pipeline = vf.ViewFuse(6).fit(HARD).pipeline_
    inputs = dict(zip(HARD.names, HARD.tables, strict=True))
    (scores,) = pipeline.run(inputs | {"given": HARD.present}, ["joint/scores"])
    lacking = np.tile([True, False, True], (600, 1))
    (filled,) = pipeline.run(inputs | {"given": lacking}, ["joint/scores"])
    absent = pipeline.step_for("joint/scores").column_views == 1
    known = scores[:, ~absent]
    ridge = Ridge(600 * scores.var(axis=0).mean()).fit(known, scores[:, absent])
    np.testing.assert_allclose(filled[:, absent], ridge.predict(known), atol=1e-4)


def test_repeated_rows_of_a_categorical_view_still_count(rng):
    groups = rng.integers(3, size=200)
    model = vf.ViewFuse(3).fit([np.eye(3)[groups], rng.normal(size=(200, 4))])
    assert np.isfinite(model.disagreement_).all()


def test_swapped_rows_disagree_and_doubtful_rows_have_low_confidence():
    swapped, table = np.arange(600) < 60, HARD.tables[1].copy()
    table[swapped] = table[swapped][::-1]
    model = vf.ViewFuse(6).fit([HARD.tables[0], table, HARD.tables[2]])
    assert roc_auc_score(swapped, model.disagreement_[:, 1]) > 0.85
    classes = vf.metrics.contingency(HARD.truth, model.labels_)[0].argmax(axis=0)
    assert roc_auc_score(classes[model.labels_] == HARD.truth, model.confidence_) > 0.75


def test_rows_of_strong_noise_disagree(rng):
    noisy, table = np.arange(200) < 40, HARD.tables[2][:200].copy()
    table[noisy] = rng.normal(0, 3 * table.std(), (40, 100))
    model = vf.ViewFuse(6).fit([HARD.tables[0][:200], HARD.tables[1][:200], table])
    assert roc_auc_score(noisy, model.disagreement_[:, 2]) > 0.9


def test_predictability_equals_refitting_without_each_sample(rng):
    scores, labels = rng.normal(size=(40, 5)), rng.integers(3, size=40)
    scores[:, 0] += 2 * labels
    members, shares = np.eye(3)[labels], np.bincount(labels) / 40
    ridge = Ridge(SCORING_RIDGE * 40 * scores.var(axis=0).mean())
    errors = cross_val_predict(ridge, scores, members, cv=LeaveOneOut()) - members
    expected = 1 - (np.square(errors).mean(axis=0) / (1 - shares)).sum()
    found = LeaveOneOutRidge(scores.astype(np.float32)).predictability(labels)
    assert found == pytest.approx(expected, abs=1e-4)


def test_contrasts_and_r_squared_equal_refitting_without_each_sample(rng):
    scores, labels = rng.normal(size=(40, 5)), rng.integers(3, size=40)
    scores[:, 0] += 2 * labels
    members = np.eye(3)[labels] / np.sqrt(np.bincount(labels))
    members -= members.mean(axis=0)
    ridge = Ridge(SCORING_RIDGE * 40 * scores.var(axis=0).mean())
    missed = np.square(cross_val_predict(ridge, scores, members, cv=LeaveOneOut()) - members).sum()
    fast = LeaveOneOutRidge(scores.astype(np.float32))
    assert fast.judge(labels).n_contrasts == pytest.approx(2 - missed, abs=1e-4)
    assert fast.r_squared(members.astype(np.float32)) == pytest.approx(1 - missed / 2, abs=1e-4)


@pytest.mark.parametrize("k", [2, 7, 20])
def test_auto_finds_the_number_of_blobs(k):
    choice = vf.ViewFuse().fit(make_views(100 * k, k)).k_choice_
    assert (choice.best, choice.has_structure) == (k, True)
    assert choice.candidates[np.argsort(-choice.evidence)[:2]].tolist() == [k, choice.runner_up]


def test_auto_reaches_a_hundred_clusters():
    assert (
        95 <= vf.ViewFuse().fit(make_views(2000, 100, noise=0.1, separation=6)).n_clusters_ <= 105
    )


@pytest.mark.parametrize(
    ("points", "truth"),
    [
        make_moons(600, noise=0.05, random_state=0),
        make_circles(600, noise=0.04, factor=0.5, random_state=0),
    ],
)
def test_shapes_in_two_dimensions_are_found(points, truth):
    """With k given: the choice of k rewards clusters that a linear model can predict."""
    assert vf.metrics.score(truth, vf.ViewFuse(2).fit(points).labels_)["accuracy"] == 1


def test_noise_and_single_clouds_have_no_clear_structure():
    alarms = 0
    for seed in range(5):
        rng = np.random.default_rng(seed)
        for tables in (
            [rng.normal(size=(500, 20)), rng.normal(size=(500, 100))],
            [rng.normal(size=(80, 300)), rng.random((80, 5))],
            [rng.poisson(0.05, (400, 500)), rng.poisson(0.05, (400, 300))],
            make_views(400, 1, (20, 40), random_state=seed),
        ):
            alarms += vf.ViewFuse().fit(tables).has_structure_
    assert alarms <= 1  # of 20: a test at a level of about 4% cannot promise none


def test_very_many_clusters_are_found():
    views = vf.datasets.make_views(2400, 200, (100, 120), separation=8, noise=0.1)
    model = vf.ViewFuse(200).fit(views)
    assert vf.metrics.score(views.truth, model.labels_)["accuracy"] > 0.93
