"""Cox's proportional hazards model, with Efron's handling of ties.

It is fitted here because the likelihood-ratio tests need a fit for each term, and because a term
whose likelihood has no maximum, such as a cluster without events, must not spoil the others.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from viewfuse._runtime.types import Array

Z_95 = float(stats.norm.ppf(0.975))
RIDGE = 1e-8  # too small to move an estimate, but it gives every likelihood a maximum
MAX_ERROR = 100  # only the ridge holds a coefficient with a larger standard error
DIVERGED = 7  # and past this size, it was on its way to infinity
MAX_STEP = 3
MAX_ITERATIONS = 200
TOLERANCE = 1e-11  # of the log-likelihood
ROUNDING = 1e-13  # as a share of it


class _Point(NamedTuple):
    coefficients: Array
    log_likelihood: float
    gradient: Array
    information: Array


class Cox:
    """A fitted model, with a term for each column of `design`."""

    def __init__(self, design: pd.DataFrame, times: Array, events: Array) -> None:
        order = np.argsort(times)
        times, values = times[order], design.to_numpy(float)[order]
        self._terms = design.columns
        centred = values - np.median(values, axis=0)
        # A typical distance from the median: 1 for an indicator, and unmoved by an outlier.
        self._units = np.array([np.median(abs(x[x != 0])) if x.any() else 1 for x in centred.T])
        self._design = centred / self._units
        self._correlations = np.nan_to_num(design.astype(float).corr().to_numpy())
        self._events = np.flatnonzero(events[order])

        event_times = times[self._events]
        self._first_at_risk = np.searchsorted(times, event_times)
        self._n_events_until = np.searchsorted(event_times, times, side="right")
        self._tie_start = np.searchsorted(event_times, event_times)
        self._tie_end = np.searchsorted(event_times, event_times, side="right")
        place_in_tie = np.arange(len(event_times)) - self._tie_start
        self._tie_share = place_in_tie / (self._tie_end - self._tie_start)
        self._best = self._maximise(self._design, np.zeros(len(self._terms)))

    def ratios(self, use_wald: bool) -> pd.DataFrame:
        """Each term's hazard ratio, Wald's 95% interval, and Wald's or the likelihood-ratio test.

        A ratio that grows or shrinks without bound is infinity or 0, and has no interval.
        One that the data says nothing about is NaN.
        """
        coefficients = self._best.coefficients
        errors = self._errors()
        is_finite = errors < MAX_ERROR
        limits = np.where(abs(coefficients) > DIVERGED, np.copysign(np.inf, coefficients), np.nan)
        logs = np.where(is_finite, coefficients / self._units, limits)
        margins = np.where(is_finite, Z_95 * errors / self._units, np.nan)
        if use_wald:
            p_values = 2 * stats.norm.sf(abs(coefficients) / errors)
        else:
            p_values = [
                self.likelihood_ratio_p([term], is_large=False) for term in range(len(logs))
            ]
        with np.errstate(over="ignore"):
            columns = {
                "hazard_ratio": np.exp(logs),
                "hazard_ratio_low": np.exp(logs - margins),
                "hazard_ratio_high": np.exp(logs + margins),
                "p_value": np.where(np.isnan(logs), np.nan, p_values),
            }
        return pd.DataFrame(columns, self._terms)

    def is_finite(self) -> bool:
        return bool((self._errors() < MAX_ERROR).all())

    def likelihood_ratio_p(self, terms: list[int], is_large: bool) -> float:
        """Whether these terms add to the others. NaN if the others already hold all of them.

        In small samples the chi-squared tail is about half the true one at 0.001. The statistic is
        then referred to an F distribution, as in a linear model with a row for each event.
        """
        kept = np.delete(np.arange(len(self._terms)), terms)
        dof = _rank(self._correlations) - _rank(self._correlations[np.ix_(kept, kept)])
        without = self._maximise(self._design[:, kept], self._best.coefficients[kept])
        gain = self._best.log_likelihood - without.log_likelihood
        if is_large or not dof:
            return float(stats.chi2.sf(2 * gain, dof))
        residual_dof = max(len(self._events) - len(self._terms), 1)
        return float(stats.f.sf(2 * gain / dof, dof, residual_dof))

    def _errors(self) -> Array:
        return np.sqrt(np.abs(np.linalg.inv(self._best.information).diagonal()))

    def _maximise(self, design: Array, start: Array) -> _Point:
        """Newton's method. A full step overshoots for a small group with a high hazard."""
        point = self._at(design, start)
        reach = float(MAX_STEP)
        for _ in range(MAX_ITERATIONS):
            step = np.linalg.solve(point.information, point.gradient)
            if step @ point.gradient < TOLERANCE:
                break
            length = min(abs(step).max(), reach)
            trial = self._at(design, point.coefficients + step * length / abs(step).max())
            if trial.log_likelihood >= point.log_likelihood * (1 + ROUNDING):
                point, reach = trial, MAX_STEP
            else:
                reach = length / 2
        return point

    def _at(self, design: Array, coefficients: Array) -> _Point:
        predictors = design @ coefficients
        predictors -= predictors.max()
        risks = np.exp(predictors.clip(-500))
        weighted = np.column_stack([risks, risks[:, None] * design])
        # For each event, sums over those at risk, less Efron's share of those who are tied with it.
        at_risk = _from_each_on(weighted)[self._first_at_risk]
        sums = at_risk - self._tie_share[:, None] * self._over_ties(weighted[self._events])
        totals, means = sums[:, 0], sums[:, 1:] / sums[:, :1]

        hazards = np.append(0, np.cumsum(1 / totals))[self._n_events_until]
        tied_hazards = np.bincount(self._tie_start, self._tie_share / totals)
        hazards[self._events] -= tied_hazards[self._tie_start]
        information = (design.T * (risks * hazards)) @ design - means.T @ means
        log_likelihood = predictors[self._events].sum() - np.log(totals).sum()
        return _Point(
            coefficients,
            log_likelihood - RIDGE / 2 * coefficients @ coefficients,
            (design[self._events] - means).sum(axis=0) - RIDGE * coefficients,
            information + RIDGE * np.eye(len(coefficients)),
        )

    def _over_ties(self, rows: Array) -> Array:
        sums = _from_each_on(rows)
        return np.asarray(sums[self._tie_start] - sums[self._tie_end])


def _rank(correlations: Array) -> int:
    return int((np.linalg.eigvalsh(correlations) > 1e-10).sum())


def _from_each_on(rows: Array) -> Array:
    """The sum of each row and all later ones, and then a row of zeros."""
    sums = np.zeros((len(rows) + 1, rows.shape[1]))
    np.cumsum(rows[::-1], axis=0, out=sums[-2::-1])
    return sums
