"""What kind of measurement a view holds, judged from its values and never from its storage."""

from typing import Any, NamedTuple

import numpy as np

from viewfuse._linalg.dense import TINY
from viewfuse._runtime.types import Array, Table, as_dense, stored_values
from viewfuse.data.sparsity import INSPECTED_ROWS, first_values, is_mostly_zero
from viewfuse.pipeline import Step, apply
from viewfuse.preprocess.codes import MaskCodes, find_codes, given_codes
from viewfuse.preprocess.depth import HEAVY_SKEW, has_depth
from viewfuse.preprocess.steps import AsFloats

COUNT_KINDS = ("counts", "abundances", "compositions")
KINDS = (*COUNT_KINDS, "skewed", "intensities", "mixed", "binary", "continuous", "reduced")

INSPECTED_COLUMNS = 256  # bounds the cost
UNIT_ROWS = 256  # the same
STRAY_NEGATIVES = 0.01  # up to this share of negative values, a view still holds amounts
BACKGROUND_NEGATIVES = 0.25  # the same for skewed values, from which a background was subtracted
MAX_LOG_RATIO_ZEROS = 0.25  # with more zeros, a log-ratio mostly measures depth
# The ratio of large to small column ranges from which units are taken to differ. Thousands of
# features come from one instrument, and differ widely all the same.
NARROW = 100
NARROW_UNIT_RATIO = 20
WIDE_UNIT_RATIO = 100


class Profile(NamedTuple):
    """What must be known of a view before it is scaled."""

    kind: str
    codes: MaskCodes | None

    def reading(self, is_sparse: bool) -> list[Step]:
        """The steps to a private copy in floats, with NaN for each missing value."""
        return [AsFloats(is_sparse)] if self.codes is None else [AsFloats(is_sparse), self.codes]


def profile_of(table: Table, kind: str = "auto", missing_values: Any = "auto") -> Profile:
    """Settle what the user left open. Rows must come in random order."""
    if isinstance(missing_values, str):
        codes = find_codes(table)
    else:
        listed = [] if missing_values is None else np.atleast_1d(missing_values).tolist()
        codes = given_codes(listed, table.shape[1])
    head = table[:INSPECTED_ROWS]
    if codes is not None:
        head = apply(Profile(kind, codes).reading(is_mostly_zero(head)), head)
    if kind == "auto":
        kind = kind_of(head)
    elif kind == "counts" and not is_mostly_zero(head):
        kind = _kind_of_dense_counts(_inspected(head))
    return Profile(kind, codes)


def kind_of(table: Table) -> str:
    """One of `KINDS`. Rows must come in random order, since only the first are inspected."""
    if is_mostly_zero(table) and _negative_share(first_values(table)) <= STRAY_NEGATIVES:
        return "counts"
    values = _inspected(table)
    if np.isin(values[~np.isnan(values)], (0, 1)).all():
        return "binary"
    values = _varying_columns(values)
    if not values.size:
        return "continuous"

    standardised, deviations = standardise(values)
    skewness = float(np.median(column_skewness(standardised)))
    negative_share = _negative_share(values)
    are_amounts = negative_share <= STRAY_NEGATIVES
    if are_amounts and np.abs(values).max() < 1e15 and has_depth(values.clip(0), skewness):
        return _kind_of_dense_counts(values)
    if not are_amounts and _are_components(values, standardised, deviations):
        return "reduced"
    if _has_mixed_units(values):
        return "mixed"
    if skewness > HEAVY_SKEW and negative_share <= BACKGROUND_NEGATIVES:
        return "skewed"
    return "intensities" if are_amounts else "continuous"


def has_negatives(table: Table) -> bool:
    values = stored_values(table)
    return values.dtype.kind in "fi" and bool(np.fmin.reduce(values, axis=None, initial=0) < 0)


def standardise(values: Array) -> tuple[Array, Array]:
    """Columns with mean 0 and variance 1, and their standard deviations. NaN becomes 0."""
    is_known = ~np.isnan(values)
    peaks = np.maximum(np.fmax.reduce(np.abs(values), initial=0), np.finfo(float).tiny)
    relative = np.where(is_known, values / peaks, 0)  # keeps the squares finite
    centred = (relative - relative.sum(axis=0) / np.maximum(is_known.sum(axis=0), 1)) * is_known
    deviations = np.sqrt((centred**2).mean(axis=0))
    return centred / (deviations + TINY), deviations * peaks


def column_skewness(standardised: Array) -> Array:
    return np.asarray((standardised * standardised * standardised).mean(axis=0))


def _inspected(table: Table) -> Array:
    """Some rows, and a few runs of adjacent columns, so that a spectrum still looks like one."""
    width = table.shape[1]
    if width <= INSPECTED_COLUMNS:
        return as_dense(table[:INSPECTED_ROWS]).astype(float)
    run = INSPECTED_COLUMNS // 8
    starts = np.linspace(0, width - run, 8).astype(int)
    columns = (starts[:, None] + np.arange(run)).ravel()
    return as_dense(table[:INSPECTED_ROWS][:, columns]).astype(float)


def _varying_columns(values: Array) -> Array:
    """Those columns, with their medians for missing values."""
    values = values[:, np.fmax.reduce(values) > np.fmin.reduce(values)]
    is_missing = np.isnan(values)
    return (
        np.where(is_missing, np.nanmedian(values, axis=0), values) if is_missing.any() else values
    )


def _negative_share(values: Array) -> float:
    """Among the values that are not 0."""
    return float((values < 0).sum() / max((values != 0).sum(), 1))


def _kind_of_dense_counts(values: Array) -> str:
    return "compositions" if (values == 0).mean() <= MAX_LOG_RATIO_ZEROS else "abundances"


def _are_components(values: Array, standardised: Array, deviations: Array) -> bool:
    """Components are uncorrelated. After correction or subsetting they still come by variance."""
    n, width = standardised.shape
    if width < 2:
        return False
    correlations = standardised.T @ standardised / n
    mean_square = ((correlations**2).sum() - width) / (width * (width - 1))
    if mean_square < 0.2 / n:  # independent features reach 1 / n by chance
        return True
    log_deviations = np.log(deviations + np.finfo(float).tiny)
    steps = np.diff(log_deviations)
    falls = width >= 5 and steps.sum() < -np.log(1.5) and (steps[1:] > -np.log(10)).all()
    log_ranks = np.log(1 + np.arange(width))
    by_variance = falls and np.corrcoef(log_deviations, log_ranks)[0, 1] < -0.8
    return bool(by_variance and mean_square < 0.25**2 + 1 / n)


def _has_mixed_units(values: Array) -> bool:
    totals = (values / np.abs(values).max()).sum(axis=1)
    if np.ptp(totals) < 1e-3 * totals.max():  # parts of one whole, such as a histogram
        return False
    # Either measure alone misleads: a skewed feature has a wide range in any unit, and a border
    # pixel a narrow distance between its deciles.
    ordered = np.sort(values[:UNIT_ROWS] / 2, axis=0)
    tenth = len(ordered) // 10
    deciles = ordered[-1 - tenth] - ordered[tenth]
    ranges = ordered[-1] - ordered[0]
    if values.shape[1] < NARROW:
        deciles = np.where(deciles > 0, deciles, ranges)
    is_used = deciles > 0
    return bool(is_used.any()) and all(
        _differ(x[is_used], values.shape[1]) for x in (deciles, ranges)
    )


def _differ(extents: Array, width: int) -> bool:
    if width < NARROW:
        return bool(extents.max() / NARROW_UNIT_RATIO > extents.min())
    small, large = np.quantile(extents, [0.03, 0.97])
    return bool(large / WIDE_UNIT_RATIO > small)
