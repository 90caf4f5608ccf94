"""A hash of each row's content, which stands in for its position. Model files store some."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from viewfuse._runtime.compilation import compiled
from viewfuse._runtime.rows import map_rows
from viewfuse._runtime.types import Array, Table, float_type

_NO_COLUMNS = np.empty(0, np.int32)


def hash_views(tables: Sequence[Table], present: Array) -> Array:
    """(n_samples, n_views) hashes; 0 where a view is absent."""
    return map_rows(_hash_block, present, *tables)


def _hash_block(present: Array, *tables: Table) -> Array:
    return np.asarray(np.column_stack([hash_rows(table) for table in tables]) * present)


def hash_rows(table: Table) -> Array:
    """One uint64 for each row, the same for any storage and any type that holds the same values."""
    salts = scramble(np.arange(table.shape[1], dtype=np.uint64))
    return _salted_sums(_entries(table), salts, table.shape[0], is_by_row=True)


def hash_rows_in_any_order(table: Table, has_view: Array) -> Array:
    """As `hash_rows`, but also the same for any order of the columns; 0 where a view is absent.

    A column is known by its values, in rows that are known by theirs.
    """
    n, width = table.shape
    entries = _entries(table)
    rough = _salted_sums(entries, np.ones(width, np.uint64), n, is_by_row=True)
    salts = _salted_sums(entries, rough * has_view, width, is_by_row=False)
    return np.asarray(_salted_sums(entries, salts, n, is_by_row=True) * has_view)


def _entries(table: Table) -> tuple[Array, Array, Array]:
    """The values, where each row starts, and for a sparse table the values' columns."""
    n, width = table.shape
    if sparse.issparse(table):
        values, starts, columns = table.data, table.indptr, table.indices.astype(np.int32)
    else:
        values, starts, columns = table.ravel(), np.arange(n + 1) * width, _NO_COLUMNS
    values = np.asarray(values, float_type(values)).view()
    values.flags.writeable = False  # one compiled version then serves memory maps too
    return values, starts.astype(np.int64), columns


def _salted_sums(
    entries: tuple[Array, Array, Array], salts: Array, size: int, is_by_row: bool
) -> Array:
    sums = np.zeros(size, np.uint64)
    odd = salts | (salts > 0)  # multiplying by an odd number loses no bits
    (_row_sums if is_by_row else _column_sums)(*entries, odd, sums)
    return scramble(sums)


def drawing_keys(hashes: Array, seed: int) -> Array:
    """A random number for each row, from its own hashes alone, so that one pass can draw rows."""
    return np.asarray(scramble(hashes ^ scramble(np.array([seed], np.uint64))).sum(axis=1))


def scramble(words: Array) -> Array:
    """The SplitMix64 finaliser: each input bit reaches every output bit."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(words ^ (words >> np.uint64(31)))


@compiled
def _row_sums(values: Array, starts: Array, columns: Array, salts: Array, sums: Array) -> None:
    """Sum each row's bit patterns times its columns' salts. Zeros add nothing, stored or not."""
    for row in range(len(sums)):
        line = values[starts[row] : starts[row + 1]]
        line_salts = salts[columns[starts[row] : starts[row + 1]]] if len(columns) else salts
        total = np.uint64(0)
        for j in range(len(line)):
            total += _bits(line[j]) * line_salts[j]
        sums[row] = total


@compiled
def _column_sums(values: Array, starts: Array, columns: Array, salts: Array, sums: Array) -> None:
    """Sum each column's bit patterns times its rows' salts."""
    for row in range(len(salts)):
        for j in range(starts[row], starts[row + 1]):
            sums[columns[j] if len(columns) else j - starts[row]] += _bits(values[j]) * salts[row]


@compiled
def _bits(number: float) -> np.uint64:
    value = np.float64(number) + 0.0  # makes -0.0 plain 0.0
    bits = np.float64(value).view(np.uint64) if value == value else np.uint64(1)
    return bits ^ (bits >> np.uint64(32))
