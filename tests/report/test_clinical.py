"""What the findings and the methods paragraph say about covariates and survival."""

import numpy as np
import pandas as pd
import pytest

import viewfuse as vf
from viewfuse.explanation import covariates
from viewfuse.report import wording
from viewfuse.report.summary import full_summary

DATA = vf.datasets.make_views(150, 3, (4,))
VIEWS = vf.Views(DATA.tables, features=[["a", "b", "c", "weight"]])
RNG = np.random.default_rng(0)
TIME, EVENT, AGE = RNG.exponential(1 + DATA.truth), RNG.random(150) < 0.8, RNG.normal(60, 9, 150)


@pytest.fixture(scope="module")
def model():
    return vf.ViewFuse(3).fit(VIEWS)


@pytest.mark.parametrize(
    ("table", "ran"),
    [
        ({"age": AGE}, {"Kruskal"}),
        ({"age": AGE, "sex": EVENT}, {"Kruskal", "chi-squared", "Benjamini"}),
        ({"rare": AGE > 78}, {"Fisher"}),
        ({"species": ["human"] * 150}, set()),
        ({"time": TIME, "event": EVENT}, {"log-rank", "Cox"}),
        ({"time": TIME, "event": np.zeros(150)}, set()),
    ],
)
def test_the_methods_name_the_tests_that_ran_and_no_other(model, table, ran):
    text = vf.methods_text(vf.explain(model, VIEWS, covariates=table))
    tests = "Kruskal", "chi-squared", "Fisher", "Benjamini", "log-rank", "Cox"
    assert {test for test in tests if test in text} == ran


def test_the_methods_name_the_test_of_structure_and_give_its_verdict():
    model = vf.ViewFuse().fit(VIEWS)
    for has_structure in True, False:
        model.has_structure_ = has_structure
        assert "Monte Carlo" in vf.methods_text(model)
        assert ("no evidence of distinct groups" in vf.methods_text(model)) != has_structure


def test_no_events_are_no_verdict(model):
    summary = full_summary(vf.explain(model, VIEWS, survival=(TIME, np.zeros(150))))
    assert "could not be compared" in wording.associations(summary)[0]


def test_several_endpoints_among_covariates_are_each_tested_and_none_is_picked(model):
    table = {"PFS.time": AGE, "PFS": ~EVENT, "OS.time": TIME, "OS": EVENT}
    found = vf.explain(model, VIEWS, covariates=table)
    assert found.survival is None
    assert list(found.covariates.measure) == ["log-rank"] * 2
    assert "'PFS.time,PFS', 'OS.time,OS'" in found.cautions[0]
    chosen = vf.explain(model, VIEWS, covariates=table, survival="OS").survival
    assert chosen.p_value == vf.survival(model.labels_, TIME, EVENT).p_value


def test_named_columns_are_no_covariates_and_an_endpoint_is_tested_once(model, monkeypatch):
    monkeypatch.setattr(covariates, "log_rank", pytest.fail)
    table = {"t": TIME, "e": EVENT, "age": AGE}
    found = vf.explain(model, VIEWS, covariates=table, survival="t,e", survival_covariates=["age"])
    assert list(found.covariates.covariate) == found.survival.adjusted.covariates == ["age"]
    found = vf.explain(model, VIEWS, covariates={"time": TIME, "event": EVENT})
    assert found.covariates.p_value[0] == found.survival.p_value


def test_chance_links_among_many_covariates_are_not_reported(model):
    table = pd.DataFrame(np.random.default_rng(1).normal(size=(150, 200)))
    table["stage"] = DATA.truth + 2 * table[0]
    found = vf.explain(model, VIEWS, covariates=table)
    assert (found.covariates.p_value < 0.01).sum() > 1
    (sentence,) = wording.associations(full_summary(found))
    assert sentence.count("strength") == 1
    assert "stage" in sentence


def test_a_covariate_that_is_a_feature_gets_a_caution(model):
    found = vf.explain(model, VIEWS, covariates={"weight": DATA.tables[0][:, 3], "age": AGE})
    assert "these covariates: 'weight'." in wording.cautions(full_summary(found))[-1]
