import numpy as np
import pandas as pd
import pytest
from scipy import stats

import viewfuse as vf

VIEWS = vf.datasets.make_views(240, 3, (10, 20))


def test_real_clusters_are_stable_and_arbitrary_cuts_are_not():
    assert vf.stability(vf.ViewFuse(3).fit(VIEWS), VIEWS, n_rounds=3).min() > 0.95
    noise = np.random.default_rng(0).normal(size=(240, 15))
    assert vf.stability(vf.ViewFuse(5).fit(noise), noise, n_rounds=3).mean() < 0.7


def test_stability_needs_the_fitted_data():
    with pytest.raises(vf.InputError, match="fitted on 240 samples"):
        vf.stability(vf.ViewFuse(3).fit(VIEWS), VIEWS[:100])
    with pytest.raises(vf.InputError, match="no labels"):
        vf.stability(vf.ViewFuse(3), VIEWS)


def test_support_tells_informative_views_from_others():
    partial = VIEWS.tables[1].copy()
    partial[::2] = np.nan
    tables = {
        "partial": partial,
        "noise": np.random.default_rng(0).normal(size=(240, 300)),
        "constant": np.ones((240, 3)),
    }
    support = vf.view_support(tables, VIEWS.truth)
    assert support["partial"] > 0.9
    assert support[["noise", "constant"]].max() < 0.15


def test_association_by_kind_of_covariate():
    rng, labels = np.random.default_rng(0), np.arange(600) % 3
    covariates = {
        "batch": np.array([1.0, 3.0, 2.0])[labels],
        "age": np.where(labels == 0, 60, 50) + rng.normal(0, 5, 600),
        "plate": rng.integers(60, size=600).astype(str),
        "site": np.where(rng.random(600) < 0.5, None, labels.astype(str)),
        "day": pd.Timestamp("2020") + pd.to_timedelta(labels, "D"),
        "name": np.arange(600).astype(str),
        "species": ["human"] * 600,
        "blank": np.full(600, np.nan),
    }
    table = vf.association(labels, covariates).set_index("covariate")
    assert table.strength[["batch", "site", "day"]].min() > 0.99
    assert table.measure["batch"] == "Cramér's V"
    assert 0.5 < table.strength["age"] < 0.8
    assert table.strength["plate"] < 0.2
    assert table.strength[["name", "species", "blank"]].isna().all()
    assert table.n_samples["site"] == pd.notna(covariates["site"]).sum()
    reference = stats.kruskal(*(covariates["age"][labels == c] for c in range(3)))
    assert np.log(table.p_value["age"]) == pytest.approx(np.log(reference.pvalue))


def test_explain_matches_covariates_on_id():
    ids = [f"s{row}" for row in range(240)]
    views, batch = vf.Views(VIEWS.tables, ids=ids), pd.DataFrame({"batch": VIEWS.truth}, ids)
    model = vf.ViewFuse(3).fit(views)
    found = vf.explain(model, views, covariates=batch.sample(200, random_state=0)).covariates
    assert found.strength[0] > 0.95
    assert found.n_samples[0] == 200
    with pytest.raises(vf.InputError, match="covariates"):
        vf.explain(model, views, covariates=batch.add_prefix("other", axis=0))


def test_clusters_that_follow_absent_views_are_noticed():
    tables = [VIEWS.tables[0], np.where(VIEWS.truth[:, None] == 0, np.nan, VIEWS.tables[1])]
    link = vf.explain(vf.ViewFuse(3).fit(tables), tables).covariates.iloc[0]
    assert link.covariate == "which views a sample has"
    assert link.strength > 0.9
    assert vf.explain(vf.ViewFuse(3).fit(VIEWS), VIEWS).covariates is None
