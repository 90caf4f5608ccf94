"""Each mechanism of the default, with a case that needs it and the mirror image of that case."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import viewfuse as vf
from tests.methods.raw import blobs
from viewfuse.methods.default import estimator as default
from viewfuse.preprocess import support
from viewfuse.preprocess.kinds import spec_of


@pytest.fixture
def rng():
    return np.random.default_rng(4)


def ari(truth, tables, k=None):
    model = vf.ViewFuse(k or len(set(truth))).fit(tables)
    return vf.metrics.score(truth, model.labels_)["ari"]


@settings(derandomize=True, max_examples=12, deadline=None)
@given(st.integers(0, 999), st.sampled_from([40, 130, 700]), st.sampled_from([5, 60, 150]))
def test_the_order_of_columns_and_of_views_changes_nothing(seed, n, width):
    rng = np.random.default_rng(seed)
    truth = rng.integers(4, size=n)
    tables = [
        blobs(rng, truth, width, 0.4) * rng.lognormal(0, 1, width),
        1.0 * (blobs(rng, truth, 12, 0.5) > 0),
        sparse.csr_array(rng.poisson(0.03 * np.exp(blobs(rng, truth, 200, 0.7)))),
    ]
    order = rng.permutation(3)
    shuffled = [tables[view][:, rng.permutation(tables[view].shape[1])] for view in order]
    model, again = (vf.ViewFuse().fit(each) for each in (tables, shuffled))
    np.testing.assert_array_equal(again.labels_, model.labels_)
    np.testing.assert_allclose(again.view_weights_, model.view_weights_[order], atol=1e-3)


def test_refitting_with_the_chosen_k_gives_the_same_model(estimator):
    views = vf.datasets.make_views(200, 5, separation=2)
    model = estimator().fit(views)
    again = estimator(model.n_clusters_).fit(views)
    np.testing.assert_array_equal(again.labels_, model.labels_)
    np.testing.assert_array_equal(again.embedding_, model.embedding_)


# Preparation


def test_telling_columns_in_small_units_are_found_among_noise(rng):
    truth = rng.integers(3, size=400)
    table = np.hstack([1e-3 * blobs(rng, truth, 8, 1.5), 1e3 * rng.normal(size=(400, 60))])
    assert ari(truth, [table]) > 0.9


def test_a_few_variable_features_are_found_among_thousands(rng):
    truth = np.arange(60) % 2
    table = rng.normal(size=(60, 15_000))
    table[:, :40] += 2 * truth[:, None]
    assert ari(truth, [table]) > 0.9


def test_a_column_that_is_constant_in_the_inspected_rows_has_no_support(rng):
    table = np.float32(np.column_stack([blobs(rng, np.arange(300) % 3, 20), np.full(300, 0.37)]))
    weights = support.fit_support([table], np.ones((300, 1), bool), [None], np.zeros(1, int))[0][0]
    assert weights[-1] == weights.min() < np.median(weights) / 3


def test_the_indicators_of_one_category_do_not_support_each_other(rng):
    truth = rng.integers(3, size=300)
    table = pd.DataFrame(blobs(rng, truth, 8, 1.2)).add_prefix("x")
    assert ari(truth, [table.assign(site=rng.choice(list("abc"), 300))]) > 0.8


def test_one_category_makes_no_islands_but_several_that_agree_make_clusters(rng):
    truth = rng.integers(2, size=800)
    answers = rng.random((800, 7)) < np.where(truth[:, None], 0.85, 0.15)
    models = [vf.ViewFuse(random_state=seed).fit([answers]) for seed in range(5)]
    assert max(model.n_clusters_ for model in models) <= 3
    # The median, since the blur is random, and one seed in eight makes a third cluster.
    assert np.median([vf.metrics.score(truth, model.labels_)["ari"] for model in models]) > 0.75


def test_totals_are_removed_from_counts_and_kept_in_concentrations(rng):
    truth = rng.integers(3, size=200)
    amounts = np.exp(rng.normal(4, 1, 120) + 0.7 * truth[:, None] + rng.normal(0, 0.5, (200, 120)))
    assert ari(truth, [amounts]) > 0.85
    assert "compared by their proportions" in vf.ViewFuse(3).fit([amounts.round()]).notes_[0]


# Guesses


def test_a_top_score_that_marks_a_group_is_data_and_a_scattered_one_is_missing(rng):
    truth = rng.integers(3, size=300)
    scores = (rng.normal(12, 3, (300, 8)) + 12 * np.outer(truth == 2, np.arange(8) > 3)).round()
    ceiling = np.where(np.outer(truth == 1, np.arange(8) < 4), 99, scores)
    scattered = np.where(rng.random(scores.shape) < 0.05, 99, scores)
    assert spec_of(ceiling).codes is None
    assert spec_of(scattered).codes.codes.tolist() == [99]


def test_values_are_low_where_they_are_missing_below_a_limit_and_not_at_random(rng):
    truth = rng.integers(3, size=200)
    table = rng.normal(20, 1, (200, 240)) - 4 * (np.arange(240) // 15 == truth[:, None])
    censored = np.where(table < 18, np.nan, table)
    by_plate = np.where(rng.random((10, 240))[np.arange(200) % 10] < 0.3, np.nan, table)
    assert ari(truth, [censored]) > 0.9
    assert spec_of(by_plate).filling is None
    assert spec_of(np.where(rng.random(table.shape) < 0.3, np.nan, table)).filling is None


def test_a_feature_that_new_samples_lack_is_unknown_and_not_low(rng):
    truth = rng.integers(3, size=200)
    table = rng.normal(20, 1, (200, 240)) - 4 * (np.arange(240) // 15 == truth[:, None])
    frame = pd.DataFrame(np.where(table < 18, np.nan, table)).add_prefix("p")
    model = vf.ViewFuse(3).fit(frame)
    with pytest.warns(UserWarning, match="lacks 15"):
        labels = model.predict(frame.iloc[:, 15:])
    np.testing.assert_array_equal(labels[truth > 0], model.labels_[truth > 0])


def test_samples_without_mutations_are_a_group_and_no_copies(rng):
    truth = rng.integers(3, size=300)
    rates = 0.25 * (np.arange(60) // 30 + 1 == truth[:, None])
    assert ari(truth, [rng.random((300, 60)) < rates]) > 0.85


# View weights


def test_an_unrelated_table_does_not_take_over(rng):
    truth = rng.integers(3, size=150)
    clinical = np.column_stack([rng.normal(size=(150, 2)), rng.random((150, 2)) < 0.4])
    model = vf.ViewFuse(3).fit([blobs(rng, truth, 200, 0.35), clinical])
    assert model.view_weights_[1] < 0.1
    assert vf.metrics.score(truth, model.labels_)["ari"] > 0.9


def test_two_views_of_unequal_worth_weigh_unequally(rng):
    truth = rng.integers(6, size=600)
    tables = [blobs(rng, truth, 40, 0.7), blobs(rng, truth // 3, 40, 0.5)]
    assert vf.ViewFuse(6).fit(tables).view_weights_[0] > 0.6


# Clustering


def test_a_clean_cut_beats_even_halves(rng):
    truth = rng.random(1500) < 0.1
    table = rng.normal(size=(1500, 3)) * [3, 1, 1] + np.outer(truth, [0, 5, 5])
    assert ari(truth, [table]) > 0.95


def test_a_few_outliers_do_not_beat_two_groups(rng):
    truth = rng.integers(2, size=600)
    table = blobs(rng, truth, 30, 0.6)
    table[:6] += 4 * rng.normal(size=30)
    assert ari(truth, [table]) > 0.9


def test_candidates_count_by_their_validity(rng, monkeypatch):
    views = vf.datasets.make_views(300, 3)
    wrong = np.arange(300) % 3
    propose = default.propose
    many_wrong = {f"wrong {number}": wrong for number in range(30)}
    monkeypatch.setattr(default, "propose", lambda *given: propose(*given) | many_wrong)
    assert ari(views.truth, views) > 0.95


# Structure


def test_structure_is_tested_with_k_given(rng):
    with pytest.warns(vf.NoStructureWarning):
        assert not vf.ViewFuse(3).fit(rng.normal(size=(150, 100))).has_structure_


def test_unrelated_mutations_have_no_structure_and_related_ones_do(rng):
    rates = np.r_[0.4, 0.3, rng.uniform(0.02, 0.1, 48)]
    assert not vf.ViewFuse().fit(rng.random((200, 50)) < rates).has_structure_
    related = 0.02 + 0.4 * (np.arange(50) // 10 == rng.integers(3, size=(200, 1)))
    assert vf.ViewFuse().fit(rng.random((200, 50)) < related).has_structure_


def test_one_group_with_heavy_tails_has_no_structure(rng):
    for _ in range(4):
        factors, scales = rng.normal(0, 0.4, (150, 3)), rng.lognormal(0, 0.4, (150, 1))
        table = (factors @ rng.normal(size=(3, 300)) + rng.normal(size=(150, 300))) * scales
        assert not vf.ViewFuse(2).fit(table).has_structure_
