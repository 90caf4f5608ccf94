"""Rows that only hold a sample's place in a view, and so count as absent."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from viewfuse._runtime.types import Array, Table
from viewfuse.data.hashing import hash_rows
from viewfuse.data.sampling import Sample
from viewfuse.data.sparsity import is_mostly_zero
from viewfuse.pipeline import Step

MIN_COPIES = 10  # tuned
MIN_SHARE = 0.02  # tuned
MIN_DISTINCT_SHARE = 0.8  # tuned; below this a view is categorical, and its repeats are meaningful


@dataclass(frozen=True, eq=False)
class MaskPlaceholders(Step):
    """Mark placeholder rows as absent, except for samples that have nothing else."""

    op = "mask_placeholders/1"
    hashes: tuple[Array, ...]  # for each view, those of its placeholder rows

    def __call__(self, given: Array, *tables: Table) -> Array:
        informative = given.copy()
        for view, (table, hashes) in enumerate(zip(tables, self.hashes, strict=True)):
            if hashes.size:
                informative[:, view] &= ~np.isin(hash_rows(table), hashes)
        return np.where(informative.any(axis=1, keepdims=True), informative, given)


def find_placeholders(sample: Sample) -> MaskPlaceholders:
    views, distinct = sample.views, sample.distinct_rows
    found = []
    for view, table in enumerate(views.tables):
        rows = distinct[views.present[distinct, view]]
        found.append(_placeholder_hashes(table, views.row_hashes[rows, view]))
    return MaskPlaceholders(tuple(found))


def _placeholder_hashes(table: Table, hashes: Array) -> Array:
    """A row that many different samples share, in a view of otherwise distinct rows."""
    values, counts = np.unique(hashes, return_counts=True)
    if is_mostly_zero(table):  # rows with a single count repeat by chance; empty ones say nothing
        is_placeholder = values == hash_rows(sparse.csr_array((1, table.shape[1])))
    else:
        is_placeholder = counts >= max(MIN_COPIES, MIN_SHARE * len(hashes))
        is_categorical = (counts == 1).sum() < MIN_DISTINCT_SHARE * counts[~is_placeholder].sum()
        if is_categorical:
            return values[:0]
    if (~is_placeholder).sum() < MIN_COPIES:  # too little would be left of the view
        return values[:0]
    return values[is_placeholder]
