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

ROTATION_ROUNDS = 30  # tuned
CG_TOLERANCE = 1e-5  # derived: near the least relative residual that float32 can reach
CG_ROUNDS = 500  # bounds the time of one solve
MAX_RATIO = 1e4  # bounds lambda1 / lambda2: beyond it, smoothing leaves a constant and rounding


class Solution(NamedTuple):
    scores: Array  # H before clipping; a row's largest entry is its cluster
    projection: Array  # P
    objective: list[float]


def rotated_start(graph: Table, k: int, points: Array, rng: np.random.Generator) -> Array:
    """The graph's leading eigenvectors, rotated to be as non-negative as they can."""
    _, vectors = spectral_embedding(symmetric(graph), k, points, rng)
    vectors = vectors.astype(graph.dtype)
    _, pivots = linalg.qr(vectors.T, mode="r", pivoting=True)
    rotation = polar(vectors[pivots[:k]].T)
    for _ in range(ROTATION_ROUNDS):
        clipped = project(vectors, rotation).clip(0)
        rotation = polar(gram(vectors, clipped))
    return project(vectors, rotation)


def alternate(
    graph: Graph, projection: Array, penalties: Penalties, tol: float, max_iter: int
) -> Solution:
    """Update H (Eq. 9), P (Eq. 11) and S in turn, until H settles."""
    scores = smoothed = projection
    embedding = scores.clip(0)
    objective = []
    ratio = min(penalties.smoothness / penalties.convolution, MAX_RATIO)
    for _ in steps("Round", max_iter):
        smoothed = smooth(graph.matrix, project(graph.matrix, projection), ratio, smoothed)
        scores = polar(smoothed)
        previous = embedding
        embedding = scores.clip(0)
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
    affinity = symmetric(graph) * ratio
    root_diagonal = np.sqrt(1 + affinity.sum(axis=1))[:, None]
    affinity = affinity * (1 / root_diagonal) * (1 / root_diagonal.T)
    affinity = affinity.tocsr() if sparse.issparse(affinity) else affinity

    def times(flat: Array) -> Array:
        image = project(affinity, flat.reshape(target.shape)).ravel()
        return np.subtract(flat, image, out=image)

    system = LinearOperator((target.size, target.size), times, dtype=target.dtype)
    right_side = (target / root_diagonal).ravel()
    guess = (start * root_diagonal).ravel()
    solution, _ = cg(system, right_side, guess, rtol=CG_TOLERANCE, maxiter=CG_ROUNDS)
    return np.asarray(solution.reshape(target.shape) / root_diagonal)


def objective_value(
    graph: Graph, embedding: Array, projection: Array, penalties: Penalties
) -> float:
    """J, with each penalty expanded so that nothing dense of size n by n is formed."""
    matrix = graph.matrix
    energy = squared_norms(matrix).sum(dtype=float)  # |S|^2
    degrees = (matrix.sum(axis=0) + matrix.sum(axis=1)) / 2
    norms = squared_norms(embedding).astype(float)
    along_embedding = np.sum(embedding * project(matrix, embedding), dtype=float)
    along_projection = np.sum(embedding * project(matrix, projection), dtype=float)
    roughness = degrees @ norms - along_embedding  # tr(H'LH)
    misfit = energy - 2 * along_projection + norms.sum()  # |S - HP'|^2
    penalty = np.dot(
        (penalties.alpha, penalties.smoothness, penalties.convolution), (energy, roughness, misfit)
    )
    return float(np.sqrt(graph.residuals).sum() + penalty)
