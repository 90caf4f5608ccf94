"""MVCGE as its equations read, on dense float64 matrices. Row j of S rebuilds sample j."""

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from viewfuse.graph.affinity import adaptive_graph, normalised
from viewfuse.graph.neighbours import neighbours


def gaussian_kernel(X):
    squares = euclidean_distances(X, squared=True)
    return np.exp(-squares / (2 * squares.mean()))


def laplacian(S):
    W = (S + S.T) / 2
    return np.diag(W.sum(axis=1)) - W


def gaps(H):
    """Q, of Eq. 13."""
    return euclidean_distances(H, squared=True) / 2


def residuals(kernels, S):
    return np.array([np.trace(K) - 2 * np.sum(S * K) + np.sum((S @ K) * S) for K in kernels])


def weights(kernels, S):
    """Eq. 2."""
    return 1 / (2 * np.sqrt(np.maximum(residuals(kernels, S), 1e-12)))


def penalty(S, H, P, alpha, lambda1, lambda2):
    roughness = np.trace(H.T @ laplacian(S) @ H)
    return alpha * np.sum(S**2) + lambda1 * roughness + lambda2 * np.sum((S - H @ P.T) ** 2)


def objective(kernels, S, H, P, penalties):
    return np.sqrt(residuals(kernels, S)).sum() + penalty(S, H, P, *penalties)


def polar(M):
    U, _, Vt = np.linalg.svd(M, full_matrices=False)
    return U @ Vt


def iterate(kernels, S, P, w, penalties):
    """One round of the corrected dense form. Returns S, H, P and w."""
    _, lambda1, lambda2 = penalties
    H = polar(np.linalg.solve(np.eye(len(S)) + lambda1 / lambda2 * laplacian(S), S @ P)).clip(0)
    P = polar(S.T @ H)
    K = sum(map(np.multiply, w, kernels))
    S = _graph_step(K, lambda2 * P @ H.T, H, *penalties).T
    return S, H, P, weights(kernels, S)


def as_printed(tables, k, rng, alpha, lambda1=1e-6, lambda2=1e-4, n_iter=10):
    """Algorithm 1: S and P start as means over the views, and a QR makes H orthogonal."""
    kernels, ratio = list(map(gaussian_kernel, tables)), lambda2 / lambda1
    graphs = [normalised(adaptive_graph(*neighbours(X, 11)))[0].toarray() for X in tables]
    P = np.mean([np.linalg.eigh(graph)[1][:, ::-1][:, :k] for graph in graphs], axis=0)
    S, w = np.mean(graphs, axis=0, dtype=float), np.full(len(tables), 1 / len(tables))
    for _ in range(n_iter):
        L = np.diag((S + S.T).sum(axis=1) / 2) - S
        H = np.linalg.qr(np.linalg.solve(L + ratio * np.eye(len(S)), ratio * S @ P))[0].clip(0)
        P = polar(S.T @ H)
        K = sum(map(np.multiply, w, kernels))
        S = _graph_step(K, lambda2 * H @ P.T, H, alpha, lambda1, lambda2)
        w = weights(kernels, S.T)
    return H.argmax(axis=1)


def _graph_step(K, pull, H, alpha, lambda1, lambda2):
    """Eq. 15, in which columns rebuild samples."""
    right = K + pull - lambda1 / 2 * gaps(H)
    return np.linalg.solve(K + (alpha + lambda2) * np.eye(len(K)), right).clip(0)
