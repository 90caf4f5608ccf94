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
    """A dense table as CSR floats. SciPy's own conversion takes a detour through COO."""
    if sparse.issparse(table):
        return table
    n, width = table.shape
    nonzero = np.flatnonzero(table != 0)
    fits_int32 = max(len(nonzero), width) <= np.iinfo(np.int32).max
    index_type = np.int32 if fits_int32 else np.int64
    values = table.flat[nonzero].astype(float_type(table), copy=False)
    indices = (nonzero % width).astype(index_type)
    indptr = np.searchsorted(nonzero, np.arange(n + 1) * width).astype(index_type)
    return sparse.csr_array((values, indices, indptr), shape=table.shape)


def stored_values(table: Table) -> Array:
    """All of a dense table, or the entries of a sparse one. Changing them changes the table."""
    return table.data if sparse.issparse(table) else table


def with_values(table: Sparse, values: Array) -> Sparse:
    """A sparse table with the same pattern and other values."""
    return sparse.csr_array((values, table.indices, table.indptr), shape=table.shape)
