"""Whether a dense view holds counts whose totals are a nuisance, as sequencing depth is.

Pixels, scores and spectra are not negative either, but their totals are signal.
"""

import numpy as np

from viewfuse._runtime.types import Array

# These mark off kinds of data that lie far apart, and were set by looking at each kind.
MIN_FEATURES = 5  # with fewer, the total is too much of the signal to lose
WIDE = 100  # from here, losing the total costs nothing
MIN_DEPTH_VARIATION = 0.1  # the totals' coefficient of variation
CLEAR_DEPTH_VARIATION = 0.3
MIN_CORRELATION = 0.03  # depth raises all features together
MIN_ABUNDANCE_SPREAD = 0.4  # the standard deviation of the features' log means
MIN_SKEWNESS = 0.7
HEAVY_SKEW = 2.0  # that of the exponential distribution
MIN_VARIANCE_POWER = 0.7  # it is 1 for Poisson counts, up to 2 with overdispersion, 0 for scores
MAX_LOGGED_VALUE = 50  # no logarithm of a count is this large
MIN_SMOOTH_FEATURES = 20
SMOOTHNESS = 0.3


def has_depth(values: Array, skewness: float) -> bool:
    """`values` are varying columns, in their order, with no negative or missing value."""
    totals = values.sum(axis=1)
    values, totals = values[totals > 0], totals[totals > 0]
    n, width = values.shape
    variation = totals.std() / totals.mean()
    if min(n, width) < MIN_FEATURES or variation < MIN_DEPTH_VARIATION:
        return False
    abundances = np.log(values.mean(axis=0))
    are_uneven = abundances.std() > MIN_ABUNDANCE_SPREAD
    if (values == values.round()).all():
        looks_counted = are_uneven or skewness > MIN_SKEWNESS or variation > CLEAR_DEPTH_VARIATION
    else:  # estimated counts, or the abundances of metabolites
        looks_counted = are_uneven and width >= WIDE and values.max() > MAX_LOGGED_VALUE
    # Markers that exclude each other can hide the correlation that depth gives a narrow panel.
    is_plain_case = width >= WIDE or skewness > HEAVY_SKEW
    return bool(
        looks_counted
        and not _has_ceiling(values)
        and not _is_smooth(values.mean(axis=0))
        and (is_plain_case or _mean_correlation(np.log1p(values)) > MIN_CORRELATION)
        and _variance_power(values, totals) > MIN_VARIANCE_POWER
    )


def _has_ceiling(values: Array) -> bool:
    """Pixels and scores reach the same highest value in many columns."""
    n_saturated = np.count_nonzero(values.max(axis=0) == values.max())
    return bool(n_saturated >= max(3, values.shape[1] / 20))


def _is_smooth(profile: Array) -> bool:
    """Along a spectrum or an image, a rise from one column to the next tends to go on."""
    slopes = np.diff(profile)
    is_sorted = abs(slopes.sum()) > 0.8 * np.abs(slopes).sum()
    if len(profile) < MIN_SMOOTH_FEATURES or is_sorted:
        return False
    return bool(slopes[1:] @ slopes[:-1] > SMOOTHNESS * (slopes @ slopes))


def _mean_correlation(values: Array) -> float:
    width = values.shape[1]
    standardised = (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-12)
    return float((standardised.sum(axis=1).var() - width) / (width * (width - 1)))


def _variance_power(values: Array, totals: Array) -> float:
    """The p for which a row's scatter around its expected counts grows as its total to the p."""
    shares = values.sum(axis=0) / totals.sum()
    residuals = np.abs(values - np.outer(totals, shares)) / np.sqrt(shares)
    deviations = residuals.mean(axis=1)
    if not deviations.all():  # some row is exactly proportional to the mean
        return 0.0
    return float(2 * np.polyfit(np.log(totals / totals.mean()), np.log(deviations), 1)[0])
