"""The consensus of several clusterings, by a weighted vote."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from viewfuse._runtime.types import Array


def weighted_vote(clusterings: Sequence[Array], weights: Array, k: int) -> Array:
    """Match each clustering's clusters to those of the first, then let each sample be voted on.

    If the vote would leave a cluster empty, the first clustering stands.
    """
    reference = clusterings[0].astype(np.intp)
    rows = np.arange(len(reference))
    votes = np.zeros((len(reference), k), np.float32)
    for labels, weight in zip(clusterings, weights, strict=True):
        overlaps = np.bincount(labels.astype(np.intp) * k + reference, minlength=k * k)
        _, matches = linear_sum_assignment(overlaps.reshape(k, k), maximize=True)
        votes[rows, matches[labels]] += weight
    elected = votes.argmax(axis=1).astype(np.int32)
    return elected if np.bincount(elected, minlength=k).all() else clusterings[0]
