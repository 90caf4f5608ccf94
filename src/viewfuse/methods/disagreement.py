"""How far each view of a sample is from the sample's other views."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from viewfuse._linalg.dense import TINY, row_norms
from viewfuse._linalg.products import gram, project
from viewfuse._runtime.types import Array
from viewfuse.pipeline import Step
from viewfuse.preprocess.joint import shared_axes
from viewfuse.preprocess.weights import column_blocks

NORM_TOLERANCE = 1.4  # tuned


@dataclass(frozen=True, eq=False)
class Disagreement(Step):
    """1 - the cosine between where one view puts a sample and where the others do.

    The result lies in [0, 2]. It is NaN for an absent view, and 0 for a sample's only view.
    """

    op = "disagreement/1"
    axes: tuple[Array, ...]  # from each view's centred scores to a space that all views share
    typical_norms: Array  # of each view's scores
    norm_tolerance: float  # how much farther out one view may put a sample than the others do

    def __call__(self, present: Array, *view_scores: Array) -> Array:
        if len(view_scores) == 1:
            return np.zeros(present.shape, np.float32)
        own = np.stack(list(map(project, view_scores, self.axes)))
        own *= present.T[:, :, None]
        others = own.sum(axis=0) - own
        norms = np.sqrt(_dots(own, own)) * np.sqrt(_dots(others, others))
        cosines = _dots(own, others) / (norms + TINY)
        # A row of strong noise wins a component to itself, and so can seem to agree with anything.
        cosines /= np.maximum(self._excess_norms(present, view_scores), 1) ** 2
        disagreement = (1 - cosines).clip(0, 2)
        disagreement[present.sum(axis=1) == 1] = 0
        return np.where(present, disagreement, np.float32("nan"))

    def _excess_norms(self, present: Array, view_scores: Sequence[Array]) -> Array:
        norms = np.column_stack(list(map(row_norms, view_scores))) * present
        norms /= self.typical_norms + 1e-15
        in_others = (norms.sum(axis=1, keepdims=True) - norms) / (len(view_scores) - 1)
        return np.asarray(norms / (self.norm_tolerance * np.maximum(in_others, 1)))


def fit_disagreement(view_scores: Sequence[Array], weights: Array, k: int) -> Disagreement:
    """For a method that has no joint PCA, but centred PC scores of its own for each view."""
    widths = [scores.shape[1] for scores in view_scores]
    blocks = column_blocks(widths, np.arange(len(widths)))
    factors = np.repeat(np.sqrt(weights, dtype=np.float32), widths)
    scatter = gram(np.hstack(view_scores)) * np.outer(factors, factors)
    axes = factors[:, None] * shared_axes(scatter, blocks, 2 * k)
    typical_norms = np.array([np.median(row_norms(scores)) for scores in view_scores])
    return Disagreement(tuple(axes[block] for block in blocks), typical_norms, NORM_TOLERANCE)


def _dots(left: Array, right: Array) -> Array:
    """From two (views, samples, dimensions) arrays to (samples, views) inner products."""
    return np.einsum("vij,vij->iv", left, right)
