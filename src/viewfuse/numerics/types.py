"""Names for the kinds of array that the package passes around, and the step between two."""

from typing import Any, TypeAlias

from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
Sparse: TypeAlias = Any  # scipy.sparse.csr_array; SciPy ships no annotations
Table: TypeAlias = Any  # samples by features: an Array, a Sparse or a Dask array


def as_dense(table: Table) -> Array:
    return table.toarray() if sparse.issparse(table) else table
