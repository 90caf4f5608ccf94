"""A score for partitions that needs no labels."""

from collections.abc import Sequence

import numpy as np
from scipy.special import entr

from viewfuse._runtime.compilation import compiled
from viewfuse._runtime.types import Array
from viewfuse.methods.core.regression import Regression

JUDGING_NEIGHBOURS = 10
COHESION, PREDICTABILITY, EVENNESS = 0.5, 0.15, 0.28


class Judge:
    """Asks three things of a partition.

    Cohesion: do neighbours share a cluster more often than by chance? Predictability: can a linear
    model that has not seen a sample tell its cluster (leave-one-out R squared)? Evenness, the
    entropy of the sizes, stops specks from winning: they pass both tests.
    """

    def __init__(
        self, regression: Regression, neighbour_lists: Sequence[Array], softening: float
    ) -> None:
        self._regression, self._neighbour_lists = regression, neighbour_lists
        # In a few dimensions, flat borders are too much to ask.
        self._weights = COHESION, PREDICTABILITY / (1 + softening), EVENNESS

    def score(self, labels: Array) -> float:
        """The weighted mean of the three measures; 1 at most."""
        shares = np.bincount(labels) / len(labels)
        if shares.max() == 1:
            return 0.0
        cohesion = modularity(labels, self._neighbour_lists) / (1 - np.square(shares).sum())
        # Among a few clusters one is often dominant, so evenness counts in full only from ten.
        evenness = entr(shares).sum() / np.log(max(len(shares), 10))
        measures = cohesion, self._regression.predictability(labels), evenness
        return float(np.average(measures, weights=self._weights))


def modularity(labels: Array, neighbour_lists: Sequence[Array]) -> float:
    """The share of near neighbours that are in the same cluster, less the share by chance."""
    shares = np.bincount(labels) / len(labels)
    count = min(max(len(labels) // len(shares) // 2, 1), JUDGING_NEIGHBOURS)
    labels = labels.astype(np.int32, copy=False)
    leads = [_lead_over_chance(labels, shares, lists, count) for lists in neighbour_lists]
    return float(sum(leads) / len(leads))


@compiled
def _lead_over_chance(labels: Array, shares: Array, lists: Array, count: int) -> float:
    lead, count = 0.0, min(count, lists.shape[1])
    for i in range(len(labels)):
        for j in range(count):
            other = labels[np.uint32(lists[i, j])]
            lead += (other == labels[i]) - shares[np.uint32(other)]
    return lead / (len(labels) * count)
