"""The steps of a taught model: it knows the answered samples again, and classifies the others."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.special import softmax

from viewfuse._linalg.distances import nearest
from viewfuse._linalg.products import project, squared_norms
from viewfuse._runtime.types import Array, Sparse
from viewfuse.graph.affinity import adaptive_weights, from_lists
from viewfuse.pipeline import Step

NOT_RECALLED = -1


@dataclass(frozen=True, eq=False)
class Recall(Step):
    """Which of the answered samples a row is, by a few random projections of its scores."""

    op = "recall/1"
    directions: Array
    fingerprints: Array
    tolerance: float  # for rounding, which differs between machines and blocks of rows
    is_given: Array  # false for a sample that only stands for a cluster that was named whole

    def __call__(self, scores: Array) -> Array:
        queries = project(scores, self.directions)
        _, found = self._tree.query(queries, distance_upper_bound=self.tolerance)
        return np.where(found < len(self.fingerprints), found, NOT_RECALLED).astype(np.int32)

    def are_answered(self, recalled: Array) -> Array:
        return np.asarray((recalled != NOT_RECALLED) & self.is_given[recalled])

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.fingerprints)


@dataclass(frozen=True, eq=False)
class KernelExpansion(Step):
    """A weighted sum of kernels: linear, Gaussian, and interpolated from the nearest anchors."""

    op = "kernel_expansion/1"
    linear: Array  # coefficients of the scores, and then of the points
    basis: Array  # the scores at which the Gaussians are centred
    gaussian: Array  # their coefficients
    anchors: Array  # points
    n_neighbours: int
    interpolated: Array  # the anchors' values
    reach: Array  # from 0 to 1: how closely the graph links each anchor to an answer

    def __call__(self, scores: Array, *parts: Array) -> tuple[Array, Array]:
        """Each row's value for each class, and its reach. The parts join to its point."""
        points = np.hstack(parts)
        shares = interpolation(points, self.anchors, self.n_neighbours)
        values = project(np.hstack([scores, points]), self.linear)
        values += project(gaussian_kernel(scores, self.basis), self.gaussian)
        values += shares @ self.interpolated
        return values, shares @ self.reach

    def times(self, matrix: Array) -> "KernelExpansion":
        """The step whose values are these, times the matrix."""
        names = "linear", "gaussian", "interpolated"
        products = {name: np.float32(getattr(self, name) @ matrix) for name in names}
        return replace(self, **products)  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Decision(Step):
    """Probabilities are the softmax of the values. A recalled row has its answer for certain."""

    op = "decision/1"
    classes: Array  # for each cluster, its column of the values
    sharpness: float
    answers: Array  # the cluster of each sample that can be recalled
    centres: Array  # of the clusters, in the embedding

    def __call__(self, values: Array, recalled: Array) -> tuple[Array, Array, Array, Array]:
        """Each row's cluster, its second-best cluster, the confidence and the probabilities."""
        values = values[:, self.classes]
        rows = np.arange(len(values))
        is_recalled = recalled != NOT_RECALLED
        labels = np.where(is_recalled, self.answers[recalled], values.argmax(axis=1))
        probabilities = softmax(np.float32(self.sharpness) * values, axis=1)
        probabilities[is_recalled] = 0
        probabilities[is_recalled, labels[is_recalled]] = 1
        values[rows, labels] = -np.inf
        second_labels = values.argmax(axis=1).astype(np.int32)
        return labels.astype(np.int32), second_labels, probabilities[rows, labels], probabilities

    def renumbered(self, new_numbers: Array) -> "Decision":
        order = np.argsort(new_numbers)
        answers = new_numbers[self.answers]
        return Decision(self.classes[order], self.sharpness, answers, self.centres[order])


def interpolation(points: Array, anchors: Array, n_neighbours: int) -> Sparse:
    """For each point, weights on its nearest anchors that sum to 1."""
    indices, squared_distances = nearest(points, anchors, min(n_neighbours + 1, len(anchors)))
    # Rounding must not decide among anchors that all coincide with the point.
    squared_distances[:, -1] += np.float32(1e-4)
    weights = adaptive_weights(squared_distances)
    return from_lists(indices[:, : weights.shape[1]], weights, len(anchors))


def gaussian_kernel(scores: Array, basis: Array) -> Array:
    """Scores have about unit length, so the kernel needs no bandwidth."""
    exponents = project(scores, 2 * basis.T)
    exponents -= squared_norms(basis)
    exponents -= squared_norms(scores)[:, None]
    return np.exp(exponents, out=exponents)
