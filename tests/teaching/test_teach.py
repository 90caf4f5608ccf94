import numpy as np
import pandas as pd
import pytest

import viewfuse as vf
from tests.methods.conftest import QUICK
from tests.persistence import cases_1, cases_2
from viewfuse.methods import METHODS
from viewfuse.teaching import lesson, process
from viewfuse.teaching.space import fit_space


def names_of(model):
    return model.names_[model.labels_]


def some_of_each(truth, count, seed=0):
    rng = np.random.default_rng(seed)
    classes = (np.flatnonzero(truth == name) for name in np.unique(truth))
    return {int(row): truth[row] for rows in classes for row in rng.permutation(rows)[:count]}


def two_groupings(seed, n=600):
    rng = np.random.default_rng(seed)
    groupings = rng.integers(3, size=(2, n))
    tables = [
        strength * rng.normal(size=(3, 20))[groups] + rng.normal(size=(n, 20))
        for groups, strength in zip(groupings, (3, 1.2), strict=True)
    ]
    return vf.Views(tables), groupings.astype(str)


@pytest.mark.parametrize("method", METHODS)
def test_a_few_answers_mend_a_fit_with_too_few_clusters(method, views, assert_consistent):
    model = METHODS[method](2, **QUICK.get(method, {})).fit(views)
    before = model.labels_.copy()
    taught = model.teach(views, {row: views.truth[row] for row in model.ask(views, 12)})
    assert np.mean(names_of(taught) == views.truth) > 0.97
    assert (np.diff(np.bincount(taught.labels_)) <= 0).all()
    assert_consistent(taught, views)
    np.testing.assert_array_equal(model.predict(views), before)
    assert model.names_.tolist() == ["0", "1"]


@pytest.mark.filterwarnings("ignore::viewfuse.errors.NewCohortWarning")
@pytest.mark.parametrize(
    ("release", "case"),
    [(each.RELEASE, case) for each in (cases_1, cases_2) for case in each.CASES],
    ids=lambda value: value if isinstance(value, str) else value.folder.name,
)
def test_models_of_earlier_releases_can_be_edited_and_taught(release, case, tmp_path):
    model, views = release.load(case), release.asked(case)["whole"]
    labels = model.predict(views)
    merged = model.rename({0: "A", 1: "A"})
    np.testing.assert_array_equal(merged.predict(views), np.where(labels > 0, labels - 1, labels))
    assert merged.split(views, "A").names_[[0, -1]].tolist() == ["A.1", "A.2"]

    known = {row: f"type {labels[row]}" for row in model.ask(views)}
    vf.save(model.teach(views, known), tmp_path / "model.npz")
    names = vf.load(tmp_path / "model.npz").assign(views).names
    assert np.mean(names == [f"type {label}" for label in labels]) > 0.85


@pytest.mark.parametrize("n_clusters", ["auto", 3])
@pytest.mark.parametrize("wanted", [0, 1])
def test_answers_choose_between_unrelated_groupings(wanted, n_clusters, assert_consistent):
    views, groupings = two_groupings(seed=0)
    taught = vf.ViewFuse(n_clusters).fit(views).teach(views, some_of_each(groupings[wanted], 5))
    assert np.mean(names_of(taught) == groupings[wanted]) > 0.95
    assert taught.view_weights_[wanted] > 0.8
    assert_consistent(taught, views)


def test_groups_without_answers_stay_unnamed_and_are_asked_about(model, views, assert_consistent):
    row = int(np.flatnonzero(views.truth == "NK")[0])
    taught = model.teach(views, {row: "NK"})
    assert taught.names_.tolist() == ["0", "1", "NK", "3"]
    assert np.mean(taught.labels_ == model.labels_) > 0.99
    assert set(views.truth[taught.ask(views, 3)]) == {"B", "T", "Mono"}
    assert_consistent(taught, views)


def test_a_rare_cluster_outlasts_a_lesson_on_large_data(monkeypatch):
    monkeypatch.setattr(lesson, "MAX_ANCHORS", 100)
    views = vf.datasets.make_views(3000, 3, (10, 10), proportions=[100, 100, 1], separation=10)
    model = vf.ViewFuse(3).fit(views)
    known = {row: f"type {own}" for row, own in some_of_each(views.truth, 3).items() if own < 2}
    taught = model.teach(views, known)
    assert taught.names_[2] == "2"
    np.testing.assert_array_equal(taught.labels_ == 2, views.truth == 2)


def test_a_group_that_hides_in_a_named_cluster_is_asked_about(views):
    known = {row: name for row, name in some_of_each(views.truth, 3).items() if name != "Mono"}
    taught = vf.ViewFuse(2).fit(views).teach(views, known)
    assert "Mono" in views.truth[taught.ask(views, 2)]


def test_a_known_sample_is_never_asked_about(taught, views, tmp_path):
    vf.save(taught, tmp_path / "model.npz")
    assert b"sample-" not in (tmp_path / "model.npz").read_bytes()
    for each in (taught, vf.load(tmp_path / "model.npz")):
        assert sorted(each.ask(views, 1000)) == np.flatnonzero(~taught.answered_).tolist()
        assert len(set(each.ask(views, 380))) == 380
    assert taught.answered_.sum() == 12


def test_answers_add_up_and_can_be_withdrawn(model, views, tmp_path):
    known = list(some_of_each(views.truth, 3).items())
    at_once = model.teach(views, dict(known))
    vf.save(model.teach(views, dict(known[::2])), tmp_path / "model.npz")
    in_turn = vf.load(tmp_path / "model.npz").teach(views, dict(known[1::2]))
    np.testing.assert_allclose(in_turn.probabilities_, at_once.probabilities_, atol=1e-4)

    without = at_once.teach(views, dict([(known[0][0], None), known[1]]))
    assert np.flatnonzero(without.answered_ != at_once.answered_).tolist() == [known[0][0]]
    anew = at_once.teach(views, np.where(views.truth == "B", "B cell", "other"))
    assert sorted(anew.names_) == ["B cell", "other"]


def test_names_and_merges_outlast_the_next_lesson(model, taught, views):
    row = int(np.flatnonzero(views.truth == "Mono")[0])
    named = model.rename({0: "B", 1: "lymphoid", 2: "lymphoid"}).teach(views, {row: "Mono"})
    merged = taught.rename({"T": "lymphoid", "NK": "lymphoid"}).teach(views, {row: "Mono"})
    expected = np.where(np.isin(views.truth, ["T", "NK"]), "lymphoid", views.truth)
    for each in (named, merged):
        assert np.mean(names_of(each) == expected) > 0.98


def test_answers_carve_a_group_out_of_a_named_cluster(model, views):
    rows = np.flatnonzero(views.truth == "NK")[:20]
    taught = model.rename({1: "T", 2: "T"}).teach(views, dict.fromkeys(rows, "NK"))
    is_lymphoid = np.isin(views.truth, ["T", "NK"])
    assert np.mean((names_of(taught) == views.truth)[is_lymphoid]) > 0.95


def test_a_wrong_answer_is_kept_and_reported_and_spreads_little(model, views, assert_consistent):
    known = some_of_each(views.truth, 5)
    clean = model.teach(views, known)
    assert clean.suspects_ == {}
    row = next(row for row, name in known.items() if name == "T")
    taught = model.teach(views, known | {row: "B"})
    assert taught.suspects_ == {row: "T"}
    assert names_of(taught)[row] == "B"
    # It may claim its nearest neighbours, since a lone answer may also mark a true subgroup.
    assert np.mean(names_of(taught) == names_of(clean)) > 0.97
    assert_consistent(taught, views)


def test_the_order_of_rows_changes_nothing(model, taught, views):
    order = np.random.default_rng(0).permutation(len(views))
    np.testing.assert_array_equal(order[model.ask(views[order], 12)], model.ask(views, 12))
    known = np.where(taught.answered_, views.truth, None)
    shuffled = model.teach(views[order], known[order])
    np.testing.assert_allclose(shuffled.probabilities_, taught.probabilities_[order], atol=1e-3)


def test_a_reference_names_another_batch_with_fewer_views(views):
    reference, query = views[:250], views[250:]
    is_seen = reference.truth != "Mono"
    taught = (
        vf.ViewFuse().fit(reference[is_seen]).teach(reference[is_seen], reference.truth[is_seen])
    )
    shifted = vf.Views({"protein": query.tables[1] + 0.2}, batch=["new"] * len(query))
    with pytest.warns(vf.NewCohortWarning):
        assigned = taught.assign(shifted)
    is_known = query.truth != "Mono"
    assert np.mean(assigned.names[is_known] == query.truth[is_known]) > 0.95
    assert assigned.novel[~is_known].mean() > 0.8


@pytest.mark.filterwarnings("ignore::viewfuse.errors.NewCohortWarning")
def test_an_answer_places_a_group_that_lay_outside(views):
    model = vf.ViewFuse(3).fit(views[views.truth != "Mono"])
    is_outside = model.predict(views) == -1
    assert is_outside.sum() > 10
    taught = model.teach(views, some_of_each(views.truth, 5))
    assert np.mean(taught.assign(views).names[is_outside] == "Mono") > 0.9


def test_probabilities_are_calibrated_where_classes_overlap():
    views = vf.datasets.make_views(1500, 3, (10, 10), separation=0.7)
    taught = vf.ViewFuse(3).fit(views).teach(views, some_of_each(views.truth, 40))
    is_right = (names_of(taught) == views.truth.astype(str))[~taught.answered_]
    assert 0.5 < is_right.mean() < 0.9
    assert abs(taught.confidence_[~taught.answered_].mean() - is_right.mean()) < 0.06


@pytest.mark.parametrize("max_basis", [1024, 40])
def test_the_process_matches_plain_regression(max_basis, monkeypatch):
    monkeypatch.setattr(process, "MAX_BASIS", max_basis)
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=60)
    table = np.float32(rng.normal(size=(60, 5)) + 2 * np.eye(5)[labels])
    space = fit_space({"embedding": table, "labels": labels}, "embedding")
    expansion, held_out = process.fit_process(space, space.scores, space.points, labels, 3)

    basis = process.of_every_class(labels, max_basis)
    step, noise = process._kernel(space, space.scores[basis], space.points[basis], labels[basis])
    columns = step(space.scores, space.points)[0].astype(float)
    kernel = columns @ np.linalg.pinv(columns[basis], 1e-6) @ columns.T

    def predicted(rows):
        own = kernel[np.ix_(rows, rows)] + noise * np.eye(len(rows))
        return kernel[:, rows] @ np.linalg.solve(own, np.eye(3)[labels[rows]])

    everyone = np.arange(60)
    np.testing.assert_allclose(
        expansion(space.scores, space.points)[0], predicted(everyone), atol=0.02
    )
    left_out = [predicted(np.delete(everyone, row))[row] for row in everyone]
    np.testing.assert_allclose(held_out, left_out, atol=0.03)


@pytest.mark.parametrize(
    "form",
    [
        lambda ids, known: dict(zip(ids[list(known)], known.values(), strict=True)),
        lambda ids, known: pd.Series(list(known.values()), ids[list(known)])[::-1],
        lambda ids, known: pd.Series(known).reindex(range(len(ids))).astype("category"),
        lambda ids, known: [known.get(row, "") for row in range(len(ids))],
        lambda ids, known: [f" {known.get(row, 'unknown')} " for row in range(len(ids))],
        lambda ids, known: [known.get(row, -1) for row in range(len(ids))],
    ],
)
def test_every_form_of_answers_means_the_same(form, model, views):
    known = some_of_each(views.truth, 2)
    taught = model.teach(views, form(views.ids, known))
    assert np.flatnonzero(taught.answered_).tolist() == sorted(known)
    np.testing.assert_array_equal(names_of(taught), names_of(model.teach(views, known)))


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ({"sample-1": "B", "sampel-2": "T"}, "No sample has the ID 'sampel-2'"),
        (pd.Series(["B", "T"], ["sample-1"] * 2), "'sample-1' has two answers, 'B' and 'T'"),
        ({}, "no answers"),
        ([None] * 400, "no answers"),
        (["B", "T"], "one for each of the 400"),
        ({400: "B"}, "no row '400'"),
    ],
)
def test_bad_answers_are_refused(known, message, model, views):
    with pytest.raises(vf.InputError, match=message):
        model.teach(views, known)


def test_two_spellings_are_reported(model, views):
    with pytest.warns(UserWarning, match="'t  cell' and 'T cell' are two spellings"):
        assert "t  cell" not in model.teach(views, {0: "T cell", 1: "T cell", 2: "t  cell"}).names_
    with pytest.warns(UserWarning, match="kept apart"):
        assert "T-cells" in model.teach(views, {0: "T cell", 1: "T-cells"}).names_
    assert {"CD4+", "CD4-"} < set(model.teach(views, {0: "CD4+", 1: "CD4-"}).names_)


def test_a_number_for_a_name_is_not_taken_for_an_unnamed_cluster(model, views):
    taught = model.teach(views, {int(np.flatnonzero(model.labels_ == 0)[0]): 1})
    assert taught.names_.tolist() == ["1", "unnamed 1", "2", "3"]


def test_samples_without_values_and_equal_samples(views, assert_consistent):
    tables = [
        np.vstack([table, table[:50], np.full_like(table[:1], np.nan)]) for table in views.tables
    ]
    model = vf.ViewFuse(4).fit(tables)
    assert len(model.ask(tables, 1000)) == 400
    taught = model.teach(tables, some_of_each(views.truth, 3) | {450: "B"})
    assigned = taught.assign(tables)
    assert (taught.labels_[450], assigned.names[450]) == (-1, None)
    np.testing.assert_array_equal(taught.labels_[:50], taught.labels_[400:450])


def test_lazy_views_give_the_same(model, taught, views):
    dask_array = pytest.importorskip("dask.array")
    lazy = vf.Views([dask_array.from_array(t, (150, -1)) for t in views.tables], names=views.names)
    again = model.teach(lazy, np.where(taught.answered_, views.truth, None)).rename({"T": "B"})
    expected = np.where(names_of(taught) == "T", "B", names_of(taught))
    np.testing.assert_array_equal(again.assign(lazy, lazy=True).names.compute(), expected)


def test_a_new_batch_of_one_type_is_not_moved_onto_another(shared):
    path = shared / "data" / "batch" / "CellLines-Harmony.mat"
    cells = vf.read_views(path, variable="X", truth="y", batch="batch")
    is_new = cells.batch == max(cells.batch)
    reference, query = cells[~is_new], cells[is_new]
    taught = vf.ViewFuse(random_state=7).fit(reference).teach(reference, reference.truth)
    with pytest.warns(vf.NewCohortWarning):
        assert np.mean(taught.assign(query).names == query.truth.astype(str)) > 0.95
