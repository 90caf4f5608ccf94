"""The consensus of several clusterings."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from viewfuse._linalg.dense import TINY
from viewfuse._linalg.eigen import leading_eigenpairs
from viewfuse._linalg.products import project
from viewfuse._runtime.types import Array
from viewfuse.cluster.spectral import discretised

NEGLIGIBLE_WEIGHT = 0.01  # bounds the cost


def consensus(clusterings: Sequence[Array], weights: Array, k: int) -> Array:
    """Spectral clustering of the weighted mean of the clusterings' normalised co-memberships.

    That mean is H H', where H has a column of length sqrt(weight) for each cluster of each.
    """
    columns = []
    for labels, weight in zip(clusterings, weights / weights.max(), strict=True):
        if weight > NEGLIGIBLE_WEIGHT:
            entries = np.sqrt(weight / np.bincount(labels)[labels], dtype=np.float32)
            columns.append(sparse.csr_array((entries, (np.arange(len(labels)), labels))))
    if len(columns) == 1:
        return clusterings[int(weights.argmax())]
    indicators = sparse.hstack(columns, format="csr")
    overlaps = sparse.csr_array(indicators.T @ indicators)
    rng = np.random.default_rng(0)
    values, vectors = leading_eigenpairs(overlaps.__matmul__, overlaps.shape[0], k, rng)
    return discretised(project(indicators, vectors / np.sqrt(values.clip(TINY))))
