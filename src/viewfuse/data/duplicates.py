"""Whether repeated rows are copies of one sample, or different samples with equal values."""

import numpy as np
from scipy import sparse

from viewfuse._runtime.types import Array, Table, as_sparse
from viewfuse.data.container import Views
from viewfuse.data.hashing import scramble
from viewfuse.data.sparsity import INSPECTED_ROWS


def are_copies(distinct: Views, repeated: Array) -> Array:
    """For each of the `repeated` rows among these distinct ones, whether its repeats are copies.

    Different samples can share common values, such as zeros or answers of yes and no.
    They do not share several values that no other sample has.
    """
    rows = np.union1d(repeated, np.arange(min(len(distinct), INSPECTED_ROWS)))
    views = zip(distinct.tables, distinct.present[rows].T, strict=True)
    n_own = sum(_n_own_values(table[rows]) * has_view for table, has_view in views)
    return np.asarray(n_own)[np.searchsorted(rows, repeated)] > 1


def _n_own_values(table: Table) -> Array:
    """How many of each row's values, other than 0, stand nowhere else in their column."""
    entries = sparse.coo_array(as_sparse(table))
    values = entries.data.astype(float)
    keys = scramble(values.view(np.uint64)) + entries.col.astype(np.uint64)
    _, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.bincount(entries.row, (counts[places] == 1) & (np.abs(values) > 0), table.shape[0])
