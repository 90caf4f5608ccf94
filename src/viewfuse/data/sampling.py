"""Random samples of rows. A hash of a row's content decides, so the order of rows never does."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from viewfuse._runtime.rows import map_rows
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array, Table
from viewfuse.data.container import Views
from viewfuse.data.duplicates import are_copies
from viewfuse.data.hashing import drawing_keys, hash_rows_in_any_order, hash_views, scramble

KEY_ROWS = 2**16  # long enough to be worth a thread
MIN_ROWS_PER_STRATUM = 20  # enough for a rare cluster to be seen in a plot


@dataclass(frozen=True)
class Sample:
    """Rows in memory, in an order that is random, yet the same however the caller ordered them."""

    views: Views
    rows: Array  # where each row stands in the caller's data
    identities: Array  # a number for each row, from 0, which equal rows share
    view_order: Array  # the views, in an order that their content decides
    drawn_rows: Array  # like `rows`, with any copies that were left out
    originals: Array  # for each of those, the position in the sample that stands for it

    @classmethod
    def draw(cls, views: Views, size: int, seed: int) -> "Sample":
        """Of the rows that have any view."""
        if not views.is_lazy:  # a table in memory may have been edited
            views.row_hashes = hash_views(views.tables, views.present)
        rows = np.flatnonzero(views.present.any(axis=1))
        hashes = views.row_hashes if len(rows) == len(views) else views.row_hashes[rows]
        if len(rows) > size:
            # A row without copies keeps its key, as a survey expects.
            keys = map_rows(partial(drawing_keys, seed=seed), hashes, block_rows=KEY_ROWS)
            rows = rows[_lowest(_made_unique(keys), size)]
            hashes = views.row_hashes[rows]
        else:
            # Equal keys are told apart in this order, so it must not be the caller's.
            rows = rows[np.argsort(_mixed(hashes, seed), kind="stable")]
            hashes = _hashes_in_any_order(views)[rows]
        order = np.argsort(_made_unique(_mixed(hashes, seed)))
        rows = rows[order]
        drawn = views.in_memory(rows)
        drawn.row_hashes = views.row_hashes[rows]
        identities = _in_order_of_appearance(_mixed(drawn.row_hashes, seed))
        view_order = np.argsort(hashes.sum(axis=0, dtype=np.uint64), kind="stable")
        return cls(drawn, rows, identities, view_order, rows, np.arange(len(rows)))

    @cached_property
    def distinct_rows(self) -> Array:
        """The position of the first of each set of equal rows."""
        return np.unique(self.identities, return_index=True)[1]

    def without_copies(self, seed: int) -> "Sample":
        """Each row once, unless its repeats may be different samples that have equal values."""
        repeated = np.flatnonzero(np.bincount(self.identities) > 1)
        if not len(repeated):
            return self
        copied = repeated[are_copies(self.views[self.distinct_rows], repeated)]
        if not len(copied):
            return self
        positions = np.arange(len(self.rows))
        is_copied = np.isin(self.identities, copied)
        stand_ins = np.where(is_copied, self.distinct_rows[self.identities], positions)
        kept, originals = np.unique(stand_ins, return_inverse=True)
        again = Sample.draw(self.views[kept], len(kept), seed)  # the copies had a say in the order
        rows, originals = self.rows[kept][again.rows], np.argsort(again.rows)[originals]
        return replace(again, rows=rows, drawn_rows=self.drawn_rows, originals=originals)

    def in_given_order(self, matrix: Table) -> Table:
        """Put a matrix with a row for each of `rows` in the caller's order, copies included."""
        return matrix[self._given_order]

    def graph_in_given_order(self, graph: Table) -> Table:
        """Copies that were left out get no links, or their number would count squared."""
        n = len(self.rows)
        places = np.searchsorted(np.sort(self.drawn_rows), self.rows)
        entries = np.ones(n, graph.dtype), (places, np.arange(n))
        placing = sparse.csr_array(entries, shape=(len(self.drawn_rows), n))
        return placing @ graph @ placing.T

    @property
    def n_copies_left_out(self) -> int:
        return len(self.drawn_rows) - len(self.rows)

    @cached_property
    def _given_order(self) -> Array:
        return self.originals[np.argsort(self.drawn_rows)]


def random_rows(views: Views, size: int, seed: int = 0, among: Array | None = None) -> Array:
    """Up to `size` rows in random order, of those that the mask `among` marks."""
    keys = _made_unique(content_keys(views, seed))
    if among is None:
        return _lowest(keys, size)
    return np.flatnonzero(among)[_lowest(keys[among], size)]


def stratified_rows(views: Views, labels: Array, size: int) -> Array:
    """About `size` rows in random order, with some of every label. Negative ones are left out."""
    keys = _made_unique(content_keys(views, seed=0))
    labelled = np.flatnonzero(labels >= 0)
    sizes = np.bincount(labels[labelled])
    fewest = min(MIN_ROWS_PER_STRATUM, -(-size // len(sizes)))
    quotas = np.maximum(sizes * size // len(labelled), fewest)
    by_label = labelled[np.argsort(labels[labelled], kind="stable")]
    strata = np.split(by_label, sizes.cumsum()[:-1])
    drawn = [rows[_lowest(keys[rows], quota)] for rows, quota in zip(strata, quotas, strict=True)]
    chosen = np.concatenate(drawn)
    return chosen[np.argsort(scramble(keys[chosen]))]  # anew, or rare labels would come last


def content_keys(views: Views, seed: int) -> Array:
    """A random number for each row, which equal rows share."""
    return _mixed(views.row_hashes, seed)


def _mixed(hashes: Array, seed: int) -> Array:
    """One number from each row's hashes, whatever the order of the views."""
    # Mixing in a whole view's sum tells the views apart without using their order.
    salts = hashes.sum(axis=0, dtype=np.uint64) ^ scramble(np.array([seed], np.uint64))
    return map_rows(lambda rows: scramble(rows ^ salts).sum(axis=1), hashes, block_rows=KEY_ROWS)


def _hashes_in_any_order(views: Views) -> Array:
    """Hashes that the order of the columns does not change."""
    if views.is_lazy:
        views = views.in_memory(np.arange(len(views)))
    columns = zip(views.tables, views.present.T, strict=True)
    return np.column_stack(in_parallel(lambda view: hash_rows_in_any_order(*view), columns))


def _in_order_of_appearance(keys: Array) -> Array:
    _, first, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(first.argsort().argsort()[numbers])


def _made_unique(keys: Array) -> Array:
    """Give each later copy of a key one of its own, or copies would be drawn all or none."""
    copy_numbers = _copy_numbers(keys)
    if not copy_numbers.any():
        return keys
    return np.where(copy_numbers > 0, scramble(keys + copy_numbers), keys)


def _copy_numbers(keys: Array) -> Array:
    """For each key, how many equal ones come before it in sorted order."""
    ordered = np.sort(keys)
    copy_numbers = np.zeros_like(keys)
    if (ordered[1:] == ordered[:-1]).any():
        order = np.argsort(keys, kind="stable")
        copy_numbers[order] = np.arange(len(keys)) - np.searchsorted(ordered, ordered)
    return copy_numbers


def _lowest(keys: Array, size: int) -> Array:
    """The positions of the lowest keys, ascending."""
    rows = np.arange(len(keys)) if len(keys) <= size else np.argpartition(keys, size)[:size]
    return rows[np.argsort(keys[rows], kind="stable")]
