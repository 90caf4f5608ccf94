"""Values that are missing because they lie below a detection limit."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from viewfuse._linalg.dense import TINY, standardised
from viewfuse._linalg.eigen import principal_axes
from viewfuse._runtime.device import cast, namespace
from viewfuse._runtime.types import Array
from viewfuse.pipeline import PortableStep
from viewfuse.preprocess.patterns import N_COMPONENTS, SIGNIFICANCE


@dataclass(frozen=True, eq=False)
class FillMissing(PortableStep):
    """Replace each NaN in a dense table by its column's entry in `values`."""

    op = "fill_missing/1"
    values: Array

    def __call__(self, table: Array) -> Array:
        xp = namespace(table)
        return xp.where(xp.isnan(table), cast(self.values, table.dtype), table)


def fit_low_filling(table: Array) -> FillMissing | None:
    """Each column's lowest value, if values are low wherever they are likely to be missing.

    The pattern of missing values says how likely each cell was to be missing. Under a detection
    limit, a value that was measured against those odds is low. Otherwise it is like any other.
    """
    is_missing = np.isnan(table)
    n_missing = is_missing.sum(axis=0)
    is_tested = (n_missing > 0) & (n_missing < len(table) - 2)
    if is_tested.sum() < 2:
        return None
    pattern = is_missing[:, is_tested].astype(np.float32)
    pattern -= pattern.mean(axis=0)
    _, axes = principal_axes(pattern, N_COMPONENTS, np.random.default_rng(0))
    odds = np.where(is_missing[:, is_tested], np.nan, pattern @ axes @ axes.T)
    correlations = (standardised(odds) * standardised(table[:, is_tested])).mean(axis=0)
    # Columns are the units of the test, since the cells of one column share its cause.
    error = correlations.std(ddof=1) / np.sqrt(len(correlations))
    if stdtr(len(correlations) - 1, correlations.mean() / (error + TINY)) > SIGNIFICANCE:
        return None
    return FillMissing(np.nan_to_num(np.fmin.reduce(table)))
