import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import viewfuse as vf


@pytest.fixture(params=["model", "taught"])
def either(request):
    return request.getfixturevalue(request.param)


def test_rename_names_and_merges(model, views, assert_consistent):
    named = model.rename({0: "B", "3": "Mono"})
    assert named.names_.tolist() == ["B", "1", "2", "Mono"]
    np.testing.assert_array_equal(named.labels_, model.labels_)
    merged = named.rename({2: "B"})
    assert merged.names_.tolist() == ["B", "1", "Mono"]
    np.testing.assert_array_equal(merged.labels_, np.array([0, 1, 0, 2])[model.labels_])
    assert_consistent(merged, views)
    assert merged.rename({"B": None}).names_.tolist() == ["0", "1", "Mono"]
    assert model.names_.tolist() == ["0", "1", "2", "3"]


def test_merged_probabilities_add_up(taught):
    merged = taught.rename({"T": "B"})
    np.testing.assert_allclose(
        merged.probabilities_[:, 0], taught.probabilities_[:, :2].sum(axis=1), atol=1e-5
    )


@pytest.mark.parametrize("k", [1, 2, 9])
def test_at_level_is_a_cut_of_the_tree(either, k, views, assert_consistent):
    cut = either.at_level(k)
    np.testing.assert_array_equal(cut.labels_, either.labels_at(k))
    assert_consistent(cut, views)


def test_parts_inherit_a_name(taught):
    finer = taught.at_level(7)
    stems = np.array([name.split(".")[0] for name in finer.names_], object)
    np.testing.assert_array_equal(stems[finer.labels_], taught.names_[taught.labels_])


def test_split_finds_what_was_merged_and_moves_no_other_border(taught, views, assert_consistent):
    merged = taught.rename({"NK": "T", "Mono": "T"})
    parts = merged.split(views, "T", 3)
    assert parts.names_.tolist() == ["B", "T.1", "T.2", "T.3"]
    assert adjusted_rand_score(views.truth, parts.labels_) > 0.98
    assert adjusted_rand_score(parts.labels_at(2), merged.labels_) == 1
    again = parts.split(views, "T.1")
    np.testing.assert_array_equal(np.where(again.labels_ == 4, 1, again.labels_), parts.labels_)
    assert_consistent(again, views)


@pytest.mark.parametrize("seed", range(6))
def test_any_series_of_edits_leaves_one_consistent_model(seed, views, assert_consistent):
    rng = np.random.default_rng(seed)
    first = model = vf.ViewFuse().fit(views)
    edits = [
        lambda: model.rename(dict.fromkeys(rng.integers(model.n_clusters_, size=2), "merged")),
        lambda: model.at_level(rng.integers(2, 8)),
        lambda: model.split(views, int(np.bincount(model.labels_).argmax()), rng.integers(2, 4)),
        lambda: model.numbered_like(first.at_level(7), views),
        lambda: model.teach(views, {row: views.truth[row] for row in model.ask(views, 3)}),
    ]
    for choice in rng.integers(len(edits), size=6):
        model = edits[choice]()
        assert_consistent(model, views)


def test_numbered_like_keeps_numbers_and_names(views, assert_consistent):
    old, new = views[:200], views[200:]
    old = old[old.truth != "NK"]
    earlier = vf.ViewFuse(3).fit(old).teach(old, old.truth)
    assert earlier.names_.tolist() == ["B", "T", "Mono"]
    new = new[new.truth != "T"]
    fitted = vf.ViewFuse(3).fit(new)
    assert pd.Series(new.truth).groupby(fitted.labels_).first().tolist() == ["B", "NK", "Mono"]
    later = fitted.numbered_like(earlier, new)
    assert later.names_.tolist() == ["B", "T", "Mono", "3"]
    np.testing.assert_array_equal(later.labels_, np.array([0, 3, 2])[fitted.labels_])
    assert_consistent(later, new)


def test_labels_cannot_be_edited_behind_the_model(model):
    for each in (model, pickle.loads(pickle.dumps(model))):
        with pytest.raises(AttributeError, match="rename"):
            each.labels_ = np.zeros(400, int)
        with pytest.raises(ValueError, match="read-only"):
            each.labels_[0] = 1


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda model, views: model.rename({7: "T"}), "no cluster 7"),
        (lambda model, views: model.rename({0: "T", "0": "B"}), "two names"),
        (lambda model, views: model.rename(["T", "B"]), "Give a dict"),
        (lambda model, views: model.split(views, "T"), "no cluster 'T'"),
        (lambda model, views: model.split(views, 3, 100), "too few for 100 parts"),
        (lambda model, views: model.at_level(0), "k"),
        (lambda model, views: model.ask(views, 0), "n_questions"),
    ],
)
def test_bad_edits_are_refused(edit, message, model, views):
    with pytest.raises(vf.InputError, match=message):
        edit(model, views)
