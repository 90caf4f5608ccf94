"""Sparse neighbour graphs and their spectral embedding."""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

from viewfuse.numerics.device import project
from viewfuse.numerics.eigen import leading_eigenpairs
from viewfuse.numerics.kmeans import group_means, kmeans
from viewfuse.numerics.linalg import TINY, scale_rows, unit_rows
from viewfuse.numerics.neighbours import neighbours
from viewfuse.numerics.types import Array, Sparse, Table, with_values

CACHED_VALUES = 2**18  # an embedding up to this size fits the cache in any order


def from_lists(indices: Array, weights: Array, n_columns: int | None = None) -> Sparse:
    """The matrix whose row i holds `weights[i]` in the columns `indices[i]`."""
    n, count = indices.shape
    starts = np.arange(n + 1, dtype=np.int32) * np.int32(count)
    parts = weights.flatten(), indices.astype(np.int32).ravel(), starts
    return sparse.csr_array(parts, shape=(n, n_columns or n))


def symmetric(matrix: Table) -> Table:
    return (matrix + matrix.T) * np.float32(0.5)


def adaptive_weights(squares: Array) -> Array:
    """Weights that fall linearly with squared distance, reach 0 at the last column and sum to 1.

    They need no bandwidth. The last column is dropped, unless it is the only one.
    """
    if squares.shape[1] == 1:
        return np.ones_like(squares)
    # The small share keeps equally distant neighbours, such as duplicates, linked.
    weights = squares[:, -1:] * np.float32(1 + 1e-5) + np.float32(1e-12) - squares[:, :-1]
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def adaptive_graph(indices: Array, squares: Array) -> Sparse:
    """The symmetric graph of `adaptive_weights` over neighbour lists."""
    weights = adaptive_weights(squares)
    return symmetric(from_lists(indices[:, : weights.shape[1]], weights))


def normalised(graph: Sparse) -> tuple[Sparse, Array]:
    """D^-1/2 W D^-1/2, and the square roots of the degrees."""
    roots = np.sqrt(np.maximum(graph.sum(axis=1), TINY))
    return scale_rows(with_values(graph, graph.data / roots[graph.indices]), 1 / roots), roots


def local_order(graph: Sparse) -> Array:
    """With neighbours stored close together, graph products do not wait for memory."""
    return np.asarray(reverse_cuthill_mckee(graph, symmetric_mode=True))


def spectral_embedding(
    graph: Sparse, k: int, points: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The k leading eigenvalues and eigenvectors of the normalised graph.

    Each connected component has an eigenvector that can be written down. With more than k
    components, those nearest in `points` are merged, small ones first.
    """
    affinity, roots = normalised(sparse.csr_array(graph, dtype=np.float32, copy=True))
    affinity.eliminate_zeros()
    n = len(roots)
    n_parts, parts = connected_components(affinity, directed=False)
    if n_parts > k:
        parts, n_parts = kmeans(group_means(points, parts, n_parts)[parts], k, rng), k
    known = np.zeros((n, n_parts), np.float32)
    known[np.arange(n), parts] = roots / np.sqrt(np.bincount(parts, roots**2))[parts]
    if n_parts == k:
        return np.ones(k), known

    order: Array | slice = slice(None)
    if n * max(k, 16) > CACHED_VALUES:
        order = local_order(affinity)
        affinity = affinity[order][:, order]
    times, vectors = partial(project, affinity), np.empty((n, k - n_parts), np.float32)
    values, vectors[order] = leading_eigenpairs(
        times, n, k - n_parts, rng, radius=1, known=known[order]
    )
    return np.r_[np.ones(n_parts), values], np.hstack([known, vectors])


def spectral_labels(points: Array, k: int, rng: np.random.Generator) -> Array:
    """Normalised spectral clustering, with no more neighbours than a mean cluster has rows."""
    graph = adaptive_graph(*neighbours(points, min(20, len(points) // k) + 1))
    return kmeans(unit_rows(spectral_embedding(graph, k, points, rng)[1]), k, rng)
