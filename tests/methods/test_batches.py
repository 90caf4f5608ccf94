"""Batch effects go, groups stay, and new batches are matched to the fitted ones."""

import numpy as np
import pandas as pd
import pytest

import viewfuse as vf
from viewfuse.methods import METHODS

DESIGNS = {  # the groups that each batch holds, and the size of the batch effects
    "the same groups": ([[0, 1, 2, 3]] * 3, 3),
    "a group of its own": ([[0, 1, 2], [0, 1, 2], [0, 1, 3]], 1),
    "one mixed batch": ([[0, 1], [0], [1]], 0.5),
    "a batch that is a group": ([[0, 1], [0, 1], [2]], 0.4),
    "one group each": ([[0], [0], [1], [1], [2], [2]], 0.4),
}


def study(holdings, effect, n=600):
    rng = np.random.default_rng(0)
    batch = rng.integers(len(holdings), size=n)
    truth = np.array([rng.choice(holdings[each]) for each in batch])
    tables = {}
    for name, width in (("rna", 60), ("protein", 30)):
        groups = 0.9 * rng.normal(size=(4, width))
        shifts = effect * rng.normal(size=(len(holdings), width))
        tables[name] = groups[truth] + shifts[batch] + rng.normal(size=(n, width))
    return vf.Views(tables, batch=np.char.add("donor", batch.astype(str)), truth=truth)


def ari(views, labels):
    return vf.metrics.score(views.truth, labels)["ari"]


@pytest.fixture(scope="module")
def mixed():
    return study([[0, 1, 2, 3]] * 4, 3)


@pytest.mark.parametrize("design", DESIGNS)
def test_groups_are_found_and_counted_across_batches(design):
    views = study(*DESIGNS[design])
    assert ari(views, vf.ViewFuse().fit(views).labels_) > 0.97


@pytest.mark.parametrize("method", METHODS)
def test_every_method_corrects_and_saves_the_correction(method, mixed, tmp_path):
    assert ari(mixed, METHODS[method](4).fit(mixed.tables).labels_) < 0.5
    model = METHODS[method](4).fit(mixed)
    assert ari(mixed, model.labels_) > 0.95
    vf.save(model, tmp_path / "model.npz")
    loaded = vf.load(tmp_path / "model.npz")
    assert loaded.batches_ == ("donor0", "donor1", "donor2", "donor3")
    np.testing.assert_array_equal(loaded.predict(mixed[::-1][:7]), model.labels_[::-1][:7])


def test_the_order_of_rows_changes_nothing(mixed):
    forward, backward = (vf.ViewFuse(4).fit(views) for views in (mixed, mixed[::-1]))
    np.testing.assert_allclose(forward.embedding_, backward.embedding_[::-1], atol=1e-5)


def test_rows_past_the_training_sample_and_on_dask_are_corrected(mixed):
    import dask.array

    lazy = [dask.array.from_array(table, chunks=(250, -1)) for table in mixed.tables]
    model = vf.ViewFuse(4, max_samples=300).fit(vf.Views(lazy, batch=mixed.batch))
    assert ari(mixed, model.labels_) > 0.97


def test_a_batch_may_lack_a_view(mixed):
    present = np.column_stack([mixed.batch != "donor0", mixed.batch != "donor1"])
    views = vf.Views(mixed.tables, present=present, batch=mixed.batch)
    assert ari(mixed, vf.ViewFuse(4).fit(views).labels_) > 0.95


def test_a_random_batch_changes_nothing():
    views = vf.datasets.make_views(300, 4)
    batch = np.random.default_rng(0).integers(5, size=300)
    model = vf.ViewFuse(4).fit(vf.Views(views.tables, batch=batch))
    np.testing.assert_array_equal(model.embedding_, vf.ViewFuse(4).fit(views).embedding_)
    assert "did better than none" in model.notes_[0]


def test_a_new_batch_is_matched_unless_it_is_a_handful(mixed):
    is_new = mixed.batch == "donor2"
    model = vf.ViewFuse(4).fit(mixed[~is_new])
    with pytest.warns(vf.NewCohortWarning):
        labels = model.predict(mixed)
    assert ari(mixed, labels) > 0.97
    with pytest.warns(vf.NewCohortWarning) as caught:
        model.predict(mixed[is_new][:5])
    assert "left as they are" in str(caught[0].message)
    with pytest.warns(vf.NewCohortWarning, match="far outside"):
        assert model.set_params(rescale="never").predict(mixed[is_new][:5]).tolist() == [-1] * 5
    assert model.batches_ == ("donor0", "donor1", "donor3")


def test_batches_that_are_groups_are_left_alone():
    views = study([[0], [1], [2]], 0.3)
    model = vf.ViewFuse(3).fit(views)
    assert ari(views, model.labels_) == 1
    assert (model.correction_.name, model.batches_) == ("none", ())
    assert model.correction_.retained == dict.fromkeys(["donor0", "donor1", "donor2"], 1)


def test_a_group_of_its_own_in_every_batch_is_kept():
    rng = np.random.default_rng(0)
    batch = np.arange(900) % 5
    truth = np.where(rng.random(900) < 0.7, 2 + batch, rng.integers(2, size=900))
    table = rng.normal(size=(7, 70))[truth] + rng.normal(0, 0.3, (5, 70))[batch]
    views = vf.Views([table + rng.normal(size=table.shape)], batch=batch, truth=truth)
    assert ari(views, vf.ViewFuse(7).fit(views).labels_) > 0.95


def test_a_batch_on_a_wider_scale_is_scaled():
    views = study([[0, 1, 2, 3]] * 2, 1)
    gain = np.where(views.batch == "donor0", 5, 1)[:, None]
    views = vf.Views([t * gain for t in views.tables], batch=views.batch, truth=views.truth)
    model = vf.ViewFuse(4).fit(views)
    assert model.correction_.name == "centring and scaling"
    assert ari(views, model.labels_) > 0.97
    assert all(0.5 < share < 1 for share in model.correction_.retained.values())


@pytest.fixture(scope="module")
def patients():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=300)
    clinical = pd.DataFrame({"purity": rng.random(300), "sex": rng.choice(["F", "M"], 300)})
    nuisances = np.column_stack([clinical.purity, clinical.sex == "F"]) @ rng.normal(0, 3, (2, 80))
    table = rng.normal(0, 0.5, (3, 80))[truth] + nuisances + rng.normal(size=(300, 80))
    return table, clinical, truth


def test_covariates_are_removed_from_fitted_and_new_samples(patients, tmp_path):
    table, clinical, truth = patients
    assert vf.metrics.score(truth, vf.ViewFuse(3).fit(table).labels_)["ari"] < 0.7
    views = vf.Views([table], adjust_for=clinical, truth=truth)
    vf.save(vf.ViewFuse(3).fit(views[:200]), tmp_path / "model.npz")
    model = vf.load(tmp_path / "model.npz")
    assert ari(views, model.predict(views)) > 0.95
    assert model.predict(views[:1]) == model.predict(views)[0]
    with pytest.raises(vf.InputError, match="adjusted for 'purity', 'sex', which the new"):
        model.predict(table)
    with pytest.raises(vf.InputError, match="'X' in 'sex', and the model knows only 'F', 'M'"):
        model.predict(vf.Views([table], adjust_for=clinical.assign(sex="X")))


def test_covariates_are_read_from_the_input_or_a_file_and_joined_on_id(patients, tmp_path):
    table, clinical, truth = patients
    ids = pd.Index([f"p{row}" for row in range(300)], name="id")
    genes, clinical = pd.DataFrame(table, ids).add_prefix("g"), clinical.set_index(ids)
    clinical.iloc[0, 0] = np.nan
    genes.join(clinical).to_csv(tmp_path / "all.csv")
    genes.to_csv(tmp_path / "genes.csv")
    clinical[::-1].to_csv(tmp_path / "clinical.csv")
    for views in (
        vf.read_views(tmp_path / "all.csv", adjust_for=["purity", "sex"]),
        vf.read_views(tmp_path / "genes.csv", adjust_for=tmp_path / "clinical.csv"),
        vf.read_views(tmp_path / "genes.csv", adjust_for=clinical[::-1]),
    ):
        assert views.shape == (300, 80)
        np.testing.assert_allclose(views.adjust_for["purity"], clinical.purity)
        assert views.adjust_for["sex"].tolist() == clinical.sex.tolist()
    assert vf.metrics.score(truth, vf.ViewFuse(3).fit(views).labels_)["ari"] > 0.95


def test_a_measurement_is_no_batch_but_numbered_batches_are(patients):
    table, clinical, _ = patients
    ages = np.random.default_rng(0).normal(60, 10, 300).round()
    for measured in (ages, clinical.purity):
        with pytest.raises(vf.InputError, match="adjust_for"):
            vf.ViewFuse(3).fit(vf.Views([table], batch=measured))
    for numbered in (np.arange(300) % 25, 2000 + 7 * (np.arange(300) % 15)):
        assert vf.ViewFuse(3).fit(vf.Views([table], batch=numbered)).correction_ is not None


def test_the_report_compares_before_and_after(mixed, tmp_path):
    summary = vf.write_results(vf.ViewFuse(4).fit(mixed), mixed, tmp_path)
    assert summary["batches"]["after"] < 0.1 < 0.8 < summary["batches"]["before"]
    assert "confounded" not in (tmp_path / "report.html").read_text()


def test_markers_match_a_regression_on_cluster_and_batch():
    rng = np.random.default_rng(0)
    labels = np.arange(800) % 2
    batch = np.where(rng.random(800) < 0.8, labels, 1 - labels)
    genes = pd.DataFrame({"technical": 9.0 * batch, "real": 1.0 * labels})
    genes += rng.normal(size=genes.shape)
    views = vf.Views([genes.to_numpy()], features=[genes.columns], batch=batch)
    best = vf.markers(views, labels).query("cluster == 1 and direction == 'up'").iloc[0]
    slope = np.linalg.lstsq(np.column_stack([labels, batch, np.ones(800)]), genes["real"])[0][0]
    assert best["feature"] == "real"
    assert best["mean_in"] - best["mean_out"] == pytest.approx(slope, abs=0.01)


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (["a", None] * 30, r"no label for row 1 \(30 such"),
        (["a"] * 59 + [" "], "no label for row 59"),
        (np.arange(60) % 50, "50 different labels for 60 samples"),
    ],
)
def test_unusable_labels_are_refused(batch, message):
    with pytest.raises(vf.InputError, match=message):
        vf.ViewFuse(2).fit(vf.Views(vf.datasets.make_views(60).tables, batch=batch))
