"""What every estimator promises."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, SkipTestWarning
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import check_estimator

import viewfuse as vf
from viewfuse._runtime.types import as_dense
from viewfuse.cluster import novelty
from viewfuse.datasets import make_views
from viewfuse.preprocess.steps import ScaleColumns

VIEWS = make_views(240, 4, (3, 20, 60), proportions=[4, 3, 2, 1], separation=2.5)
TABLES = list(VIEWS.tables)


def agreement(one, other):
    return vf.metrics.score(one, other)["accuracy"]


@pytest.fixture(scope="module")
def model(estimator):
    return estimator(4).fit(VIEWS)


def test_scikit_learns_checks_pass(estimator):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SkipTestWarning)  # the array API checks need a setting
        # Some checks fit collinear rows, of which a direction can tell only a few apart.
        warnings.simplefilter("ignore", ConvergenceWarning)
        check_estimator(estimator())


def test_results_have_their_documented_form(model):
    assert agreement(VIEWS.truth, model.labels_) > 0.95
    assert (np.diff(np.bincount(model.labels_)) <= 0).all()
    assert (model.second_labels_ != model.labels_).all()
    assert 0 <= model.confidence_.min() < model.confidence_.max() <= 1
    assert model.disagreement_.shape == (240, 3)
    assert model.view_weights_.sum() == pytest.approx(1)
    assert (abs(model.neighbour_graph() - model.neighbour_graph().T)).max() == 0


def test_training_rows_get_their_results_back_in_any_batch(model):
    np.testing.assert_array_equal(model.predict(VIEWS), model.labels_)
    for row in range(0, 240, 40):
        alone = model.assign(VIEWS[row])
        assert alone.labels == model.labels_[row]
        np.testing.assert_allclose(alone.embedding[0], model.embedding_[row], atol=1e-3)
        np.testing.assert_allclose(alone.confidence[0], model.confidence_[row], atol=1e-3)


def test_row_order_and_storage_change_nothing(estimator, model):
    order = np.random.default_rng(0).permutation(240)
    np.testing.assert_array_equal(estimator(4).fit(VIEWS[order]).labels_, model.labels_[order])
    stored = estimator(4).fit([sparse.coo_matrix(table) for table in TABLES])
    np.testing.assert_array_equal(stored.embedding_, model.embedding_)


@pytest.mark.parametrize("dtype", ["int8", "uint64", "float16", ">f8", "longdouble"])
def test_the_type_of_the_numbers_changes_nothing(estimator, dtype):
    rng, groups = np.random.default_rng(0), np.arange(90)[:, None] % 3
    words = rng.poisson(0.02 + 0.15 * (np.arange(120) % 3 == groups))
    tables = [words, rng.poisson(5 + 9 * (np.arange(9) % 3 == groups))]
    typed, expected = [table.astype(dtype) for table in tables], estimator(3).fit_predict(tables)
    model = estimator(3).fit(typed)
    assert (model.labels_ == expected).all()
    assert (model.predict(typed) == expected).all()
    assert vf.markers(typed, expected).feature[0] == vf.markers(tables, expected).feature[0]


def test_view_order_keeps_the_partition(estimator, model):
    assert agreement(estimator(4).fit(TABLES[::-1]).labels_, model.labels_) > 0.98


def test_truth_never_reaches_the_fit(estimator, model):
    np.testing.assert_array_equal(
        estimator(4).fit(TABLES, y=VIEWS.truth[::-1]).labels_, model.labels_
    )


def test_inputs_are_left_unchanged(estimator):
    tables = [TABLES[1].copy(), sparse.csr_array(np.random.default_rng(0).poisson(0.05, (240, 90)))]
    before = [table.copy() for table in tables]
    estimator(4).fit(tables).predict(tables)
    assert all((table != copy).sum() == 0 for table, copy in zip(tables, before, strict=True))


def test_absent_views_and_scattered_gaps_are_labelled(estimator):
    views = make_views(300, 4, (20, 30, 40), absent=0.4)
    rng = np.random.default_rng(0)
    tables = [np.where(rng.random(t.shape) < 0.05, np.nan, t) for t in views.tables]
    model = estimator(4).fit(tables)
    assert agreement(views.truth, model.labels_) > 0.97
    np.testing.assert_array_equal(np.isnan(model.disagreement_), ~views.present)


def test_new_data_is_matched_by_name_and_may_lack_views(estimator):
    frames = {
        name: pd.DataFrame(table, columns=[f"{name}{j // 2}" for j in range(table.shape[1])])
        for name, table in zip("abc", TABLES, strict=True)
    }
    model = estimator(4).fit(frames)
    by_name = frames["c"].sort_index(axis=1, ascending=False, kind="stable").assign(extra=1.0)
    renamed = {"next year": by_name, "b": frames["b"], "a": frames["a"]}
    np.testing.assert_allclose(model.transform(renamed), model.embedding_, atol=1e-3)
    assert (model.predict({"c": frames["c"]}) == model.labels_).mean() > 0.9
    np.testing.assert_array_equal(model.predict([TABLES[2]]), model.predict({"c": frames["c"]}))
    with pytest.warns(UserWarning, match="lacks 2 of the model's 60 features"):
        assert (model.predict({"c": frames["c"].iloc[:, 2:]}) == model.labels_).mean() > 0.9
    with pytest.raises(vf.InputError, match=r"'c' lacks 60 .* spelling"):
        model.predict({"c": frames["c"].add_prefix("x")})
    with pytest.raises(vf.InputError, match="'d' is none of the model's views"):
        model.predict({"d": TABLES[0]})


def test_feature_names_are_kept_as_scikit_learn_keeps_them(estimator, model):
    frames = [pd.DataFrame(TABLES[0], columns=list("abc")), pd.DataFrame({"d": TABLES[1][:, 0]})]
    assert estimator(4).fit(frames).feature_names_in_.tolist() == list("abcd")
    assert not hasattr(model, "feature_names_in_")


def test_features_match_with_or_without_the_prefix_of_their_modality(estimator):
    plain = pd.DataFrame(TABLES[1]).add_prefix("gene")
    prefixed = plain.add_prefix("rna:").iloc[:, ::-1]
    for fitted, new in [(plain, prefixed), (prefixed, plain)]:
        model = estimator(4).fit({"rna": fitted})
        np.testing.assert_array_equal(model.predict({"rna": new}), model.labels_)


def test_each_scaling_of_a_view_runs_once_in_a_fit_and_in_a_prediction(estimator, monkeypatch):
    rows, scale = [], ScaleColumns.__call__

    def counted(step, table):
        rows.append(len(table))
        return scale(step, table)

    monkeypatch.setattr(ScaleColumns, "__call__", counted)
    monkeypatch.setattr(novelty, "N_ROWS", 100)  # these few pass once more, to be a reference
    model = estimator(4).fit(VIEWS)
    # Each view is scaled for the joint PCA, and by all but the default for the method itself.
    assert rows.count(len(VIEWS)) == (3 if model.method_name == "viewfuse" else 6)
    rows.clear()
    model.assign(VIEWS)
    embeds_by_itself = model.method_name in ("mvdale-nmf", "lre-lamvsc")
    assert len(rows) == (6 if embeds_by_itself else 3)


def test_scores_compare_across_methods(model):
    default = vf.ViewFuse(4).fit(VIEWS)
    expected = default.judge(VIEWS, VIEWS.truth)
    assert model.judge(VIEWS, VIEWS.truth) == pytest.approx(expected, abs=1e-3)
    assert model.judge(VIEWS, VIEWS.truth[::-1]) < expected - 0.3
    # A few stray labels lower the index by half, so index and labels are checked apart.
    alone = VIEWS.select("view2")
    labels = model.predict(alone)
    assert agreement(VIEWS.truth, labels) > 0.95
    assert model.score(alone) == pytest.approx(default.judge(alone, labels), abs=1e-3)


def test_swapped_rows_disagree(estimator):
    is_swapped, table = np.arange(240) < 24, TABLES[1].copy()
    table[is_swapped] = table[is_swapped][::-1]
    model = estimator(4).fit([TABLES[0], table, TABLES[2]])
    assert roc_auc_score(is_swapped, model.disagreement_[:, 1]) > 0.8


def test_beyond_max_samples_all_rows_are_still_labelled(estimator):
    views = make_views(6000, 4, (10, 20))
    model = estimator(4, max_samples=400).fit(views)
    assert len(model.sample_indices_) == 400
    assert agreement(views.truth, model.labels_) > 0.99
    np.testing.assert_array_equal(
        estimator(4, max_samples=400).fit(views[::-1]).labels_[::-1], model.labels_
    )


@pytest.mark.parametrize(
    ("change", "common"),
    [
        ({"preparation": {"view1": "reduced", "view2": "reduced"}}, {}),
        ({"random_state": 1}, {"max_samples": 200}),
        ({"k_range": (6, 9)}, {"n_clusters": "auto"}),
    ],
)
def test_common_parameters_have_an_effect(estimator, change, common):
    one, other = (
        estimator(**{"n_clusters": 4} | common | extra).fit(VIEWS) for extra in ({}, change)
    )
    assert not np.array_equal(one.confidence_, other.confidence_)


def test_a_row_without_values_gets_no_cluster_and_changes_nothing(estimator, model):
    tables = [np.vstack([table, np.full(table.shape[1], np.nan)]) for table in TABLES]
    padded = estimator(4).fit(tables)
    for labels in (padded.labels_, model.predict(tables)):
        np.testing.assert_array_equal(labels, [*model.labels_, -1])
    assert padded.confidence_[-1] == 0


def with_value(value):
    table = TABLES[0].copy()
    table[7, 2] = value
    return {"rna": table, "protein": TABLES[1]}


@pytest.mark.parametrize(
    ("data", "parameters", "message"),
    [
        ({"a": TABLES[0], "b": TABLES[1][:9]}, {}, "'b' has 9 rows, but view 'a' has 240"),
        (with_value(np.inf), {}, "'rna' has an infinite value in row 7, column 2"),
        ({"a": TABLES[0], "flat": np.ones((240, 3))}, {}, "'flat' has the same values"),
        ({"a": TABLES[0], "gone": np.full((240, 3), np.nan)}, {}, "'gone' is absent"),
        (VIEWS[:3], {"n_clusters": 4}, "3 distinct samples .* too few for 4"),
        (VIEWS, {"n_clusters": 0}, "n_clusters is 0. Give a whole number from 1"),
        (VIEWS, {"k_range": (9, 3)}, "the lower first"),
        (VIEWS, {"preparation": {"rna": "counts"}}, "A view name in preparation is 'rna'"),
        (VIEWS, {"preparation": "text"}, "preparation for view 'view0' is 'text'"),
        (VIEWS, {"device": "tpu"}, "Give 'cpu' or 'cuda'"),
        ([TABLES[0]] * 201, {}, "number of views is 201"),
    ],
)
def test_bad_input_gets_a_clear_error(estimator, data, parameters, message):
    with pytest.raises(vf.InputError, match=message):
        estimator(**parameters).fit(data)


@st.composite
def awkward_views(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    n, tables = draw(st.sampled_from([2, 3, 5, 12, 40, 130])), []
    for _ in range(draw(st.integers(1, 3))):
        shape = n, draw(st.sampled_from([1, 2, 7, 30, 200]))
        makers = [rng.normal(size=shape), rng.poisson(0.05, shape), rng.lognormal(0, 5, shape)]
        table = makers[draw(st.integers(0, 2))] * draw(st.sampled_from([1.0, 1e-200, 1e200, -1e20]))
        if draw(st.booleans()):
            table = table[rng.integers(draw(st.sampled_from([2, n])), size=n)]
        if draw(st.booleans()):
            table[:, ::3] = table[0, 0]
        if tables and draw(st.booleans()):
            table[rng.random(n) < 0.4] = np.nan
        if shape[1] > 2 and draw(st.booleans()):
            table[rng.random(shape) < 0.03] = np.nan
        tables.append(sparse.csr_array(table) if draw(st.booleans()) else table)
    return tables


def has_values(tables):
    return ~np.isnan(np.hstack(list(map(as_dense, tables)))).all(axis=1)


def reasons_to_refuse(tables, k):
    """The messages that this data deserves, found without the library."""
    tables = list(map(as_dense, tables))
    reasons = []
    if any(np.isnan(table).all() for table in tables):
        reasons.append("absent for every sample")
    if any(not (np.fmax.reduce(table) > np.fmin.reduce(table)).any() for table in tables):
        reasons.append("the same values for every sample")
    rows = np.hstack(tables)[has_values(tables)]
    n_distinct = len(np.unique(np.nan_to_num(rows, nan=np.pi), axis=0))
    if n_distinct < (2 if k == "auto" else k):
        reasons.append("distinct samples")
    return reasons


@given(awkward_views(), st.sampled_from([1, 2, 5, "auto"]))
def test_awkward_data_is_clustered_unless_there_is_a_reason_to_refuse(estimator, tables, k):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        try:
            model = estimator(k).fit(tables)
        except vf.InputError as error:
            if any(reason in str(error) for reason in reasons_to_refuse(tables, k)):
                return
            raise
    np.testing.assert_array_equal(model.labels_ >= 0, has_values(tables))
    assert model.labels_.max() < model.n_clusters_
    for result in (
        model.embedding_,
        model.confidence_,
        model.view_weights_,
        model.transform(tables),
    ):
        assert np.isfinite(result).all()
