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
from viewfuse.graph.affinity import from_lists
from viewfuse.pipeline import Step

QUERY_ROWS = 2**14  # long enough to be worth a thread


@dataclass(frozen=True, eq=False)
class RandomWalk(Step):
    """The weighted mean of the transition matrices of the coordinates' graph and the given ones."""

    op = "random_walk/1"
    needs_all_rows = True
    n_neighbours: int  # in space; 0 if there are no coordinates
    tie_margin: float
    weights: Array  # the coordinates' first

    def __call__(self, coordinates: Any, batch: Array, graphs: Any) -> Sparse:
        return mixed_walk(self.graphs(coordinates, batch, graphs), self.weights)

    def graphs(self, coordinates: Any, batch: Array, graphs: Any) -> list[Sparse]:
        found = [_undirected(graph) for graph in graphs or ()]
        if self.n_neighbours:
            found.insert(0, _spatial_graph(coordinates, batch, self.n_neighbours, self.tie_margin))
        return found


@dataclass(frozen=True, eq=False)
class Smooth(Step):
    """A row becomes the mean of where a walk of `n_steps` ends, among rows with the view."""

    op = "smooth/1"
    needs_all_rows = True
    view: int
    n_steps: int

    def __call__(self, walk: Sparse, present: Array, scores: Array) -> Array:
        has_view = present[:, self.view, None]
        if has_view.all():
            return self._walked(walk, scores)
        reached = self._walked(walk, has_view.astype(np.float32))
        return np.asarray(self._walked(walk, scores * has_view) / np.maximum(reached, 1e-20))

    def _walked(self, walk: Sparse, values: Array) -> Array:
        for _ in range(self.n_steps):
            values = project(walk, values)
        return values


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
