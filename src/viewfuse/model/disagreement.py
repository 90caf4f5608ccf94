"""How far each view of a sample is from the sample's other views."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

from viewfuse._linalg.dense import TINY, row_norms, scale_rows
from viewfuse._linalg.products import project
from viewfuse._runtime.device import namespace
from viewfuse._runtime.types import Array
from viewfuse.pipeline import PortableStep

NORM_TOLERANCE = 1.4  # tuned


@dataclass(frozen=True, eq=False)
class Disagreement(PortableStep):
    """1 - the cosine between where one view puts a sample and where the others do.

    The result lies in [0, 2]. It is NaN for an absent view, and 0 for a sample's only view.
    """

    op = "disagreement/1"
    axes: tuple[Array, ...]  # from each view's centred scores to a space that all views share
    typical_norms: Array  # of each view's scores
    norm_tolerance: float  # how much farther out one view may put a sample than the others do

    def __call__(self, present: Array, *view_scores: Array) -> Array:
        xp = namespace(present)
        if len(view_scores) == 1:
            return xp.zeros_like(present, dtype=xp.float32)
        own = list(map(project, view_scores, self.axes))
        if not present.all():
            own = list(map(scale_rows, own, present.T))
        total = reduce(add, own)
        cosines = xp.column_stack([_cosines(each, total - each) for each in own])
        # A row of strong noise wins a component to itself, and so can seem to agree with anything.
        cosines /= self._excess_norms(present, view_scores).clip(1) ** 2
        disagreement = (1 - cosines).clip(0, 2) * (present.sum(axis=1, keepdims=True) > 1)
        return xp.where(present, disagreement, xp.nan)

    def _excess_norms(self, present: Array, view_scores: Sequence[Array]) -> Array:
        norms = namespace(present).column_stack(list(map(row_norms, view_scores))) * present
        norms /= self.typical_norms + 1e-15
        in_others = (norms.sum(axis=1, keepdims=True) - norms) / (len(view_scores) - 1)
        return norms / (self.norm_tolerance * in_others.clip(1))


def _cosines(left: Array, right: Array) -> Array:
    products = namespace(left).einsum("ij,ij->i", left, right)
    return products / (row_norms(left) * row_norms(right) + TINY)
