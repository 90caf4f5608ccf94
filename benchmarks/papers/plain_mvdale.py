"""MVDALE-NMF as its equations read, in float64. Samples are rows.

Products take their cheapest order and D is kept as a vector, so that this is a fair yardstick.
"""

from dataclasses import dataclass

import numpy as np
from numpy.linalg import multi_dot
from sklearn.cluster import KMeans
from sklearn.neighbors import kneighbors_graph


@dataclass
class View:
    X: np.ndarray
    W: list
    H: list
    S: list  # for each layer: the net graph, or for the printed updates the attractive one
    delta: float
    lam: float
    repulsive: list | None = None  # given only for the printed updates

    def below(self, i):
        return self.H[i - 1] if i else self.X

    def P(self):
        return multi_dot(self.W) if len(self.W) > 1 else self.W[0]


def objective(views, consensus, weights):
    """Eq. 10."""
    total = 0.0
    for view, weight in zip(views, weights, strict=True):
        X, P, top = view.X, view.P(), view.H[-1]
        total += np.sum((X - top @ P.T) ** 2) + np.sum((top - X @ P) ** 2)
        total += weight * np.sum((top - consensus) ** 2)
        for i, (W, H, S) in enumerate(zip(view.W, view.H, view.S, strict=True)):
            total += view.delta * np.sum((view.below(i) - H @ W.T) ** 2)
            total += view.lam * np.sum(H * (_degrees(S) * H - S @ H))
    return total


def basis_terms(view, i):
    """The numerator and denominator of Eq. 15."""
    X, top, P, H = view.X, view.H[-1], view.P(), view.H[i]
    before = [W.T for W in reversed(view.W[:i])]
    after = [W.T for W in reversed(view.W[i + 1 :])]
    numerator = 2 * multi_dot([*before, X.T, top, *after]) + view.delta * view.below(i).T @ H
    decoder = multi_dot([*before, P, top.T, top, *after])
    encoder = multi_dot([*before, X.T, X, P, *after])
    return numerator, decoder + encoder + view.delta * view.W[i] @ (H.T @ H)


def layer_terms(view, i, consensus, weight):
    """The numerator and denominator of Eq. 19 or 23."""
    W, H, S, delta = view.W[i], view.H[i], view.S[i], view.delta
    is_top, is_printed = i == len(view.H) - 1, view.repulsive is not None
    own = 1 if is_printed and not is_top else delta  # the printed Eq. 19 loses this delta
    numerator = own * (view.below(i) @ W) + view.lam * (S @ H)
    denominator = own * H @ (W.T @ W) + view.lam * _degrees(S) * H
    if is_printed:
        numerator += view.lam * _degrees(view.repulsive[i]) * H
        denominator += view.lam * (view.repulsive[i] @ H)
    if is_top:
        P = view.P()
        numerator += 2 * (view.X @ P) + weight * consensus
        return numerator, denominator + H @ (P.T @ P) + (1 + weight) * H
    return numerator + delta * view.H[i + 1] @ view.W[i + 1].T, denominator + delta * H


def iterate(views, consensus, weights):
    """One round over all factors, in place. Returns the new consensus (Eq. 26)."""
    for view, weight in zip(views, weights, strict=True):
        for i in range(len(view.W)):
            view.W[i] = _multiplied(view.W[i], *basis_terms(view, i))
            view.H[i] = _multiplied(view.H[i], *layer_terms(view, i, consensus, weight))
    return np.average([view.H[-1] for view in views], axis=0, weights=weights)


def as_printed(tables, k, rng, sizes=(64, 32), delta=0.01, lam=1.0, gamma=2.0, n_iter=50):
    """Algorithm 1: a random start, graphs on that start, per-view pre-training, and Eq. 30."""
    views = []
    for X in tables:
        W = [rng.random(shape) for shape in zip((X.shape[1], *sizes[:-1]), sizes, strict=True)]
        H = [rng.random((len(X), size)) for size in sizes]
        attractive, repulsive = zip(*map(_printed_graphs, H), strict=True)
        view = View(X, W, H, attractive, delta, lam, repulsive)
        for i in range(len(sizes)):
            Z = view.below(i)
            for _ in range(n_iter):
                growth = W[i] @ (H[i].T @ H[i]) + Z.T @ (Z @ W[i])
                W[i] = _multiplied(W[i], 2 * (Z.T @ H[i]), growth)
                H[i] = _multiplied(H[i], 2 * (Z @ W[i]), H[i] @ (W[i].T @ W[i]) + H[i])
        views.append(view)
    consensus, alpha = rng.random(views[0].H[-1].shape), np.full(len(views), 1 / len(views))
    for _ in range(n_iter):
        consensus = iterate(views, consensus, alpha**gamma)
        distances = np.array([np.sum((view.H[-1] - consensus) ** 2) + 1e-24 for view in views])
        alpha = distances ** (1 / (1 - gamma))
        alpha /= alpha.sum()
    return KMeans(k, n_init=10, random_state=0).fit_predict(consensus)


def _printed_graphs(H):
    """Eqs. 7 and 8, with t = 1 and 5 neighbours."""
    distances = kneighbors_graph(H, 5, mode="distance")
    attractive, repulsive = (distances.maximum(distances.T) for _ in range(2))
    attractive.data, repulsive.data = (
        np.exp(-(attractive.data**2) / 2),
        np.exp(-(repulsive.data**2)),
    )
    return attractive, repulsive


def _degrees(S):
    return np.reshape(np.asarray(S.sum(axis=1)), (-1, 1))


def _multiplied(factor, numerator, denominator):
    return np.maximum(factor * numerator / (denominator + 1e-24), 1e-12)
