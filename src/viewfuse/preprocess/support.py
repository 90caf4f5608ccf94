"""Column support: how well a column is predicted by neighbours that were found without it.

A column that holds noise has no support, and nor has one that makes groups all by itself.
The same predictions weigh the columns within a view, and the views against each other.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from viewfuse._linalg.dense import NEGLIGIBLE_VARIANCE, TINY, soft_normalise
from viewfuse._linalg.distances import all_products
from viewfuse._linalg.eigen import AXES_TOLERANCE, leading_eigenpairs
from viewfuse._linalg.products import project
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array, Sparse, Table
from viewfuse.graph.affinity import from_lists
from viewfuse.graph.neighbours import neighbours
from viewfuse.preprocess.joint import l2_epsilon

# These bound the cost.
N_ROWS = 600
N_FOLDS = 4
# These are tuned.
N_COMPONENTS = 20
N_NEIGHBOURS = 10


class Support(NamedTuple):
    column_weights: list[Array]  # for each view, a factor for each column
    view_weights: Array  # they sum to 1


def fit_support(
    tables: Sequence[Table], present: Array, features: Sequence[Array | None], order: Array
) -> Support:
    """Each of the scaled `tables` has the rows that have its view, in random order."""
    present = present[:N_ROWS]
    rows = [np.flatnonzero(has_view) for has_view in present.T]
    heads = [table[: len(own)] for table, own in zip(tables, rows, strict=True)]
    folds, n_variables = _deal_columns(heads, features, order)
    chance = np.sqrt(2 / len(present))  # the standard deviation of a correlation with neighbours
    floor = chance**2 + 1 / n_variables**2  # with few variables, those that are left say little

    kernels = np.zeros((N_FOLDS, len(present), len(present)), np.float32)
    norms = np.zeros(len(heads))
    for view in order:
        own = _fold_kernels(heads[view], folds[view])
        norms[view] = np.linalg.norm(own.sum(axis=0)) + TINY
        own /= np.float32(norms[view])
        is_complete = len(rows[view]) == len(present)
        kernels[np.s_[:] if is_complete else np.s_[:, rows[view][:, None], rows[view]]] += own
    graphs = in_parallel(_neighbour_graph, kernels.sum(axis=0) - kernels)

    def support(view: int) -> tuple[Array, float]:
        moments = np.zeros((3, heads[view].shape[1]))
        for fold, graph in enumerate(graphs):
            is_held_out = folds[view] == fold
            moments[:, is_held_out] = _moments(heads[view][:, is_held_out], graph, rows[view])
        covariances, variances, predicted_variances = moments
        # A column may be constant in these rows. Its moments are then rounding error.
        negligible = NEGLIGIBLE_VARIANCE * variances.mean() + TINY
        correlations = covariances / (np.sqrt(variances * predicted_variances) + negligible)
        correlations = np.where(variances > negligible, correlations.clip(max=1), 0)
        alignment = max(covariances.sum() / norms[view], 0)
        return np.sqrt((correlations - chance).clip(0) ** 2 + floor), alignment + floor

    column_weights, alignments = zip(*in_parallel(support, range(len(heads))), strict=True)
    return Support(list(column_weights), np.array(alignments) / sum(alignments))


def _deal_columns(
    tables: Sequence[Table], features: Sequence[Array | None], order: Array
) -> tuple[dict[int, Array], int]:
    """Each view's columns' folds, and the number of variables in all.

    The indicators of one category predict each other, so they are one variable.
    Variables are dealt in an order that their values decide, and not their places.
    """
    folds = {}
    n_dealt = 0
    for view in order:
        n, width = tables[view].shape
        keys = np.abs(np.random.default_rng(0).standard_normal(n) @ tables[view])
        names = features[view]
        variables = np.arange(width) if names is None else _variables(names)
        ranks = np.bincount(variables, keys).argsort().argsort()
        folds[view] = (n_dealt + ranks[variables]) % N_FOLDS
        n_dealt += len(ranks)
    return folds, n_dealt


def _variables(features: Array) -> Array:
    """A number for each feature, shared by those named `column=level` for one column."""
    numbers: dict[str | int, int] = {}
    keys = (name.split("=")[0] if "=" in name else place for place, name in enumerate(features))
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def _fold_kernels(table: Table, folds: Array) -> Array:
    """For each fold, the centred products of all pairs of rows over its columns."""

    def kernel(fold: int) -> Array:
        products = all_products(table[:, folds == fold])
        means = products.sum(axis=0) / max(len(products), 1)
        products -= means
        products -= (means - means.sum() / max(len(means), 1))[:, None]
        return products

    return np.stack(in_parallel(kernel, range(N_FOLDS)))


def _neighbour_graph(kernel: Array) -> Sparse:
    """Links from each row to its neighbours in the kernel's leading components."""
    n = len(kernel)
    rng = np.random.default_rng(0)
    variances, vectors = leading_eigenpairs(
        kernel.__matmul__, n, min(N_COMPONENTS, n), rng, tolerance=AXES_TOLERANCE
    )
    if variances[0] < 1e-6:  # no other column varies
        return sparse.csr_array((n, n), dtype=np.float32)
    variances = variances.clip(0) / variances.clip(0).sum()
    points = vectors * np.sqrt(n * variances, dtype=np.float32)
    points = soft_normalise(points, l2_epsilon(np.diag(variances)))
    indices, _ = neighbours(points, int(np.clip(n // 4, 1, N_NEIGHBOURS)))
    return from_lists(indices, np.ones(indices.shape, np.float32))


def _moments(table: Table, graph: Sparse, rows: Array) -> Array:
    """For each column and its neighbours' mean: their sum of products, and of squares of each."""
    if not len(rows):
        return np.zeros((3, table.shape[1]))
    links = graph if len(rows) == graph.shape[0] else graph[rows][:, rows]
    walk = sparse.csr_array(links / links.sum(axis=1).clip(1)[:, None])
    if not sparse.issparse(table):
        table = table - table.mean(axis=0)  # float32 sums need it
    predicted = walk @ table if sparse.issparse(table) else project(walk, table)

    def covariation(left: Table, right: Table) -> Array:
        by_chance = left.sum(axis=0, dtype=float) * right.sum(axis=0) / len(rows)
        return np.asarray((left * right).sum(axis=0) - by_chance)

    spreads = covariation(table, table).clip(0), covariation(predicted, predicted).clip(0)
    return np.array([covariation(table, predicted), *spreads])
