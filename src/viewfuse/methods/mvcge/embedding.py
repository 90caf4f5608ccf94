"""The H and P steps of MVCGE, and the loop that alternates them with the S step."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg

from viewfuse._linalg.dense import polar
from viewfuse._linalg.products import gram, project, squared_norms
from viewfuse._runtime.types import Array, Table
from viewfuse.cluster.spectral import spectral_embedding
from viewfuse.graph.affinity import symmetric
from viewfuse.methods.mvcge.graph import Graph, Penalties
from viewfuse.progress import steps

ROTATION_ROUNDS = 30
CG_TOLERANCE, CG_ROUNDS = 1e-5, 500
MAX_RATIO = 1e4  # beyond it, smoothing leaves a constant and float32 rounding


class Solution(NamedTuple):
    scores: Array  # H before clipping; a row's largest entry is its cluster
    projection: Array  # P
    objective: list[float]


def rotated_start(graph: Table, k: int, points: Array, rng: np.random.Generator) -> Array:
    """The graph's leading eigenvectors, rotated to be as non-negative as they can."""
    vectors = spectral_embedding(symmetric(graph), k, points, rng)[1].astype(graph.dtype)
    pivots = linalg.qr(vectors.T, mode="r", pivoting=True)[1][:k]
    rotation = polar(vectors[pivots].T)
    for _ in range(ROTATION_ROUNDS):
        rotation = polar(gram(vectors, project(vectors, rotation).clip(0)))
    return project(vectors, rotation)


def alternate(
    graph: Graph, projection: Array, penalties: Penalties, tol: float, max_iter: int
) -> Solution:
    """Update H (Eq. 9), P (Eq. 11) and S in turn, until H settles."""
    scores = smoothed = projection
    embedding, objective = scores.clip(0), []
    ratio = min(penalties.smoothness / penalties.convolution, MAX_RATIO)
    for _ in steps("Round", max_iter):
        smoothed = smooth(graph.matrix, project(graph.matrix, projection), ratio, smoothed)
        scores = polar(smoothed)
        previous, embedding = embedding, scores.clip(0)
        projection = polar(gram(graph.matrix, embedding))
        graph.update(embedding, projection)
        objective.append(objective_value(graph, embedding, projection, penalties))
        if np.linalg.norm(embedding - previous) < tol * np.linalg.norm(embedding):
            break
    return Solution(scores, projection, objective)


def smooth(graph: Table, target: Array, ratio: float, start: Array) -> Array:
    """Solve (I + ratio L) Y = target by Jacobi-preconditioned conjugate gradients.

    All columns count as one vector, so that every step is a pass over contiguous memory.
    """
    links = symmetric(graph) * ratio
    roots = np.sqrt(1 + links.sum(axis=1))[:, None]
    links = links * (1 / roots) * (1 / roots.T)
    links = links.tocsr() if sparse.issparse(links) else links

    def times(flat: Array) -> Array:
        image = project(links, flat.reshape(target.shape)).ravel()
        return np.subtract(flat, image, out=image)

    system = LinearOperator((target.size, target.size), times, dtype=target.dtype)
    right, guess = (target / roots).ravel(), (start * roots).ravel()
    solution = cg(system, right, guess, rtol=CG_TOLERANCE, maxiter=CG_ROUNDS)[0]
    return np.asarray(solution.reshape(target.shape) / roots)


def objective_value(
    graph: Graph, embedding: Array, projection: Array, penalties: Penalties
) -> float:
    matrix = graph.matrix
    size = squared_norms(matrix).sum(dtype=float)
    degrees = (matrix.sum(axis=0) + matrix.sum(axis=1)) / 2
    lengths = squared_norms(embedding).astype(float)
    roughness = degrees @ lengths - np.sum(embedding * project(matrix, embedding), dtype=float)
    misfit = size - 2 * np.sum(embedding * project(matrix, projection), dtype=float) + lengths.sum()
    return float(np.sqrt(graph.residuals).sum() + np.dot(penalties, (size, roughness, misfit)))
