"""New samples: each is judged alone, unless a batch is named or rescaling is asked for."""

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn.metrics import roc_auc_score

import viewfuse as vf
from tests.methods.conftest import QUICK
from viewfuse.methods import METHODS

RNG = np.random.default_rng(0)
TRUTH = np.arange(400) % 4
MEANS = RNG.normal(6, 2, 150) + RNG.normal(0, 0.7, (4, 150))
EXPRESSION = MEANS[TRUTH] + RNG.normal(size=(400, 150))
FITTED, NEW = EXPRESSION[:300], EXPRESSION[300:]
SCALES = {
    "z-scores": stats.zscore,
    "shifted": lambda values: values + 3,
    "other units": lambda values: values * 1000,
    "unlogged": np.exp2,
    "another platform": lambda values: values * np.linspace(0.5, 1.5, 150) + np.sin(range(150)) * 3,
}


@pytest.fixture(scope="module", params=METHODS)
def path(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "model.npz"
    estimator = METHODS[request.param](4, **QUICK.get(request.param, {}))
    vf.save(estimator.fit({"mrna": FITTED}), path)
    return path


@pytest.mark.parametrize("scale", SCALES)
def test_another_scale_is_undone_on_request(path, scale):
    labels = vf.load(path).set_params(rescale="always").predict(SCALES[scale](NEW))
    # Not all: MVDALE-NMF's clusters lie so close that one sample in 100 changes sides.
    assert (labels == vf.load(path).predict(NEW)).mean() >= 0.99


@pytest.mark.parametrize("scale", ["z-scores", "other units", "unlogged"])
def test_another_scale_is_not_placed_unasked_and_one_warning_names_both_readings(path, scale):
    with pytest.warns(vf.NewCohortWarning, match="another scale.*another kind.*rescale=") as told:
        assigned = vf.load(path).assign(SCALES[scale](NEW))
    assert len(told) == 1
    assert (assigned.labels == -1).all()
    assert (assigned.level_labels == -1).all()
    assert assigned.novel.all()


def test_a_result_does_not_depend_on_the_other_rows(path):
    model = vf.load(path)
    strangers = np.vstack([NEW[:20], NEW[20:24] + 30])
    together = model.assign(strangers)
    alone = [model.assign(row[None]) for row in strangers]
    assert [each.labels[0] for each in alone] == together.labels.tolist()
    np.testing.assert_allclose([each.novelty[0] for each in alone], together.novelty, atol=1e-3)
    assert together.labels[20:].tolist() == [-1] * 4


def test_a_few_samples_are_too_few_to_rescale():
    model = vf.ViewFuse(4, rescale="always").fit(FITTED)
    with pytest.raises(vf.InputError, match=r"5 samples, too few.*rescale='never'"):
        model.predict(NEW[:5])


@pytest.mark.parametrize("is_fitted_on_counts", [True, False])
def test_counts_and_their_logarithms_match_each_other(is_fitted_on_counts):
    rng = np.random.default_rng(0)
    rates = np.exp(rng.normal(-2, 1.5, 1500) + rng.normal(0, 0.6, (4, 1500)))
    counts = rng.poisson(rates[TRUTH] * rng.lognormal(0, 0.4, (400, 1)))
    logged = np.log1p(counts / counts.sum(axis=1, keepdims=True) * 1e4)
    fitted, new = map(sparse.csr_array, (counts, logged)[:: 1 if is_fitted_on_counts else -1])
    model = vf.ViewFuse(4, rescale="always").fit(fitted)
    assert (model.predict(new) == model.labels_).mean() > 0.98


@pytest.mark.filterwarnings("ignore::viewfuse.errors.NewCohortWarning")
def test_an_unseen_group_is_novel_and_few_others_are(estimator):
    views = vf.datasets.make_views(2000, 5, noise=0.1)
    is_unseen = views.truth == 4
    model = estimator(4).fit(views[:1000][~is_unseen[:1000]])
    novel = model.assign(views[1000:]).novel
    assert novel[is_unseen[1000:]].mean() > 0.85
    assert novel[~is_unseen[1000:]].mean() < 0.07


def test_noise_among_the_fitted_samples_has_a_high_novelty():
    is_noise = np.arange(400) % 10 == 0
    noise = MEANS.mean(axis=0) + RNG.normal(size=EXPRESSION.shape)
    table = np.where(is_noise[:, None], noise, EXPRESSION)
    model = vf.ViewFuse(4).fit(table)
    assert roc_auc_score(is_noise, model.novelty_) > 0.95
    np.testing.assert_allclose(model.assign(table).novelty, model.novelty_, atol=1e-3)


@pytest.mark.parametrize("max_samples", [400, 100])
def test_a_fitted_outlier_keeps_a_cluster_and_hides_no_stranger(max_samples):
    table = np.vstack([EXPRESSION[1:], 1e4 * EXPRESSION[:1]])
    model = vf.ViewFuse(4, max_samples=max_samples).fit(table)
    assert model.labels_.min() == 0
    np.testing.assert_array_equal(model.predict(table), model.labels_)
    assert model.predict(-50 * EXPRESSION[:1]) == -1


def test_a_sample_without_values_has_no_cluster_and_changes_no_other():
    table = np.vstack([np.full((2, 150), np.nan), FITTED])
    model = vf.ViewFuse(4).fit(table)
    assert model.labels_[:2].tolist() == model.labels_at(2)[:2].tolist() == [-1, -1]
    np.testing.assert_array_equal(model.labels_[2:], vf.ViewFuse(4).fit(FITTED).labels_)
    np.testing.assert_array_equal(model.predict(table), model.labels_)


@pytest.mark.parametrize("unseen_share", [0, 0.7, 1])
def test_a_named_batch_is_matched_to_one_fitted_batch_by_its_known_types(unseen_share):
    rng = np.random.default_rng(1)
    centres = rng.normal(size=(5, 80))
    fitted_types = rng.integers(4, size=600)
    types = np.where(rng.random(200) < unseen_share, 4, rng.integers(4, size=200))
    model = vf.ViewFuse(4).fit(centres[fitted_types] + rng.normal(size=(600, 80)))
    new = centres[types] + rng.normal(size=(200, 80)) + rng.normal(0, 0.6, 80)
    with pytest.warns(vf.NewCohortWarning):
        novel = model.assign(vf.Views([new], batch=["later"] * 200)).novel
    assert novel[types == 4].sum() >= 0.9 * (types == 4).sum()
    assert novel[types < 4].sum() <= 0.15 * (types < 4).sum()


def test_clusters_hold_in_a_second_cohort_and_not_in_noise():
    model = vf.ViewFuse(4).fit(FITTED)
    time = np.random.default_rng(0).exponential(4.0 ** TRUTH[300:])
    held = vf.validate(model, NEW, time=time, event=np.ones(100))
    assert (held.in_group_proportion, held.agreement, held.has_structure) == (1, 1, True)
    assert held.by_chance == pytest.approx(24 / 99)
    assert held.clusters.to_numpy().tolist() == [[25, 1, 1]] * 4
    assert held.survival.p_value == vf.survival(TRUTH[300:], time, np.ones(100)).p_value
    noise = MEANS.mean(axis=0) + np.random.default_rng(0).normal(size=(100, 150))
    failed = vf.validate(model, noise)
    assert failed.in_group_proportion < 0.7
    assert failed.agreement < 0.2
    assert not failed.has_structure
    with pytest.warns(vf.NewCohortWarning), pytest.raises(vf.InputError, match="places 0 of"):
        vf.validate(model, NEW + 50)
