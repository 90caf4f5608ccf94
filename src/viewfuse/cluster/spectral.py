"""Spectral embedding of a graph, and normalised spectral clustering."""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from viewfuse._linalg.dense import unit_rows
from viewfuse._linalg.eigen import leading_eigenpairs
from viewfuse._linalg.products import project
from viewfuse._runtime.types import Array, Sparse
from viewfuse.cluster.kmeans import group_means, kmeans
from viewfuse.graph.affinity import adaptive_graph, local_order, normalised
from viewfuse.graph.neighbours import neighbours

CACHED_VALUES = 2**18  # an embedding up to this size fits the cache in any order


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
