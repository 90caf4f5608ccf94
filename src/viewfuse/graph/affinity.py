"""Sparse affinity graphs from lists of nearest neighbours."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from viewfuse._linalg.dense import TINY, scale_rows
from viewfuse._runtime.types import Array, Sparse, Table, with_values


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
