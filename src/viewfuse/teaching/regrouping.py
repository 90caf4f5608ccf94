"""Edits regroup the leaves of the hierarchy. These steps apply that to any row."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from viewfuse._linalg.dense import TINY
from viewfuse._runtime.types import Array, Table
from viewfuse.cluster.hierarchy import Hierarchy
from viewfuse.pipeline import Step

NO_SOURCE = -1  # of the leaf of an empty cluster, which no row reaches


@dataclass(frozen=True, eq=False)
class EditedHierarchy(Hierarchy):
    """Its `clusters` are the edited ones. A row still finds its leaf by the classifier's label."""

    op = "edited_hierarchy/1"
    sources: Array  # for each leaf, the classifier's cluster

    @classmethod
    def of(cls, tree: Hierarchy) -> "EditedHierarchy":
        return tree if isinstance(tree, cls) else cls(**vars(tree), sources=tree.clusters)

    def __call__(self, points: Table, labels: Array) -> tuple[Array, Array]:
        unedited = Hierarchy(self.centres, self.sources, self.splits_from, self.sizes, 0)
        return unedited(points, labels)

    def cut(self, k: int) -> Array:
        return self.clusters if k == self.clusters.max() + 1 else super().cut(k)

    def reordered(self, order: Array) -> "EditedHierarchy":
        """With these leaves, in this order. Each must come after the one that it splits from."""
        places = np.zeros(len(self.sizes), int)
        places[order] = np.arange(len(order))
        kept = {name: getattr(self, name)[order] for name in ("centres", "clusters", "sizes")}
        splits_from = places[self.splits_from[order]]
        return replace(self, **kept, splits_from=splits_from, sources=self.sources[order])


@dataclass(frozen=True, eq=False)
class Regrouping(Step):
    """From a row's leaf and the classifier's outputs to those for the edited clusters."""

    op = "regrouping/1"
    clusters: Array  # of each leaf
    sources: Array  # of each leaf
    rivals: Array  # (leaves, sources): the cluster of that source's nearest leaf
    neighbours: Array  # for each leaf, the cluster of the nearest leaf outside its own
    clarity: Array  # for each leaf, from 0 to 1: how much nearer its own cluster is than that one
    shares: Array  # (sources, clusters): how each source's samples are divided
    centres: Array  # of the clusters, in the embedding

    def __call__(
        self, leaves: Array, second_labels: Array, confidence: Array, *probabilities: Array
    ) -> tuple[Array, ...]:
        labels, sources = self.clusters[leaves], self.sources[leaves]
        rivals = self.rivals[leaves, second_labels]
        neighbours, clarity = self.neighbours[leaves], self.clarity[leaves]
        # The classifier's doubt is void where its two choices were merged, and it knows nothing
        # of a border that was drawn through one of its clusters.
        is_merged = rivals == labels
        is_divided = (self.shares[sources, neighbours] > 0) & (neighbours != labels)
        second_labels = np.where(is_merged | is_divided, neighbours, rivals)
        confidence = np.where(is_merged, np.maximum(confidence, clarity), confidence)
        confidence = np.where(is_divided, np.minimum(confidence, clarity), confidence)
        if not probabilities:
            return labels, second_labels, confidence
        rows = np.arange(len(leaves))
        own = probabilities[0][rows, sources]
        regrouped = probabilities[0] @ self.shares - own[:, None] * self.shares[sources]
        regrouped[rows, labels] += own
        regrouped = regrouped.clip(0, 1)
        return labels, second_labels, regrouped[rows, labels], regrouped


def fit_regrouping(tree: EditedHierarchy, source_centres: Array) -> Regrouping:
    is_real = tree.sources != NO_SOURCE
    k, n_sources = tree.clusters.max() + 1, len(source_centres)
    counts = np.zeros((n_sources, k), np.float32)
    np.add.at(counts, (tree.sources[is_real], tree.clusters[is_real]), tree.sizes[is_real] + 1e-6)

    distances = np.where(is_real, cdist(tree.centres, tree.centres, "sqeuclidean"), np.inf)
    rivals = np.zeros((len(distances), n_sources), np.int32)
    for source in np.unique(tree.sources[is_real]):
        own = np.flatnonzero(tree.sources == source)
        rivals[:, source] = tree.clusters[own[distances[:, own].argmin(axis=1)]]
    np.fill_diagonal(distances, np.inf)
    is_foreign = tree.clusters[:, None] != tree.clusters
    outwards = np.where(is_foreign, distances, np.inf)
    inwards = np.where(is_foreign, np.inf, distances).min(axis=1)
    inwards[np.isinf(inwards)] = 0  # a cluster of one leaf
    return Regrouping(
        clusters=tree.clusters,
        sources=tree.sources,
        rivals=rivals,
        neighbours=tree.clusters[outwards.argmin(axis=1)],
        clarity=np.float32(1 - inwards / (inwards + outwards.min(axis=1) + TINY)),  # type: ignore[arg-type]
        shares=counts / (counts.sum(axis=1, keepdims=True) + np.float32(TINY)),
        centres=(counts / (counts.sum(axis=0) + np.float32(TINY))).T @ source_centres,
    )


def relinked(tree: EditedHierarchy, clusters: Array) -> tuple[EditedHierarchy, Array]:
    """A tree that has these clusters for a cut, and for each old leaf its new number.

    The old merges are replayed from fine to coarse: first within the clusters, then between them.
    """
    n = len(clusters)
    splits_from = np.zeros(n, int)
    finest_first = []

    def merge(first: int, second: int) -> int:
        earlier, later = sorted((first, second))
        splits_from[later] = earlier
        finest_first.append(later)
        return earlier

    tops = [{cluster: leaf} for leaf, cluster in enumerate(clusters.tolist())]
    for leaf in range(n - 1, 0, -1):
        above = tops[tree.splits_from[leaf]]
        for cluster, top in tops[leaf].items():
            above[cluster] = merge(above[cluster], top) if cluster in above else top
    roots = np.array([tops[0][cluster] for cluster in clusters.tolist()])
    for leaf in range(n - 1, 0, -1):
        pair = roots[leaf], roots[tree.splits_from[leaf]]
        if pair[0] != pair[1]:
            roots[np.isin(roots, pair)] = merge(*pair)

    order = np.array([0, *reversed(finest_first)])
    edited = replace(tree, clusters=clusters.astype(np.int32), splits_from=splits_from)
    return edited.reordered(order), np.argsort(order).astype(np.int32)
