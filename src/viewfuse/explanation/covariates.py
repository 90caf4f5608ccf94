"""How strongly the clusters follow batch, site, sex, age and the like."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from viewfuse._runtime.types import Array
from viewfuse.data import Views
from viewfuse.data.columns.parsing import texts
from viewfuse.data.join import check_related, check_unique
from viewfuse.data.labels import numbered
from viewfuse.errors import InputError
from viewfuse.explanation.endpoints import Clinical, sort_columns
from viewfuse.explanation.independence import Link, categorical_link, numeric_link
from viewfuse.explanation.log_rank import LOG_RANK, LogRank, log_rank
from viewfuse.explanation.outcomes import Outcome
from viewfuse.explanation.survival import MAX_CLUSTERS, Survival
from viewfuse.explanation.variables import as_frame, is_continuous, level_name, with_missing
from viewfuse.metrics import contingency

MAX_LEVELS = 10_000  # bounds the size of the contingency table
MAX_TABULATED_LEVELS = 30  # bounds the length of a table


def association(labels: ArrayLike, covariates: Any) -> pd.DataFrame:
    """The strength of each covariate's link to the clusters: 0 by chance, 1 at most.

    Categories get Cramér's V and a chi-squared test. Numbers get the correlation ratio of their
    ranks and a Kruskal-Wallis test. Both strengths are corrected for the number of groups.
    Columns that are plainly a survival time and its event get one row, with the log-rank test.
    Where counts are small, exact or permutation tests take the place of these.

    Parameters
    ----------
    labels : (n_samples,) array
        Each sample's cluster.
    covariates : DataFrame, or dict of (n_samples,) arrays
        Rows are matched by position; `read_covariates` matches a file on ID.
        Missing values, and words such as "unknown", are left out.

    Returns
    -------
    DataFrame, strongest first
        "covariate", "measure", "strength", "test", "p_value", "n_samples", and "p_adjusted", which
        allows for the number of covariates (Benjamini-Hochberg). A covariate that is constant, or
        nearly unique text such as an ID, has no strength and no test.

    Examples
    --------
    >>> found = association([0, 0, 1, 1] * 10, {"site": list("aabb") * 10, "sex": list("fm") * 20})
    >>> found[["covariate", "strength"]].round(2)
      covariate  strength
    0      site       1.0
    1       sex       0.0
    """
    return link_table(labels, sort_columns(as_frame(covariates)))


def link_table(
    labels: ArrayLike, clinical: Clinical, tested: tuple[Outcome, Survival] | None = None
) -> pd.DataFrame:
    """As `association`. An outcome that has been `tested` is not tested again."""
    _, clusters = numbered(labels, len(clinical.ordinary))
    rows = [(str(name), *Link(f"none: {why}"), 0) for name, why in clinical.unusable.items()]
    for outcome in clinical.outcomes.values():
        known = tested[1] if tested and tested[0].is_same(outcome) else None
        *times, event = map(str, outcome.columns)
        name = f"{'/'.join(times)} and {event}"
        n_samples = (outcome.is_complete & (clusters >= 0)).sum()
        rows.append((name, *_survival_link(outcome, clusters, known), n_samples))
    for name, column in with_missing(clinical.ordinary).items():
        has_value = column.notna().to_numpy() & (clusters >= 0)
        rows.append((str(name), *_link(column[has_value], clusters[has_value]), has_value.sum()))
    table = pd.DataFrame(rows, columns=["covariate", *Link._fields, "n_samples"])
    p_values = table["p_value"].dropna().astype(float)
    table["p_adjusted"] = pd.Series(stats.false_discovery_control(p_values), p_values.index, float)
    return table.sort_values("strength", ascending=False, kind="stable", ignore_index=True)


def crosstab(labels: ArrayLike, covariates: Any) -> pd.DataFrame:
    """Each covariate by cluster, as in the first table of a clinical paper.

    Parameters
    ----------
    labels : (n_samples,) array
        Each sample's cluster.
    covariates : DataFrame, or dict of (n_samples,) arrays
        Rows are matched by position. Survival times, dates and text of over 30 levels are left out.

    Returns
    -------
    DataFrame, with a column for each cluster
        Indexed by "covariate" and "level": the count of each category, or the "lower quartile",
        "median" and "upper quartile" of a number; then the count of "missing" values, if any.

    Examples
    --------
    >>> crosstab([0, 0, 1, 1], {"stage": ["I", "I", "I", "II"]}).to_numpy().tolist()
    [[2.0, 1.0], [0.0, 1.0]]
    """
    return tabulate(labels, sort_columns(as_frame(covariates)).ordinary)


def tabulate(labels: ArrayLike, ordinary: pd.DataFrame) -> pd.DataFrame:
    frame = with_missing(ordinary).reset_index(drop=True)
    names, clusters = numbered(labels, len(frame))
    frame, clusters = frame[clusters >= 0], clusters[clusters >= 0]
    rows: dict[tuple[str, str], Array] = {}
    for name, column in frame.select_dtypes(exclude=["datetime", "datetimetz"]).items():
        by_cluster = column.groupby(clusters)
        if is_continuous(column):
            quantiles = {"lower quartile": 0.25, "median": 0.5, "upper quartile": 0.75}
            levels = {level: by_cluster.quantile(share) for level, share in quantiles.items()}
        elif column.nunique() <= MAX_TABULATED_LEVELS:
            found = sorted(column.dropna().unique(), key=str)
            levels = {level_name(v): (column == v).groupby(clusters).sum() for v in found}
        else:
            continue
        if column.isna().any():
            levels["missing"] = column.isna().groupby(clusters).sum()
        rows |= {(str(name), level): values.to_numpy(float) for level, values in levels.items()}
    index = pd.MultiIndex.from_tuples(list(rows), names=["covariate", "level"])
    return pd.DataFrame(list(rows.values()), index, pd.Index(names, name="cluster"), float)


def _survival_link(outcome: Outcome, clusters: Array, known: Survival | None) -> Link:
    """Its strength is the root of Cox and Snell's R^2, less what chance would give."""
    if clusters.max() >= MAX_CLUSTERS:
        return Link("none: too many clusters")
    rows = outcome.is_complete & (clusters >= 0)
    found: Survival | LogRank
    found = known or log_rank(clusters[rows], outcome.times[rows], outcome.events[rows])
    if found.test is None:
        return Link("none: no two clusters were at risk at an event")
    excess = max(found.statistic - found.dof, 0.0)
    strength = float(np.sqrt(-np.expm1(-excess / rows.sum())))
    return Link(LOG_RANK, strength, found.test, found.p_value)


def _link(values: pd.Series, clusters: Array) -> Link:
    levels, distinct = pd.factorize(values)
    if len(distinct) < 2 or clusters.min() == clusters.max():
        return Link("none: it or the clusters do not vary")
    if is_continuous(values):
        return numeric_link(values.rank().to_numpy(float), clusters)
    if len(distinct) > min(len(values) / 2, MAX_LEVELS):
        return Link("none: too many levels")
    return categorical_link(contingency(levels, clusters)[0])


def matched(covariates: Any, views: Views) -> pd.DataFrame:
    """A row for each sample: by ID if both sides have them, and else by position."""
    frame = as_frame(covariates)
    if views.ids is None or isinstance(frame.index, pd.RangeIndex):
        if len(frame) != len(views):
            raise InputError(
                f"The covariates have {len(frame)} rows and no IDs to match. Give one for each of "
                f"the {len(views)} samples."
            )
        return frame
    ids = texts(frame.index)
    check_unique(ids, "the covariates")
    check_related([("the views", views.ids), ("the covariates", ids)])
    return frame.set_axis(ids).reindex(views.ids)
