"""Candidate clusterings: of each embedding, and of the mean of their kNN graphs."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array, Sparse
from viewfuse.cluster.agglomeration import agglomerate
from viewfuse.cluster.kmeans import kmeans
from viewfuse.cluster.ridge import LeaveOneOutRidge
from viewfuse.cluster.spaces import Embedding
from viewfuse.cluster.spectral import spectral_cut

KMEANS_BUDGET = 48  # restarts times clusters, which bounds the cost
MAX_RESTARTS = 6  # the same


class Candidate(NamedTuple):
    name: str
    labels: Array


def propose(
    embeddings: dict[str, Embedding], graph: Sparse, k: int, ridge: LeaveOneOutRidge, seed: int
) -> list[Candidate]:
    """Each clustering as it was found, and after `ridge` has reassigned its samples."""
    restarts = int(np.clip(KMEANS_BUDGET // k, 1, MAX_RESTARTS))
    rng = partial(np.random.default_rng, seed)
    points = next(iter(embeddings.values())).points
    algorithms: dict[str, Callable[[], Array]] = {
        "mean graph, spectral": partial(spectral_cut, graph, k, points, rng()),
        "mean graph, merging": partial(_merged, graph, k),
    }
    for name, own in embeddings.items():
        algorithms[f"{name} space, merging"] = partial(_merged, own.graph, k)
        algorithms[f"{name} space, k-means"] = partial(kmeans, own.points, k, rng(), restarts)

    def both(name: str) -> list[Candidate]:
        labels = algorithms[name]()
        return [Candidate(name, labels), Candidate(f"{name}, refined", ridge.refine(labels))]

    return [candidate for pair in in_parallel(both, algorithms) for candidate in pair]


def _merged(graph: Sparse, k: int) -> Array:
    return next(agglomerate(graph, [k]))
