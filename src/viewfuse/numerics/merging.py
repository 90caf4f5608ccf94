"""Clusters of a graph by merging small groups, with single-node moves between the merges."""

from collections.abc import Iterator, Sequence

import numpy as np

from viewfuse.numerics.kernels import compiled
from viewfuse.numerics.kmeans import lloyd
from viewfuse.numerics.types import Array, Sparse

MIN_GROUP = 5
SHRINK = 0.8  # nodes may move each time the number of groups has fallen by this factor
# At 1, the merge rule is average linkage. Above, small groups go first, which keeps strays from
# using up clusters while real ones are joined. A group with few links out survives regardless.
SIZE_POWER = 1.5
MAX_SWEEPS = 10


def merged_partitions(graph: Sparse, points: Array, counts: Sequence[int]) -> Iterator[Array]:
    """Yield a partition for each of the descending `counts`. Rows must come in random order.

    The first groups are the cells of a rough k-means on `points`.
    """
    k = counts[0]
    size = max(k, min(len(points) // MIN_GROUP, max(100, min(20 * k, 400), 2 * k)))
    labels = lloyd(points, points[:size].copy(), max_iter=4)[0]
    edges = graph.indptr, graph.indices, graph.data
    sources = np.repeat(np.arange(len(labels)), np.diff(graph.indptr))
    degrees = np.bincount(sources, graph.data, len(labels))
    _move_nodes(*edges, degrees, labels, size)
    for count in counts:
        while size > count:
            links = np.bincount(labels[sources] * size + labels[graph.indices], graph.data, size**2)
            target = max(count, int(size * SHRINK))
            roots = _merge(links.reshape(size, size), np.bincount(labels, degrees, size), target)
            labels, size = np.unique(roots, return_inverse=True)[1].astype(np.int32)[labels], target
            _move_nodes(*edges, degrees, labels, size)
        yield labels.copy()


def _merge(links: Array, volumes: Array, target: int) -> Array:
    """Join the most tightly linked pair until `target` groups remain. Returns each one's root."""
    size = len(links)
    roots = np.arange(size)
    links += 1e-9  # unlinked groups merge last, smallest first
    np.fill_diagonal(links, 0)
    shrinkage = (volumes + 1e-9) ** -SIZE_POWER
    ties = links * shrinkage * shrinkage[:, None]
    for _ in range(size - target):
        kept, gone = divmod(int(ties.argmax()), size)
        roots[roots == gone] = kept
        volumes[kept] += volumes[gone]
        shrinkage[kept], shrinkage[gone] = (volumes[kept] + 1e-9) ** -SIZE_POWER, 0
        links[kept] += links[gone]
        links[kept, kept] = 0
        links[:, kept] = links[kept]
        ties[kept] = ties[:, kept] = links[kept] * shrinkage * shrinkage[kept]
        ties[gone] = ties[:, gone] = 0
    return roots


@compiled
def _move_nodes(
    starts: Array, targets: Array, weights: Array, degrees: Array, labels: Array, count: int
) -> None:
    """Move nodes one by one to the neighbouring group that raises modularity most."""
    volumes, links, sizes = np.zeros(count), np.zeros(count), np.zeros(count, np.int64)
    total = 0.0
    for node in range(len(labels)):
        volumes[labels[node]] += degrees[node]
        sizes[labels[node]] += 1
        total += degrees[node]
    is_awake = np.ones(len(labels), np.bool_)  # a node sleeps until a neighbour moves
    for _ in range(MAX_SWEEPS):
        for node in range(len(labels)):
            old = labels[node]
            if not is_awake[node] or sizes[old] == 1:
                continue
            is_awake[node] = False
            edges = range(starts[node], starts[node + 1])
            for edge in edges:
                links[labels[targets[edge]]] += weights[edge]
            volumes[old] -= degrees[node]
            share = degrees[node] / total
            new, best = old, links[old] - share * volumes[old]
            for edge in edges:
                group = labels[targets[edge]]
                if links[group] - share * volumes[group] > best:
                    new, best = group, links[group] - share * volumes[group]
                links[group] = 0
            volumes[new] += degrees[node]
            if new != old:
                labels[node] = new
                sizes[old] -= 1
                sizes[new] += 1
                for edge in edges:
                    is_awake[targets[edge]] = True
