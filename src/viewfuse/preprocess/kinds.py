"""What kind of measurement a view holds, judged from its values and never from its storage."""

import numpy as np

from viewfuse._linalg.dense import TINY
from viewfuse._runtime.types import Array, Table, as_dense, stored_values
from viewfuse.data.sparsity import INSPECTED_ROWS, is_mostly_zero

KINDS = ("counts", "skewed", "intensities", "binary", "continuous", "reduced")

HEAVY_SKEW = 2.0  # that of the exponential distribution
INSPECTED_COLUMNS = 256


def kind_of(table: Table) -> str:
    """One of `KINDS`. Rows must come in random order, since only the first are inspected."""
    is_signed = has_negatives(table)
    if not is_signed and is_mostly_zero(table):
        return "counts"
    values = table[:INSPECTED_ROWS, :: -(-table.shape[1] // INSPECTED_COLUMNS)]
    values = as_dense(values).astype(float)
    known = ~np.isnan(values)
    if np.isin(values[known], (0, 1)).all():
        return "binary"
    scores, offsets = _standard_scores(np.where(known, values, 0), known)
    if not scores.size:
        return "continuous"
    if is_signed:
        return "reduced" if _are_components(scores, offsets) else "continuous"
    return (
        "skewed"
        if np.median((scores * scores * scores).mean(axis=0)) > HEAVY_SKEW
        else "intensities"
    )


def has_negatives(table: Table) -> bool:
    values = stored_values(table)
    return values.dtype.kind in "fi" and bool(np.fmin.reduce(values, axis=None, initial=0) < 0)


def _standard_scores(values: Array, known: Array) -> tuple[Array, Array]:
    """The varying columns, standardised, and their means in standard deviations."""
    values = values / np.maximum(np.abs(values).max(axis=0), np.finfo(float).tiny)
    means = values.sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    centred = (values - means) * known
    deviations = np.sqrt((centred**2).mean(axis=0))
    varies = deviations > TINY
    return centred[:, varies] / deviations[varies], means[varies] / deviations[varies]


def _are_components(scores: Array, offsets: Array) -> bool:
    """Principal components are centred and, but for sampling noise, uncorrelated."""
    n, width = scores.shape
    if width < 2:
        return False
    squared_correlation = (((scores.T @ scores / n) ** 2).sum() - width) / (width * (width - 1))
    chance = 1 / n if n == INSPECTED_ROWS else 0.1 / n
    return bool(squared_correlation < 2 * chance and (offsets**2).mean() < 2 * chance)
