"""Clusters and samples in the data's own units and words, and samples without a cluster."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal
from scipy import sparse, stats

import viewfuse as vf
from tests.data.posts import TOPICS, make_posts
from viewfuse.explanation.key_words import key_words

LABELS = np.arange(200) % 2


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    is_first = LABELS == 0
    line = np.where(rng.random(200) < np.where(is_first, 0.8, 0.1), "fibre", "copper")
    return pd.DataFrame(
        {
            "pays": rng.normal(np.where(is_first, 82, 28), 5),
            "line": line,
            "modem": np.where(line == "fibre", "optical", "plain"),
            "senior": rng.random(200) < np.where(is_first, 0.1, 0.6),
            "joined": pd.to_datetime(np.where(is_first, "2020-03-01", "2020-03-21"))
            + pd.to_timedelta(rng.integers(0, 60, 200), "D"),
            "noise": rng.normal(size=200),
        }
    )


def test_traits_are_the_plain_means_and_shares(table):
    table.loc[::7, "pays"] = np.nan
    traits = {trait.column: trait for trait in vf.profiles(table, LABELS)[0].traits}
    assert set(traits) == set(table) - {"noise"}
    slow = {"pays": table["pays"], "line": table["line"] == "fibre", "senior": table["senior"]}
    for column, values in slow.items():
        found = traits[column].inside, traits[column].outside
        assert found == pytest.approx(tuple(values.groupby(LABELS).mean()), rel=1e-5)
        assert traits[column].is_share == (column != "pays")
    days = table["joined"].groupby(LABELS).mean().dt.date
    assert str(traits["joined"]) == f"joined {days[0]} against {days[1]}"


def test_the_summary_names_a_fact_once(table):
    summary = vf.profiles(table, LABELS)[0].summary
    assert summary.startswith("pays 8")
    assert ("line: fibre in" in summary, "modem" in summary) == (True, False)


def test_random_groups_have_nothing_to_show():
    posts = make_posts(200).assign(x=np.random.default_rng(0).normal(size=200))
    labels = np.random.default_rng(1).integers(0, 2, 200)
    assert [profile.highlights for profile in vf.profiles(posts, labels)] == [[], []]


def test_purchases_are_given_as_bought():
    rng = np.random.default_rng(0)
    bought = rng.poisson(0.05, (200, 400))
    bought[LABELS == 0, 7] = rng.poisson(3, 100)
    views = vf.Views([sparse.csr_array(bought)], features=[[f"item {n}" for n in range(400)]])
    (trait,) = vf.profiles(views, LABELS)[0].traits
    assert (trait.column, trait.inside) == ("item 7", pytest.approx(bought[::2, 7].mean()))


def test_key_words_have_the_highest_log_likelihood_ratio():
    views = vf.read_views(make_posts(150), truth="topic")
    is_food = views.truth == "food"
    has_word = views.tables[0].toarray() > 0

    def g(word):
        counts = pd.crosstab(is_food, has_word[:, list(views.features[0]).index(word)])
        return stats.chi2_contingency(counts, False, "log-likelihood").statistic

    found = [each.word for each in key_words(views, 0, is_food.astype(int), 5)[1]]
    assert list(map(g, found)) == pytest.approx(sorted(map(g, TOPICS["food"].split()))[:-6:-1])


def test_typical_samples_lie_in_the_middle_and_differ():
    values = np.array([0, 4.5, 4.5, 6, 9, 100, 104, 105, 112])
    found = vf.profiles(pd.DataFrame({"x": values}), values > 50, n_typical=2)
    assert [[each.description for each in own.typical] for own in found] == [
        ["x 4.5", "x 6"],
        ["x 105", "x 104"],
    ]


def test_samples_are_described_by_their_text_and_unusual_values(table):
    table = table.assign(note=make_posts(200)["text"])
    table.loc[3, "noise"] = 25.5
    (line,) = vf.describe_samples(table, [3], top=1, length=30)
    excerpt, value = line.split("; ")
    assert value == "noise 25.5"
    assert table["note"][3].startswith(excerpt.removesuffix("…") + " ")
    with pytest.raises(vf.InputError, match="from 0 to 199"):
        vf.describe_samples(table, [200])


@pytest.mark.parametrize("sign", ["length", "columns", "view", None])
def test_dimensions_of_an_embedding_are_never_named(sign):
    values = np.random.default_rng(0).normal(size=(200, 12)) + 3 * LABELS[:, None]
    if sign == "length":
        values /= np.linalg.norm(values, axis=1, keepdims=True)
    if sign == "columns":
        values = pd.DataFrame(values).add_prefix("emb_")
    views = {"X_pca" if sign == "view" else "a": values}
    (profile, _), found = vf.profiles(views, LABELS), vf.markers(views, LABELS)
    assert [bool(profile.traits), bool(profile.typical[0].description), len(found) > 0] == [
        sign is None
    ] * 3


def test_samples_without_a_cluster_count_nowhere(table):
    rng = np.random.default_rng(0)
    labels = np.where(np.arange(200) < 170, LABELS, -1)
    table.loc[170:, "pays"] += 300
    time, event = rng.exponential(size=200), rng.random(200) < 0.8

    def results(rows):
        own, part = labels[:rows], table[:rows]
        return [
            vf.markers(part, own),
            pd.DataFrame([each for p in vf.profiles(part, own) for each in p.traits]),
            vf.association(own, part.assign(time=time[:rows], event=event[:rows])),
            vf.crosstab(own, part),
            vf.survival(own, time[:rows], event[:rows], covariates=part[["noise"]]).table,
        ]

    for with_them, without in zip(results(200), results(170), strict=True):
        assert_frame_equal(with_them, without, rtol=1e-3)
    assert vf.view_support(table, labels).iloc[0] > 0.9


def test_covariates_come_from_any_data_frame(table):
    covariates = table[["pays", "line"]]
    assert_frame_equal(
        vf.association(LABELS, pl.from_pandas(covariates)), vf.association(LABELS, covariates)
    )


def test_world_news_is_about_the_world(shared):
    views = vf.read_views(shared / "inputs" / "tables" / "agnews.csv", truth="label")
    labels = vf.ViewFuse(4).fit_predict(views)
    assert vf.metrics.score(views.truth, labels)["accuracy"] > 0.65
    world = vf.profiles(views, labels)[np.bincount(labels[views.truth == 1]).argmax()]
    words = {each.word for each in world.key_words}
    assert "iraq" in words
    assert not words & {"ap", "afp", "reuters", "quot"}
