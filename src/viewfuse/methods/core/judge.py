"""A score for partitions that needs no labels, and a refinement that raises it."""

from collections.abc import Sequence

import numpy as np

from viewfuse.numerics.device import gram, project, squared_norms
from viewfuse.numerics.kmeans import lloyd
from viewfuse.numerics.linalg import TINY, descending_eigh, group_means, unit_rows
from viewfuse.numerics.types import Array

SCORE_RIDGE, REFINE_RIDGE = 0.1, 1.0  # in units of the mean eigenvalue of the codes
JUDGING_NEIGHBOURS = 10
UNANIMOUS_NEIGHBOURS = 8
REFINE_ROUNDS = 6


class Judge:
    """Asks two things of a partition, each corrected for chance.

    Do neighbours share a cluster (modularity)? Can a sample's cluster be predicted by a linear
    model that has not seen that sample (leave-one-out R squared)? The first alone favours
    chains and the second alone favours specks, so their mean is the score.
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
        self._neighbour_lists, self._softening = neighbour_lists, softening

    def score(self, labels: Array) -> float:
        linked = modularity(labels, self._neighbour_lists)
        # In a few dimensions, flat borders are too much to ask: there, neighbours predict.
        attainable = 1 - np.square(np.bincount(labels) / len(labels)).sum()
        unbroken = float(np.clip(linked / (attainable + TINY), 0, 1)) ** UNANIMOUS_NEIGHBOURS
        predicted = self.predictability(labels) + self._softening * unbroken
        return (linked + predicted / (1 + self._softening)) / 2

    def predictability(self, labels: Array) -> float:
        shares = np.bincount(labels) / len(labels)
        errors = self._left_out_predictions(labels, SCORE_RIDGE)
        errors[np.arange(len(labels)), labels] -= 1
        if shares.max() == 1:
            return 0.0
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
