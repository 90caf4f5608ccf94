"""Sparse affinity graphs from kNN indices and distances."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from viewfuse._linalg.dense import TINY, scale_rows
from viewfuse._runtime.types import Array, Sparse, Table, with_values


def from_lists(indices: Array, weights: Array, n_columns: int | None = None) -> Sparse:
    """The matrix whose row i holds `weights[i]` in the columns `indices[i]`."""
    n, count = indices.shape
    indptr = np.arange(n + 1, dtype=np.int32) * np.int32(count)
    columns = indices.astype(np.int32).ravel()
    return sparse.csr_array((weights.flatten(), columns, indptr), shape=(n, n_columns or n))


def symmetric(matrix: Table) -> Table:
    return (matrix + matrix.T) * np.float32(0.5)


def adaptive_weights(squared_distances: Array) -> Array:
    """Weights that fall linearly with squared distance, reach 0 at the last column and sum to 1.

    They need no bandwidth. The last column is dropped, unless it is the only one.
    """
    if squared_distances.shape[1] == 1:
        return np.ones_like(squared_distances)
    # The small margin keeps equally distant neighbours, such as duplicates, linked.
    cutoff = squared_distances[:, -1:] * np.float32(1 + 1e-5) + np.float32(1e-12)
    weights = cutoff - squared_distances[:, :-1]
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def adaptive_graph(indices: Array, squared_distances: Array) -> Sparse:
    """The symmetric graph of `adaptive_weights` over kNN indices."""
    weights = adaptive_weights(squared_distances)
    return symmetric(from_lists(indices[:, : weights.shape[1]], weights))


def mean_graph(graphs: Sequence[Sparse]) -> Sparse:
    first, *others = graphs
    return sum(others, first) * np.float32(1 / len(graphs))


def normalised(graph: Sparse) -> tuple[Sparse, Array]:
    """D^-1/2 W D^-1/2, and the square roots of the degrees."""
    root_degrees = np.sqrt(np.maximum(graph.sum(axis=1), TINY))
    columns_scaled = with_values(graph, graph.data / root_degrees[graph.indices])
    return scale_rows(columns_scaled, 1 / root_degrees), root_degrees


def local_order(graph: Sparse) -> Array:
    """A node order that stores neighbours close together, so that products stay in the cache."""
    return np.asarray(reverse_cuthill_mckee(graph, symmetric_mode=True))
