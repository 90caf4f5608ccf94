"""Candidate clusterings: of each embedding, and of the mean of their kNN graphs."""

import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array, Sparse
from viewfuse.cluster.agglomeration import agglomerate
from viewfuse.cluster.kmeans import kmeans
from viewfuse.cluster.spaces import Embedding
from viewfuse.cluster.spectral import spectral_cut

MERGED_SPACES = ("plain", "local")  # tuned: merging the others too gains nothing
KMEANS_BUDGET = 48  # restarts times clusters, which bounds the cost
MAX_RESTARTS = 6  # the same


def propose(embeddings: dict[str, Embedding], graph: Sparse, k: int, seed: int) -> dict[str, Array]:
    restarts = int(np.clip(KMEANS_BUDGET // k, 1, MAX_RESTARTS))
    rng = partial(np.random.default_rng, seed)
    points = next(iter(embeddings.values())).points
    algorithms: dict[str, Callable[[], Array]] = {
        "mean graph, spectral": partial(spectral_cut, graph, k, points, rng()),
        "mean graph, merging": partial(_merged, graph, k),
    }
    for name, own in embeddings.items():
        if name in MERGED_SPACES:
            algorithms[f"{name} space, merging"] = partial(_merged, own.graph, k)
        algorithms[f"{name} space, k-means"] = partial(kmeans, own.points, k, rng(), restarts)

    return dict(zip(algorithms, in_parallel(operator.call, algorithms.values()), strict=True))


def _merged(graph: Sparse, k: int) -> Array:
    return next(agglomerate(graph, [k]))
