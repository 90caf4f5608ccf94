"""Names for the kinds of array that the package passes around."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Sparse: TypeAlias = Any  # scipy.sparse.csr_array; SciPy ships no annotations
Table: TypeAlias = Any  # samples by features: an Array, a Sparse or a Dask array
