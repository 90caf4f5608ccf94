"""Four embeddings of the joint PC scores, and their kNN graphs. No one of them suits all data."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from viewfuse._linalg.dense import TINY, fix_signs, mean_eigenvalue, whitening
from viewfuse._linalg.eigen import leading_axes
from viewfuse._linalg.products import gram, project
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array, Sparse
from viewfuse.graph.affinity import adaptive_graph
from viewfuse.graph.neighbours import distinct_neighbours
from viewfuse.pipeline import Step, apply
from viewfuse.preprocess.joint import VIEW_COMPONENTS, WHITEN, JointPCA, l2_epsilon
from viewfuse.preprocess.steps import Linear, SoftNormaliseRows

SPACES = ("shared", "plain", "local", "whitened")
MAX_NEIGHBOURS = 15  # the single-cell field's custom
# All tuned.
DIMENSIONS_PER_CLUSTER = 4
MIN_DIMENSIONS = 20
LOCAL_NEIGHBOURS = 3
LOCAL_RIDGE = 0.2


class Embedding(NamedTuple):
    """Rows in one space."""

    steps: list[Step]  # from the joint PC scores
    points: Array
    knn_indices: Array
    graph: Sparse


def embed(
    joint: JointPCA, scores: Array, identities: Array, k: int, names: Sequence[str] = SPACES
) -> dict[str, Embedding]:
    """Rows of joint PC scores in spaces sized for k clusters. Equal rows share an identity."""
    spaces = Spaces(joint, k)
    n_neighbours = int(np.clip(len(scores) // k, 3, MAX_NEIGHBOURS))

    def embedding(steps: list[Step]) -> Embedding:
        points = apply(steps, scores)
        indices, squared_distances = distinct_neighbours(points, n_neighbours + 1, identities)
        return Embedding(steps, points, indices, adaptive_graph(indices, squared_distances))

    shared = embedding(spaces.shared())  # first, since the local space needs its neighbours

    def named(name: str) -> Embedding:
        if name == "local":
            return embedding(spaces.local(shared.knn_indices))
        return shared if name == "shared" else embedding(getattr(spaces, name)())

    return dict(zip(names, in_parallel(named, names), strict=True))


class Spaces:
    """Each method fits one embedding, and returns the steps from the joint PC scores to it.

    `shared` and `whitened` normalise the rows. That suits text and images, but smears a large
    central cluster over all directions.
    """

    def __init__(self, joint: JointPCA, k: int) -> None:
        self._joint = joint
        self._k = k
        self._n_dimensions = max(DIMENSIONS_PER_CLUSTER * k, MIN_DIMENSIONS)

    def shared(self) -> list[Step]:
        """The directions in which the views vary together."""
        projection = self._projection(self._joint.shared_axes(self._k))
        return [projection, SoftNormaliseRows(self._joint.l2_epsilon)]

    def plain(self) -> list[Step]:
        """Principal components of the joined views, without whitening."""
        variances = np.diag(self._joint.covariance).astype(float)
        unwhitening = variances ** (WHITEN / (1 - WHITEN) / 2)
        factors = unwhitening * self._weighting(variances * unwhitening**2, self._joint.blocks)
        return [self._pca_after(factors, max(self._n_dimensions, VIEW_COMPONENTS))]

    def local(self, knn_indices: Array) -> list[Step]:
        """Whitened by the covariance within neighbourhoods, which plays down lighting or pose."""
        scores = self._joint.scores[: len(knn_indices)]
        ranks = knn_indices[:, :LOCAL_NEIGHBOURS].T
        scatter = np.sum([gram(scores - scores[rank]) for rank in ranks], axis=0, dtype=float)
        ridge = LOCAL_RIDGE * mean_eigenvalue(scatter, len(scores) - 1)
        transform = whitening(scatter, ridge).astype(np.float32)
        covariance = project(project(transform.T, self._covariance), transform)
        return [self._projection(transform @ leading_axes(covariance, self._n_dimensions))]

    def whitened(self) -> list[Step]:
        """Each view's leading components count the same, so that no strong nuisance rules."""
        count = self._n_dimensions
        leading = [slice(b.start, min(b.stop, b.start + count)) for b in self._joint.blocks]
        variances = np.diag(self._covariance).astype(float)
        factors = self._weighting(np.ones_like(variances), leading) / np.sqrt(variances + TINY)
        projection = self._pca_after(factors, count)
        covariance = projection.matrix.T @ self._covariance @ projection.matrix
        return [projection, SoftNormaliseRows(l2_epsilon(covariance))]

    @property
    def _covariance(self) -> Array:
        return self._joint.imputed_covariance

    def _weighting(self, variances: Array, blocks: list[slice]) -> Array:
        """Column factors that give each view its weight in variance, and 0 outside `blocks`."""
        factors = np.zeros(len(variances))
        for block, weight in zip(blocks, self._joint.weights, strict=True):
            factors[block] = np.sqrt(weight / (variances[block].sum() + TINY))
        return factors

    def _pca_after(self, factors: Array, count: int) -> Linear:
        """Principal components of the scores times these factors."""
        axes = leading_axes(self._covariance * np.outer(factors, factors), count)
        return self._projection(factors[:, None] * axes)

    def _projection(self, axes: Array) -> Linear:
        """Onto `axes`, centred and with a total variance of 1."""
        variance = max(np.sum(axes * (self._covariance @ axes)), 1e-12)
        matrix = np.ascontiguousarray(fix_signs(axes) / np.sqrt(variance), np.float32)
        return Linear(matrix, self._joint.mean @ matrix)
