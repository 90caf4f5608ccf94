"""Data as instruments and clinics give it."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import viewfuse as vf
from tests.methods import raw
from viewfuse.preprocess.codes import find_codes

each_seed = pytest.mark.parametrize("seed", range(3))


def each(makers):
    return pytest.mark.parametrize("make", makers, ids=lambda make: make.__name__)


def fitted(make, seed=0, estimator=vf.ViewFuse, **parameters):
    tables, truth = make(seed)
    model = estimator(len(set(truth)), **parameters).fit(tables)
    return model, vf.metrics.score(truth, model.labels_)["ari"]


@each([*raw.DEPTH, *raw.PREPARATION, *raw.WEIGHTS, raw.spectra, raw.small_remote_group])
@each_seed
def test_the_default_finds_the_groups(make, seed):
    assert fitted(make, seed)[1] >= 0.85


@each([*raw.DEPTH, *raw.PREPARATION, raw.outvoted_by_a_factor])
def test_every_method_finds_them(estimator, make):
    if "scaling" in estimator().get_params():  # a baseline's authors do not prepare raw data
        estimator = partial(estimator, scaling="viewfuse", weighting="agreement")
    if (estimator.func, make) in [
        (vf.SNF, raw.plate_counts),
        (vf.MultiNMF, raw.outvoted_by_a_factor),
    ]:
        pytest.skip("The authors' method misses these groups, even on views that we prepare")
    if make is raw.estimated_counts:  # values that are not whole keep their totals unless asked
        estimator = partial(estimator, preparation="counts")
    if make is raw.corrected_components and estimator.func in (vf.MVDALENMF, vf.MultiNMF):
        estimator = partial(estimator, preparation="reduced")  # min-max scaling drops variances
    assert fitted(make, estimator=estimator)[1] >= 0.8


@each([*raw.DEPTH, *raw.PREPARATION])
def test_a_saved_model_prepares_new_rows_in_the_same_way(make, tmp_path):
    model, _ = fitted(make, seed=1)
    vf.save(model, tmp_path / "model.npz")
    loaded = vf.load(tmp_path / "model.npz")
    assert_allclose(loaded.transform(vf.Views(make(1)[0])[:50]), model.embedding_[:50], atol=1e-3)
    assert (loaded.notes_, loaded.preparation_) == (model.notes_, model.preparation_)


@each(raw.NO_DEPTH)
@each_seed
def test_pixels_scores_and_spectra_keep_their_totals(make, seed):
    assert fitted(make, seed)[0].view_kinds_[0] == "continuous"


@each([raw.bulk_counts, raw.plate_counts, raw.antibody_counts])
def test_neither_depth_nor_missing_features_move_a_sample(make):
    model, _ = fitted(make)
    (counts,), _ = make(0)
    assert_allclose(model.transform([7 * counts]), model.embedding_, atol=1e-3)
    partial = np.where(np.arange(counts.shape[1]) % 5 == 0, np.nan, counts)
    assert (model.predict([partial]) == model.labels_).mean() > 0.95


def test_dense_counts_that_are_declared_as_counts_lose_their_depth():
    model, ari = fitted(raw.bulk_counts, preparation="counts")
    assert ari > 0.95
    assert model.preparation_["view0"].startswith(
        "counts: normalisation to the median total, centred log-ratio transform, bounded Pareto"
    )


def test_the_components_of_sparse_counts_do_not_follow_depth():
    rng = np.random.default_rng(0)
    depths = rng.lognormal(0, 0.6, (600, 1))
    counts = rng.poisson(depths * rng.lognormal(-2.5, 1.5, 2000))
    embedding = vf.ViewFuse(2).fit_transform(counts)
    assert np.abs(np.corrcoef(np.log(depths[:, 0]), embedding.T)[0, 1:]).max() < 0.5


@each_seed
def test_a_view_without_clusters_weighs_less_than_one_that_it_agrees_with(seed):
    """Support counts the factor too, so the view keeps about a third of the weight."""
    rng, truth = raw.start(seed)
    factor = rng.normal(size=(len(truth), 1))
    clustered = raw.blobs(rng, truth, 50) + 0.5 * factor * rng.normal(size=50)
    smooth = factor * rng.normal(size=60) + rng.normal(size=(len(truth), 60))
    assert vf.ViewFuse(truth.max() + 1).fit([clustered, smooth]).view_weights_[1] < 0.4


def test_the_verdict_on_zeros_is_told_and_can_be_overridden():
    kept, _ = fitted(raw.true_zeros, 1)
    count = (raw.true_zeros(1)[1] == 0).sum()
    assert f"view 'view1', the all-zero rows of {count} samples were kept as data" in kept.notes_[0]
    assert not np.isnan(kept.disagreement_).any()
    overridden, _ = fitted(raw.true_zeros, 1, placeholders={"view1": "absent"})
    assert np.isnan(overridden.disagreement_[:, 1]).sum() == count
    assert "placeholder rows as absent" in overridden.preparation_["view1"]


@each_seed
def test_failed_assays_are_absent_however_few_or_unevenly_spread(seed):
    tables, _ = raw.failed_assays(seed)
    model, _ = fitted(raw.failed_assays, seed)
    assert_array_equal(np.isnan(model.disagreement_[:, 1]), ~tables[1].any(axis=1))
    assert "counted as absent" in model.notes_[0]
    assert vf.explain(model, tables).views.present.sum() == np.isfinite(model.disagreement_).sum()
    assert not np.isnan(fitted(raw.failed_assays, seed, placeholders="keep")[0].disagreement_).any()


def test_codes_are_told_and_can_be_given_or_kept():
    (table,), truth = raw.missing_value_codes(0)
    model, _ = fitted(raw.missing_value_codes)
    assert "-999 lay far from all other values" in model.notes_[0]
    as_nan = np.where(table == -999, np.nan, table)
    assert_allclose(model.transform([table]), model.transform([as_nan]), atol=1e-5)
    assert_allclose(*(vf.markers([t], truth).effect_size for t in (table, as_nan)), rtol=1e-4)
    assert not fitted(raw.missing_value_codes, missing_values=None)[0].notes_
    unusual = vf.ViewFuse(3, missing_values=[4321]).fit([np.where(table == -999, 4321, table)])
    assert vf.metrics.score(truth, unusual.labels_)["ari"] > 0.95


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: rng.negative_binomial(0.3, 0.05, (200, 3000)),  # some gene ends at 99
        lambda rng: rng.integers(-1, 2, (200, 30)),  # loss, neutral, gain
        lambda rng: rng.integers(-100, 101, (200, 30)),
        lambda rng: np.column_stack([rng.integers(60, 100, 500), rng.normal(size=500)]),  # ages
        lambda rng: np.tanh(rng.normal(0, 3, (200, 30))).round(2),
    ],
)
def test_ordinary_values_are_no_codes(make):
    assert find_codes(make(np.random.default_rng(0))) is None


def test_copies_of_rows_change_nothing(estimator):
    views = vf.datasets.make_views(120, 3, (10, 20))
    rows = np.r_[:120, [0] * 40, [1] * 40]
    model = estimator(3).fit(views[rows])
    assert_array_equal(model.labels_, model.labels_[rows])
    assert_allclose(model.confidence_[:120], estimator(3).fit(views).confidence_, atol=0.01)
    assert "80 rows repeat other rows" in model.notes_[0]
    assert not estimator(3, duplicates="keep").fit(views[rows]).notes_


def test_a_methods_own_matrices_have_a_row_for_each_copy():
    views = vf.datasets.make_views(120, 3, (10, 20))
    rows = np.r_[[5] * 30, :120]
    model = vf.MVCGE(3).fit(views[rows])
    alone = vf.MVCGE(3).fit(views)
    assert_array_equal(model.sample_indices_, np.arange(150))
    assert_allclose(model.indicators_.max(axis=1), alone.indicators_[rows].max(axis=1), atol=1e-3)
    merging = np.eye(120)[rows]
    assert_allclose(merging.T @ model.graph_ @ merging, alone.graph_.toarray(), atol=1e-5)


def test_in_coarse_data_how_often_a_row_occurs_is_the_signal():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=2000)
    answers = (rng.random((2000, 8)) < 0.1) ^ (truth[:, None] == np.arange(8) % 2)
    model = vf.ViewFuse(2).fit(answers)
    assert not model.notes_
    assert vf.metrics.score(truth, model.labels_)["accuracy"] > 0.95


def test_a_remote_group_takes_no_cluster_from_groups_that_are_as_distinct():
    rng = np.random.default_rng(0)
    truth = np.where(np.arange(1500) < 8, 3, rng.integers(3, size=1500))
    points = np.diag([9, 9, 9, 14])[truth] + rng.normal(size=(1500, 4))
    assert vf.metrics.score(truth, vf.ViewFuse(3).fit_predict(points))["accuracy"] > 0.99


def test_the_shared_cases_are_right(shared):
    for path in sorted((shared / "cases" / "clusters").glob("*.mat")):
        views = vf.read_views(path)
        views = views[np.random.default_rng(0).permutation(len(views))]
        if (k := len(set(views.truth))) == 1:
            assert not vf.ViewFuse().fit(views).k_choice_.has_structure, path.stem
        elif path.stem != "small_distinct_group":  # a documented limit: found for half of the seeds
            labels = vf.ViewFuse(k).fit_predict(views)
            assert vf.metrics.score(views.truth, labels)["ari"] >= 0.85, path.stem
