"""The S step of MVCGE: each sample is rebuilt from others, in all kernels at once.

    sum_v sqrt(r_v) + alpha |S|^2 + lambda1 tr(H'LH) + lambda2 |S - HP'|^2,    S >= 0

Row j of S rebuilds sample j, and r_v is the squared error of that in the kernel of view v.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from viewfuse._linalg.products import squared_norms
from viewfuse._linalg.top_k import largest
from viewfuse._runtime.compilation import compiled
from viewfuse._runtime.rows import map_rows
from viewfuse._runtime.types import Array, Sparse, Table, with_values
from viewfuse.graph.affinity import from_lists
from viewfuse.methods.mvcge.kernels import Kernel

BLOCK_ROWS = 512
SETTLED, MAX_SWEEPS = 1e-6, 200


class Penalties(NamedTuple):
    alpha: float
    smoothness: float  # lambda1
    convolution: float  # lambda2


@dataclass
class Graph:
    """S with its view weights. This base class holds S fixed: the paper's kernel-free form."""

    matrix: Table
    weights: Array
    residuals: Array

    def update(self, embedding: Array, projection: Array) -> None:
        """Solve for S given H and P, then reweigh the views."""

    def _reweigh(self, residuals: Array) -> None:
        self.residuals = np.maximum(residuals, 1e-12)
        self.weights = 1 / (2 * np.sqrt(self.residuals))


class SparseGraph(Graph):
    """Each row of S is confined to a short list of neighbours, and solved exactly."""

    def __init__(self, kernels: Sequence[Kernel], count: int, penalties: Penalties) -> None:
        n = kernels[0].points.shape[0]
        count = min(count, n - 1)
        pooled = np.hstack([kernel.own_neighbours(count) for kernel in kernels])

        def describe(pooled: Array, *queries: Table) -> tuple[Array, Array, Array]:
            return shortlist(kernels, queries, pooled, np.ones((len(pooled), len(kernels))), count)

        points = [kernel.points for kernel in kernels]
        self.lists, self._to, self._among = map_rows(
            describe, pooled, *points, block_rows=BLOCK_ROWS
        )
        self._traces = np.array([kernel.diagonal().sum(dtype=float) for kernel in kernels])
        self._penalties = penalties
        self.values = np.zeros(self.lists.shape, self._to.dtype)
        self._reweigh(self._traces)
        for _ in range(2):
            self._solve(np.zeros_like(self.values))

    def update(self, embedding: Array, projection: Array) -> None:
        def pull(own: Array, lists: Array) -> Array:
            gaps = embedding[lists] - own[:, None]
            along = np.einsum("ik,ijk->ij", own, projection[lists])
            apart = np.einsum("ijk,ijk->ij", gaps, gaps)
            return self._penalties.convolution * along - self._penalties.smoothness / 4 * apart

        self._solve(map_rows(pull, embedding, self.lists, block_rows=BLOCK_ROWS))

    def _solve(self, pull: Array) -> None:
        ridge = self._penalties.alpha + self._penalties.convolution
        shares = np.tile(self.weights.astype(pull.dtype), (len(pull), 1))
        blocks = self._to, self._among, shares, pull, self.values
        self.values, gains = map_rows(partial(express, ridge), *blocks, block_rows=BLOCK_ROWS)
        self.matrix = from_lists(self.lists, self.values)
        self._reweigh(self._traces - gains.sum(axis=0, dtype=float))


class DenseGraph(Graph):
    """The paper's Eq. 15: solve for all of S without the constraint, then clip."""

    def __init__(self, kernels: Sequence[Kernel], start: Graph, penalties: Penalties) -> None:
        super().__init__(start.matrix, start.weights, start.residuals)
        self._kernels = [kernel.matrix() for kernel in kernels]
        self._penalties = penalties

    def update(self, embedding: Array, projection: Array) -> None:
        alpha, smoothness, convolution = self._penalties
        n, ridge = len(embedding), alpha + convolution
        system = sum(map(np.multiply, self.weights, self._kernels), ridge * np.eye(n))
        inverse = linalg.inv(system, overwrite_a=True, check_finite=False)
        # Q = h 1' + 1 h' - H H', with h = |H_i|^2 / 2, so the whole pull has rank K + 2.
        halves, ones = squared_norms(embedding) / 2, np.ones(n)
        along = convolution * projection + smoothness / 2 * embedding
        left = np.column_stack([embedding, halves, ones])
        right = np.column_stack([along, -smoothness / 2 * ones, -smoothness / 2 * halves])
        graph = np.eye(n) - ridge * inverse + left @ (right.T @ inverse)
        self.matrix = graph = graph.clip(0).astype(embedding.dtype)
        misfit = graph.T @ graph - 2 * graph + np.eye(n)
        self._reweigh(np.array([np.vdot(kernel, misfit) for kernel in self._kernels]))


def mean_graph(graphs: Sequence[Table], shares: Array) -> Sparse:
    """The mean of given graphs, each with rows that sum to 1."""
    total = sparse.csr_array(graphs[0].shape, dtype=np.float32)
    for graph, share in zip(map(sparse.csr_array, graphs), shares.T, strict=True):
        graph = with_values(graph, np.fmax(graph.data, 0))  # an absent view's row is NaN
        total += graph.multiply((share / np.maximum(graph.sum(axis=1), 1e-30))[:, None])
    return sparse.csr_array(total, dtype=np.float32)


def shortlist(
    kernels: Sequence[Kernel], queries: Sequence[Table], pooled: Array, shares: Array, count: int
) -> tuple[Array, Array, Array]:
    """Of each row's pooled candidates, keep those with the largest summed kernel.

    Returns the lists (n, m), the kernels to them (n, V, m) and among them (n, V, m, m).
    """
    pooled = np.sort(pooled, axis=1)
    values = np.stack(
        [k.to(rows, pooled) for k, rows in zip(kernels, queries, strict=True)], axis=1
    )
    closeness = np.einsum("iv,ivj->ij", shares, values)
    closeness[:, 1:][pooled[:, 1:] == pooled[:, :-1]] = -np.inf
    best = largest(closeness, count)[0]
    lists = np.take_along_axis(pooled, best, axis=1)
    among = np.stack([kernel.among(lists) for kernel in kernels], axis=1)
    return lists, np.take_along_axis(values, best[:, None], axis=2), among


def express(
    ridge: float,
    to: Array,
    among: Array,
    shares: Array,
    pull: Array,
    start: Array,
    tolerance: float = SETTLED,
    max_sweeps: int = MAX_SWEEPS,
) -> tuple[Array, Array]:
    """Rows of S by non-negative least squares, and by how much each lowers each r_v."""
    n, n_views, count = to.shape
    systems = (shares[:, None] @ among.reshape(n, n_views, -1)).reshape(n, count, count)
    systems += ridge * np.eye(count, dtype=systems.dtype)
    targets = (shares[:, None] @ to)[:, 0] + pull
    problems = [np.moveaxis(part, 0, -1).copy() for part in (systems, targets, start)]
    values = _coordinate_descent(*problems, tolerance, max_sweeps).T.copy()
    rebuilt = np.einsum("ivab,ib->iva", among, values)
    return values, np.einsum("iva,ia->iv", 2 * to - rebuilt, values)


@compiled
def _coordinate_descent(
    systems: Array, targets: Array, values: Array, tolerance: float, max_sweeps: int
) -> Array:
    """Minimise s'As - 2 b's over s >= 0, starting from `values`, for many problems at once.

    The problems lie along the last axis, so that wide instructions serve several in one step.
    """
    count, n = values.shape
    slopes, changes = np.zeros(n, values.dtype), np.ones(n, values.dtype)
    is_moving = np.zeros(n, values.dtype)
    for _ in range(max_sweeps):
        for i in range(n):  # a settled problem rests, so that none depends on those beside it
            is_moving[i] = changes[i] >= tolerance
            changes[i] = 0
        if not is_moving.any():
            break
        for a in range(count):
            for i in range(n):
                slopes[i] = targets[a, i]
            for b in range(count):
                for i in range(n):
                    slopes[i] -= systems[a, b, i] * values[b, i]
            for i in range(n):
                step = is_moving[i] * max(slopes[i] / systems[a, a, i], -values[a, i])
                values[a, i] += step
                changes[i] = max(changes[i], abs(step))
    return values
