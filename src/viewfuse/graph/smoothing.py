"""Neighbourhoods in a tissue or a network, and the steps that average features over them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from viewfuse._linalg.dense import scale_rows
from viewfuse._linalg.products import project
from viewfuse._runtime.rows import map_rows
from viewfuse._runtime.types import Array, Sparse
from viewfuse.data.hashing import hash_rows
from viewfuse.graph.affinity import from_lists
from viewfuse.pipeline import Step

QUERY_ROWS = 2**14  # long enough to be worth a thread


@dataclass(frozen=True, eq=False)
class RandomWalk(Step):
    """The weighted mean of the transition matrices of the coordinates' graph and the given ones.

    It also gives each row's site: a number that the rows at one position of one section share.
    """

    op = "random_walk/2"
    needs_all_rows = True
    n_neighbours: int  # in space; 0 if there are no coordinates
    tie_margin: float
    weights: Array  # the coordinates' first

    def __call__(self, coordinates: Any, batch: Array, graphs: Any) -> tuple[Sparse, Array]:
        is_spatial = self.n_neighbours and self.weights[0]
        sites = sites_of(coordinates if is_spatial else None, batch)
        return mixed_walk(self.graphs(coordinates, batch, graphs, sites), self.weights), sites

    def graphs(self, coordinates: Any, batch: Array, graphs: Any, sites: Array) -> list[Sparse]:
        found = [_undirected(graph) for graph in graphs or ()]
        if self.n_neighbours:
            found.insert(0, self._spatial(coordinates, batch, sites))
        return found

    def _spatial(self, coordinates: Array, batch: Array, sites: Array) -> Sparse:
        """A row links to one row of each neighbouring site, which stands for all rows there."""
        if are_all_apart(sites):
            return _spatial_graph(coordinates, batch, self.n_neighbours, self.tie_margin)
        first = np.unique(sites, return_index=True)[1]
        graph = _spatial_graph(coordinates[first], batch[first], self.n_neighbours, self.tie_margin)
        graph = graph[sites]
        return sparse.csr_array((graph.data, first[graph.indices], graph.indptr), (len(sites),) * 2)


@dataclass(frozen=True, eq=False)
class Smooth(Step):
    """The mean of a row's site, and then of where a walk of `n_steps` ends.

    Only rows that have the view count.
    """

    op = "smooth/2"
    needs_all_rows = True
    view: int
    n_steps: int

    def __call__(self, walk: Sparse, sites: Array, present: Array, scores: Array) -> Array:
        has_view = present[:, self.view, None]
        if has_view.all():
            return self._walked(walk, site_means(scores, sites))
        reached = self._walked(walk, site_means(has_view.astype(np.float32), sites))
        total = self._walked(walk, site_means(scores * has_view, sites))
        return np.asarray(total / np.maximum(reached, 1e-20))

    def _walked(self, walk: Sparse, values: Array) -> Array:
        for _ in range(self.n_steps):
            values = project(walk, values)
        return values


def sites_of(coordinates: Array | None, batch: Array) -> Array:
    if coordinates is None:
        return np.arange(len(batch))
    return np.unique(hash_rows(np.column_stack([coordinates, batch])), return_inverse=True)[1]


def are_all_apart(sites: Array) -> bool:
    return bool(sites.max() == len(sites) - 1)


def site_means(values: Array, sites: Array) -> Array:
    if are_all_apart(sites):
        return values
    shares = (1 / np.bincount(sites)).astype(np.float32)[sites, None]
    return np.asarray((from_lists(sites[:, None], shares, sites.max() + 1).T @ values)[sites])


def mixed_walk(graphs: list[Sparse], weights: Array) -> Sparse:
    pairs = zip(graphs, weights, strict=True)
    first, *others = (_transitions(graph, weight) for graph, weight in pairs if weight)
    return sum(others, first)


def _transitions(graph: Sparse, total: float) -> Sparse:
    """Rows that sum to `total`. Staying put counts like a node's mean link."""
    degrees = graph.sum(axis=1)
    loops = np.where(degrees > 0, degrees / np.diff(graph.indptr).clip(1), 1).astype(np.float32)
    factors = (total / (degrees + loops)).astype(np.float32)
    return scale_rows(graph + sparse.diags_array(loops, format="csr"), factors)


def _undirected(graph: Sparse) -> Sparse:
    links = sparse.triu(graph.maximum(graph.T), 1, format="csr").astype(float)
    links.data /= links.data.max(initial=np.finfo(float).tiny)  # any unit then fits float32
    links = sparse.csr_array(links + links.T, dtype=np.float32)
    links.eliminate_zeros()
    return links


def _spatial_graph(coordinates: Array, batch: Array, count: int, tie_margin: float) -> Sparse:
    """Links to up to `count` neighbours in the same section.

    Those as far as the next one are left out. So a grid gives whole rings, in any order of rows.
    """
    indices = np.zeros((len(coordinates), count + 1), np.int32)
    is_link = np.zeros(indices.shape, bool)
    for rows in filter(len, rows_by_batch(batch)):
        tree = KDTree(coordinates[rows], balanced_tree=False, compact_nodes=False)

        def search(points: Array, tree: KDTree = tree) -> tuple[Array, Array]:
            distances, found = tree.query(points, count + 2)
            is_nearer = distances[:, :-1] < (1 - tie_margin) * distances[:, -1:]
            return found[:, :-1].clip(max=tree.n - 1).astype(np.int32), is_nearer

        # In the tree's order, one query finds in the cache what the last one read.
        found, is_nearer = map_rows(search, tree.data[tree.indices], block_rows=QUERY_ROWS)
        indices[rows[tree.indices]] = rows[found]
        is_link[rows[tree.indices]] = is_nearer
    is_link &= indices != np.arange(len(indices))[:, None]
    graph = from_lists(indices, is_link.astype(np.float32))
    graph.eliminate_zeros()
    return graph


def rows_by_batch(batch: Array, n_batches: int = 0) -> list[Array]:
    ends = np.bincount(batch, minlength=n_batches).cumsum()
    return np.split(np.argsort(batch, kind="stable"), ends[:-1])
