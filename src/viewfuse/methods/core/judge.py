"""A score for partitions that needs no labels, and a refinement that raises it."""

from collections.abc import Sequence

import numpy as np
from scipy.special import entr

from viewfuse.numerics.device import gram, project, squared_norms
from viewfuse.numerics.kmeans import lloyd
from viewfuse.numerics.linalg import TINY, descending_eigh, group_means, unit_rows
from viewfuse.numerics.types import Array

SCORE_RIDGE, REFINE_RIDGE = 0.1, 1.0  # in units of the mean eigenvalue of the codes
JUDGING_NEIGHBOURS = 10
COHESION, PREDICTABILITY, EVENNESS = 0.5, 0.15, 0.28
REFINE_ROUNDS = 6


class Judge:
    """Asks three things of a partition.

    Cohesion: do neighbours share a cluster more often than by chance? Predictability: can a linear
    model that has not seen a sample tell its cluster (leave-one-out R squared)? Evenness, the
    entropy of the sizes, stops specks from winning: they pass both tests.
    """

    def __init__(self, codes: Array, neighbour_lists: Sequence[Array], softening: float) -> None:
        centred = codes - codes.mean(axis=0)
        values, axes = descending_eigh(gram(centred))
        kept = values > 1e-6 * values[0]
        self._values = values[kept].astype(np.float32)
        self._scores = project(centred, axes[:, kept].astype(np.float32))
        self._leverages = {
            ridge: np.square(self._scores) @ self._inverse(ridge) + np.float32(1 / len(codes))
            for ridge in (SCORE_RIDGE, REFINE_RIDGE)
        }
        self._neighbour_lists = neighbour_lists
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
        measures = cohesion, self.predictability(labels), evenness
        return float(np.average(measures, weights=self._weights))

    def predictability(self, labels: Array) -> float:
        shares = np.bincount(labels) / len(labels)
        errors = self._left_out_predictions(labels, SCORE_RIDGE)
        errors[np.arange(len(labels)), labels] -= 1
        return float(1 - (squared_norms(errors.T) / (1 - shares)).sum() / len(labels))

    def refine(self, labels: Array) -> Array:
        """Move each sample to the cluster that a model fitted on all the others gives it."""
        for _ in range(REFINE_ROUNDS):
            sizes = np.bincount(labels)
            predicted = self._left_out_predictions(labels, REFINE_RIDGE)
            points = unit_rows(predicted / np.sqrt(np.maximum(sizes, 1), dtype=np.float32))
            previous, labels = labels, lloyd(points, group_means(points, labels, len(sizes)), 1)[0]
            if (labels == previous).all():
                break
        return labels

    def _inverse(self, ridge: float) -> Array:
        return 1 / (self._values + ridge * self._values.sum() / max(len(self._values), 1) + TINY)

    def _left_out_predictions(self, labels: Array, ridge: float) -> Array:
        """Ridge regression of cluster membership; leaving one out has a closed form."""
        n, sizes = len(labels), np.bincount(labels).astype(np.float32)
        sums = group_means(self._scores, labels, len(sizes)).T * sizes
        predicted = project(self._scores, self._inverse(ridge)[:, None] * sums)
        predicted += sizes / n
        leverages = self._leverages[ridge]
        predicted[np.arange(n), labels] -= leverages
        predicted /= np.maximum(1 - leverages, 1e-3)[:, None]
        return predicted


def modularity(labels: Array, neighbour_lists: Sequence[Array]) -> float:
    """The share of near neighbours that are in the same cluster, less the share by chance."""
    sizes = np.bincount(labels)
    count = int(np.clip(len(labels) // len(sizes) // 2, 1, JUDGING_NEIGHBOURS))
    around = labels[np.hstack([lists[:, :count] for lists in neighbour_lists])]
    chance = sizes @ np.bincount(around.ravel(), minlength=len(sizes)) / around.size
    return float((around == labels[:, None]).mean() - chance / len(labels))
