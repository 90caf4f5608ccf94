"""Each feature's mean and variance within each cluster, from one pass over blocks of rows."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from viewfuse.insight.scales import Scale
from viewfuse.numerics.device import project
from viewfuse.numerics.rows import sum_rows
from viewfuse.numerics.types import Array, Table

STEP_VALUES = 2**18  # the temporaries of one step stay in the processor's cache
HELD_SUMS = 2**25  # every block leaves a full set of sums, so wide views get long blocks
MIN_BLOCK_ROWS, MAX_BLOCKS = 4096, 64


class Sums(NamedTuple):
    """Sums over known values, each (n_clusters, n_features), of values less a common offset."""

    known: Array
    nonzero: Array
    values: Array
    squares: Array

    def rest(self) -> "Sums":
        """For each cluster, the sums over all other clusters."""
        return Sums(*(part.sum(axis=0) - part for part in self))

    def mean(self) -> Array:
        return np.asarray(self.values / np.maximum(self.known, 1))

    def variance(self) -> Array:
        scatter = np.maximum(self.squares - self.values * self.mean(), 0)
        return np.asarray(scatter / np.maximum(self.known - 1, 1))


def cluster_sums(
    table: Table, groups: Array, k: int, scale: Scale, example: Table
) -> tuple[Sums, Array, Array]:
    """Sum the rows by their group; rows of group `k` are left out.

    Returns the sums of (scaled value - offset) / unit, with each feature's offset and unit.
    These come from the `example` rows, and keep float32 squares exact and finite.
    """
    n, width = table.shape
    offsets, units = np.zeros(width), np.ones(width)
    if not scale.is_sparse:
        rows = scale(example)
        lowest, highest = (np.nan_to_num(f.reduce(rows)) for f in (np.fmin, np.fmax))
        means = np.nansum(rows, axis=0, dtype=float) / np.maximum((rows == rows).sum(axis=0), 1)
        offsets = means.astype(rows.dtype).clip(lowest, highest)
        units = np.where(highest > lowest, highest / 2 - lowest / 2, 1)
    n_blocks = int(np.clip(HELD_SUMS // (4 * (k + 1) * width), 2, MAX_BLOCKS))
    function = partial(_block_sums, k + 1, scale, offsets, units)
    sums = sum_rows(function, groups, table, block_rows=max(-(-n // n_blocks), MIN_BLOCK_ROWS))
    return Sums(*sums[:, :k]), offsets, units


def _block_sums(
    n_groups: int, scale: Scale, offsets: Array, units: Array, groups: Array, block: Table
) -> Array:
    n, width = block.shape
    sums = np.zeros((4, n_groups, width))
    sums[0] = np.bincount(groups, minlength=n_groups)[:, None]
    step = max(STEP_VALUES * n // max(block.size, 1), 1 if scale.is_sparse else 4 * n_groups)
    for start in range(0, n, step):
        rows, members = scale(block[start : start + step]), groups[start : start + step]
        if scale.is_sparse:
            _add_sparse(Sums(*sums.reshape(4, -1)), rows, members)
        else:
            _add_dense(Sums(*sums), rows, members, offsets, units)
    return sums


def _add_sparse(sums: Sums, rows: Table, groups: Array) -> None:
    cells = np.repeat(groups * rows.shape[1], np.diff(rows.indptr)) + rows.indices
    values = rows.data.astype(float)
    if (missing := np.isnan(values)).any():
        np.subtract.at(sums.known, cells[missing], 1.0)
        values[missing] = 0
    np.add.at(sums.nonzero, cells, (values != 0).astype(float))
    np.add.at(sums.values, cells, values)
    np.add.at(sums.squares, cells, values * values)


def _add_dense(sums: Sums, rows: Array, groups: Array, offsets: Array, units: Array) -> None:
    known, nonzero, values, squares = sums
    ones = np.ones(len(rows), rows.dtype)
    members = sparse.csc_array((ones, groups, np.arange(len(rows) + 1)), (len(known), len(rows)))
    members = members.tocsr()
    centred = rows - offsets
    centred /= units
    totals = project(members, centred)
    if np.isnan(totals[:-1]).any():
        missing = np.isnan(centred)
        centred[missing] = 0
        gaps, totals = project(members, missing), project(members, centred)
        known -= gaps
        nonzero -= gaps
    values += totals
    squares += project(members, np.square(centred, out=centred))
    nonzero += project(members, rows != 0)
