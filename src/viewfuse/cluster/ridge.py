"""What a linear model that has not seen a sample says of its cluster."""

from typing import NamedTuple

import numpy as np

from viewfuse._linalg.dense import mean_eigenvalue, unit_rows, whitening
from viewfuse._linalg.products import gram, project, squared_norms
from viewfuse._runtime.types import Array
from viewfuse.cluster.kmeans import group_means, lloyd
from viewfuse.preprocess.joint import l2_epsilon

# Tuned, in units of the mean eigenvalue of the PC scores.
SCORING_RIDGE = 0.1
REFINING_RIDGE = 1.0
# These bound the cost.
MAX_REFINING_ROUNDS = 4
MAX_DIMENSIONS = 128


class Prediction(NamedTuple):
    predictability: float  # the leave-one-out R squared, over the clusters by their sizes
    n_contrasts: float  # how many of the k - 1 contrasts are predictable: Pillai's trace


class LeaveOneOutRidge:
    """Ridge regression of cluster membership on PC scores. Leaving one out has a closed form."""

    def __init__(self, scores: Array, ridge: float = SCORING_RIDGE) -> None:
        centred = scores - scores.mean(axis=0)
        scatter = gram(centred).astype(float)
        self.l2_epsilon = l2_epsilon(scatter)
        whitener = whitening(scatter, ridge * mean_eigenvalue(scatter, len(scores) - 1))
        self._whitened = project(centred, whitener.astype(np.float32))
        self._leverages = squared_norms(self._whitened) + np.float32(1 / len(scores))

    def judge(self, labels: Array) -> Prediction:
        n = len(labels)
        sizes = np.bincount(labels)
        errors = self._memberships(labels)
        errors[np.arange(n), labels] -= 1
        by_cluster = squared_norms(errors.T)
        return Prediction(
            predictability=float(1 - by_cluster @ (1 / (n - sizes).clip(1))),
            n_contrasts=float(np.count_nonzero(sizes) - 1 - by_cluster @ (1 / sizes.clip(1))),
        )

    def predictability(self, labels: Array) -> float:
        return max(self.judge(labels).predictability, 0)

    def refine(self, labels: Array) -> Array:
        """Move each sample to the cluster that a model fitted on all the others gives it."""
        for _ in range(MAX_REFINING_ROUNDS):
            points = unit_rows(self.discriminants(labels))
            k = points.shape[1]
            centres = group_means(points, labels, k)
            if k > MAX_DIMENSIONS:  # distances in k dimensions to k centres would be quadratic
                axes = np.random.default_rng(0).standard_normal((k, MAX_DIMENSIONS), np.float32)
                points, centres = project(points, axes), project(centres, axes)
            moved = lloyd(points, centres, 1)[0]
            if (moved == labels).all():
                break
            labels = moved
        return labels

    def discriminants(self, labels: Array) -> Array:
        """The predicted memberships, on one scale for clusters of any size."""
        deviations = np.sqrt(np.maximum(np.bincount(labels), 1), dtype=np.float32)
        return np.asarray(self._memberships(labels) / deviations)

    def r_squared(self, targets: Array) -> float:
        """The leave-one-out R squared of any centred targets."""
        errors = targets - project(self._whitened, gram(self._whitened, targets))
        missed = squared_norms(errors) @ np.maximum(1 - self._leverages, 1e-3) ** -2
        return float(1 - (missed + 1e-6) / (squared_norms(targets).sum() + 1e-6))

    def _memberships(self, labels: Array) -> Array:
        """Each sample's membership of each cluster, as predicted without that sample."""
        n = len(labels)
        sizes = np.bincount(labels).astype(np.float32)
        coefficients = group_means(self._whitened, labels, len(sizes)).T * sizes
        predicted = project(self._whitened, coefficients)
        predicted += sizes / n
        predicted[np.arange(n), labels] -= self._leverages
        predicted /= np.maximum(1 - self._leverages, 1e-3)[:, None]
        return predicted
