import dask.array
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse, stats

import viewfuse as vf

LABELS = np.arange(9000) % 3  # more rows than one block holds


def shifted(dtype=float):
    values = np.random.default_rng(0).normal(size=(len(LABELS), 6))
    values[LABELS == 1, 4] += 3
    values[LABELS == 2, 0] -= 2
    return values.astype(dtype)


def counts(labels=LABELS, depths=(1, 1, 1)):
    rates = np.full((3, 60), 0.04)
    rates[:, 0], rates[1, 7] = 20, 3
    return np.random.default_rng(0).poisson(rates[labels] * np.array(depths)[labels, None])


def first(table, cluster, direction="up"):
    return table.query(f"cluster == {cluster} and direction == '{direction}'").iloc[0]


def assert_matches_reference(table, values):
    assert len(table)
    for row in table.itertuples():
        own, others = (values[(row.cluster == LABELS) == side, row.column] for side in (1, 0))
        own, others = own[~np.isnan(own)], others[~np.isnan(others)]
        spread = np.sqrt((others.var(ddof=1) + own.var(ddof=1)) / 2)
        expected = (own.mean() - others.mean()) / spread, own.mean(), others.mean()
        found = row.effect_size, row.mean_in, row.mean_out
        assert_allclose(found, expected, rtol=1e-3, atol=1e-4)
        assert_allclose([row.nonzero_in, row.nonzero_out], [np.mean(x != 0) for x in (own, others)])


def test_markers_have_names_and_directions():
    table = vf.markers({"tests": pd.DataFrame(shifted(), columns=list("abcdef"))}, LABELS)
    assert first(table, 1)[["view", "feature", "rank"]].tolist() == ["tests", "e", 1]
    assert first(table, 2, "down").feature == "a"
    assert ((table.effect_size > 0) == (table.direction == "up")).all()


def test_gaps_and_absent_rows_are_left_out():
    values = shifted()
    values[np.random.default_rng(1).random(values.shape) < 0.1] = np.nan
    values[:500] = np.nan
    before = values.copy()
    assert_matches_reference(vf.markers([values, shifted()], LABELS).query("view=='view0'"), values)
    assert_allclose(values, before)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_counts_are_normalised_and_logged(storage):
    values = counts().astype(float)
    values[::50, 3] = np.nan
    table = vf.markers(storage(values), LABELS)
    total = float(table.scale[0].split()[-1].rstrip(")"))
    assert first(table, 1).column == 7
    assert_matches_reference(table, np.log2(1 + values * total / np.nansum(values, 1)[:, None]))


def test_sequencing_depth_is_no_marker():
    table = vf.markers(counts(depths=(1, 1, 2)), LABELS)
    # Left in, depth would double the common gene. Cluster 1's marker takes a little of its share.
    assert (
        table.query("cluster == 2 and direction == 'up'").eval("mean_in - mean_out") < 0.2
    ).all()


def test_a_gene_seen_once_is_no_marker_of_a_tiny_cluster():
    labels = np.repeat([0, 1], [2000, 6])
    values = np.c_[counts(labels), np.arange(2006) == 2005]
    assert first(vf.markers(values, labels), 1).column == 7


def test_memory_maps_and_dask_arrays_give_the_same(tmp_path):
    values = shifted(np.float32)
    np.save(tmp_path / "values.npy", values)
    for stored in np.load(tmp_path / "values.npy", "r"), dask.array.from_array(values, (2000, 3)):
        assert_frame_equal(vf.markers([stored], LABELS), vf.markers(values, LABELS), atol=1e-4)


@pytest.mark.parametrize(("factor", "offset"), [(1e30, 0), (1e-30, 0), (1, -1e5)])
def test_units_do_not_change_effect_sizes(factor, offset):
    values = (shifted() * factor + offset).astype(np.float32)
    assert first(vf.markers(values, LABELS), 1).effect_size == pytest.approx(3, abs=0.1)


def test_constant_features_and_single_clusters_have_no_markers():
    values = np.c_[np.full(30, 0.1), np.arange(30) % 2]
    table = vf.markers(values, np.arange(30) % 2)
    assert set(table.column) == {1}
    assert np.isfinite(table.effect_size).all()
    assert vf.markers(values, np.zeros(30)).empty


def test_labels_must_match_the_samples():
    with pytest.raises(vf.InputError, match="one for each of the 9000"):
        vf.markers(shifted(), LABELS[1:])


def test_known_markers_top_b_cells_and_monocytes(shared):
    views = vf.read_views(shared / "inputs/singlecell/citeseq.h5mu", truth="cell_type")
    labels = vf.ViewFuse(7).fit(views).labels_
    proteins = vf.markers(views, labels).query("view == 'prot'")
    for cell_type, marker in [("B cells", "CD19-"), ("CD14+ monocytes", "CD14-")]:
        cluster = np.bincount(labels[views.truth == cell_type]).argmax()
        assert first(proteins, cluster).feature.startswith(marker)
    b_cells = vf.markers(views, views.truth == "B cells").query("cluster and direction == 'up'")
    assert [name[:5] for name in b_cells.query("view == 'prot'").feature] == ["CD19-"]


@pytest.mark.parametrize("elsewhere", [0, np.nan])
def test_a_feature_seen_in_three_of_seventy_samples_is_no_marker(elsewhere):
    labels = np.repeat([0, 1], [20, 50])
    values = np.random.default_rng(0).normal(5, 1, (70, 4)) + 2 * (labels == 0)[:, None]
    values[:, 0] = elsewhere
    values[[0, 1, 69], 0] = 90, 91, 1
    assert set(vf.markers(values, labels).column) == {1, 2, 3}


def test_a_slight_difference_is_no_marker_however_sure():
    values = shifted()
    values[LABELS == 1, 2] += 0.3
    assert set(vf.markers(values, LABELS).column) == {0, 4}


@pytest.mark.parametrize("size", [5, 30])
def test_random_groups_have_no_markers(size):
    rng = np.random.default_rng(0)
    values = sparse.csr_array(rng.poisson(rng.lognormal(-2, 1.5, 1000), (600, 1000)))
    assert len(vf.markers(values, np.minimum(np.arange(600) // size, 10))) <= 2


def test_a_gene_of_the_whole_cluster_comes_before_those_of_a_few_cells():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], [800, 200])
    rates = np.full((2, 200), 0.3)
    rates[:, 0] = 1, 4
    rates[0, 1:20], rates[1, 1:20] = 0.001, 0.4
    values = rng.poisson(rates[labels])
    wilcoxon = stats.mannwhitneyu(values[labels == 1], values[labels == 0]).statistic
    assert first(vf.markers(values, labels), 1).column == wilcoxon.argmax() == 0
