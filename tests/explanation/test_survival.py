"""Survival against lifelines, and the tables of a cohort."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.statistics import multivariate_logrank_test
from lifelines.utils import median_survival_times
from numpy.testing import assert_allclose
from scipy import stats

import viewfuse as vf

RATIOS = ["hazard_ratio", "hazard_ratio_low", "hazard_ratio_high"]


def cohort(n=180, hazards=(1, 2, 0.5), follow_up=(3, 3, 3)):
    """Times are rounded, so that many are tied."""
    rng, labels = np.random.default_rng(0), np.arange(n) % 3
    death = rng.exponential(1 / np.take(hazards, labels))
    end = rng.uniform(0, np.take(follow_up, labels))
    return labels, np.minimum(death, end).round(1), death <= end


def lifelines_cox(terms, time, event):
    table = pd.DataFrame(terms).astype(float).rename(columns=str).assign(time=time, event=event)
    options = {"step_size": 0.5, "precision": 1e-11, "r_precision": 1e-15}
    return CoxPHFitter().fit(table, "time", "event", fit_options=options)


def assert_same_ratios(found, model, test):
    columns = ["exp(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%"]
    assert_allclose(found[RATIOS], model.summary[columns], rtol=1e-4)
    if test == "Wald":
        assert_allclose(found.p_value, model.summary["p"], rtol=1e-3)


def assert_matches_lifelines(labels, time, event, reference=0):
    found = vf.survival(labels, time, event, reference=reference)
    test = multivariate_logrank_test(time, labels, event)
    assert_allclose(
        [found.statistic, found.asymptotic_p_value], [test.test_statistic, test.p_value]
    )
    model = lifelines_cox(pd.get_dummies(labels).drop(columns=reference), time, event)
    assert_same_ratios(found.table.drop(reference), model, found.ratio_test)
    for cluster, curve in found.curves.groupby("cluster"):
        fit = KaplanMeierFitter().fit(time[labels == cluster], event[labels == cluster])
        assert_allclose(curve.survival, fit.predict(curve.time), atol=1e-12)
        assert list(curve.at_risk) == list(fit.event_table.at_risk[curve.time])
        alive = curve[curve.survival > 0]  # at 0 lifelines has a band of no width, and R has none
        band = fit.confidence_interval_.loc[alive.time]
        assert_allclose(alive[["survival_low", "survival_high"]], band)
        medians = found.table.loc[cluster, ["median", "median_low", "median_high"]].fillna(np.inf)
        expected = fit.median_survival_time_, *median_survival_times(band).iloc[0]
        assert tuple(medians) == expected
    return found


@pytest.mark.parametrize("reference", [0, 2])
def test_tied_times_match_lifelines(reference):
    found = assert_matches_lifelines(*cohort(), reference)
    assert (found.test, found.ratio_test, found.reference) == ("log-rank", "Wald", reference)
    assert found.p_value == found.asymptotic_p_value


@pytest.mark.parametrize("seed", range(5))
def test_a_small_group_with_a_high_hazard_matches_lifelines(seed):
    rng, labels = np.random.default_rng(seed), np.repeat([0, 1], [180, 20])
    death, end = rng.exponential(1 / np.where(labels, 12, 1)), rng.exponential(0.5, 200)
    time, event = np.minimum(death, end), death < end
    found = vf.survival(labels, time, event)
    model = lifelines_cox({"group": labels}, time, event)
    assert_same_ratios(found.table[1:], model, found.ratio_test)
    assert found.ratio_test == "likelihood-ratio"
    statistic = model.log_likelihood_ratio_test().test_statistic
    assert_allclose(found.table.p_value[1], stats.f.sf(statistic, 1, event.sum() - 1), rtol=1e-4)


def test_adjustment_matches_lifelines_on_the_complete_cases():
    labels, time, event = cohort(600)
    rng = np.random.default_rng(1)
    age = rng.normal(60, 10, 600) - 5 * time
    stage = rng.choice(["I", "II", "III", "Unknown"], 600, p=[0.2, 0.5, 0.2, 0.1])
    found = vf.survival(labels, time, event, covariates={"age": age, "stage": stage}, reference=1)
    adjusted, known = found.adjusted, stage != "Unknown"
    terms = pd.DataFrame({0: labels == 0, 2: labels == 2, "age": age})
    terms = terms.assign(I=stage == "I", III=stage == "III")[known]
    full, null = (lifelines_cox(t, time[known], event[known]) for t in (terms, terms.iloc[:, 2:]))
    assert_same_ratios(pd.concat([adjusted.clusters.drop(1), adjusted.terms]), full, "Wald")
    gain = full.log_likelihood_ - null.log_likelihood_
    assert_allclose(adjusted.p_value, stats.chi2.sf(2 * gain, 2), rtol=1e-4)
    assert list(adjusted.terms.index[:2]) == ["age, per unit", "stage: I against II"]
    assert (adjusted.n_samples, found.n_left_out) == (known.sum(), 0)


def test_an_outlier_does_not_pass_for_a_diverging_ratio():
    labels, time, event = cohort()
    marker = np.random.default_rng(1).normal(size=180) - time
    first = {"labels": [*labels, 0], "time": [*time + 1, 0.5], "event": [*event, True]}
    found = vf.survival(**first, covariates={"marker": [*marker, 500]}).adjusted
    without = vf.survival(labels, time, event, covariates={"marker": marker}).adjusted
    assert_allclose(found.terms, without.terms, rtol=1e-3)


def test_what_cannot_be_told_apart_has_no_test():
    labels, time, event = cohort()
    same = vf.survival(labels, time, event, covariates={"site": np.take(list("abc"), labels)})
    assert np.isnan([same.adjusted.p_value, *same.adjusted.clusters.hazard_ratio[1:]]).all()
    many = np.random.default_rng(1).normal(size=(180, 40))
    crowded = vf.survival(labels, time, event, covariates=many).adjusted
    assert np.isnan([crowded.p_value, *crowded.terms.p_value]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": 7}, "reference is 7.*'0', '1', '2'"),
        ({"covariates": {"age": [1, 2]}}, "row for each of the 180"),
        ({"covariates": {"sex": ["f"] * 180}}, "'sex' does not vary"),
        ({"covariates": {"id": [f"p{i}" for i in range(180)]}}, "'id' has 180 levels"),
        ({"covariates": {"age": [np.nan] * 180}}, "has all of 'age'"),
    ],
)
def test_an_unusable_cox_model_is_refused(options, message):
    with pytest.raises(vf.InputError, match=message):
        vf.survival(*cohort(), **options)


def test_a_group_that_dies_first_has_an_infinite_ratio_and_spoils_no_other():
    labels, time, event = cohort()
    found = vf.survival([*labels, 3, 3, 3], [*time + 1, 0.1, 0.2, 0.3], [*event, 1, 1, 1]).table
    assert found.hazard_ratio[3] == np.inf
    assert found.p_value[3] < 1e-4
    assert_allclose(found[RATIOS][:3], vf.survival(labels, time, event).table[RATIOS], rtol=1e-4)


def test_a_tiny_p_value_is_not_rounded_to_zero():
    assert 0 < vf.survival(*cohort(900, (1, 8, 0.2))).p_value < 1e-30


@pytest.mark.parametrize("name", ["LGG", "KIRC"])
def test_real_cohorts_match_lifelines(shared, name):
    folder = shared / "data" / "survival" / name
    views = vf.read_views(*(path for path in folder.glob("*.csv") if path.stem != "survival"))
    outcome = vf.read_covariates(folder / "survival.csv", views)
    time, event = outcome.time.to_numpy(), outcome.event.to_numpy() == 1
    # Thirds of one feature, since lifelines cannot fit a cluster that has no events.
    assert_matches_lifelines(
        views.tables[0][:, 0].argsort().argsort() * 3 // len(time), time, event
    )
    if name == "LGG":  # four clusters, as are chosen: with three, some seeds merge the worst one
        labels = vf.ViewFuse(4).fit_predict(views)
        assert vf.survival(labels, outcome.time, outcome.event).p_value < 1e-4


@pytest.mark.parametrize(
    "codes",
    [
        (0, 1),
        ("Alive", " dead"),
        ("0:LIVING", "1:DECEASED"),
        ("DiseaseFree", "Recurred/Progressed"),
        ("Living", "Died of Disease"),
    ],
)
def test_events_may_be_words_and_missing_samples_are_left_out(codes):
    labels, time, event = cohort()
    words = [None, *(codes[int(each)] for each in event[1:])]
    assert (
        vf.survival(labels, time, words).p_value
        == vf.survival(labels[1:], time[1:], event[1:]).p_value
    )


@pytest.mark.parametrize(
    ("time", "event", "message"),
    [
        ([1, -2, 3], [1, 0, 1], "'time' is -2 for row 1.*none is negative"),
        ([1, "soon", 3], [1, 0, 1], "'time' is 'soon' for row 1"),
        ([1, 2, 3], [1, 2, 1], "'event' is 2 for row 1. Write 1"),
        ([1, 2, 3], [1, 0], "one of each"),
        ([1, 2, 3], ["dead", "alive or dead", 1], "'event' is 'alive or dead'"),
        ([np.nan] * 3, [1, 0, 1], "No sample has both"),
    ],
)
def test_bad_survival_data_is_refused(time, event, message):
    with pytest.raises(vf.InputError, match=message):
        vf.survival([0, 1, 1], time, event)


def test_no_samples_are_refused():
    with pytest.raises(vf.InputError, match="No sample"):
        vf.survival([], [], [])


def test_clusters_without_events_or_data_keep_their_rows():
    labels, time, event = cohort()
    found = vf.survival([*labels, 3], [*time, np.nan], [*(event & (labels > 0)), True])
    assert found.reference == 1
    assert found.table.hazard_ratio[[0, 1]].tolist() == [0, 1]
    assert found.table["size"].tolist() == [60, 60, 60, 0]
    assert found.p_value < 1e-6
    assert np.isnan(vf.survival(labels, time, np.zeros(180)).p_value)


@pytest.mark.parametrize(
    "names",
    [
        ("time", "event"),
        ("OS_MONTHS", "OS_STATUS"),
        ("OS.time", "OS"),
        ("futime", "fustat"),
        ("Survival (days)", "vital_status"),
    ],
)
def test_unequal_follow_up_is_no_difference_in_survival(names):
    labels, time, event = cohort(600, (1, 1, 1), (0.5, 3, 8))
    table = dict(zip(names, (time, event), strict=True)) | {"IDH_status": labels == 0}
    found = vf.association(labels, table).set_index("measure")
    assert len(found) == 2
    assert found.p_value["log-rank"] == vf.survival(labels, time, event).p_value > 0.05


def test_only_plain_survival_times_are_held_back():
    labels, time, event = cohort()
    table = {"days_to_death": time, "time": time, "age_years": time, "ER_status": event}
    found = vf.association(labels, table).set_index("covariate")
    assert found.p_value.isna().to_dict() == {name: name == "days_to_death" for name in table}


def test_a_crosstab_has_counts_and_quartiles():
    table = pd.DataFrame({"stage": ["I", "II", "II", None], "age": [30.5, 40.5, 50, 70]})
    found = vf.crosstab(["a", "a", "b", "b"], table)
    assert found.loc["stage"].to_dict("index") == {
        "I": {"a": 1, "b": 0},
        "II": {"a": 1, "b": 1},
        "missing": {"a": 0, "b": 1},
    }
    assert found.loc["age", "median"].tolist() == [35.5, 60]


def test_components_equal_a_plain_pca_of_the_weighted_views():
    views = vf.datasets.make_views(200, 3, (5, 9))
    model = vf.ViewFuse(3, preparation="reduced", view_weights=[3, 1]).fit(views)
    centred = [table - table.mean(axis=0) for table in views.tables]
    scaled = [
        t * (w / t.var(axis=0).sum()) ** 0.5 for t, w in zip(centred, [0.75, 0.25], strict=True)
    ]
    values, axes = (
        part[..., ::-1][..., :3] for part in np.linalg.eigh(np.cov(np.hstack(scaled).T, ddof=0))
    )
    found = vf.components(model, views, n_components=3)
    expected = [values * np.square(part).sum(axis=0) for part in (axes[:5], axes[5:])]
    np.testing.assert_allclose(found.variance.T, expected, atol=1e-4)
    first = found.loadings.query("component == 1 and view == 'view0'").loading
    np.testing.assert_allclose(abs(first), np.sort(abs(axes[:5, 0]))[::-1], atol=1e-4)
