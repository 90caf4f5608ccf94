"""The H and P steps of MVCGE, and the loop that alternates them with the S step."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from viewfuse.methods.mvcge.graph import Graph, Penalties
from viewfuse.numerics.device import gram, project, squared_norms
from viewfuse.numerics.graphs import spectral_embedding, symmetric
from viewfuse.numerics.linalg import TINY, polar
from viewfuse.numerics.types import Array, Table
from viewfuse.progress import steps

ROTATION_ROUNDS = 30
CG_TOLERANCE, CG_ROUNDS = 1e-5, 500


class Solution(NamedTuple):
    scores: Array  # H before clipping; a row's largest entry is its cluster
    projection: Array  # P
    objective: list[float]


def rotated_start(graph: Table, k: int, points: Array, rng: np.random.Generator) -> Array:
    """The graph's leading eigenvectors, rotated to be as non-negative as they can."""
    vectors = spectral_embedding(symmetric(graph), k, points, rng)[1]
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
    for _ in steps("Round", max_iter):
        ratio = penalties.smoothness / penalties.convolution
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
    """Solve (I + ratio L) Y = target, for all columns, by preconditioned conjugate gradients."""
    links = symmetric(graph) * np.float32(ratio)
    diagonal = (1 + links.sum(axis=1))[:, None]

    def dots(left: Array, right: Array) -> Array:
        return np.einsum("ij,ij->j", left, right)

    solution = start.copy()
    residual = target - diagonal * solution + project(links, solution)
    direction = residual / diagonal
    energy, goal = dots(residual, direction), CG_TOLERANCE**2 * dots(target, target / diagonal)
    for _ in range(CG_ROUNDS):
        if (energy <= goal).all():
            break
        image = diagonal * direction - project(links, direction)
        step = energy / (dots(direction, image) + TINY)
        solution += step * direction
        residual -= step * image
        scaled = residual / diagonal
        previous, energy = energy, dots(residual, scaled)
        direction *= energy / (previous + TINY)
        direction += scaled
    return solution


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
