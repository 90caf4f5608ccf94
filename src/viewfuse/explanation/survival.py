"""Whether the clusters differ in survival."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from viewfuse._runtime.threads import claim_cores
from viewfuse._runtime.types import Array
from viewfuse.data.labels import numbered
from viewfuse.errors import InputError, quoted
from viewfuse.explanation.cox import Z_95, Cox
from viewfuse.explanation.log_rank import are_large, log_rank
from viewfuse.explanation.outcomes import Outcome, outcome_of_arrays
from viewfuse.explanation.variables import as_frame, level_name, with_missing

MEDIAN = 0.5 + 1e-9  # a curve that stops at exactly one half has reached its median
MAX_CLUSTERS = 200  # bounds the cost
MIN_EVENTS_PER_TERM = 5  # of an adjusted model (Vittinghoff and McCulloch, 2007)
_RATIO_COLUMNS = ["hazard_ratio", "hazard_ratio_low", "hazard_ratio_high", "p_value"]


@dataclass(frozen=True)
class Adjusted:
    """A Cox model of the clusters and covariates together.

    Attributes
    ----------
    p_value : float
        Of the likelihood-ratio test of whether the clusters add to the covariates.
    clusters : DataFrame, one row for each cluster
        "hazard_ratio", "hazard_ratio_low", "hazard_ratio_high" and "p_value".
    terms : DataFrame, one row for each number and each level but the commonest
        The same columns.
    covariates : list of str
    ratio_test : str
        "Wald" or "likelihood-ratio": the test of each hazard ratio.
    n_samples, n_events : int
        Of the samples that have every covariate.
    has_enough_events : bool
        With fewer than five for each coefficient the tests reject too often, and all p are NaN.
    """

    p_value: float
    clusters: pd.DataFrame
    terms: pd.DataFrame
    covariates: list[str]
    ratio_test: str
    n_samples: int
    n_events: int
    has_enough_events: bool


@dataclass(frozen=True)
class Survival:
    """The outcome of `survival`.

    Attributes
    ----------
    p_value, statistic, dof
        Of the log-rank test over all clusters; NaN unless two of them were at risk at an event.
    test : str or None
        "log-rank", "permutation log-rank", or None if there was no test.
    asymptotic_p_value : float
        From the chi-squared distribution, whatever the sizes. R and lifelines print this one.
    table : DataFrame, one row for each cluster
        "size", "events"; the "median" with its 95% interval, "median_low" and "median_high" (NaN
        if not reached); and against the reference "hazard_ratio", "hazard_ratio_low",
        "hazard_ratio_high" and "p_value". These are not adjusted.
    ratio_test : str or None
        "Wald" or "likelihood-ratio": the test of each hazard ratio. None if there are no ratios.
    reference
        The cluster whose hazard ratio is 1.
    curves : DataFrame, one row for each cluster and distinct time
        "cluster", "time", "at_risk", "events", "censored", and Kaplan and Meier's "survival" with
        its pointwise 95% band, "survival_low" and "survival_high".
    adjusted : Adjusted or None
        The Cox model with covariates, if any were given.
    time, event : str
        Where the times came from, and what counted as an event.
    n_left_out : int
        The samples that lack a time or an event.
    """

    p_value: float
    statistic: float
    dof: int
    test: str | None
    asymptotic_p_value: float
    table: pd.DataFrame
    ratio_test: str | None
    reference: Any
    curves: pd.DataFrame
    adjusted: Adjusted | None
    time: str
    event: str
    n_left_out: int


def survival(
    labels: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    covariates: Any = None,
    reference: Any = None,
) -> Survival:
    """The log-rank test, Kaplan-Meier curves with their medians, and Cox's hazard ratios.

    Samples that lack a time or an event are left out. If a cluster has fewer than 30 samples or
    10 expected events, the log-rank p-value is from permutations, and those of the hazard ratios
    are from likelihood-ratio tests.

    Parameters
    ----------
    labels : (n_samples,) array
        Each sample's cluster. All arguments are matched by position.
    time : (n_samples,) array
        Until the event, or until the end of follow-up.
    event : (n_samples,) array
        1, True, "dead" or "1:DECEASED" for an event; 0, False, "alive" or "0:LIVING" if censored.
    covariates : DataFrame, or dict of (n_samples,) arrays, optional
        Also fit a Cox model that adjusts for these. Numbers enter linearly, and text as categories.
    reference : optional
        The cluster that the others are compared with; by default the first that has an event.

    Returns
    -------
    Survival
        `p_value`, a `table` with a row for each cluster, the `curves`, and the `adjusted` model.

    Examples
    --------
    >>> found = survival([0] * 5 + [1] * 5, [1, 2, 3, 4, 7, 5, 6, 8, 9, 9], [1] * 8 + [0] * 2)
    >>> found.test, round(found.p_value, 2), found.table["median"].tolist()
    ('permutation log-rank', 0.04, [3.0, 8.0])
    """
    return compare_survival(labels, outcome_of_arrays(time, event), covariates, reference)


@claim_cores()
def compare_survival(
    labels: ArrayLike, outcome: Outcome, covariates: Any = None, reference: Any = None
) -> Survival:
    names, numbers = numbered(labels, len(outcome.times))
    if len(names) > MAX_CLUSTERS:
        raise InputError(f"There are {len(names)} clusters. Compare at most {MAX_CLUSTERS}.")
    clusters = pd.Index(names, name="cluster")
    columns = {"time": outcome.times, "event": outcome.events, "cluster": numbers}
    samples = pd.DataFrame(columns)[numbers >= 0].dropna()

    curves = {number: _kaplan_meier(group) for number, group in samples.groupby("cluster")}
    table = pd.DataFrame([_curve_summary(curve) for curve in curves.values()], list(curves))
    table = table.reindex(range(len(names))).fillna({"size": 0, "events": 0})
    table = table.astype({"size": int, "events": int}).set_axis(clusters)
    base = _reference(table, reference)

    ratios, ratio_test = pd.DataFrame(np.nan, clusters, _RATIO_COLUMNS), None
    if base is not None:
        no_terms = pd.DataFrame(index=samples.index)
        ratios, _, ratio_test, _ = _hazard_ratios(samples, no_terms, clusters, base)
    test = log_rank(samples["cluster"].to_numpy(), *_times_and_events(samples))
    by_name = {names[number]: curve for number, curve in curves.items()}
    return Survival(
        p_value=test.p_value,
        statistic=test.statistic,
        dof=test.dof,
        test=test.test,
        asymptotic_p_value=float(stats.chi2.sf(test.statistic, test.dof)),
        table=table.join(ratios),
        ratio_test=ratio_test if ratios["p_value"].notna().any() else None,
        reference=None if base is None else names.tolist()[base],
        curves=pd.concat(by_name, names=["cluster"]).reset_index(),
        adjusted=None
        if covariates is None or base is None
        else _adjusted(samples, _checked(covariates, len(numbers)), clusters, base),
        time=outcome.time_source,
        event=outcome.event_source,
        n_left_out=int((numbers >= 0).sum()) - len(samples),
    )


def _times_and_events(samples: pd.DataFrame) -> tuple[Array, Array]:
    return samples["time"].to_numpy(), samples["event"].to_numpy()


def _kaplan_meier(group: pd.DataFrame) -> pd.DataFrame:
    """The band is from Greenwood's variance on the log-log scale. It ends where the curve is 0."""
    times, places, leaving = np.unique(group["time"], return_inverse=True, return_counts=True)
    events = np.bincount(places, group["event"]).astype(int)
    at_risk = leaving[::-1].cumsum()[::-1]
    estimate = np.cumprod(1 - events / at_risk)
    with np.errstate(all="ignore"):
        variance = np.cumsum(events / at_risk / (at_risk - events))
        power = np.exp(Z_95 * np.sqrt(variance) / -np.log(estimate))
        low, high = estimate**power, estimate ** (1 / power)
    columns = {"at_risk": at_risk, "events": events, "censored": leaving - events}
    columns |= {"survival": estimate, "survival_low": low, "survival_high": high}
    return pd.DataFrame(columns, pd.Index(times, name="time"))


def _curve_summary(curve: pd.DataFrame) -> dict[str, float]:
    """The median's interval is where the band crosses one half (Brookmeyer and Crowley, 1982)."""

    def median(column: str) -> float:
        return float(curve.index[curve[column] <= MEDIAN].min())

    return {
        "size": curve["at_risk"].iloc[0],
        "events": curve["events"].sum(),
        "median": median("survival"),
        "median_low": median("survival_low"),
        "median_high": median("survival_high"),
    }


def _reference(table: pd.DataFrame, given: Any) -> int | None:
    """Its position among the clusters."""
    with_events = np.flatnonzero(table["events"])
    if given is None:
        return int(with_events[0]) if len(with_events) else None
    for position in with_events:
        if table.index[position] == given or str(table.index[position]) == str(given):
            return int(position)
    raise InputError(
        f"The reference is {given!r}. Give a cluster that has events: "
        f"{quoted(table.index[with_events], 20)}."
    )


def _hazard_ratios(
    samples: pd.DataFrame, terms: pd.DataFrame, clusters: pd.Index, base: int
) -> tuple[pd.DataFrame, pd.DataFrame, str, Cox]:
    """Those of the clusters and of the other terms, the name of their test, and the model."""
    members = pd.get_dummies(samples["cluster"])
    indicators = members.drop(columns=base)
    times, events = _times_and_events(samples)
    model = Cox(pd.concat([indicators, terms], axis=1), times, events)
    n_marked = np.append(members.sum(), terms.select_dtypes(bool).to_numpy().sum(axis=0))
    sizes = np.append(n_marked, len(samples) - n_marked)
    use_wald = are_large(sizes, events) and model.is_finite()
    ratios = model.ratios(use_wald)
    own = ratios.iloc[: indicators.shape[1]].reindex(range(len(clusters)))
    own.loc[base, "hazard_ratio"] = 1.0
    others = ratios.iloc[indicators.shape[1] :].rename_axis("term")
    return own.set_axis(clusters), others, "Wald" if use_wald else "likelihood-ratio", model


def _checked(covariates: Any, n: int) -> pd.DataFrame:
    frame = with_missing(as_frame(covariates)).reset_index(drop=True)
    if len(frame) != n or not frame.shape[1]:
        raise InputError(
            f"The covariates have shape {frame.shape}. Give a row for each of the {n} samples."
        )
    return frame


def _adjusted(
    samples: pd.DataFrame, covariates: pd.DataFrame, clusters: pd.Index, base: int
) -> Adjusted:
    covariates = covariates.loc[samples.index].dropna()
    samples = samples.loc[covariates.index]
    if not samples.loc[samples["cluster"] == base, "event"].any():
        raise InputError(
            f"No sample with an event in the reference, cluster {clusters[base]}, has all of "
            f"{quoted(covariates)}. Adjust for fewer covariates, or choose another reference."
        )
    n_events = int(samples["event"].sum())
    terms = pd.concat([_terms(column, n_events) for _, column in covariates.items()], axis=1)
    ratios, others, ratio_test, model = _hazard_ratios(samples, terms, clusters, base)
    n_contrasts = samples["cluster"].nunique() - 1
    p_value = model.likelihood_ratio_p(list(range(n_contrasts)), is_large=ratio_test == "Wald")
    has_enough_events = n_events >= MIN_EVENTS_PER_TERM * (n_contrasts + terms.shape[1])
    if not has_enough_events:
        p_value = np.nan
        ratios, others = ratios.assign(p_value=np.nan), others.assign(p_value=np.nan)
    names = list(map(str, covariates.columns))
    return Adjusted(
        p_value, ratios, others, names, ratio_test, len(samples), n_events, has_enough_events
    )


def _terms(column: pd.Series, n_events: int) -> pd.DataFrame:
    """A number as it is, or an indicator for each level but the commonest."""
    name, levels = column.name, column.map(level_name).astype(str)
    counts = levels.value_counts().sort_index()
    if len(counts) < 2:
        raise InputError(f"{name!r} does not vary among the samples analysed. Leave it out.")
    if pd.api.types.is_numeric_dtype(column):
        if not np.isfinite(column.astype(float)).all():
            raise InputError(f"{name!r} has an infinite value. Mark it as missing.")
        is_indicator = column.isin([0, 1]).all()
        return column.astype(bool if is_indicator else float).to_frame(f"{name}, per unit")
    if len(counts) > min(n_events + 1, MAX_CLUSTERS):
        raise InputError(
            f"{name!r} has {len(counts)} levels, too many for {n_events} events. Merge some of "
            "them, or give it as numbers."
        )
    commonest = counts.idxmax()
    indicators = pd.get_dummies(levels).drop(columns=commonest)
    return indicators.rename(columns=lambda level: f"{name}: {level} against {commonest}")
