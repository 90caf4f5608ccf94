"""The offset and factor for each column of a view, safe at any scale and with missing values."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from viewfuse._runtime.rows import sum_rows
from viewfuse._runtime.types import Array, Sparse, Table

UNIT_LOG_RATIO = 3  # tuned: past this log ratio to the median spread, a column has its own unit
TAIL_START = 0.6  # tuned: the arcsinh's unit, as a share of the range between the outer deciles
QUANTILE_ROWS = 512  # bounds the cost
BLOCK_VALUES = 2**17  # a block and its temporaries stay in the cache
NON_NEGATIVE_RULES = ("range", "shift")


class ColumnSummary(NamedTuple):
    means: Array
    deviations: Array
    minima: Array
    maxima: Array


def column_scales(table: Table, rule: str) -> tuple[Array, Array, Array]:
    """Column means, and the offsets and factors that give a total variance of 1."""
    summary = column_summary(table)
    means, deviations = summary.means, summary.deviations
    if not deviations.any():
        return means, means, deviations
    divisors = _divisors(table, summary, rule)
    largest_float = np.finfo(table.dtype).max
    with np.errstate(over="ignore"):
        factors = np.divide(1, divisors, out=np.zeros_like(deviations), where=deviations > 0)
        factors = np.minimum(factors, largest_float)
        factors /= np.hypot.reduce(deviations * factors)
        factors = np.minimum(factors, largest_float)
    if sparse.issparse(table):
        return means, np.zeros_like(means), factors
    offsets = summary.minima if rule in NON_NEGATIVE_RULES else means
    return means, offsets, factors


def centres_and_units(table: Array) -> tuple[Array, Array]:
    """For each dense column, the centre of an arcsinh and the distance at which its tails begin.

    The centre is the median. It is 0 if the view is more symmetric in logarithms, which the
    arcsinh then is.
    """
    ordered = np.sort(np.ascontiguousarray(table[:QUANTILE_ROWS].T))  # NaN comes last
    last = (np.count_nonzero(ordered == ordered, axis=1) - 1).clip(0)
    ranks = np.rint(last[:, None] * [0.1, 0.5, 0.9]).astype(int)
    low, centres, high = np.nan_to_num(np.take_along_axis(ordered, ranks, axis=1)).T.astype(float)
    units = TAIL_START * high - TAIL_START * low
    if (is_tied := units == 0).any():
        distances = np.nan_to_num(np.abs(table[:, is_tied] - centres[is_tied]))
        units[is_tied] = 2 * distances.mean(axis=0)
    is_amount = (low > 0) & (low < centres) & (centres < high)
    deciles = low[is_amount], centres[is_amount], high[is_amount]
    if is_amount.mean() > 0.5 and _are_log_symmetric(*deciles):
        centres, units = np.where(is_amount, 0, centres), np.where(is_amount, low / 2, units)
    limits = np.finfo(table.dtype)
    return centres, np.where(units > 0, units, 1).clip(limits.tiny, limits.max / 1024)


def _are_log_symmetric(low: Array, median: Array, high: Array) -> bool:
    """Whether the typical column's deciles lie more evenly around its median after a logarithm."""
    skew = np.median(np.log(high - median) - np.log(median - low))
    log_skew = np.median(np.log(np.log(high / median) / np.log(median / low)))
    return bool(skew > abs(log_skew))


def column_summary(table: Table) -> ColumnSummary:
    return _sparse_summary(table) if sparse.issparse(table) else _dense_summary(table)


def _divisors(table: Table, summary: ColumnSummary, rule: str) -> Array:
    deviations = summary.deviations
    if rule == "idf":
        occurrences = np.asarray((table != 0).sum(axis=0))
        return np.asarray(1 / (1 + np.log((1 + table.shape[0]) / (1 + occurrences))))
    if rule == "pareto":
        typical = np.median(deviations[deviations > 0])
        # A somewhat larger spread says that a column matters. A vastly larger one is its unit.
        log_ratios = np.log(np.where(deviations > 0, deviations, typical)) - np.log(typical)
        powers = 0.5 / (1 + (log_ratios / UNIT_LOG_RATIO) ** 4)
        return np.asarray(deviations / np.exp(powers * log_ratios))
    if rule == "standard":
        return deviations
    if rule == "range":
        return np.asarray(summary.maxima - summary.minima)
    return np.ones_like(deviations)


def _sparse_summary(table: Sparse) -> ColumnSummary:
    n, width = table.shape
    values = np.nan_to_num(table.data)
    columns = table.indices.astype(np.intp)
    peak = max(float(np.abs(values).max(initial=0)), np.finfo(float).tiny)
    relative = values / np.float64(peak)  # keeps the squares finite
    means = np.bincount(columns, relative, width) / n
    variances = np.bincount(columns, np.square(relative, out=relative), width) / n - means**2
    variances[variances < 1e-12 * means**2] = 0  # rounding error of a constant column
    maxima = np.zeros(width, table.dtype)
    np.maximum.at(maxima, columns, values)
    deviations = np.sqrt(variances) * peak
    return ColumnSummary(means * peak, deviations, np.zeros(width), maxima.astype(float))


def _dense_summary(table: Array) -> ColumnSummary:
    minima = np.nan_to_num(np.fmin.reduce(table)).astype(float)
    maxima = np.nan_to_num(np.fmax.reduce(table)).astype(float)
    # Moments about a typical value, in units of the range, are exact and finite in float32.
    radii = np.maximum(maxima / 2 - minima / 2, np.finfo(table.dtype).tiny).astype(table.dtype)
    head = np.sort(table[:9], axis=0)
    medians = head[len(head) // 2]
    origins = np.where(np.isnan(medians), minima, medians).astype(table.dtype)

    def moments(block: Array) -> Array:
        relative = block - origins
        relative /= radii
        counts = np.full(len(origins), len(block))
        sums = relative.sum(axis=0)
        if np.isnan(sums).any():
            is_missing = np.isnan(relative)
            relative[is_missing] = 0
            counts -= is_missing.sum(axis=0)
            sums = relative.sum(axis=0)
        return np.array([counts, sums, np.einsum("ij,ij->j", relative, relative)], float)

    block_rows = max(BLOCK_VALUES // table.shape[1], 16)
    counts, sums, sums_of_squares = sum_rows(moments, table, block_rows=block_rows)
    means = sums / np.maximum(counts, 1)
    # Over all rows, since missing values will hold the mean.
    variances = np.maximum(sums_of_squares - sums * means, 0) / len(table)
    deviations = np.where(maxima > minima, np.sqrt(variances) * radii, 0)
    return ColumnSummary(origins + means * radii, deviations, minima, maxima)
