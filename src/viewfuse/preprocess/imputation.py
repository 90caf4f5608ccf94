"""Absent views: predicted from a sample's other views, borrowed from neighbours, or skipped."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from viewfuse._linalg.dense import scale_rows
from viewfuse._linalg.distances import nearest
from viewfuse._runtime.types import Array, Table
from viewfuse.pipeline import Step

N_DONORS = 5  # the custom of kNN imputation
MAX_DONOR_ROWS = 8192  # keeps the search linear in the samples


@dataclass(frozen=True, eq=False)
class ImputeByRegression(Step):
    """Predict the PC scores of absent views from those present, by ridge regression, in place."""

    op = "impute_by_regression/1"
    column_views: Array  # for each column, its view
    covariance: Array
    ridge: float

    def __call__(self, present: Array, scores: Array) -> Array:
        incomplete = np.flatnonzero(~present.all(axis=1))
        if not incomplete.size:
            return scores
        patterns, pattern_of_row = np.unique(present[incomplete], axis=0, return_inverse=True)
        for number, pattern in enumerate(patterns):
            rows = incomplete[pattern_of_row.ravel() == number]
            is_unknown = ~pattern[self.column_views]
            coupling = self._precision[is_unknown]
            predicted = -np.linalg.solve(coupling[:, is_unknown], coupling @ scores[rows].T)
            scores[np.ix_(rows, is_unknown)] = predicted.T
        return scores

    @cached_property
    def _precision(self) -> Array:
        """With this inverse, a regression takes a system only as large as the absent views."""
        return np.linalg.inv(self.covariance + self.ridge * np.eye(len(self.covariance)))


@dataclass(frozen=True, eq=False)
class WeightedMean(Step):
    """The weighted mean of tables of one shape, over the views that each sample has."""

    op = "weighted_mean/1"
    weights: Array

    def __call__(self, present: Array, *tables: Array) -> Array:
        shares = view_shares(self.weights, present)
        return np.asarray(sum(map(scale_rows, tables, shares.T)))


def view_shares(weights: Array, present: Array) -> Array:
    """For each sample, the view weights spread over the views that it has."""
    shares = (weights + 1e-12) * present
    return np.asarray(shares / shares.sum(axis=1, keepdims=True), np.float32)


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
