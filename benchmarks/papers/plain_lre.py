"""LRE-LAMVSC in dense float64: the repaired model, and the algorithm that the paper prints."""

from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans


@dataclass
class Model:
    """The repaired model; samples are rows."""

    B: list
    prior: np.ndarray
    gamma: float
    phi: float
    tau: float
    Z: np.ndarray
    E: list
    w: np.ndarray
    W: list | None = None

    def __post_init__(self):
        k = self.Z.shape[1]
        self.t = [np.sum(np.linalg.svd(B, compute_uv=False)[:k] ** 2) for B in self.B]

    @classmethod
    def like(cls, problem, state):
        """A float64 copy of our solver's problem and state."""
        views, errors = ([m.astype(float) for m in part] for part in (problem.views, state.errors))
        settings = problem.prior, problem.gamma, problem.phi, problem.tau
        latent = state.latent.astype(float)
        return cls(views, *settings, latent, errors, state.weights, state.projections)


def reduced(X, count, whiten):
    """B_v, by a full SVD."""
    U, s, _ = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    B = U[:, :count] * s[:count] ** (1 - whiten)
    lengths = np.linalg.norm(B, axis=1, keepdims=True)
    return B / np.maximum(lengths, np.median(lengths))


def losses(model):
    values = []
    for B, W, E, t in zip(model.B, model.W, model.E, model.t, strict=True):
        A = B @ W
        sparsity = 2 * model.phi * np.linalg.norm(E, axis=1).sum()
        values.append(np.sum((A - model.Z - E) ** 2) + sparsity + t - np.sum(A**2))
    return np.array(values) / len(model.Z)


def objective(model):
    rank_term = 2 * model.gamma * np.linalg.norm(model.Z, "nuc") / len(model.Z)
    return model.w @ losses(model) + rank_term + model.tau * model.w @ np.log(model.w / model.prior)


def iterate(model):
    """One round of the block solver, in place."""
    factors = [
        np.linalg.svd(B.T @ (model.Z + E), full_matrices=False)
        for B, E in zip(model.B, model.E, strict=True)
    ]
    model.W = [U @ Vt for U, _, Vt in factors]
    A = [B @ W for B, W in zip(model.B, model.W, strict=True)]
    mean = sum(w * (a - E) for w, a, E in zip(model.w, A, model.E, strict=True))
    model.Z = threshold_singular_values(mean, model.gamma)
    model.E = [shorten_rows(a - model.Z, model.phi) for a in A]
    model.w = model.prior * np.exp(-losses(model) / model.tau)
    model.w /= model.w.sum()


def threshold_singular_values(M, threshold):
    U, s, Vt = np.linalg.svd(M, full_matrices=False)
    return U * np.maximum(s - threshold, 0) @ Vt


def shorten_rows(M, threshold):
    lengths = np.linalg.norm(M, axis=1, keepdims=True)
    return M * np.maximum(1 - threshold / np.maximum(lengths, 1e-300), 0)


class PrintedView:
    """One view of Algorithm 1; samples are columns, and the multipliers are those of Eq. 8.

    Z starts at random, as the paper advises. It gives no step size, k or rho.
    """

    def __init__(self, X, k, rng, lam, phi, mu):
        self.X, self.lam, self.phi, self.mu = X, lam, phi, mu
        self.curvature = np.linalg.norm(X) ** 2
        self.P, self.Y1 = np.zeros((k, len(X))), np.zeros((k, k))
        self.Z = rng.normal(size=(k, X.shape[1]))
        self.E, self.S, self.Y2, self.Y3 = np.zeros((4, *self.Z.shape))

    def iterate(self):
        X, P, mu, identity = self.X, self.P, self.mu, np.eye(len(self.P))
        misfit, slack = P @ X - self.Z, P @ P.T - identity + self.Y1 / mu
        gradient = (2 * misfit + mu * (misfit - self.E)) @ X.T + 2 * self.lam * P + mu * slack @ P
        bound = (2 + mu) * self.curvature + 2 * self.lam + 3 * mu * np.linalg.norm(slack, 2)
        self.P = P = P - gradient / bound  # Eqs. 15 and 16
        PX = P @ X
        self.Z = self.S / 3 + 2 * PX - 2 / mu * (self.Y3 - self.Y2)  # Eq. 13
        self.E = shorten_rows((PX - self.Z + self.Y3 / mu).T, self.phi).T  # Eq. 20
        self.S = threshold_singular_values(self.Z + self.Y2 / mu, 1 / mu)  # Eq. 10
        self.Y1 += mu * (P @ P.T - identity)
        self.Y2 += mu * (self.Z - self.S)
        self.Y3 += mu * (PX - self.Z - self.E)
        self.mu = min(1.2 * mu, 1e6)


def as_printed(tables, k, rng, n_iter=100, **penalties):
    """Algorithm 1, then k-means on the stacked Z: the paper names no clustering step."""
    views = [PrintedView(X.T, 2 * k, rng, **penalties) for X in tables]
    for view in views:
        for _ in range(n_iter):
            view.iterate()
    return KMeans(k, n_init=10, random_state=0).fit_predict(np.vstack([v.Z for v in views]).T)
