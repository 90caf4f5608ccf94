"""The objective of LRE-LAMVSC and its two solvers. Samples are rows.

    J   = sum_v w_v L_v + (2 gamma / n) |Z|_* + tau sum_v w_v log(w_v / pi_v)
    L_v = (|B_v W_v - Z - E_v|^2 + 2 phi |E_v|_2,1 + t_v - |B_v W_v|^2) / n

t_v is the energy that the view's best projection keeps.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import rel_entr, softmax

from viewfuse._linalg.dense import (
    descending_eigh,
    fix_signs,
    polar,
    row_norms,
    shrink_rows,
    shrink_singular_values,
)
from viewfuse._linalg.products import gram, project, squared_norms
from viewfuse._runtime.types import Array
from viewfuse.errors import InputError
from viewfuse.preprocess.weights import agreement_weights, column_blocks
from viewfuse.progress import steps

MU_START, MU_GROWTH, MU_MAX = 1e-4, 1.2, 1.0  # the penalty of ALM-ADM; see `_SplitStep`


@dataclass(frozen=True)
class Problem:
    views: Sequence[Array]  # B_v, each at least k wide
    best_energies: Array  # t_v
    prior: Array  # pi
    gamma: float
    phi: float
    tau: float


@dataclass
class State:
    latent: Array  # Z
    errors: list[Array]  # E_v
    weights: Array  # w
    projections: list[Array] = field(default_factory=list)  # W_v
    projected: list[Array] = field(default_factory=list)  # B_v W_v
    objective: list[float] = field(default_factory=list)

    def target(self) -> Array:
        """The weighted mean of the error-free views, which Z follows."""
        parts = zip(self.weights.tolist(), self.projected, self.errors, strict=True)
        return np.asarray(sum(weight * (view - error) for weight, view, error in parts))


def start(
    views: Sequence[Array], k: int, rank_penalty: float, phi: float, tau: float
) -> tuple[Problem, State]:
    """Weigh the views by their agreement, and start Z at their joint principal components."""
    # An orthonormal W_v needs at least k rows.
    views = [np.pad(v, ((0, 0), (0, k - v.shape[1]))) if v.shape[1] < k else v for v in views]
    joined, widths = np.hstack(views), [view.shape[1] for view in views]
    blocks, prior = column_blocks(widths, np.arange(len(views))), agreement_weights(views)
    products = gram(joined).astype(float)
    scales = np.repeat(np.sqrt(prior), widths)
    squares, axes = descending_eigh(products * np.outer(scales, scales))
    latent = project(joined, (scales[:, None] * fix_signs(axes[:, :k])).astype(joined.dtype))
    energies = np.array([descending_eigh(products[b, b])[0][:k].sum() for b in blocks])
    problem = Problem(views, energies, prior, rank_penalty * np.sqrt(squares[0]), phi, tau)
    return problem, State(latent, [np.zeros_like(latent) for _ in views], prior)


def solve(problem: Problem, state: State, solver: str, tol: float, max_iter: int) -> State:
    """Alternate over W, Z, E and w. With the block solver each step is exact, so J never rises."""
    split = _SplitStep(state.latent) if solver == "alm" else None
    for _ in steps("Iteration", max_iter):
        pairs = list(zip(problem.views, state.errors, strict=True))
        state.projections = [polar(gram(view, state.latent + error)) for view, error in pairs]
        state.projected = list(map(project, problem.views, state.projections))
        if split:
            state.latent, singular_values = split(state.target(), state.latent, problem.gamma)
        else:
            state.latent, singular_values = _shrunk(state.target(), problem.gamma)
        state.errors = [shrink_rows(view - state.latent, problem.phi) for view in state.projected]
        losses = _losses(problem, state)
        state.weights = softmax(np.log(problem.prior) - losses / problem.tau)

        objective = state.weights @ losses
        objective += 2 * problem.gamma * singular_values.sum() / len(state.latent)
        if np.isfinite(problem.tau):
            objective += problem.tau * rel_entr(state.weights, problem.prior).sum()
        change = abs(state.objective[-1] - objective) if state.objective else np.inf
        state.objective.append(float(objective))
        if change <= tol * objective and (not split or split.gap <= tol):
            break
    return state


def embedding_maps(state: State, gamma: float) -> tuple[Array, Array]:
    """T, which takes the views' mean to Z, and K, which takes Z to the embedding."""
    thresholding, values, axes = shrink_singular_values(state.target(), gamma)
    kept = values > 1e-6 * values[0]
    if not kept.any():
        raise InputError("The rank penalty removes the whole latent matrix. Lower rank_penalty.")
    to_embedding = fix_signs(axes[:, kept]) / np.sqrt(values[kept])
    return thresholding, to_embedding.astype(thresholding.dtype)


def _losses(problem: Problem, state: State) -> Array:
    def loss(view: Array, error: Array) -> float:
        misfit = squared_norms(view - state.latent - error) - squared_norms(view)
        sparsity = 2 * problem.phi * row_norms(error).sum(dtype=float) if error.any() else 0
        return float(misfit.sum(dtype=float) + sparsity)

    losses = np.array(list(map(loss, state.projected, state.errors)))
    return np.asarray((losses + problem.best_energies) / len(state.latent))


def _shrunk(matrix: Array, threshold: float) -> tuple[Array, Array]:
    thresholding, singular_values, _ = shrink_singular_values(matrix, threshold)
    return project(matrix, thresholding), singular_values


class _SplitStep:
    """The Z step of ALM-ADM: the nuclear norm moves to a copy S, tied to Z by a multiplier Y.

    The penalty stops growing at 1, the curvature of the data term: beyond it Z would freeze.
    """

    def __init__(self, latent: Array) -> None:
        self._multiplier, self._mu = np.zeros_like(latent), MU_START
        self.gap = np.inf  # the squared distance between Z and S, relative to Z

    def __call__(self, target: Array, latent: Array, gamma: float) -> tuple[Array, Array]:
        copy = _shrunk(latent + self._multiplier / self._mu, gamma / self._mu)[0]
        latent = (target + self._mu * copy - self._multiplier) / (1 + self._mu)
        self._multiplier += self._mu * (latent - copy)
        self._mu = min(self._mu * MU_GROWTH, MU_MAX)
        self.gap = squared_norms(latent - copy).sum() / (squared_norms(latent).sum() + 1e-12)
        return latent, shrink_singular_values(latent, 0)[1]
