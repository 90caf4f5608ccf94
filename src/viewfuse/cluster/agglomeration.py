"""Graph agglomeration: merge small groups, with Louvain's local moves between the merges."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from viewfuse._runtime.compilation import compiled
from viewfuse._runtime.types import Array, Sparse

# These bound the cost. With twice the groups and finer steps, results are no better.
GROUPS_PER_CLUSTER = 10  # how finely the points are over-clustered at the start
MIN_GROUPS = 60  # enough for a small cluster to have a group of its own
MAX_GROUPS = 200
MIN_GROUP_SIZE = 5  # in the mean
COARSENING = 0.3  # the share of the groups that one round of the first merges removes
SHRINK = 0.65  # nodes may move each time the number of groups has fallen by this factor
# Tuned. At 1, the merge rule is average linkage. Above, small groups go first, which keeps outliers
# from using up clusters while real ones are joined. A group with few links out survives regardless.
SIZE_POWER = 1.5
MAX_SWEEPS = 10  # bounds the local moves after a round of merges
MIN_LINK = 1e-9  # every two groups have this link, so that unlinked ones merge last, smallest first


class _Edges(NamedTuple):
    """A CSR graph for the compiled loops. Unsigned indices spare them a test for negative ones."""

    starts: Array
    targets: Array
    weights: Array
    order: Array  # in which nodes are moved: by falling degree


def agglomerate(graph: Sparse, counts: Sequence[int]) -> Iterator[Array]:
    """Yield a partition for each of the descending `counts`. Nothing in it is left to chance."""
    edges, degrees, labels, n_groups = _over_clustered(
        graph, _first_group_count(graph.shape[0], counts[0])
    )
    for count in counts:
        _shrink(edges, degrees, labels, n_groups, count)
        n_groups = count
        yield labels.astype(np.int32)


def over_cluster(graph: Sparse, count: int) -> Array:
    """Labels of about `count` small groups; more if the graph has more components."""
    return _over_clustered(graph, count)[2].astype(np.int32)


def _over_clustered(graph: Sparse, count: int) -> tuple[_Edges, Array, Array, int]:
    degrees = graph.sum(axis=1).astype(float)
    order = np.argsort(-degrees, kind="stable").astype(np.uint32)
    edges = _Edges(
        graph.indptr.astype(np.uint64), graph.indices.astype(np.uint32), graph.data, order
    )
    labels = np.arange(len(degrees), dtype=np.uint32)
    n_groups = _coarsen(edges, degrees, labels, count)
    _move_nodes(edges, degrees, labels, n_groups)
    return edges, degrees, labels, n_groups


def _coarsen(edges: _Edges, degrees: Array, labels: Array, target: int) -> int:
    """Merge single nodes, many pairs a round, into about `target` groups. Returns their number."""
    n_groups = len(labels)
    while n_groups > target:
        partners, linkages = _partners(edges, degrees, labels, n_groups)
        most = min(int(np.ceil(COARSENING * n_groups)), n_groups - target)
        left = _join(labels, partners, np.argsort(-linkages, kind="stable"), most)
        if left == n_groups:  # every group is a connected component
            break
        n_groups = left
    return n_groups


@compiled
def _partners(edges: _Edges, degrees: Array, labels: Array, n_groups: int) -> tuple[Array, Array]:
    """For each group, the one with which it has the highest linkage, and that linkage."""
    first_members = np.full(n_groups, -1)  # with `next_members`, a linked list for each group
    next_members = np.full(len(labels), -1)
    size_factors = np.zeros(n_groups)
    for node in range(len(labels)):
        next_members[node] = first_members[labels[node]]
        first_members[labels[node]] = node
        size_factors[labels[node]] += degrees[node]
    partners = np.full(n_groups, -1)
    linkages = np.zeros(n_groups)
    links = np.zeros(n_groups)
    linked = np.full(n_groups + 1, -1)
    for group in range(n_groups):
        size_factors[group] = _size_factor(size_factors[group])
    for group in range(n_groups):
        n_linked = 0
        node = first_members[group]
        while node >= 0:
            for edge in range(edges.starts[node], edges.starts[node + 1]):
                other = labels[edges.targets[edge]]
                linked[n_linked] = other
                n_linked += links[other] == 0 and edges.weights[edge] > 0
                links[other] += edges.weights[edge]
            node = next_members[node]
        for position in range(n_linked):
            candidate = linked[position]
            linkage = links[candidate] * size_factors[candidate] * size_factors[group]
            if linkage > linkages[group] and candidate != group:
                partners[group] = candidate
                linkages[group] = linkage
            links[candidate] = 0
    return partners, linkages


@compiled
def _join(labels: Array, partners: Array, order: Array, most: int) -> int:
    """Join groups to their partners in this order, and renumber `labels`. Returns their count."""
    n_groups = len(partners)
    roots = np.full(n_groups, -1)  # -1 until a group has taken part in a merge
    n_merges = 0
    for is_pairing in (True, False):
        # Where all choose the same few partners, as repeated rows do, pairs alone would be slow.
        limit = most if is_pairing else most // 4
        for group in order:
            partner = partners[group]
            if n_merges >= limit or partner < 0 or roots[group] >= 0:
                continue
            if roots[partner] < 0:
                roots[partner] = partner
            elif is_pairing:
                continue
            roots[group] = roots[partner]
            n_merges += 1
    numbers = np.full(n_groups, -1)
    count = 0
    for group in range(n_groups):
        if roots[group] < 0 or roots[group] == group:
            roots[group] = group
            numbers[group] = count
            count += 1
    for node in range(len(labels)):
        labels[node] = numbers[roots[labels[node]]]
    return count


def _first_group_count(n_points: int, k: int) -> int:
    usual = int(np.clip(GROUPS_PER_CLUSTER * k, MIN_GROUPS, MAX_GROUPS))
    wanted = max(usual, 2 * k)  # even very many clusters leave something to merge
    affordable = n_points // MIN_GROUP_SIZE
    return max(k, min(wanted, affordable))


@compiled
def _shrink(edges: _Edges, degrees: Array, labels: Array, n_groups: int, target: int) -> None:
    """Take `labels` from `n_groups` groups down to `target`."""
    while n_groups > target:
        links = np.zeros((n_groups, n_groups))
        volumes = np.zeros(n_groups)
        for node in range(len(labels)):
            volumes[labels[node]] += degrees[node]
            for edge in range(edges.starts[node], edges.starts[node + 1]):
                links[labels[node], labels[edges.targets[edge]]] += edges.weights[edge]
        n_groups = max(target, int(n_groups * SHRINK))
        new_labels = _merge(links, volumes, n_groups)
        for node in range(len(labels)):
            labels[node] = new_labels[labels[node]]
        _move_nodes(edges, degrees, labels, n_groups)


@compiled
def _merge(links: Array, volumes: Array, target: int) -> Array:
    """Merge until `target` groups remain. Returns their labels, from 0."""
    n_groups = len(links)
    merges = merge_order(links, volumes, n_groups - target)
    labels = np.zeros(n_groups, np.int64)
    for merge in range(len(merges)):
        labels[merges[merge, 1]] = -1
    n_numbered = 0
    for group in range(n_groups):
        if labels[group] == 0:
            labels[group] = n_numbered
            n_numbered += 1
    for merge in range(len(merges) - 1, -1, -1):
        labels[merges[merge, 1]] = labels[merges[merge, 0]]
    return labels


@compiled
def merge_order(links: Array, volumes: Array, count: int) -> Array:
    """Join the pair with the highest linkage, `count` times, in place. Returns those pairs.

    The linkage of two groups is the weight of their links, times the size factor of each. Groups
    with negative links never merge. The larger of a pair comes first, and names their union.
    """
    n_groups = len(links)
    merges = np.zeros((count, 2), np.int64)
    size_factors = np.zeros(n_groups)  # 0 for a group that is gone
    partners = np.zeros(n_groups, np.int64)
    linkages = np.zeros(n_groups)  # each group's with its partner
    for group in range(n_groups):
        size_factors[group] = _size_factor(volumes[group])
    for group in range(n_groups):
        partners[group], linkages[group] = _closest(links, size_factors, group)
    for merge in range(count):
        kept = linkages.argmax()
        gone = partners[kept]
        if volumes[gone] > volumes[kept]:
            kept, gone = gone, kept
        merges[merge, 0] = kept
        merges[merge, 1] = gone
        volumes[kept] += volumes[gone]
        size_factors[kept] = _size_factor(volumes[kept])
        size_factors[gone] = 0
        for group in range(n_groups):
            links[kept, group] += links[gone, group]
            links[group, kept] = links[kept, group]
        # A linkage with `kept` that has grown is found from its side, so most need no new search.
        for group in range(n_groups):
            if group in (kept, gone) or partners[group] in (kept, gone):
                partners[group], linkages[group] = _closest(links, size_factors, group)
    return merges


@compiled
def _size_factor(volume: float) -> float:
    return float((volume + MIN_LINK) ** -SIZE_POWER)


@compiled
def _closest(links: Array, size_factors: Array, group: int) -> tuple[int, float]:
    """The other group with which this one has the highest linkage, and that linkage."""
    partner = -1
    best = 0.0
    if size_factors[group] > 0:
        for other in range(len(links)):
            linkage = (links[group, other] + MIN_LINK) * size_factors[other]
            if linkage > best and other != group:
                partner = other
                best = linkage
    return partner, best * size_factors[group]


@compiled
def _move_nodes(edges: _Edges, degrees: Array, labels: Array, n_groups: int) -> None:
    """Move nodes one by one to the neighbouring group that raises modularity most."""
    volumes = np.zeros(n_groups)
    sizes = np.zeros(n_groups, np.int64)
    total_volume = 0.0
    for node in range(len(labels)):
        volumes[labels[node]] += degrees[node]
        sizes[labels[node]] += 1
        total_volume += degrees[node]
    links = np.zeros(n_groups)  # from the node at hand to each group
    is_settled = np.zeros(len(labels), np.bool_)  # until a neighbour moves
    for _ in range(MAX_SWEEPS):
        for node in edges.order:
            old = labels[node]
            if is_settled[node] or sizes[old] == 1:
                continue
            is_settled[node] = True
            own_edges = range(edges.starts[node], edges.starts[node + 1])
            inside = 0.0
            for edge in own_edges:
                weight = edges.weights[edge]
                inside += weight if labels[edges.targets[edge]] == old else 0
            share = degrees[node] / total_volume
            best_gain = inside - share * (volumes[old] - degrees[node])
            outside = degrees[node] - inside
            if best_gain >= outside:  # no other group can gain more than all other links
                continue

            for edge in own_edges:
                links[labels[edges.targets[edge]]] += edges.weights[edge]
            new = old
            for edge in own_edges:
                group = labels[edges.targets[edge]]
                gain = links[group] - share * volumes[group]
                if group != old and gain > best_gain:
                    new = group
                    best_gain = gain
                links[group] = 0
            if new != old:
                labels[node] = new
                volumes[old] -= degrees[node]
                volumes[new] += degrees[node]
                sizes[old] -= 1
                sizes[new] += 1
                for edge in own_edges:
                    is_settled[edges.targets[edge]] = False
