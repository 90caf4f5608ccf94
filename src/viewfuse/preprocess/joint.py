"""The joint PCA: every view's weighted PC scores side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from viewfuse._linalg.dense import (
    TINY,
    descending_eigh,
    fix_signs,
    mean_eigenvalue,
    row_norms,
    soft_normalise,
)
from viewfuse._linalg.eigen import leading_axes
from viewfuse._linalg.products import gram, project, squared_norms
from viewfuse._runtime.device import cast, namespace
from viewfuse._runtime.types import Array
from viewfuse.pipeline import PortableStep
from viewfuse.preprocess.imputation import ImputeByRegression
from viewfuse.preprocess.pca import PCA
from viewfuse.preprocess.steps import Linear

VIEW_COMPONENTS = 70  # tuned
ALL_COMPONENTS = 1600  # bounds the cost: with more than 16 views, each keeps fewer
WHITEN = 0.5  # tuned
OWN_VARIANCE = 0.2  # tuned: what variance within one view counts, against covariance between two
FEW_DIMENSIONS = 5  # tuned


@dataclass(frozen=True, eq=False)
class Concatenate(PortableStep):
    """The views' PC scores side by side, with 0 where a view is absent."""

    op = "concatenate/1"
    order: Array  # of the views, from left to right

    def __call__(self, present: Array, *view_scores: Array) -> Array:
        xp = namespace(present)
        order = self.order.tolist()
        joined = cast(xp.hstack([view_scores[view] for view in order]), xp.float32)
        if not present.all():
            columns = np.repeat(order, [view_scores[view].shape[1] for view in order])
            joined[~present[:, columns]] = 0
        return joined


@dataclass(frozen=True, eq=False)
class JointPCA:
    view_steps: tuple[Linear, ...]  # from each scaled view to its weighted PC scores
    concatenation: Concatenate
    imputation: ImputeByRegression
    blocks: list[slice]  # for each view, its columns in `scores`
    weights: Array
    typical_norms: Array  # for each view, the median norm of its scores
    scores: Array  # of the rows that it was fitted on, with absent views imputed
    is_complete: bool  # whether no view was imputed
    _axes: dict[int, Array] = field(default_factory=dict)

    @property
    def covariance(self) -> Array:
        return self.imputation.covariance

    @cached_property
    def l2_epsilon(self) -> float:
        return l2_epsilon(self.covariance)

    @cached_property
    def mean(self) -> Array:
        return np.asarray(self.scores.mean(axis=0))

    @cached_property
    def imputed_covariance(self) -> Array:
        """That of `scores`. It differs from `covariance` where views are absent."""
        if self.is_complete:
            return self.covariance
        return gram(self.scores - self.mean) / np.float32(len(self.scores))

    def shared_axes(self, k: int) -> Array:
        """The directions in which the views vary together: two for each of k clusters."""
        if k not in self._axes:
            self._axes[k] = shared_axes(self.covariance, self.blocks, 2 * k)
        return self._axes[k]


def n_view_components(n_views: int) -> int:
    return min(VIEW_COMPONENTS, ALL_COMPONENTS // n_views)


def fit_joint_pca(pcas: Sequence[PCA], present: Array, order: Array, weights: Array) -> JointPCA:
    """Each of `pcas` has the rows that have its view."""
    blocks = column_blocks([pca.scores.shape[1] for pca in pcas], order)
    width = max(block.stop for block in blocks)
    scores = np.zeros((len(present), width), np.float32)
    column_views = np.empty(width, int)
    for view, (pca, block, has_view) in enumerate(zip(pcas, blocks, present.T, strict=True)):
        scores[slice(None) if has_view.all() else has_view, block] = pca.scores
        column_views[block] = view
    scatter = gram(scores).astype(float)
    n_present = present.sum(axis=0)
    view_factors = _view_factors(weights, scatter, blocks, n_present)
    factors = view_factors[column_views]
    scores *= factors

    # Pairs with few samples in common shrink towards 0, and the matrix stays semi-definite.
    counts = n_present[column_views]
    covariance = scatter * np.outer(factors, factors) / np.sqrt(np.outer(counts, counts))
    covariance = covariance.astype(np.float32)
    imputation = ImputeByRegression(column_views, covariance, mean_eigenvalue(covariance, width))
    return JointPCA(
        view_steps=tuple(pca.step.times(f) for pca, f in zip(pcas, view_factors, strict=True)),
        concatenation=Concatenate(order),
        imputation=imputation,
        blocks=blocks,
        weights=weights,
        typical_norms=np.array([np.median(row_norms(pca.scores)) for pca in pcas]) * view_factors,
        scores=imputation(present, scores),
        is_complete=bool(present.all()),
    )


def column_blocks(widths: Sequence[int], order: Array) -> list[slice]:
    """Each view's columns, when the views stand side by side in this order."""
    ends = np.cumsum(np.take(widths, order))[np.argsort(order)]
    return [slice(int(end) - width, int(end)) for end, width in zip(ends, widths, strict=True)]


def equal_weights(n_views: int) -> Array:
    return np.full(n_views, 1 / n_views)


def l2_epsilon(covariance: Array) -> float:
    """For soft L2 normalisation: in few dimensions a row's norm is signal, in many noise."""
    covariance = covariance.astype(float)
    participation_ratio = (np.trace(covariance) ** 2 + TINY) / (np.sum(covariance**2) + TINY)
    return float(FEW_DIMENSIONS / participation_ratio) ** 4


def leading_directions(scores: Array, count: int) -> Array:
    """The leading components of any scores, softly normalised."""
    centred = scores - scores.mean(axis=0)
    scatter = gram(centred)
    points = project(centred, leading_axes(scatter, count))
    points /= np.sqrt(squared_norms(points).mean() + TINY)
    return soft_normalise(points, l2_epsilon(scatter))


def shared_axes(covariance: Array, blocks: list[slice], rank: int) -> Array:
    """Principal axes, with variance that only one view shows counted at a discount."""
    discounted = covariance.copy()
    for block in blocks:
        discounted[block, block] *= OWN_VARIANCE
    used = np.flatnonzero(np.diag(covariance) > 0)
    values, vectors = descending_eigh(discounted[np.ix_(used, used)], rank)
    n_axes = max((values > 1e-6 * values[:1]).sum(), 1)
    axes = np.zeros((len(covariance), n_axes), np.float32)
    if used.size:
        axes[used] = fix_signs(vectors[:, :n_axes])
    return axes


def _view_factors(weights: Array, scatter: Array, blocks: list[slice], counts: Array) -> Array:
    """A narrow view packs its variance into a few strong directions, and is scaled down for it."""
    frobenius_norms = np.array([np.linalg.norm(scatter[block, block]) for block in blocks]) / counts
    factors = np.sqrt(weights / np.sqrt(np.maximum(frobenius_norms, 1e-6)))
    return np.asarray(factors / np.linalg.norm(factors), np.float32)
