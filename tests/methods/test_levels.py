"""The hierarchy, its levels, and the test for whether there are clusters at all."""

import json
from itertools import pairwise
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import viewfuse as vf
from benchmarks.nulls import NULL_KINDS, null_set
from viewfuse.cluster.agglomeration import SIZE_POWER, merge_order


def ari(truth, labels):
    return vf.metrics.score(truth, labels)["ari"]


def lineages(n=900):
    """Three lineages of three types each."""
    rng = np.random.default_rng(0)
    types = rng.permutation(n) % 9
    centres = [2 * rng.normal(size=(3, w)).repeat(3, 0) + rng.normal(size=(9, w)) for w in (40, 30)]
    return vf.Views([each[types] + rng.normal(size=(n, each.shape[1])) for each in centres]), types


@pytest.fixture(scope="module")
def fitted():
    views, types = lineages()
    return vf.ViewFuse().fit(views[:720]), views, types


def test_lineages_and_types_are_both_levels(fitted):
    model, _, types = fitted
    assert model.levels_ == model.k_choice_.levels
    assert (model.levels_[0], model.levels_[-1]) == (3, 9)
    assert ari(types[:720] // 3, model.level_labels_[:, 0]) == 1
    assert ari(types[:720], model.level_labels_[:, -1]) == 1


def test_cuts_are_nested_numbered_by_size_and_hold_the_fitted_labels(fitted):
    model = fitted[0]
    np.testing.assert_array_equal(model.labels_at(model.n_clusters_), model.labels_)
    cuts = [model.labels_at(k) for k in range(1, 400)]
    for k, (coarse, fine) in enumerate(pairwise(cuts), start=2):
        assert len(set(zip(coarse, fine, strict=True))) == len(set(fine)) == k
        assert (np.diff(np.bincount(fine)) <= 0).all()


def test_large_clusters_are_split_before_singletons_appear(fitted):
    sizes = np.bincount(fitted[0].labels_at(40))
    assert sizes.min() >= 5
    assert sizes.max() < 80


def test_new_samples_get_their_levels_also_after_saving(fitted, tmp_path):
    model, views, types = fitted
    vf.save(model, tmp_path / "model.npz")
    loaded = vf.load(tmp_path / "model.npz")
    assert ari(types // 3, loaded.labels_at(3, views)) == 1
    assert ari(types, loaded.assign(views).level_labels[:, -1]) == 1
    np.testing.assert_array_equal(loaded.labels_at(50, views[:720]), model.labels_at(50))
    with pytest.raises(vf.InputError, match="no samples of its own"):
        loaded.labels_at(3)


def test_cuts_that_do_not_exist_are_refused(fitted):
    for k in (0, 721, 2.5):
        with pytest.raises(vf.InputError, match="from 1 to"):
            fitted[0].labels_at(k)
    old = vf.load(Path(__file__).parents[1] / "persistence/format_1/v1-viewfuse.npz")
    with pytest.raises(vf.InputError, match="without a hierarchy"):
        old.labels_at(2)


def test_a_rare_group_is_whole_at_the_finest_level():
    n = 3000
    rng = np.random.default_rng(0)
    truth = np.where(np.arange(n) < 15, 4, rng.integers(4, size=n))
    tables = [2 * rng.normal(size=(5, w))[truth] + rng.normal(size=(n, w)) for w in (40, 30)]
    model = vf.ViewFuse().fit(tables)
    assert ari(truth == 4, model.level_labels_[:, -1] == 4) > 0.95
    np.testing.assert_array_equal(model.assign(tables).level_labels, model.level_labels_)


def test_sibling_markers_ignore_what_the_whole_lineage_shares():
    rng = np.random.default_rng(0)
    types = np.arange(300) % 3
    genes = pd.DataFrame({"lineage": 9.0 * (types < 2), "type": 1.0 * (types != 1)})
    genes += rng.normal(0, 0.2, genes.shape)
    found = vf.markers({"rna": genes}, types, top=1, within=types == 2)
    assert found.query("cluster == 0 and direction == 'up'")["feature"].tolist() == ["type"]
    assert 2 not in found["cluster"].tolist()
    with pytest.raises(vf.InputError, match="nested"):
        vf.markers({"rna": genes}, types, within=np.arange(300) % 2)


def test_results_show_the_levels_and_the_consensus(fitted, tmp_path):
    model, views, _ = fitted
    vf.write_results(model, views[:720], tmp_path, stability=True)
    table = pd.read_csv(tmp_path / "labels.csv")
    np.testing.assert_array_equal(table.filter(like="level_"), model.level_labels_)
    summary = json.loads((tmp_path / "summary.json").read_text())
    finest = [row for row in summary["levels"] if row["level"] == 9]
    assert [row["size"] for row in finest] == np.bincount(model.labels_at(9)).tolist()
    assert summary["resampling"]["pac"] < 0.05
    assert sum(summary["resampling"]["chosen_k"].values()) == pytest.approx(1)
    page = (tmp_path / "report.html").read_text()
    assert "From coarse to fine" in page
    assert "Consensus matrix" in page

    cells = anndata.AnnData(views.tables[0][:720])
    cells.obs["viewfuse_level_77"] = 0
    vf.annotate(cells, model, new=False)
    levels = cells.obs.filter(like="level_").astype(int)
    np.testing.assert_array_equal(levels, model.level_labels_)


def test_arbitrary_clusters_have_ambiguous_pairs():
    noise = np.random.default_rng(0).normal(size=(150, 8))
    assert vf.resample(vf.ViewFuse(3).fit(noise), noise, n_rounds=6).pac > 0.3


def test_single_groups_rarely_have_structure_and_give_a_warning():
    sets = [null_set(kind, seed) for kind in NULL_KINDS for seed in (0, 1, 2)]
    with pytest.warns(vf.NoStructureWarning) as given_warnings:
        choices = [vf.ViewFuse().fit(tables).k_choice_ for tables in sets]
    assert sum(not choice.has_structure for choice in choices) == len(given_warnings)
    assert len(given_warnings) >= 0.94 * len(sets)
    assert all(choice.best == choice.candidates[choice.evidence.argmax()] for choice in choices)


def test_clustering_one_cluster_again_tells_subtypes_from_noise(fitted):
    model, views, _ = fitted
    lineage = views[:720][model.labels_at(3) == 0]
    assert vf.ViewFuse().fit(lineage).n_clusters_ == 3
    with pytest.warns(vf.NoStructureWarning):
        vf.ViewFuse().fit(views[:720][model.labels_at(9) == 0])


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.integers(0, 1000), st.integers(2, 12))
def test_merges_match_a_search_over_all_pairs(seed, n):
    rng = np.random.default_rng(seed)
    links, volumes = rng.random((n, n)), rng.random(n) + 1
    links += links.T
    groups = {node: [node] for node in range(n)}

    def linkage(pair):
        first, second = (groups[node] for node in pair)
        sizes = volumes[first].sum() * volumes[second].sum()
        return links[np.ix_(first, second)].sum() / sizes**SIZE_POWER

    for kept, gone in merge_order(links.copy(), volumes.copy(), n - 1):
        best = max(((a, b) for a in groups for b in groups if a < b), key=linkage)
        assert {kept, gone} == set(best)
        assert volumes[groups[kept]].sum() >= volumes[groups[gone]].sum()
        groups[kept] += groups.pop(gone)


def test_cuts_stay_nested_where_a_distinct_group_splits_off_before_its_sibling():
    model = vf.ViewFuse(2).fit(vf.datasets.load_digit_views())
    for k in range(1, 60):
        coarse, fine = model.labels_at(k), model.labels_at(k + 1)
        assert len(set(zip(coarse, fine, strict=True))) == len(set(fine)) == k + 1


def test_a_rare_group_that_the_training_rows_missed_has_the_highest_novelty():
    rng = np.random.default_rng(0)
    truth = np.where(np.arange(20_000) < 15, 4, rng.integers(4, size=20_000))
    table = 2 * rng.normal(size=(5, 40))[truth] + rng.normal(size=(20_000, 40))
    model = vf.ViewFuse(4, max_samples=500).fit(table)
    assert set(np.argsort(-model.novelty_)[:15]) == set(range(15))


@pytest.mark.parametrize("seed", range(4))
def test_clusters_without_links_merge_with_their_nearest(seed):
    types = np.arange(240) % 6
    centres = np.hstack([12 * np.eye(3).repeat(2, axis=0), 4 * np.eye(6)]).repeat(2, axis=1)
    table = np.random.default_rng(seed).normal(centres[types], 0.6)
    assert vf.metrics.score(types // 2, vf.ViewFuse(6).fit([table]).labels_at(3))["ari"] == 1


@pytest.mark.parametrize("seed", [100, 106, 118])
def test_counts_that_are_mostly_zeros_make_no_clusters_by_themselves(seed):
    assert not vf.ViewFuse(2).fit(null_set("sparse counts", seed)).has_structure_
