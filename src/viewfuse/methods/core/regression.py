"""What a linear model that has not seen a sample says of its cluster."""

import numpy as np

from viewfuse._linalg.dense import mean_eigenvalue, unit_rows, whitening
from viewfuse._linalg.products import gram, project, squared_norms
from viewfuse._runtime.types import Array
from viewfuse.cluster.kmeans import group_means, lloyd

SCORE_RIDGE, REFINE_RIDGE = 0.1, 1.0  # in units of the mean eigenvalue of the codes
REFINE_ROUNDS = 6


class Regression:
    """Ridge regression of cluster membership on the codes. Leaving one out has a closed form."""

    def __init__(self, codes: Array, ridge: float = SCORE_RIDGE) -> None:
        centred = codes - codes.mean(axis=0)
        scatter = gram(centred).astype(float)
        whitener = whitening(scatter, ridge * mean_eigenvalue(scatter, len(codes) - 1))
        self._scores = project(centred, whitener.astype(np.float32))
        self._leverages = squared_norms(self._scores) + np.float32(1 / len(codes))

    def predictability(self, labels: Array) -> float:
        """The leave-one-out R squared."""
        shares = np.bincount(labels) / len(labels)
        errors = self._left_out_predictions(labels)
        errors[np.arange(len(labels)), labels] -= 1
        return float(1 - (squared_norms(errors.T) / (1 - shares)).sum() / len(labels))

    def refine(self, labels: Array) -> Array:
        """Move each sample to the cluster that a model fitted on all the others gives it."""
        for _ in range(REFINE_ROUNDS):
            sizes = np.bincount(labels)
            predicted = self._left_out_predictions(labels)
            points = unit_rows(predicted / np.sqrt(np.maximum(sizes, 1), dtype=np.float32))
            previous, labels = labels, lloyd(points, group_means(points, labels, len(sizes)), 1)[0]
            if (labels == previous).all():
                break
        return labels

    def _left_out_predictions(self, labels: Array) -> Array:
        n, sizes = len(labels), np.bincount(labels).astype(np.float32)
        predicted = project(self._scores, group_means(self._scores, labels, len(sizes)).T * sizes)
        predicted += sizes / n
        predicted[np.arange(n), labels] -= self._leverages
        predicted /= np.maximum(1 - self._leverages, 1e-3)[:, None]
        return predicted
