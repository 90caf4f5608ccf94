"""The offset and factor for each column of a view, safe at any scale and with missing values."""

import numpy as np
from scipy import sparse

from viewfuse.numerics.linalg import column_moments, with_values
from viewfuse.numerics.rows import sum_rows
from viewfuse.numerics.types import Array, Table

MAX_TEMPERED_SPREAD = 3.0  # times the typical column's, so that one in large units cannot rule


def column_scales(table: Table, rule: str) -> tuple[Array, Array, Array]:
    """Column means, and the offsets and factors that give a total variance of 1."""
    means, spreads, lowest, highest = _column_summary(table)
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


def _column_summary(table: Table) -> tuple[Array, Array, Array, Array]:
    """Mean, standard deviation, minimum and maximum of each column, safe at any scale."""
    if sparse.issparse(table):
        table = with_values(table, np.nan_to_num(table.data))
        peak = max(float(np.abs(table.data).max(initial=0)), np.finfo(float).tiny)
        means, variances = column_moments(with_values(table, table.data / np.float64(peak)))
        variances[variances < 1e-12 * means**2] = 0
        highest = np.zeros(table.shape[1], table.dtype)
        np.maximum.at(highest, table.indices, table.data)
        return means * peak, np.sqrt(variances) * peak, np.zeros_like(means), highest.astype(float)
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
