"""Four ways to measure how alike two samples are. No one of them suits all data."""

from dataclasses import dataclass, replace

import numpy as np

from viewfuse._linalg.dense import (
    TINY,
    fix_signs,
    mean_eigenvalue,
    soft_normalise,
    unit_rows,
    whitening,
)
from viewfuse._linalg.eigen import leading_axes
from viewfuse._linalg.products import gram, project
from viewfuse._runtime.types import Array
from viewfuse.methods.core.fusion import WHITEN, Fusion, shared_axes
from viewfuse.methods.core.predictor import Rows

MIN_DIRECTION_COMPONENTS = 10
PLAIN_DIMENSIONS = 64
LOCAL_NEIGHBOURS, LOCAL_RIDGE = 3, 0.2


@dataclass(frozen=True)
class Space:
    """A projection of the codes. With a `softening`, rows then get about the same length.

    Equal lengths suit text and images, but smear a large central cluster over all directions.
    """

    matrix: Array
    shift: Array
    softening: float | None
    directions: tuple[tuple[int, int], ...] = ()  # columns of the codes to replace by directions

    def __call__(self, rows: Rows) -> Array:
        points = project(_with_directions(rows.codes, self.directions), self.matrix)
        points -= self.shift
        return points if self.softening is None else soft_normalise(points, self.softening)


class SpaceMaker:
    def __init__(self, fusion: Fusion, codes: Array, k: int) -> None:
        self._fusion, self._codes, self._k = fusion, codes, k
        self._covariance = _covariance(codes)
        self._wide = max(4 * k, 20)

    def shared(self) -> Space:
        """The directions in which the views vary together."""
        return self._space(self._fusion.axes, self._codes, self._covariance)

    def directional(self) -> Space:
        """The same, after each view is cut to its leading components and loses its length."""
        blocks = self._fusion.blocks
        kept = [slice(b.start, min(b.stop, b.start + self._wide)) for b in blocks]
        spans = tuple(
            (b.start, b.stop) for b in kept if b.stop - b.start >= MIN_DIRECTION_COMPONENTS
        )
        codes = _with_directions(self._codes, spans)
        covariance = _covariance(codes)
        scales = self._view_scales(np.diag(covariance), kept)
        axes = shared_axes(covariance * np.outer(scales, scales), blocks, 2 * self._k)
        return self._space(scales[:, None] * axes, codes, covariance, spans)

    def plain(self) -> Space:
        """Principal components of the joined views, without whitening."""
        variances = np.diag(self._fusion.covariance).astype(float)
        unwhitening = variances ** (WHITEN / (1 - WHITEN) / 2)
        scales = unwhitening * self._view_scales(variances * unwhitening**2, self._fusion.blocks)
        return self._principal(np.diag(scales), max(self._wide, PLAIN_DIMENSIONS))

    def local(self, neighbour_lists: Array) -> Space:
        """Directions in which near neighbours differ, such as lighting or pose, are played down."""
        columns = neighbour_lists[:, :LOCAL_NEIGHBOURS].T
        scatter = np.sum([gram(self._codes - self._codes[c]) for c in columns], 0, float)
        ridge = LOCAL_RIDGE * mean_eigenvalue(scatter, len(self._codes) - 1)
        return self._principal(whitening(scatter, ridge), self._wide)

    def _view_scales(self, variances: Array, blocks: list[slice]) -> Array:
        """Column factors that give each view its weight in variance, and 0 outside `blocks`."""
        scales = np.zeros(len(variances))
        for block, weight in zip(blocks, self._fusion.weights, strict=True):
            scales[block] = np.sqrt(weight / (variances[block].sum() + TINY))
        return scales

    def _principal(self, transform: Array, count: int) -> Space:
        transform = transform.astype(np.float32)
        axes = leading_axes(transform.T @ self._covariance @ transform, count)
        space = self._space(fix_signs(transform @ axes), self._codes, self._covariance)
        return replace(space, softening=None)

    def _space(
        self,
        matrix: Array,
        codes: Array,
        covariance: Array,
        spans: tuple[tuple[int, int], ...] = (),
    ) -> Space:
        variance = max(np.sum(matrix * (covariance @ matrix)), 1e-12)
        matrix = np.ascontiguousarray(matrix / np.sqrt(variance), np.float32)
        return Space(matrix, codes.mean(axis=0) @ matrix, self._fusion.softening, spans)


def _with_directions(codes: Array, spans: tuple[tuple[int, int], ...]) -> Array:
    if spans:
        codes = codes.copy()
    for start, stop in spans:
        codes[:, start:stop] = unit_rows(codes[:, start:stop], floor=1e-6)
    return codes


def _covariance(codes: Array) -> Array:
    return gram(codes - codes.mean(axis=0)) / np.float32(len(codes))
