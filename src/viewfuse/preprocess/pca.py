"""The principal components of one scaled view, partly whitened."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from viewfuse._linalg.dense import TINY
from viewfuse._linalg.eigen import principal_axes
from viewfuse._linalg.products import squared_norms
from viewfuse._runtime.types import Array, Table
from viewfuse.preprocess.kinds import ViewSpec
from viewfuse.preprocess.recipes import STANDARD
from viewfuse.preprocess.scaling import Scaled, fit_scaling
from viewfuse.preprocess.steps import DepthAdjustedLinear, Linear, log_detected

DEPTH_REMOVAL = 0.8  # tuned: the share of the regression on depth to remove; some of it is signal
NOISE_MARGIN = 3  # tuned: components kept for each above the noise edge, behind which signal hides
NOISE_SLACK = 1.2  # tuned: real noise is a little stronger in some columns than in others
MIN_NORMALISED_COMPONENTS = 10  # tuned: with fewer, the norm of a row's scores is signal
SUMMARY_COMPONENTS = 50  # the single-cell field's custom


class PCA(NamedTuple):
    step: Linear
    scores: Array  # of total variance 1


def fit_pca(view: Scaled, count: int, whiten: float, seed: int, drops_noise: bool = False) -> PCA:
    """Up to `count` components, each divided by its singular value to the power `whiten`."""
    table = view.table
    n, width = table.shape
    mean = None if view.is_centred else np.asarray(table.mean(axis=0))
    singular_values, axes = principal_axes(table, count, np.random.default_rng(seed), mean)
    # Sparse counts have noise of very unequal variances, which the test cannot allow for.
    is_tested = drops_noise and not sparse.issparse(table)
    if is_tested and (n_signal := _n_above_noise(singular_values, table)):
        kept = NOISE_MARGIN * (n_signal + 2)
        singular_values, axes = singular_values[:kept], axes[:, :kept]
    if len(singular_values):
        deviations = singular_values ** (1 - whiten) / np.sqrt(n)
        axes = (axes / singular_values**whiten / np.linalg.norm(deviations)).astype(np.float32)
    else:  # the rows differed in length alone
        axes = np.zeros((width, 1), np.float32)
    step = Linear(axes, None if mean is None else mean @ axes)
    scores = step(table)
    if view.is_counted and sparse.issparse(table):
        step, scores = _without_depth(step, scores, log_detected(table))
    return PCA(step, scores)


def _without_depth(step: Linear, scores: Array, depths: Array) -> tuple[Linear, Array]:
    """However sparse counts are scaled, deeper rows have fewer zeros, as the components show."""
    centred = depths - depths.mean()
    if not centred @ centred > 1e-6:
        return step, scores
    slopes = np.float32(DEPTH_REMOVAL) * (centred @ scores) / (centred @ centred)
    scores -= np.outer(centred, slopes)
    shift = 0 if step.shift is None else step.shift
    adjusted = DepthAdjustedLinear(step.matrix, shift - depths.mean() * slopes, slopes)
    factor = float(1 / np.sqrt(squared_norms(scores).mean() + 1e-12))
    return adjusted.times(factor), scores * factor


def pc_scores(
    table: Table, name: str, spec: ViewSpec, count: int = SUMMARY_COMPONENTS, whiten: float = 0.0
) -> Array:
    """The leading components of a raw view, scaled in the standard way. Shuffle its rows first."""
    return fit_pca(fit_scaling(table, spec, STANDARD, name), count, whiten, seed=0).scores


def _n_above_noise(singular_values: Array, table: Array) -> int:
    """How many components lie above the Marchenko-Pastur edge of what the earlier ones leave."""
    n, width = table.shape
    eigenvalues = singular_values**2
    n_before = np.arange(len(eigenvalues))
    residuals = n - (np.cumsum(eigenvalues) - eigenvalues)  # the total variance is 1
    # Columns of unequal variance act like fewer columns.
    variances = np.einsum("ij,ij->j", table, table).astype(float)
    evenness = variances.mean() ** 2 / (np.square(variances).mean() + TINY)
    edges = residuals * ((n - n_before) ** -0.5 + (evenness * (width - n_before)) ** -0.5) ** 2
    is_noise = eigenvalues <= NOISE_SLACK * edges
    return int(is_noise.argmax()) if is_noise.any() else len(eigenvalues)
