"""MultiNMF: each view is factorised, and the coefficients are drawn to one consensus.

    J = sum_v |X_v - V_v U_v'|^2 + lambda_v |V_v Q_v - V*|^2,    U_v, V_v >= 0

Samples are rows. Each X_v sums to the same total, and Q_v holds the column sums of U_v.
lambda_v is lambda times the view's weight, against an equal share.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from viewfuse._linalg.dense import TINY
from viewfuse._linalg.products import gram, project, squared_norms
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array, Table
from viewfuse.cluster.kmeans import kmeans
from viewfuse.fitting.assembly import Learned
from viewfuse.fitting.demands import check_non_negative
from viewfuse.fitting.parameters import Grid, Rule, number, one_of, whole
from viewfuse.fitting.preparation import scale_views
from viewfuse.fitting.reduction import Reduced
from viewfuse.methods.base import MultiViewClustering
from viewfuse.methods.baselines.baseline import SHARED_RULES, Baseline
from viewfuse.methods.docstrings import with_fragments
from viewfuse.preprocess.recipes import NON_NEGATIVE, Preset, Recipe
from viewfuse.progress import steps

# The authors'.
STARTING_PASSES = 3  # over all views
MAX_UPDATES = 200  # of one view at a time

# How far an entry has sunk decides when it can rise again, and so which optimum is found. Hence
# the factors are float64, and their floor only keeps products of three from being subnormal.
FLOOR = 1e-100
UPDATES_PER_TEST = 10  # of convergence: the gain of a single one can be lost in rounding


@with_fragments
@dataclass(eq=False, repr=False, kw_only=True)
class MultiNMF(Baseline, MultiViewClustering):
    """Multi-view clustering by joint non-negative matrix factorisation.

    A feature with negative values is shifted to a minimum of 0. The updates are many, so
    `max_samples` is 10,000 unless it is set.

    Parameters
    ----------
    {n_clusters}
    n_components : int, optional
        The width of the factors; by default the number of clusters.
    regularisation : float, default 0.01
        lambda: how strongly each view's coefficients are drawn to the consensus.
    scaling : {"paper", "viewfuse"}, default "paper"
        The authors do not scale. With "viewfuse", or any `preparation` but "auto",
        each view gets the transform that it needs.
    weighting : {"equal", "agreement"}, default "equal"
        Weigh the views alike, as the authors do, or as `ViewFuse` does.
    tol : float, default 1e-6
        Stop when ten updates of a view, or a round, lower the objective by less than this share.
        1e-4 is about twice as quick, but may end in another clustering than the authors'.
    max_iter : int, default 30
        Stop after this many updates of the consensus.
    {common parameters}

    Attributes
    ----------
    {common attributes}
    consensus_ : (n_learned, n_components) array
        V*.
    bases_ : list of (n_features, n_components) arrays
        U_v, with columns that sum to 1.
    objective_ : (n_iter,) array
        The objective after each round. It never rises.
    n_iter_ : int

    References
    ----------
    - J. Liu, C. Wang, J. Gao and J. Han, "Multi-view clustering via joint nonnegative matrix
      factorization", SIAM International Conference on Data Mining, 2013.

    Examples
    --------
    >>> from viewfuse import datasets
    >>> MultiNMF(4).fit(datasets.make_views(n_samples=300, n_clusters=4)).consensus_.shape
    (300, 4)
    """

    n_components: int | None = None
    regularisation: float = 0.01
    scaling: str = "paper"
    weighting: str = "equal"
    tol: float = 1e-6
    max_iter: int = 30
    max_samples: int = 10_000

    method_name: ClassVar[str] = "multi-nmf"
    algorithm: ClassVar[str] = (
        "joint non-negative matrix factorisation (Liu et al., 2013) with k-means on the consensus"
        " coefficients"
    )
    presets: ClassVar[dict[str, Preset]] = {
        "paper": Preset.always(Recipe(columns="shift")),
        "viewfuse": NON_NEGATIVE,
    }
    _rules: ClassVar[dict[str, Rule]] = SHARED_RULES | {
        "n_components": whole(1, 4096) | one_of(None),
        "regularisation": number(0, ends="()"),
        "tol": number(0),
        "max_iter": whole(1),
    }

    @staticmethod
    def default_grid(k: int) -> Grid:
        return {"regularisation": (0.001, 0.01, 0.1), "n_components": (k, 2 * k)}

    def learn(self, reduced: Reduced, k: int, rng: np.random.Generator) -> Learned:
        scaled = scale_views(reduced, self.preset, k)
        check_non_negative(scaled.tables, reduced.sample.views.names)
        tables = list(map(with_common_total, scaled.tables))
        # The start depends on the order of the views, so they take one of their own: widest first.
        order = np.lexsort([list(map(_energy, tables)), [-table.shape[1] for table in tables]])
        tables = [tables[view] for view in order]
        weights = self._view_weights(reduced)
        lambdas = (self.regularisation * len(tables) * weights[order]).tolist()
        factors = start(tables, self.n_components or k, self.tol, rng)
        consensus, objective = factorise(tables, factors, lambdas, self.tol, self.max_iter)
        consensus = _single(consensus)
        self.consensus_ = reduced.sample.in_given_order(consensus)
        self.bases_ = [_single(factors[position].basis) for position in np.argsort(order)]
        self.objective_ = np.array(objective)
        self.n_iter_ = len(objective)
        return Learned(kmeans(consensus, k, rng), consensus, weights, scaled)


class Factors(NamedTuple):
    """U and V. The columns of U are kept at a sum of 1, so Q is I."""

    basis: Array
    coefficients: Array


def with_common_total(table: Table) -> Table:
    """The paper's total is 1. Any other only scales J, and 1 for each row suits float32."""
    return table * np.float32(table.shape[0] / table.sum())


def start(
    tables: Sequence[Table], size: int, tol: float, rng: np.random.Generator
) -> list[Factors]:
    """A plain NMF of each view in turn, from a random basis and the last view's coefficients."""
    coefficients = rng.random((tables[0].shape[0], size))
    for _ in steps("Start", STARTING_PASSES):
        factors = []
        for table in tables:
            basis = rng.random((table.shape[1], size))
            coefficients = coefficients.copy()
            factors.append(Factors(basis / basis.sum(axis=0), coefficients))
            _fit_view(table, factors[-1], coefficients, 0, tol)
    return factors


def factorise(
    tables: Sequence[Table],
    factors: Sequence[Factors],
    lambdas: list[float],
    tol: float,
    max_iter: int,
) -> tuple[Array, list[float]]:
    """Fit each view's factors in place, and then V*. Returns V*, and J after each round."""
    coefficients = [own.coefficients for own in factors]
    consensus = coefficients[0].copy()
    objective: list[float] = []

    def fit(view: int) -> float:
        return _fit_view(tables[view], factors[view], consensus, lambdas[view], tol)

    for _ in steps("Round", max_iter):
        misfit = sum(in_parallel(fit, range(len(tables))))
        consensus = np.average(coefficients, 0, lambdas)
        spreads = [_energy(own - consensus) for own in coefficients]
        objective.append(float(misfit + np.dot(lambdas, spreads)))
        if _has_converged(objective, tol):
            break
    return consensus, objective


def _fit_view(table: Table, factors: Factors, consensus: Array, weight: float, tol: float) -> float:
    """Update until the view's part of J settles. Returns |X - V U'|^2."""
    basis, coefficients = factors
    energy = _energy(table)
    costs: list[float] = []
    for _ in range(MAX_UPDATES // UPDATES_PER_TEST):
        for _ in range(UPDATES_PER_TEST):
            _update(table, factors, consensus, weight)
        rebuilt = np.sum(gram(basis) * gram(coefficients))
        shared = np.sum(coefficients * project(table, _single(basis)))
        misfit = max(float(energy - 2 * shared + rebuilt), 0)
        costs.append(misfit + weight * _energy(coefficients - consensus))
        if _has_converged(costs, tol):
            break
    return misfit


def _update(table: Table, factors: Factors, consensus: Array, weight: float) -> None:
    """The multiplicative rules for V and for U; then V takes over the sums of U's columns."""
    basis, coefficients = factors
    numerator = project(table, _single(basis)) + weight * consensus
    _multiply(coefficients, numerator, coefficients @ (basis.T @ basis) + weight * coefficients)

    overlaps = coefficients.T @ coefficients
    pull = weight * np.einsum("ij,ij->j", coefficients, consensus)
    numerator = gram(table, _single(coefficients)) + pull
    _multiply(basis, numerator, basis @ overlaps + weight * overlaps.diagonal())
    sums = np.einsum("ij->j", basis)
    basis /= sums
    coefficients *= sums


def _multiply(factor: Array, numerator: Array, denominator: Array) -> None:
    denominator += TINY
    factor *= np.divide(numerator, denominator, out=denominator)
    np.maximum(factor, FLOOR, out=factor)


def _single(factor: Array) -> Array:
    """For the products with a view, which take most of the time."""
    return np.maximum(factor, TINY**0.5).astype(np.float32)


def _energy(table: Table) -> float:
    return float(squared_norms(table).sum(dtype=float))


def _has_converged(costs: list[float], tol: float) -> bool:
    return len(costs) > 1 and abs(costs[-2] - costs[-1]) < tol * costs[-1]
