"""Steps that no fit writes any more. Saved models hold them, so they never change."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from viewfuse._linalg.dense import unit_rows
from viewfuse._linalg.distances import nearest
from viewfuse._linalg.products import project
from viewfuse._runtime.device import cast, is_tensor, namespace
from viewfuse._runtime.types import Array, Table, stored_values
from viewfuse.context.batches import with_rows
from viewfuse.graph import smoothing
from viewfuse.pipeline import PortableStep
from viewfuse.preprocess.steps import log1p_in_place


@dataclass(frozen=True, eq=False)
class SquareRoot(PortableStep):
    """A negative value counts as 0, or if `is_signed` is mirrored."""

    op = "sqrt/1"
    is_signed: bool = False

    def __call__(self, table: Table) -> Table:
        xp = namespace(table)
        values = stored_values(table)
        if self.is_signed:
            xp.copysign(xp.sqrt(xp.abs(values)), values, out=values)
        else:
            xp.sqrt(xp.clip(values, 0, None, out=values), out=values)
        return table


@dataclass(frozen=True, eq=False)
class Log1pColumns(PortableStep):
    """The signed log(1 + x / unit) of some columns of a dense table, each with its own unit."""

    op = "log1p_columns/1"
    columns: Array
    units: Array

    def __call__(self, table: Array) -> Array:
        table[:, self.columns] = log1p_in_place(table[:, self.columns], self.units, is_signed=True)
        return table


@dataclass(frozen=True, eq=False)
class NormaliseBlocks(PortableStep):
    """L2-normalise each row within each span of columns."""

    op = "normalise_blocks/1"
    spans: tuple[tuple[int, int], ...]
    floor: float = 1e-6

    def __call__(self, scores: Array) -> Array:
        scores = namespace(scores).asarray(scores, copy=True)
        for start, stop in self.spans:
            scores[:, start:stop] = unit_rows(scores[:, start:stop], self.floor)
        return scores


@dataclass(frozen=True, eq=False)
class CorrectBatches(PortableStep):
    """A location and scale for each batch, and then an offset for each batch and soft cluster.

    It works on all views' scores side by side, so every view helps to tell a row's cluster.
    """

    op = "correct_batches/1"
    batches: tuple[str, ...]
    column_views: Array  # for each column, its view
    units: Array  # what each column is multiplied by for all that follows, and divided by after
    factors: Array  # (batches, columns)
    shifts: Array  # the same
    centres: Array  # (clusters, columns)
    bandwidth: float
    offsets: Array  # (batches, clusters, columns)
    reference: tuple[Array, Array, Array]  # corrected clusters' counts, sums and sums of squares

    def __call__(self, present: Array, batch: Array, scores: Array) -> Array:
        points = scores * self.units * self.factors[batch] + self.shifts[batch]
        shares = _memberships(points, present[:, self.column_views], self.centres, self.bandwidth)
        for number in namespace(batch).unique(batch).tolist():
            is_member = batch == number
            points[is_member] += project(shares[is_member], self.offsets[number])
        return points / self.units

    def with_idle(self, names: Sequence[str]) -> "CorrectBatches":
        """With more batches, which are left as they are."""
        return replace(
            self,
            batches=(*self.batches, *names),
            factors=with_rows(self.factors, len(names), 1),
            shifts=with_rows(self.shifts, len(names)),
            offsets=with_rows(self.offsets, len(names)),
        )


def _memberships(points: Array, is_known: Array, centres: Array, bandwidth: float) -> Array:
    """Each row's share in each cluster, by its distance over the columns that it has."""
    known = cast(is_known, points.dtype)
    centres = cast(centres, points.dtype)
    closeness = 2 * (points * known) @ centres.T - known @ (centres**2).T
    scaled: Any = closeness / bandwidth
    return scaled.softmax(1) if is_tensor(scaled) else softmax(scaled, axis=1)


@dataclass(frozen=True, eq=False)
class Novelty(PortableStep):
    """Whether, in any embedding, a row is far from its neighbours for how far apart they are."""

    op = "novelty/1"
    points: tuple[Array, ...]  # fitted rows, in each embedding
    spacings: tuple[Array, ...]  # what each point's surroundings take off a log distance
    limits: Array
    k: int

    def __call__(self, *embeddings: Array) -> Array:
        spaces = zip(embeddings, self.points, self.spacings, strict=True)
        scores = [_score(*nearest(rows, points, self.k), own) for rows, points, own in spaces]
        return (namespace(self.limits).column_stack(scores) > self.limits).any(axis=1)


def _score(indices: Array, squared_distances: Array, spacings: Array) -> Array:
    return _log_distances(squared_distances) - spacings[indices].mean(axis=1)


def _log_distances(squared_distances: Array) -> Array:
    return namespace(squared_distances).log(squared_distances.mean(axis=1) + 1e-5)


@dataclass(frozen=True, eq=False)
class RandomWalk(smoothing.RandomWalk):
    """Every row is a site of its own."""

    op = "random_walk/1"

    def __call__(self, coordinates: Any, batch: Array, graphs: Any) -> Any:
        found = self.graphs(coordinates, batch, graphs, np.arange(len(batch)))
        return smoothing.mixed_walk(found, self.weights)


@dataclass(frozen=True, eq=False)
class Smooth(smoothing.Smooth):
    """Every row is a site of its own."""

    op = "smooth/1"

    def __call__(self, walk: Any, present: Array, scores: Array) -> Array:  # type: ignore[override]
        return super().__call__(walk, np.arange(len(scores)), present, scores)
