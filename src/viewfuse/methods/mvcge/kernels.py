"""A view's kernel, evaluated only between the pairs of samples that the graph may link."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from viewfuse.numerics.device import largest, nearest, squared_norms
from viewfuse.numerics.kernels import compiled
from viewfuse.numerics.neighbours import neighbours
from viewfuse.numerics.types import Array, Table

# A prepared view has total variance 1, so its mean squared distance M is 2; the kernel is
# exp(-d^2 / 2M).
BANDWIDTH = 4.0


@dataclass(frozen=True)
class GaussianKernel:
    """`queries` are prepared rows of the view."""

    points: Table

    def own_neighbours(self, count: int) -> Array:
        return neighbours(self.points, count)[0]

    def nearest(self, queries: Table, count: int) -> Array:
        return nearest(queries, self.points, count)[0]

    def to(self, queries: Table, lists: Array) -> Array:
        """The kernel between each query and the points on its list."""
        return self._between(queries, squared_norms(queries), np.arange(len(lists)), lists)

    def among(self, lists: Array) -> Array:
        """For each list, the kernel matrix of its points."""
        blocks = np.ones((*lists.shape, lists.shape[1]), np.float32)
        for a in range(lists.shape[1] - 1):
            values = self._between(self.points, self._norms, lists[:, a], lists[:, a + 1 :])
            blocks[:, a, a + 1 :] = blocks[:, a + 1 :, a] = values
        return blocks

    def diagonal(self) -> Array:
        return np.ones(self.points.shape[0])

    def matrix(self) -> Array:
        products = self.points @ self.points.T
        products = products.toarray() if sparse.issparse(products) else products
        return _gaussian(self._norms[:, None] + self._norms - 2 * products)

    @cached_property
    def _norms(self) -> Array:
        return squared_norms(self.points)

    def _between(self, left: Table, left_norms: Array, rows: Array, lists: Array) -> Array:
        rows, lists = np.array(rows, np.int32), np.array(lists, np.int32, order="C")
        products = np.zeros(lists.shape, np.float32)
        if sparse.issparse(left):
            tables = [(t.indptr, t.indices, t.data) for t in (left, self.points)]
            _sparse_products(*tables[0], *tables[1], left.shape[1], rows, lists, products)
        else:
            _dense_products(left, self.points, rows, lists, products)
        return _gaussian(left_norms[rows, None] + self._norms[lists] - 2 * products)


@dataclass(frozen=True)
class GivenKernel:
    """`queries` hold the kernel's values against the points."""

    points: Array

    def own_neighbours(self, count: int) -> Array:
        closeness = self.points - self.diagonal() / 2
        np.fill_diagonal(closeness, np.finfo(np.float32).min)
        return largest(closeness, count)[0]

    def nearest(self, queries: Array, count: int) -> Array:
        return largest(queries - self.diagonal() / 2, count)[0]

    def to(self, queries: Array, lists: Array) -> Array:
        return np.take_along_axis(queries, lists, axis=1)

    def among(self, lists: Array) -> Array:
        return self.points[lists[:, :, None], lists[:, None, :]]

    def diagonal(self) -> Array:
        return np.diagonal(self.points)

    def matrix(self) -> Array:
        return self.points


Kernel = GaussianKernel | GivenKernel


def _gaussian(squares: Array) -> Array:
    return np.exp(np.maximum(squares, 0) / -BANDWIDTH)


@compiled
def _dense_products(left: Array, right: Array, rows: Array, lists: Array, out: Array) -> None:
    for i in range(len(rows)):
        for slot in range(lists.shape[1]):
            one, other, total = left[rows[i]], right[lists[i, slot]], np.float32(0)
            for j in range(len(one)):
                total += one[j] * other[j]
            out[i, slot] = total


@compiled
def _sparse_products(
    left_starts: Array,
    left_columns: Array,
    left_values: Array,
    starts: Array,
    columns: Array,
    values: Array,
    width: int,
    rows: Array,
    lists: Array,
    out: Array,
) -> None:
    spread = np.zeros(width, np.float32)
    for i in range(len(rows)):
        entries = range(left_starts[rows[i]], left_starts[rows[i] + 1])
        for entry in entries:
            spread[left_columns[entry]] = left_values[entry]
        for slot in range(lists.shape[1]):
            total = np.float32(0)
            for entry in range(starts[lists[i, slot]], starts[lists[i, slot] + 1]):
                total += spread[columns[entry]] * values[entry]
            out[i, slot] = total
        for entry in entries:
            spread[left_columns[entry]] = 0
