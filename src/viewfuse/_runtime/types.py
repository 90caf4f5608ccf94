"""Names for the kinds of array that the package passes around, and the steps between them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
Sparse: TypeAlias = Any  # scipy.sparse.csr_array; SciPy ships no annotations
Table: TypeAlias = Any  # samples by features: an Array, a Sparse or a Dask array


def float_type(table: Table) -> type:
    """float32 if that holds the table's values, and else float64. Our loops take no other."""
    return np.float32 if np.can_cast(table.dtype, np.float32) else np.float64


def as_dense(table: Table) -> Array:
    return table.toarray() if sparse.issparse(table) else table


def as_sparse(table: Table) -> Sparse:
    """A dense table becomes sparse floats, several times as fast as SciPy converts it."""
    if sparse.issparse(table):
        return table
    n, width = table.shape
    filled = np.flatnonzero(table != 0)
    starts = np.searchsorted(filled, np.arange(n + 1) * width)
    index = np.int32 if max(len(filled), width) < 2**31 else np.int64
    values = table.flat[filled].astype(float_type(table), copy=False)
    parts = values, (filled % width).astype(index), starts.astype(index)
    return sparse.csr_array(parts, shape=table.shape)


def stored_values(table: Table) -> Array:
    """All of a dense table, or the entries of a sparse one. Changing them changes the table."""
    return table.data if sparse.issparse(table) else table


def with_values(table: Sparse, values: Array) -> Sparse:
    """A sparse table with the same pattern and other values."""
    return sparse.csr_array((values, table.indices, table.indptr), shape=table.shape)
