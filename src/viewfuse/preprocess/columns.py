"""The offset and factor for each column of a view, safe at any scale and with missing values."""

import numpy as np
from scipy import sparse

from viewfuse._runtime.rows import sum_rows
from viewfuse._runtime.types import Array, Sparse, Table

MAX_TEMPERED_SPREAD = 3.0  # times the typical column's, so that one in large units cannot rule

Summary = tuple[Array, Array, Array, Array]  # means, standard deviations, minima and maxima


def column_scales(table: Table, rule: str) -> tuple[Array, Array, Array]:
    """Column means, and the offsets and factors that give a total variance of 1."""
    summarise = _sparse_summary if sparse.issparse(table) else _dense_summary
    means, spreads, lowest, highest = summarise(table)
    if not spreads.any():
        return means, means, spreads
    varies, divisors = spreads > 0, np.ones_like(spreads)
    if rule == "idf":
        occurrences = np.asarray((table != 0).sum(axis=0))
        divisors = 1 / (1 + np.log((1 + table.shape[0]) / (1 + occurrences)))
    elif rule == "tempered":
        halfway = np.sqrt(spreads) * np.sqrt(np.median(spreads[varies]))
        divisors = np.maximum(halfway, spreads / MAX_TEMPERED_SPREAD)
    elif rule != "none":
        divisors = spreads if rule == "standard" else highest - lowest
    with np.errstate(over="ignore"):
        factors = np.divide(1, divisors, out=np.zeros_like(spreads), where=varies)
        factors = np.minimum(factors, np.finfo(table.dtype).max)
        factors /= np.hypot.reduce(spreads * factors)
        factors = np.minimum(factors, np.finfo(table.dtype).max)
    if sparse.issparse(table):
        return means, np.zeros_like(means), factors
    return means, lowest if rule == "range" else means, factors


def _sparse_summary(table: Sparse) -> Summary:
    (n, width), values = table.shape, np.nan_to_num(table.data)
    peak = max(float(np.abs(values).max(initial=0)), np.finfo(float).tiny)
    columns, within = table.indices.astype(np.intp), values / np.float64(peak)
    means = np.bincount(columns, within, width) / n
    variances = np.bincount(columns, np.square(within, out=within), width) / n - means**2
    variances[variances < 1e-12 * means**2] = 0
    highest = np.zeros(width, table.dtype)
    np.maximum.at(highest, columns, values)
    return means * peak, np.sqrt(variances) * peak, np.zeros(width), highest.astype(float)


def _dense_summary(table: Array) -> Summary:
    lowest, highest = (np.nan_to_num(f.reduce(table)).astype(float) for f in (np.fmin, np.fmax))
    radii = np.maximum(highest / 2 - lowest / 2, np.finfo(table.dtype).tiny).astype(table.dtype)
    typical = np.sort(table[:9], axis=0)[min(len(table), 9) // 2]
    origins = np.where(np.isnan(typical), lowest, typical).astype(table.dtype)

    def moments(block: Array) -> Array:
        within, counts = block - origins, np.full(len(origins), len(block))
        within /= radii
        if np.isnan(sums := within.sum(axis=0)).any():
            counts -= (missing := np.isnan(within)).sum(axis=0)
            within[missing] = 0
            sums = within.sum(axis=0)
        return np.array([counts, sums, np.einsum("ij,ij->j", within, within)], float)

    counts, sums, squares = sum_rows(moments, table, block_rows=max(2**17 // table.shape[1], 16))
    means = sums / np.maximum(counts, 1)
    variances = np.maximum(squares - sums * means, 0) / len(table)  # gaps will hold the mean
    spreads = np.where(highest > lowest, np.sqrt(variances) * radii, 0)
    return origins + means * radii, spreads, lowest, highest
