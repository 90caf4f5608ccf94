"""The kNN graph of an embedding, in the two forms that scanpy keeps."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from viewfuse._runtime.threads import claim_cores
from viewfuse._runtime.types import Array, Sparse
from viewfuse.graph.affinity import adaptive_graph, from_lists
from viewfuse.graph.neighbours import neighbours


class KnnGraph(NamedTuple):
    connectivities: Sparse  # symmetric
    distances: Sparse  # Euclidean, from each row to its neighbours


def knn_graph(points: Array, n_neighbors: int, seed: int) -> KnnGraph:
    """The graph of rows that may come in any order."""
    if len(points) == 1:
        return KnnGraph(sparse.csr_array((1, 1)), sparse.csr_array((1, 1)))
    order = np.random.default_rng(seed).permutation(len(points))
    with claim_cores():
        indices, squared_distances = neighbours(points[order], n_neighbors + 1)
    connectivities = adaptive_graph(indices, squared_distances)
    lengths = np.sqrt(np.maximum(squared_distances[:, :n_neighbors], 0))
    distances = from_lists(indices[:, :n_neighbors], lengths)
    back = np.argsort(order)
    return KnnGraph(connectivities[back][:, back], distances[back][:, back])
