"""The words that set each cluster's texts apart."""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special, stats

from viewfuse._runtime.types import Array
from viewfuse.data import Views

BY_CHANCE = 0.05  # that a random group gets any key word


class KeyWord(NamedTuple):
    """A word, with the share of the texts that have it, in a cluster and in all the others."""

    view: str
    word: str
    inside: float
    outside: float


def key_words(views: Views, view: int, numbers: Array, top: int) -> list[list[KeyWord]]:
    """For each cluster, the words of the highest log-likelihood ratio (Dunning's G).

    It favours words that are both frequent in the cluster and rare elsewhere.
    """
    k, words = numbers.max() + 1, np.asarray(views.features[view])
    rows = np.flatnonzero(views.present[:, view] & (numbers >= 0))
    members = sparse.csr_array((np.ones(len(rows)), (numbers[rows], rows)), (k, len(views)))
    sizes = members.sum(axis=1)
    by_cluster = sparse.csr_array(members @ (views.tables[view] > 0).astype(float))
    totals = by_cluster.sum(axis=0)
    critical = stats.chi2.isf(2 * BY_CHANCE / (len(words) + 1), 1)

    def of_cluster(cluster: int) -> list[KeyWord]:
        n_in, n_out = sizes[cluster], len(rows) - sizes[cluster]
        if not n_in or not n_out:
            return []
        own = by_cluster[[cluster]].sorted_indices()
        inside, outside = own.data / n_in, (totals[own.indices] - own.data) / n_out
        overall = totals[own.indices] / len(rows)
        g = 2 * (n_in * _divergence(inside, overall) + n_out * _divergence(outside, overall))
        clear = np.flatnonzero((inside > outside) & (g > critical))
        best = clear[np.argsort(-g[clear], kind="stable")[:top]]
        name = views.names[view]
        return [
            KeyWord(name, words[own.indices[at]], float(inside[at]), float(outside[at]))
            for at in best
        ]

    return [of_cluster(cluster) for cluster in range(k)]


def _divergence(shares: Array, expected: Array) -> Array:
    return special.rel_entr(shares, expected) + special.rel_entr(1 - shares, 1 - expected)
