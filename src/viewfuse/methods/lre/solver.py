"""The objective of LRE-LAMVSC and its two solvers. Samples are rows.

    J   = sum_v w_v L_v + (2 gamma / n) |Z|_* + tau sum_v w_v log(w_v / pi_v)
    L_v = (|B_v W_v - Z - E_v|^2 + 2 phi |E_v|_2,1 + lambda (t_v - |B_v W_v|^2)) / n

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
from viewfuse.preprocess.joint import column_blocks
from viewfuse.progress import steps

# The penalty mu of ALM-ADM; see `_SplitStep`.
MU_START = 1e-4  # tuned
MU_GROWTH = 1.2  # tuned
MU_MAX = 1.0  # derived: the curvature of the data term
RANK_TOLERANCE = 1e-6  # derived: against the largest singular value, about float32's rounding


@dataclass(frozen=True)
class Problem:
    views: Sequence[Array]  # B_v, each at least k wide
    best_energies: Array  # t_v
    prior: Array  # pi
    gamma: float
    phi: float
    tau: float
    energy_weight: float = 1.0  # lambda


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
    views: Sequence[Array],
    k: int,
    rank_penalty: float,
    phi: float,
    tau: float,
    prior: Array,
    energy_weight: float = 1.0,
) -> tuple[Problem, State]:
    """Start Z at the joint principal components of the views, weighted by the `prior`."""
    views = [_padded(view, k) for view in views]
    widths = [view.shape[1] for view in views]
    joined = np.hstack(views)
    scatter = gram(joined).astype(float)

    scales = np.repeat(np.sqrt(prior), widths)
    eigenvalues, axes = descending_eigh(scatter * np.outer(scales, scales))
    loadings = scales[:, None] * fix_signs(axes[:, :k])
    latent = project(joined, loadings.astype(joined.dtype))
    gamma = rank_penalty * np.sqrt(eigenvalues[0])

    blocks = column_blocks(widths, np.arange(len(views)))
    best_energies = np.array([_best_energy(scatter[block, block], k) for block in blocks])
    errors = [np.zeros_like(latent) for _ in views]
    problem = Problem(views, best_energies, prior, gamma, phi, tau, energy_weight)
    return problem, State(latent, errors, prior)


def solve(problem: Problem, state: State, solver: str, tol: float, max_iter: int) -> State:
    """Alternate over W, Z, E and w. With the block solver no step raises J."""
    split = _SplitStep(state.latent) if solver == "alm" else None
    for _ in steps("Iteration", max_iter):
        state.projections = [_projection(problem, state, v) for v in range(len(problem.views))]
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
        is_feasible = split is None or split.primal_residual <= tol
        if change <= tol * objective and is_feasible:
            break
    return state


def embedding_maps(state: State, gamma: float) -> tuple[Array, Array]:
    """T, which takes the views' mean to Z, and K, which takes Z to the embedding."""
    thresholding, values, axes = shrink_singular_values(state.target(), gamma)
    kept = values > RANK_TOLERANCE * values[0]
    if not kept.any():
        raise InputError("The rank penalty removes the whole latent matrix. Lower rank_penalty.")
    to_embedding = fix_signs(axes[:, kept]) / np.sqrt(values[kept])
    return thresholding, to_embedding.astype(thresholding.dtype)


def _projection(problem: Problem, state: State, view: int) -> Array:
    """The W step. At lambda = 1 it is Procrustes' problem; otherwise that problem majorises it."""
    table = problem.views[view]
    target = gram(table, state.latent + state.errors[view])
    if problem.energy_weight != 1 and state.projections:
        curvature = (problem.energy_weight - 1) * gram(table)
        # Adding a multiple of I changes J by a constant, and makes the linear bound valid.
        shift = max(-np.linalg.eigvalsh(curvature)[0], 0)
        target += curvature @ state.projections[view] + shift * state.projections[view]
    return polar(target)


def _padded(view: Array, width: int) -> Array:
    """Add columns of zeros, since an orthonormal W_v needs at least as many rows as columns."""
    n_missing = width - view.shape[1]
    return np.pad(view, ((0, 0), (0, n_missing))) if n_missing > 0 else view


def _best_energy(scatter: Array, k: int) -> float:
    """t_v: the sum of the k largest eigenvalues."""
    eigenvalues, _ = descending_eigh(scatter)
    return float(eigenvalues[:k].sum())


def _losses(problem: Problem, state: State) -> Array:
    def loss(view: Array, error: Array) -> float:
        misfit = squared_norms(view - state.latent - error)
        misfit -= problem.energy_weight * squared_norms(view)
        sparsity = 2 * problem.phi * row_norms(error).sum(dtype=float) if error.any() else 0
        return float(misfit.sum(dtype=float) + sparsity)

    losses = np.array(list(map(loss, state.projected, state.errors)))
    return np.asarray((losses + problem.energy_weight * problem.best_energies) / len(state.latent))


def _shrunk(matrix: Array, threshold: float) -> tuple[Array, Array]:
    thresholding, singular_values, _ = shrink_singular_values(matrix, threshold)
    return project(matrix, thresholding), singular_values


class _SplitStep:
    """The Z step of ALM-ADM: the nuclear norm moves to a copy S, tied to Z by a multiplier Y.

    The penalty stops growing at the curvature of the data term: beyond it Z would freeze.
    """

    def __init__(self, latent: Array) -> None:
        self._multiplier = np.zeros_like(latent)
        self._mu = MU_START
        self.primal_residual = np.inf  # the squared distance between Z and S, relative to Z

    def __call__(self, target: Array, latent: Array, gamma: float) -> tuple[Array, Array]:
        copy, _ = _shrunk(latent + self._multiplier / self._mu, gamma / self._mu)
        latent = (target + self._mu * copy - self._multiplier) / (1 + self._mu)
        self._multiplier += self._mu * (latent - copy)
        self._mu = min(self._mu * MU_GROWTH, MU_MAX)
        energy = squared_norms(latent).sum() + 1e-12
        self.primal_residual = squared_norms(latent - copy).sum() / energy
        _, singular_values, _ = shrink_singular_values(latent, 0)
        return latent, singular_values
