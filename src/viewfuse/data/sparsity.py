"""Whether a table is sparse by its values, whatever its storage."""

import numpy as np
from scipy import sparse

from viewfuse._runtime.types import Array, Table

INSPECTED_ROWS = 1024


def is_mostly_zero(table: Table) -> bool:
    """Under a tenth filled; or under half, in a table as wide as a vocabulary or a genome."""
    n_rows, width = min(table.shape[0], INSPECTED_ROWS), table.shape[1]
    n_filled = np.count_nonzero(first_values(table) != 0)  # booleans are the quickest to count
    max_fill = 0.5 if width >= 1000 else 0.1
    return bool(width >= 20 and n_filled < max_fill * n_rows * width)


def first_values(table: Table) -> Array:
    """What is stored for the rows that are inspected."""
    if sparse.issparse(table):
        end = table.indptr[min(INSPECTED_ROWS, table.shape[0])]
        return np.asarray(table.data[:end])
    return np.asarray(table[:INSPECTED_ROWS])
