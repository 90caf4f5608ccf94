"""The strength and the test of a link between the clusters and one categorical or numeric value."""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

from viewfuse._runtime.types import Array
from viewfuse.explanation.permutation import monte_carlo_p, shuffles

MIN_EXPECTED = 5  # Cochran's rule: below this count, the chi-squared distribution is a poor guide
# In about nanoseconds, for each draw.
CELL_COST = 150
SAMPLE_COST = 30


class Link(NamedTuple):
    measure: str
    strength: float = np.nan
    test: str | None = None
    p_value: float = np.nan


def categorical_link(counts: Array) -> Link:
    """From a contingency table without empty rows or columns."""
    if stats.contingency.expected_freq(counts).min() >= MIN_EXPECTED:
        test, p_value = "chi-squared", stats.chi2_contingency(counts, correction=False).pvalue
    elif counts.shape == (2, 2):
        test, p_value = "Fisher's exact", stats.fisher_exact(counts).pvalue
    else:
        test, p_value = "Monte Carlo Fisher's exact", _simulated_fisher(counts)
    return Link("Cramér's V", cramers_v(counts), test, float(p_value))


def cramers_v(counts: Array) -> float:
    """With Bergsma's correction, without which many small groups look linked by chance."""
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if min(counts.shape) < 2:
        return np.nan
    test = stats.chi2_contingency(counts, correction=False)
    n = counts.sum()
    phi_squared = np.maximum(test.statistic / n - test.dof / (n - 1), 0)
    corrected_dofs = [size - 1 - (size - 1) ** 2 / float(n - 1) for size in counts.shape]
    return float(np.sqrt(phi_squared / (min(corrected_dofs) + 1e-12)).clip(0, 1))


def numeric_link(ranks: Array, clusters: Array) -> Link:
    """The correlation ratio of the ranks, from the Kruskal-Wallis statistic less its null mean."""
    _, clusters, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    n, k = len(ranks), len(sizes)
    scores = (ranks - ranks.mean()) / ranks.std(ddof=1)
    statistic = float(np.square(np.bincount(clusters, scores)) @ (1 / sizes))
    eta_squared = max(statistic - (k - 1), 0) / max(n - k, 1)

    # A number that is mostly 0 is a rare category in effect, so only its other values count.
    share_varying = 1 - np.unique(ranks, return_counts=True)[1].max() / n
    if sizes.min() * share_varying >= MIN_EXPECTED:
        test, p_value = "Kruskal-Wallis", float(stats.chi2.sf(statistic, k - 1))
    else:
        test, p_value = "permutation Kruskal-Wallis", _permuted_kruskal(statistic, scores, sizes)
    return Link("correlation ratio", float(np.sqrt(eta_squared)), test, p_value)


def _simulated_fisher(counts: Array) -> float:
    """The chance of a table with these margins that is no likelier than this one."""

    def improbability(tables: Array) -> Array:
        return np.asarray(special.gammaln(tables + 1).sum(axis=(-2, -1)))

    tables = stats.random_table(np.sort(counts.sum(axis=1)), np.sort(counts.sum(axis=0)))
    return monte_carlo_p(
        float(improbability(counts)),
        lambda count, rng: improbability(tables.rvs(count, random_state=rng)),
        CELL_COST * counts.size,
    )


def _permuted_kruskal(statistic: float, scores: Array, sizes: Array) -> float:
    sizes = np.sort(sizes)
    starts = sizes.cumsum() - sizes

    def draw(count: int, rng: np.random.Generator) -> Array:
        sums = np.add.reduceat(shuffles(scores, count, rng), starts, axis=1)
        return np.asarray(np.square(sums) @ (1 / sizes))

    return monte_carlo_p(statistic, draw, SAMPLE_COST * len(scores))
