"""How strongly the clusters follow batch, site, sex, age and the like."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from viewfuse._runtime.types import Array
from viewfuse.data.labels import numbered
from viewfuse.metrics import contingency

MAX_CODED_LEVELS = 12  # tuned: up to this many whole numbers name groups, such as batches
MAX_LEVELS = 10_000  # bounds the size of the contingency table
_COLUMNS = ["covariate", "measure", "strength", "p_value", "n_samples"]


def association(labels: ArrayLike, covariates: Any) -> pd.DataFrame:
    """The strength of each covariate's link to the clusters: 0 by chance, 1 at most.

    Categories get Cramér's V and a chi-squared test. Numbers get the correlation ratio of their
    ranks and a Kruskal-Wallis test. Both strengths are corrected for the number of groups.

    Parameters
    ----------
    labels : (n_samples,) array
        Each sample's cluster.
    covariates : DataFrame, or dict of (n_samples,) arrays
        Rows are matched by position; `read_covariates` matches a file on ID.
        Missing values are left out.

    Returns
    -------
    DataFrame, strongest first
        "covariate", "measure", "strength", "p_value" and "n_samples". A covariate that is
        constant, or nearly unique text such as an ID, has no strength.

    Examples
    --------
    >>> found = association([0, 0, 1, 1] * 10, {"site": list("aabb") * 10, "sex": list("fm") * 20})
    >>> found[["covariate", "strength"]].round(2)
      covariate  strength
    0      site       1.0
    1       sex       0.0
    """
    frame = pd.DataFrame(covariates)
    _, clusters = numbered(labels, len(frame))
    rows = []
    for name, column in frame.items():
        known = column.notna().to_numpy()
        measure, strength, p_value = _measure(column[known], clusters[known])
        rows.append((str(name), measure, strength, p_value, int(known.sum())))
    table = pd.DataFrame(rows, columns=_COLUMNS)
    return table.sort_values("strength", ascending=False, kind="stable", ignore_index=True)


def _measure(values: pd.Series, clusters: Array) -> tuple[str, float, float]:
    levels, distinct = pd.factorize(values)
    if len(distinct) < 2 or clusters.min() == clusters.max():
        return "none: it or the clusters do not vary", np.nan, np.nan
    if _is_continuous(values, distinct):
        return "correlation ratio", *_rank_ratio(values.rank().to_numpy(float), clusters)
    if len(distinct) > min(len(values) / 2, MAX_LEVELS):
        return "none: too many levels", np.nan, np.nan
    counts, _, _ = contingency(levels, clusters)
    return "Cramér's V", *_cramers_v(counts)


def _is_continuous(values: pd.Series, distinct: pd.Index) -> bool:
    if pd.api.types.is_datetime64_any_dtype(values):
        return True
    if not pd.api.types.is_numeric_dtype(values):
        return False
    has_fractions = (distinct.to_numpy(float) % 1 != 0).any()
    return bool(has_fractions or len(distinct) > MAX_CODED_LEVELS)


def _cramers_v(counts: Array) -> tuple[float, float]:
    """With Bergsma's correction, without which many small groups look linked by chance."""
    test = stats.chi2_contingency(counts, correction=False)
    n = counts.sum()
    phi_squared = np.maximum(test.statistic / n - test.dof / (n - 1), 0)
    corrected_dofs = [size - 1 - (size - 1) ** 2 / float(n - 1) for size in counts.shape]
    strength = np.sqrt(phi_squared / (min(corrected_dofs) + 1e-12))
    return float(strength.clip(0, 1)), float(test.pvalue)


def _rank_ratio(ranks: Array, clusters: Array) -> tuple[float, float]:
    """The correlation ratio of the ranks, from the Kruskal-Wallis statistic less its null mean."""
    groups = [group.to_numpy() for _, group in pd.Series(ranks).groupby(clusters)]
    test = stats.kruskal(*groups)
    excess = max(test.statistic - (len(groups) - 1), 0)
    eta_squared = excess / max(len(ranks) - len(groups), 1)
    return float(np.sqrt(eta_squared)), float(test.pvalue)
