"""Absent views: predicted from a sample's other views, borrowed from neighbours, or skipped."""

from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np
from scipy import sparse

from viewfuse._linalg.dense import TINY, scale_rows
from viewfuse._linalg.distances import nearest
from viewfuse._linalg.products import squared_norms
from viewfuse._runtime.device import cast, is_tensor, namespace
from viewfuse._runtime.rows import map_rows
from viewfuse._runtime.types import Array, Table
from viewfuse.data.presence import presence_patterns
from viewfuse.pipeline import PortableStep

MIN_SHARED_ROWS = 32  # tuned: so many rows that lack the same views repay a direct solve
ITERATED_ROWS = 256  # tuned: thinner products are inefficient
TOLERANCE = 1e-5  # derived: near the least relative residual that float32 can reach
MAX_ROUNDS = 200  # bounds the time of one solve
N_DONORS = 5  # the custom of kNN imputation
MAX_DONOR_ROWS = 8192  # keeps the search linear in the samples


@dataclass(frozen=True, eq=False)
class ImputeByRegression(PortableStep):
    """Predict the PC scores of absent views from those present, by ridge regression, in place."""

    op = "impute_by_regression/1"
    column_views: Array  # for each column, its view
    covariance: Array
    ridge: float

    def __call__(self, present: Array, scores: Array) -> Array:
        is_incomplete: Any = ~present.all(axis=1)
        if not is_incomplete.any():
            return scores
        if not is_tensor(scores):
            incomplete = np.flatnonzero(is_incomplete)
            patterns = np.unique(presence_patterns(present[incomplete]), return_inverse=True)[1]
            for pattern in np.flatnonzero(np.bincount(patterns) >= MIN_SHARED_ROWS):
                rows = incomplete[patterns == pattern]
                self._solve(scores, rows, ~present[rows[0], self.column_views])
                is_incomplete[rows] = False
        if is_incomplete.any():
            is_unknown = ~present[is_incomplete][:, self.column_views]
            scores[is_incomplete] += map_rows(
                self._iterate, scores[is_incomplete], is_unknown, block_rows=ITERATED_ROWS
            )
        return scores

    def _solve(self, scores: Array, rows: Array, is_unknown: Array) -> None:
        """For rows that lack the same views."""
        coupling = self._precision[is_unknown]
        predicted = -np.linalg.solve(coupling[:, is_unknown], coupling @ scores[rows].T)
        scores[np.ix_(rows, is_unknown)] = predicted.T

    def _iterate(self, scores: Array, is_unknown: Array) -> Array:
        """The same system for each row by conjugate gradients, whose products all rows share."""
        xp = namespace(scores)
        precision = cast(self._precision, scores.dtype)
        solution = xp.zeros_like(scores)
        direction = residual = -(scores @ precision) * is_unknown
        error = squared_norms(residual)
        target = TOLERANCE**2 * error
        for _ in range(MAX_ROUNDS):
            if not (is_open := error > target).any():
                break
            image = (direction @ precision) * is_unknown
            length = is_open * error / (xp.einsum("ij,ij->i", direction, image) + TINY)
            solution += scale_rows(direction, length)
            residual = residual - scale_rows(image, length)
            previous, error = error, squared_norms(residual)
            direction = residual + scale_rows(direction, error / (previous + TINY))
        return solution

    @cached_property
    def _precision(self) -> Array:
        """With this inverse, a regression takes a system only as large as the absent views."""
        xp = namespace(self.covariance)
        identity = xp.eye(len(self.covariance), dtype=xp.float64, device=self.covariance.device)
        return xp.linalg.inv(self.covariance / self.ridge + identity)


@dataclass(frozen=True, eq=False)
class WeightedMean(PortableStep):
    """The weighted mean of tables of one shape, over the views that each sample has."""

    op = "weighted_mean/1"
    weights: Array

    def __call__(self, present: Array, *tables: Array) -> Array:
        shares = view_shares(self.weights, present)
        return reduce(add, map(scale_rows, tables, shares.T))


def view_shares(weights: Array, present: Array) -> Array:
    """For each sample, the view weights spread over the views that it has."""
    shares = (weights + 1e-12) * present
    totals = shares.sum(axis=1, keepdims=True).clip(1e-12)  # a row may have no view at all
    return cast(shares / totals, namespace(shares).float32)


def impute_from_neighbours(known: Table, has_view: Array, embedding: Array) -> Table:
    """Extend a view to all samples: an absent row is the mean of the nearest `known` rows."""
    candidates = embedding[has_view][:MAX_DONOR_ROWS]
    count = min(N_DONORS, len(candidates))
    donors = np.empty((len(has_view), count), np.int32)
    donors[has_view] = np.arange(has_view.sum())[:, None]
    donors[~has_view] = nearest(embedding[~has_view], candidates, count)[0]
    shares = np.full(donors.size, 1 / count, np.float32)
    starts = np.arange(0, donors.size + 1, count, dtype=np.int32)
    averaging = sparse.csr_array((shares, donors.ravel(), starts), (len(donors), known.shape[0]))
    return averaging @ known
