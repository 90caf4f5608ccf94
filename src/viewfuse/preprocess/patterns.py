"""One test for a suspect code or row: it is data if its samples stand out in other values."""

import numpy as np
from scipy.special import fdtrc

from viewfuse._linalg.dense import standardised
from viewfuse._runtime.types import Array

SIGNIFICANCE = 1e-3  # conventional
MIN_GROUP = 5  # tuned: fewer samples are outliers, and no group
MIN_EXPLAINED = 0.05  # tuned: a failure may depend a little on the type of sample
# These bound the cost.
N_ROWS = 1024
N_COMPONENTS = 12


def n_components(n_rows: int) -> int:
    """How many PC scores of the other values the test can afford."""
    return min(N_COMPONENTS, n_rows // MIN_GROUP)


def stand_out(is_member: Array, scores: Array) -> bool:
    """Hotelling's test, as the regression of membership on uncorrelated PC scores."""
    n, width = scores.shape
    if not width or not MIN_GROUP <= is_member.sum() < n:
        return False
    correlations = standardised(scores).T @ standardised(is_member[:, None]) / n
    explained = min(float(np.square(correlations).sum()), 1 - 1e-9)
    freedom = n - width - 1
    p_value = fdtrc(width, freedom, explained / width / ((1 - explained) / freedom))
    return bool(p_value < SIGNIFICANCE and explained - width / n > MIN_EXPLAINED)
