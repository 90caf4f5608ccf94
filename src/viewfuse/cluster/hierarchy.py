"""A nested hierarchy around one clustering: its clusters are merged upwards and split downwards."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

from viewfuse._linalg.dense import TINY
from viewfuse._linalg.products import squared_norms
from viewfuse._runtime.compilation import compiled
from viewfuse._runtime.device import is_tensor
from viewfuse._runtime.types import Array, Sparse, Table
from viewfuse.cluster.agglomeration import merge_order, over_cluster
from viewfuse.cluster.kmeans import group_means
from viewfuse.pipeline import PortableStep

N_LEAVES = 500  # bounds the merging, which is quadratic in the leaves
DISTANCE_SHARE = 0.2  # of a link by chance, times the closeness: more than stray links weigh
FORBIDDEN = -1e12  # outweighs any sum of links


@dataclass(frozen=True, eq=False)
class Hierarchy(PortableStep):
    """A tree over small groups of samples, the leaves. A row goes to its cluster's nearest leaf.

    Leaves are numbered in the order in which they split off. So the cut with k clusters has the
    first k leaves, and each later leaf joins the one that it `splits_from`.
    """

    op = "hierarchy/1"
    centres: Array
    clusters: Array  # for each leaf, the fitted cluster that holds it
    splits_from: Array  # an earlier leaf; 0 for the first
    sizes: Array  # in fitted samples
    n_supported: int  # the finest cut that was vouched for. No result depends on it.

    def __call__(self, points: Table, labels: Array) -> tuple[Array, Array]:
        """Each row's leaf, and its squared distance to that leaf's centre."""
        if is_tensor(points):
            # To a GPU, all leaves are cheaper than a search among some.
            scores = squared_norms(self.centres) - 2 * points @ self.centres.T
            lowest, leaves = scores.masked_fill_(self.clusters != labels[:, None], np.inf).min(1)
            return leaves.int(), (lowest + squared_norms(points)).clip(0)
        return _nearest_leaves(points, labels, self.centres, self.clusters)

    def cut(self, k: int) -> Array:
        """Each leaf's cluster among `k`, largest first. Ties follow the fitted clusters' order."""
        roots = np.arange(len(self.sizes))
        for leaf in range(k, len(roots)):
            roots[leaf] = roots[self.splits_from[leaf]]
        sizes = np.bincount(roots, self.sizes)
        return np.argsort(np.lexsort((self.clusters[:k], -sizes))).astype(np.int32)[roots]

    def renumbered(self, new_numbers: Array, leaves: Array) -> "Hierarchy":
        """With the clusters' final numbers, and the sizes among all fitted samples."""
        sizes = np.bincount(leaves, minlength=len(self.sizes))
        return replace(self, clusters=new_numbers[self.clusters], sizes=sizes)


def fit_hierarchy(
    points: Array,
    graph: Sparse,
    labels: Array,
    cluster_centres: Array,
    finest: int,
    scores: Array | None = None,
) -> Hierarchy:
    """Merge leaves within their clusters, and then the clusters, as graph agglomeration does.

    Groups without links merge by their distance: in `scores` if given, since an embedding that is
    whitened sets all clusters equally far apart.
    """
    k = len(cluster_centres)
    leaves, centres, clusters = _leaves(points, graph, labels, cluster_centres)
    n_leaves = len(centres)
    entries = np.ones(len(leaves)), (leaves, np.arange(len(leaves)))
    members = sparse.csr_array(entries, shape=(n_leaves, len(leaves)))
    sizes = np.bincount(leaves, minlength=n_leaves).clip(1).astype(float)
    links = (members @ graph @ members.T).toarray()
    places = centres if scores is None else members @ scores / sizes[:, None]
    links += DISTANCE_SHARE * np.outer(sizes, sizes) / len(leaves) * _closeness(places)

    within = np.where(clusters[:, None] == clusters, links, FORBIDDEN)
    fine = merge_order(within, sizes.copy(), n_leaves - k)
    tops = np.setdiff1d(np.arange(n_leaves), fine[:, 1])
    grouping = (clusters[tops, None] == clusters).astype(float)
    coarse = tops[merge_order(grouping @ links @ grouping.T, grouping @ sizes, k - 1)]

    splits = np.vstack([coarse[::-1], fine[::-1]])
    root = splits[0, 0] if len(splits) else 0
    order = np.append(root, splits[:, 1])
    splits_from = np.argsort(order)[np.append(root, splits[:, 0])]
    return Hierarchy(centres[order], clusters[order], splits_from, sizes[order], finest)


def _leaves(
    points: Array, graph: Sparse, labels: Array, cluster_centres: Array
) -> tuple[Array, Array, Array]:
    """Each row's leaf, and each leaf's centre and cluster."""
    k = len(cluster_centres)
    groups = over_cluster(graph, max(N_LEAVES, 2 * k))
    keys, parts = np.unique(groups.astype(np.intp) * k + labels, return_inverse=True)
    centres = group_means(points, parts, len(keys))
    clusters = (keys % k).astype(np.int32)
    # The fitted rows get their leaves as new ones will, which may leave some leaves empty.
    nearest, _ = _nearest_leaves(points, labels, centres, clusters)
    used, leaves = np.unique(nearest, return_inverse=True)
    missed = np.setdiff1d(np.arange(k, dtype=np.int32), clusters)  # each still needs a leaf
    centres = np.vstack([centres[used], cluster_centres[missed]])
    return leaves, centres, np.append(clusters[used], missed)


def _closeness(centres: Array) -> Array:
    """From 0 to 1, falling with squared distance."""
    squared = squareform(pdist(centres, "sqeuclidean"))
    return np.asarray(1 / (1 + 10 * squared / (squared.mean() + TINY)))


def _nearest_leaves(
    points: Array, labels: Array, centres: Array, clusters: Array
) -> tuple[Array, Array]:
    by_cluster = np.argsort(clusters, kind="stable").astype(np.int32)
    starts = np.searchsorted(clusters[by_cluster], np.arange(labels.max(initial=0) + 2))
    nearest = np.zeros(len(points), np.int32)
    lowest = np.full(len(points), np.inf, np.float32)
    points = np.ascontiguousarray(points, np.float32)
    _search(points, starts[labels], starts[labels + 1], centres[by_cluster], nearest, lowest)
    return by_cluster[nearest], lowest


@compiled
def _search(
    points: Array, starts: Array, stops: Array, centres: Array, nearest: Array, lowest: Array
) -> None:
    """Write each point's nearest among its own range of centres, and the squared distance."""
    for i in range(len(points)):
        for c in range(starts[i], stops[i]):
            distance = np.float32(0)
            for j in range(points.shape[1]):
                difference = points[i, j] - centres[c, j]
                distance += difference * difference
            if distance < lowest[i]:
                lowest[i] = distance
                nearest[i] = c
