"""The principal components of one scaled view, partly whitened."""

from typing import NamedTuple

import numpy as np

from viewfuse._linalg.eigen import principal_axes
from viewfuse._runtime.types import Array, Table
from viewfuse.preprocess.kinds import kind_of
from viewfuse.preprocess.recipes import STANDARD
from viewfuse.preprocess.scaling import Scaled, fit_scaling
from viewfuse.preprocess.steps import Linear

MIN_COMPONENTS = 12  # tuned
NOISE_SLACK = 1.2  # tuned; real noise is a little stronger in some columns than in others
SUMMARY_COMPONENTS = 50  # the single-cell field's custom


class PCA(NamedTuple):
    step: Linear
    scores: Array  # of total variance 1
    signal: float  # the share of the first component that noise would not explain


def fit_pca(view: Scaled, count: int, whiten: float, seed: int, *, drop_noise: bool = False) -> PCA:
    """Up to `count` components, each divided by its singular value to the power `whiten`.

    With `drop_noise`, a tail of components that is as flat as noise is left out.
    """
    table = view.table
    n, width = table.shape
    mean = None if view.is_centred else np.asarray(table.mean(axis=0))
    singular_values, axes = principal_axes(table, count, np.random.default_rng(seed), mean)
    n_signal, signal = _above_noise(singular_values, n, width)
    if drop_noise and n_signal:
        kept = max(n_signal, MIN_COMPONENTS)
        singular_values, axes = singular_values[:kept], axes[:, :kept]

    if len(singular_values):
        deviations = singular_values ** (1 - whiten) / np.sqrt(n)
        axes = (axes / singular_values**whiten / np.linalg.norm(deviations)).astype(np.float32)
    else:  # the rows differed in length alone
        axes = np.zeros((width, 1), np.float32)
    step = Linear(axes, None if mean is None else mean @ axes)
    return PCA(step, step(table), signal)


def pc_scores(table: Table, name: str, kind: str = "auto", whiten: float = 0.0) -> Array:
    """The leading components of a raw view, scaled in the standard way. Shuffle its rows first."""
    recipe = STANDARD[kind_of(table) if kind == "auto" else kind]
    return fit_pca(fit_scaling(table, recipe, name), SUMMARY_COMPONENTS, whiten, seed=0).scores


def _above_noise(singular_values: Array, n: int, width: int) -> tuple[int, float]:
    """How many components lie above the Marchenko-Pastur edge, and the first one's lead over it."""
    if not len(singular_values):
        return 0, 0.0
    eigenvalues = singular_values**2
    n_before = np.arange(len(eigenvalues))
    residuals = n - (np.cumsum(eigenvalues) - eigenvalues)  # the total variance is 1
    edges = residuals * ((n - n_before) ** -0.5 + (width - n_before) ** -0.5) ** 2
    is_noise = eigenvalues <= NOISE_SLACK * edges
    count = int(is_noise.argmax()) if is_noise.any() else len(eigenvalues)
    return count, float(max(1 - NOISE_SLACK * edges[0] / eigenvalues[0], 0))
