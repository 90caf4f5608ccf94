"""The rows that a method learns from, drawn and ordered by a hash of their content."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from viewfuse._runtime.rows import map_rows, take_rows
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array, Table, as_sparse
from viewfuse.data import Views
from viewfuse.data.hashing import hash_rows, scramble
from viewfuse.errors import InputError
from viewfuse.preprocess.kinds import is_mostly_zero

GLANCED_ROWS = 64  # enough to choose a storage, which never changes a result
MIN_BLANK_ROWS, MIN_BLANK_SHARE = 10, 0.02
MIN_DISTINCT_SHARE = 0.8  # below this a view is categorical, and its repeats are meaningful


@dataclass(frozen=True)
class Sample:
    """Training rows in an order that is random, yet the same however the caller ordered them."""

    names: tuple[str, ...]
    tables: tuple[Table, ...]
    present: Array
    rows: Array  # where each row stands in the caller's data
    blanks: tuple[Array, ...]  # for each view, the hashes of rows that only hold its place
    view_order: Array  # the views, in an order that their content decides
    n_distinct: int

    @classmethod
    def draw(cls, views: Views, size: int, seed: int) -> "Sample":
        hashes = map_rows(_hash_views, views.present, *views.tables)
        # Mixing in a whole view's fingerprint tells the views apart without using their order.
        fingerprints = hashes.sum(axis=0, dtype=np.uint64)
        salts = fingerprints ^ scramble(np.array([seed], np.uint64))
        keys = map_rows(lambda block: scramble(block ^ salts).sum(axis=1), hashes, block_rows=2**16)
        rows = _lowest(_told_apart(keys), size)
        tables = tuple(in_parallel(partial(_take, rows=rows), views.tables))
        keys, hashes, present = keys[rows], hashes[rows], views.present[rows]
        for name, column in zip(views.names, present.T, strict=True):
            if not column.any():
                raise InputError(f"View {name!r} is absent for every sample. Leave it out.")

        distinct = np.unique(keys, return_index=True)[1]
        blanks = tuple(
            _blank_hashes(table, hashes[distinct, v][present[distinct, v]])
            for v, table in enumerate(tables)
        )
        view_order = np.argsort(fingerprints, kind="stable")
        present = without_blanks(tables, present, blanks)
        return cls(views.names, tables, present, rows, blanks, view_order, len(distinct))

    def known_rows(self, view: int) -> Table:
        """The rows of the samples that have this view."""
        present = self.present[:, view]
        return self.tables[view] if present.all() else self.tables[view][present]

    def in_given_order(self, matrix: Table) -> Table:
        """Put a matrix with one row for each training row back in the caller's order."""
        return matrix[self._given_order]

    def graph_in_given_order(self, graph: Table) -> Table:
        return graph[self._given_order][:, self._given_order]

    @cached_property
    def _given_order(self) -> Array:
        return np.argsort(self.rows)


def without_blanks(tables: tuple[Table, ...], present: Array, blanks: tuple[Array, ...]) -> Array:
    """Mark placeholder rows as absent, except for samples that have nothing else."""
    informative = present.copy()
    for v, (table, hashes) in enumerate(zip(tables, blanks, strict=True)):
        if hashes.size:
            informative[:, v] &= ~np.isin(hash_rows(table), hashes)
    return np.where(informative.any(axis=1, keepdims=True), informative, present)


def _take(table: Table, rows: Array) -> Table:
    """A table that is mostly zeros is stored sparse, which makes the copy a small one."""
    takes_all = isinstance(table, np.ndarray) and len(rows) == len(table)
    if takes_all and is_mostly_zero(table[rows[:GLANCED_ROWS]]):
        table = as_sparse(table)
    return take_rows(table, rows)


def _hash_views(present: Array, *tables: Table) -> Array:
    return np.asarray(np.column_stack([hash_rows(table) for table in tables]) * present)


def _told_apart(keys: Array) -> Array:
    """Give each copy of a repeated row its own key, or the copies would be drawn all or none."""
    ordered = np.sort(keys)
    if (ordered[1:] != ordered[:-1]).all():
        return keys
    copy_numbers = np.empty_like(keys)
    copy_numbers[np.argsort(keys)] = np.arange(len(keys)) - np.searchsorted(ordered, ordered)
    return scramble(keys + copy_numbers)


def _lowest(keys: Array, size: int) -> Array:
    rows = np.arange(len(keys)) if len(keys) <= size else np.argpartition(keys, size)[:size]
    return rows[np.argsort(keys[rows], kind="stable")]


def _blank_hashes(table: Table, hashes: Array) -> Array:
    """A row that many different samples share, in a view of otherwise distinct rows, is filler."""
    values, counts = np.unique(hashes, return_counts=True)
    is_blank = counts >= max(MIN_BLANK_ROWS, MIN_BLANK_SHARE * len(hashes))
    if is_mostly_zero(table):  # rows with a single count repeat by chance; empty ones say nothing
        is_blank = values == hash_rows(sparse.csr_array((1, table.shape[1])))
    elif (counts == 1).sum() < MIN_DISTINCT_SHARE * counts[~is_blank].sum():
        return values[:0]
    return values[is_blank & ((~is_blank).sum() >= MIN_BLANK_ROWS)]
