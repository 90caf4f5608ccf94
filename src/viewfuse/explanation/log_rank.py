"""The log-rank test over all clusters."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from viewfuse._runtime.compilation import compiled
from viewfuse._runtime.types import Array
from viewfuse.explanation.permutation import monte_carlo_p, shuffles

LOG_RANK = "log-rank"
# Simulated: from these sizes on, the chi-squared and normal tails are within a factor of about two.
MIN_SAMPLES = 30
MIN_EXPECTED_EVENTS = 10
RIDGE = 1e-10  # the covariance is singular, since the excesses sum to 0
SAMPLE_COST = 30  # in about nanoseconds, for each permutation


class LogRank(NamedTuple):
    """`test` is None, and the numbers NaN, unless two clusters were at risk at an event."""

    test: str | None
    statistic: float
    dof: int
    p_value: float


def are_large(sizes: Array, events: Array) -> bool:
    """Whether groups of these sizes can be compared by large-sample tests."""
    smallest = sizes.min()
    return bool(smallest >= MIN_SAMPLES and smallest * events.mean() >= MIN_EXPECTED_EVENTS)


def log_rank(clusters: Array, times: Array, events: Array) -> LogRank:
    """With a small cluster, the p-value is from permutations of the labels.

    Each permutation gets its own variance. That keeps the test valid in large samples even where
    follow-up differs between the clusters (Neuhaus, 1993).
    """
    latest_first = np.lexsort((events, -times))
    times, events = times[latest_first], events[latest_first].astype(float)
    _, clusters, sizes = np.unique(clusters[latest_first], return_inverse=True, return_counts=True)
    k = len(sizes)
    # Numbered by size, so that the permutations do not depend on the clusters' names.
    clusters = np.argsort(np.argsort(sizes))[clusters]

    def statistics(excesses: Array, covariances: Array) -> Array:
        solved = np.linalg.solve(covariances + RIDGE * np.eye(k), excesses[..., None])
        return np.asarray((excesses * solved[..., 0]).sum(axis=1))

    def draw(count: int, rng: np.random.Generator) -> Array:
        return statistics(*_moments(shuffles(clusters, count, rng), k, times, events))

    excess, covariance = _moments(clusters[None], k, times, events)
    dof = int(np.linalg.matrix_rank(covariance[0], tol=1e-7, hermitian=True))
    if not dof:
        return LogRank(None, np.nan, 0, np.nan)
    statistic = float(statistics(excess, covariance)[0])
    if are_large(sizes, events):
        return LogRank(LOG_RANK, statistic, dof, float(stats.chi2.sf(statistic, dof)))
    cost = SAMPLE_COST * len(times) + (events.sum() + k) * k**2
    return LogRank(f"permutation {LOG_RANK}", statistic, dof, monte_carlo_p(statistic, draw, cost))


@compiled
def _moments(labellings: Array, k: int, times: Array, events: Array) -> tuple[Array, Array]:
    """For each row of labels: observed less expected events, and their hypergeometric covariance.

    The times descend, so the samples at risk are those that have been passed.
    """
    excesses = np.zeros((len(labellings), k))
    covariances = np.zeros((len(labellings), k, k))
    for row in range(len(labellings)):
        at_risk = np.zeros(k)
        n_events = 0.0
        for sample in range(len(times)):
            at_risk[labellings[row, sample]] += 1
            excesses[row, labellings[row, sample]] += events[sample]
            n_events += events[sample]
            n = sample + 1
            if n_events == 0 or (n < len(times) and times[n] == times[sample]):
                continue
            weight = n_events * (n - n_events) / max(n - 1, 1)
            for a in range(k):
                share = at_risk[a] / n
                excesses[row, a] -= n_events * share
                covariances[row, a, a] += weight * share
                for b in range(k):
                    covariances[row, a, b] -= weight * share / n * at_risk[b]
            n_events = 0.0
    return excesses, covariances
