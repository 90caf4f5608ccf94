"""With clusters of 50, 5 and 5 and nothing to find, tests reject at most twice too often."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import viewfuse as vf
from viewfuse.explanation.cox import Cox
from viewfuse.explanation.log_rank import log_rank

LABELS = np.repeat([0, 1, 2], [50, 5, 5])
N_RUNS = 600


def assert_calibrated(p_values):
    """So few runs catch only gross excess at 0.001; `benchmarks/calibration.py` makes more."""
    assert 0.005 < np.mean(np.less(p_values, 0.05)) <= 0.1
    assert np.mean(np.less(p_values, 0.001)) <= stats.binom.isf(0.05, N_RUNS, 0.002) / N_RUNS


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, shape: rng.choice(list("abcd"), shape, p=[0.7, 0.2, 0.07, 0.03]),
        lambda rng, shape: rng.random(shape) < 0.05,
        lambda rng, shape: rng.normal(size=shape),
        lambda rng, shape: rng.random(shape) * (rng.random(shape) < 0.05),
    ],
    ids=["levels", "rare", "normal", "mostly zero"],
)
def test_covariates(draw):
    found = vf.association(LABELS, draw(np.random.default_rng(0), (60, N_RUNS)))
    assert_calibrated(found.p_value)
    assert found.p_adjusted.min() > 0.05


@pytest.mark.parametrize("follow_up", [(0.5, 0.5, 0.5), (2, 0.7, 50)])
def test_survival(follow_up):
    rng, found = np.random.default_rng(0), []
    for _ in range(N_RUNS):
        death, end = rng.exponential(1, 60), rng.exponential(np.take(follow_up, LABELS))
        time, event = np.minimum(death, end), death < end
        ratios = Cox(pd.get_dummies(LABELS, drop_first=True), time, event).ratios(use_wald=False)
        found.append([log_rank(LABELS, time, event).p_value, *ratios.p_value])
    for p_values in np.transpose(found):
        assert_calibrated(p_values)


def test_permutations_approach_the_exact_test_in_any_order_of_rows():
    time, event = np.arange(12.0), np.arange(12) % 4 > 0
    labels = np.isin(time, [1, 2, 5])
    every = [np.isin(time, chosen) for chosen in combinations(time, 3)]
    statistics = np.array([log_rank(each, time, event).statistic for each in every])
    found = vf.survival(labels, time, event)
    assert found.p_value == pytest.approx(np.mean(statistics >= found.statistic), rel=0.2)
    assert found.p_value > 2 * found.asymptotic_p_value
    assert vf.survival(~labels[::-1], time[::-1], event[::-1]).p_value == found.p_value


def test_real_links_of_small_clusters_are_found():
    covariates = {"site": np.take(list("abc"), LABELS), "dose": LABELS + np.linspace(0, 0.5, 60)}
    found = vf.association(LABELS, covariates)
    assert set(found.test) == {"Monte Carlo Fisher's exact", "permutation Kruskal-Wallis"}
    assert found.p_adjusted.max() < 1e-4
