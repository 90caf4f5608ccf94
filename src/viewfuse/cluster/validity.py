"""How good a clustering is, judged without labels."""

from typing import NamedTuple

import numpy as np
from scipy.special import entr

from viewfuse._linalg.dense import TINY
from viewfuse._runtime.compilation import compiled
from viewfuse._runtime.types import Array, Sparse
from viewfuse.cluster.ridge import LeaveOneOutRidge

MIN_CUT = 0.01  # tuned: a cut this light counts as clean, since a few links are always astray


class Cut(NamedTuple):
    """What a graph says of a clustering."""

    weight: float  # the links between clusters, as a share of those by chance, plus MIN_CUT
    balance: float  # the share of the links that chance would put between clusters
    evenness: float  # the effective number of clusters, as a share of their number


def cut_of(graph: Sparse, labels: Array) -> Cut:
    volumes = np.zeros(labels.max() + 1)
    labels = labels.astype(np.int32, copy=False)
    within = _links_within(graph.indptr, graph.indices, graph.data, labels, volumes)
    within /= volumes.sum() + TINY
    shares = volumes / (volumes.sum() + TINY)
    balance = float(1 - shares @ shares)
    weight = max(1 - within, 0) / max(balance, TINY) + MIN_CUT
    return Cut(weight, balance, float(np.exp(entr(shares).sum())) / len(shares))


def validity(graph: Sparse, ridge: LeaveOneOutRidge, labels: Array) -> float:
    """From 0 to 1: predictability times evenness, over the root of the cut's weight.

    Tiny clusters are easy to cut off and to predict, so they must be far cleaner to win.
    """
    if labels.min() == labels.max():
        return 0.0
    cut = cut_of(graph, labels)
    # In a few dimensions, flat borders are too much to ask, so predictability fades out.
    predictability = max(ridge.predictability(labels), MIN_CUT) ** (1 / (1 + ridge.l2_epsilon))
    return predictability * cut.evenness * (MIN_CUT / cut.weight) ** 0.5


@compiled
def _links_within(
    starts: Array, targets: Array, weights: Array, labels: Array, volumes: Array
) -> float:
    """The weight of the links within clusters. Each cluster's degrees are added to `volumes`."""
    within = 0.0
    for node in range(len(labels)):
        degree = 0.0
        for edge in range(starts[node], starts[node + 1]):
            degree += weights[edge]
            within += weights[edge] * (labels[np.uint32(targets[edge])] == labels[node])
        volumes[labels[node]] += degree
    return within
