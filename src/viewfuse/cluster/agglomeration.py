"""Clusters of a graph by merging small groups, with single-node moves between the merges."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from viewfuse._runtime.compilation import compiled
from viewfuse._runtime.types import Array, Sparse
from viewfuse.cluster.kmeans import lloyd

MIN_GROUP = 5
SHRINK = 0.8  # nodes may move each time the number of groups has fallen by this factor
# At 1, the merge rule is average linkage. Above, small groups go first, which keeps strays from
# using up clusters while real ones are joined. A group with few links out survives regardless.
SIZE_POWER = 1.5
MAX_SWEEPS = 10
FAINT = 1e-9  # every two groups have this link, so that unlinked ones merge last, smallest first


class _Edges(NamedTuple):
    starts: Array
    targets: Array
    weights: Array


def agglomerate(graph: Sparse, points: Array, counts: Sequence[int]) -> Iterator[Array]:
    """Yield a partition for each of the descending `counts`. Rows must come in random order.

    The first groups are the cells of a rough k-means on `points`.
    """
    k = counts[0]
    size = max(k, min(len(points) // MIN_GROUP, max(100, min(20 * k, 400), 2 * k)))
    labels = lloyd(points, points[:size].copy(), 4)[0]
    # Unsigned indices spare the compiled loops their test for negative ones.
    edges = _Edges(graph.indptr.astype(np.uint64), graph.indices.astype(np.uint32), graph.data)
    groups, degrees = labels.view(np.uint32), graph.sum(axis=1).astype(float)
    _move_nodes(edges, degrees, groups, size)
    for count in counts:
        _shrink(edges, degrees, groups, size, count)
        size = count
        yield labels.copy()


@compiled
def _shrink(edges: _Edges, degrees: Array, labels: Array, size: int, count: int) -> None:
    """Take `labels` from `size` groups down to `count`."""
    while size > count:
        links, volumes = np.zeros((size, size)), np.zeros(size)
        for node in range(len(labels)):
            volumes[labels[node]] += degrees[node]
            for edge in range(edges.starts[node], edges.starts[node + 1]):
                links[labels[node], labels[edges.targets[edge]]] += edges.weights[edge]
        size = max(count, int(size * SHRINK))
        numbers = _merge(links, volumes, size)
        for node in range(len(labels)):
            labels[node] = numbers[labels[node]]
        _move_nodes(edges, degrees, labels, size)


@compiled
def _merge(links: Array, volumes: Array, target: int) -> Array:
    """Join the most tightly linked pair until `target` groups remain. Returns their numbers."""
    size = len(links)
    roots, partners = np.zeros(size, np.int64), np.zeros(size, np.int64)
    shrinkage, ties = np.zeros(size), np.zeros(size)  # a group that is gone has 0 in both
    for group in range(size):
        roots[group], shrinkage[group] = group, (volumes[group] + FAINT) ** -SIZE_POWER
    for group in range(size):
        partners[group], ties[group] = _closest(links, shrinkage, group)
    for _ in range(size - target):
        kept = ties.argmax()
        gone = partners[kept]
        volumes[kept] += volumes[gone]
        shrinkage[kept], shrinkage[gone] = (volumes[kept] + FAINT) ** -SIZE_POWER, 0
        for group in range(size):
            roots[group] = kept if roots[group] == gone else roots[group]
            links[kept, group] = links[group, kept] = links[kept, group] + links[gone, group]
        # A tie with `kept` that has grown is found from its side, so most rows need no new look.
        for group in range(size):
            if group == gone or partners[group] == kept or partners[group] == gone:
                partners[group], ties[group] = _closest(links, shrinkage, group)
    numbers, count = np.zeros(size, np.int64), 0
    for group in range(size):
        numbers[group] = count
        count += roots[group] == group
    for group in range(size):
        roots[group] = numbers[roots[group]]
    return roots


@compiled
def _closest(links: Array, shrinkage: Array, group: int) -> tuple[int, float]:
    """The other group that this one is most tightly linked to, and how tightly."""
    partner, best = -1, 0.0
    if shrinkage[group]:
        for other in range(len(links)):
            tie = (links[group, other] + FAINT) * shrinkage[other]
            if tie > best and other != group:
                partner, best = other, tie
    return partner, best * shrinkage[group]


@compiled
def _move_nodes(edges: _Edges, degrees: Array, labels: Array, count: int) -> None:
    """Move nodes one by one to the neighbouring group that raises modularity most."""
    volumes, links, sizes = np.zeros(count), np.zeros(count), np.zeros(count, np.int64)
    total = 0.0
    for node in range(len(labels)):
        volumes[labels[node]] += degrees[node]
        sizes[labels[node]] += 1
        total += degrees[node]
    is_asleep = np.zeros(len(labels), np.bool_)  # a node sleeps until a neighbour moves
    for _ in range(MAX_SWEEPS):
        for node in range(len(labels)):
            old = labels[node]
            if is_asleep[node] or sizes[old] == 1:
                continue
            is_asleep[node] = True
            own_edges = range(edges.starts[node], edges.starts[node + 1])
            inside, share = 0.0, degrees[node] / total
            for edge in own_edges:
                inside += edges.weights[edge] * (labels[edges.targets[edge]] == old)
            new, best = old, inside - share * (volumes[old] - degrees[node])
            if best >= degrees[node] - inside:  # all other links together would not outweigh it
                continue
            for edge in own_edges:
                links[labels[edges.targets[edge]]] += edges.weights[edge]
            for edge in own_edges:
                group = labels[edges.targets[edge]]
                if group != old and links[group] - share * volumes[group] > best:
                    new, best = group, links[group] - share * volumes[group]
                links[group] = 0
            if new != old:
                labels[node] = new
                volumes[old], sizes[old] = volumes[old] - degrees[node], sizes[old] - 1
                volumes[new], sizes[new] = volumes[new] + degrees[node], sizes[new] + 1
                for edge in own_edges:
                    is_asleep[edges.targets[edge]] = False
