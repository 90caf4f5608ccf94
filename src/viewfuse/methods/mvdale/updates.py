"""The objective of MVDALE-NMF and its multiplicative updates. Samples are rows.

For each view, with H_0 = X and P = W_1 ... W_m:

    |X - H_m P'|^2 + |H_m - X P|^2 + delta sum_i |H_(i-1) - H_i W_i'|^2
                   + lambda sum_i tr(H_i' L_i H_i) + w |H_m - H*|^2
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import sparse
from scipy.special import softmax

from viewfuse.methods.core.agreement import agreement_weights
from viewfuse.numerics.device import gram, project, squared_norms
from viewfuse.numerics.graphs import from_lists
from viewfuse.numerics.neighbours import neighbours
from viewfuse.numerics.threads import in_parallel
from viewfuse.numerics.types import Array, Sparse, Table
from viewfuse.progress import steps

FLOOR = 1e-12  # a factor at 0 would stay there, and subnormal numbers are slow
EPSILON = 1e-24


class Input:
    """A non-negative table X, with its products arranged in the cheapest way."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.energy = float(squared_norms(table).sum(dtype=float))
        is_sparse, (n, width) = sparse.issparse(table), table.shape
        self._transposed = table.T.tocsr() if is_sparse else None
        self._gram = gram(table) if not is_sparse and width <= n else None

    def transposed_times(self, matrix: Array) -> Array:
        if self._transposed is None:
            return gram(self.table, matrix)
        return project(self._transposed, matrix)

    def gram_times(self, matrix: Array, product: Array | None = None) -> Array:
        """X'X @ matrix. `product` is X @ matrix, if the caller has it."""
        if self._gram is not None:
            return project(self._gram, matrix)
        return self.transposed_times(project(self.table, matrix) if product is None else product)


@dataclass
class Network:
    """One view's factors. Index i holds the paper's layer i + 1."""

    data: Input
    bases: list[Array]  # W_i
    layers: list[Array]  # H_i
    graphs: Sequence[Sparse]  # lambda S_i
    delta: float

    def __post_init__(self) -> None:
        self._degrees = [graph.sum(axis=1)[:, None] for graph in self.graphs]

    def encoder(self) -> Array:
        return reduce(np.matmul, self.bases)

    def update(self, consensus: Array, weight: float) -> float:
        """Update each W_i and H_i in turn. Returns the view's terms of J, less the consensus."""
        top = self.top_moments()
        objective = 0.0
        for i, (basis, layer) in enumerate(zip(self.bases, self.layers, strict=True)):
            multiply(basis, *self.basis_terms(i, *top))
            encoded = self.encodings(i)
            multiply(layer, *self.layer_terms(i, *encoded, consensus, weight))
            objective += self._layer_objective(i, *encoded)
        return objective

    def top_moments(self) -> tuple[Array, Array]:
        """X'H_m and H_m'H_m, which hold until the last step of a round."""
        return self.data.transposed_times(self.layers[-1]), gram(self.layers[-1])

    def encodings(self, i: int) -> tuple[Array, Array | None]:
        """H_(i-1) W_i and, for the top layer, X P."""
        below = self.layers[i - 1] if i else self.data.table
        is_top = i == len(self.layers) - 1
        return project(below, self.bases[i]), (
            project(self.data.table, self.encoder()) if is_top else None
        )

    def basis_terms(self, i: int, cross: Array, top_gram: Array) -> tuple[Array, Array]:
        """The negative and positive parts of half the gradient in W_i."""
        encoder, layer = self.encoder(), self.layers[i]
        parts = [2 * cross, encoder @ top_gram + self.data.gram_times(encoder)]
        for before in self.bases[:i]:
            parts = [before.T @ part for part in parts]
        for after in reversed(self.bases[i + 1 :]):
            parts = [part @ after.T for part in parts]
        below = gram(self.layers[i - 1], layer) if i else self.data.transposed_times(layer)
        return parts[0] + self.delta * below, parts[1] + self.bases[i] @ (self.delta * gram(layer))

    def layer_terms(
        self, i: int, below: Array, encoded: Array | None, consensus: Array, weight: float
    ) -> tuple[Array, Array]:
        """The negative and positive parts of half the gradient in H_i."""
        layer, basis = self.layers[i], self.bases[i]
        numerator = project(self.graphs[i], layer)
        numerator += self.delta * below
        mixing = self.delta * (basis.T @ basis)
        if encoded is None:
            numerator += project(self.layers[i + 1], self.delta * self.bases[i + 1].T)
            own_share = self.delta
        else:
            numerator += 2 * encoded + weight * consensus
            mixing += gram(self.encoder())
            own_share = 1 + weight
        denominator = project(layer, mixing)
        denominator += (self._degrees[i] + own_share) * layer
        return numerator, denominator

    def _layer_objective(self, i: int, below: Array, encoded: Array | None) -> float:
        """Every residual expands into products that the update has already formed."""
        layer, layer_gram = self.layers[i], gram(self.layers[i])
        energy = _dot(self.layers[i - 1], self.layers[i - 1]) if i else self.data.energy
        residual = energy - 2 * _dot(below, layer) + _dot(gram(self.bases[i]), layer_gram)
        roughness = _dot(layer, self._degrees[i] * layer - project(self.graphs[i], layer))
        objective = self.delta * residual + roughness
        if encoded is not None:
            objective += self.data.energy - 4 * _dot(encoded, layer) + _dot(encoded, encoded)
            objective += _dot(gram(self.encoder()), layer_gram) + _dot(layer, layer)
        return objective


def fine_tune(
    networks: Sequence[Network], weighting: str, gamma: float, n_iter: int
) -> tuple[Array, Array, list[float]]:
    """Returns the consensus H*, the view weights alpha, and J after each round."""
    tops = [network.layers[-1] for network in networks]
    alpha = np.full(len(networks), 1 / len(networks))
    if weighting == "agreement":
        # Encodings, not layers: the shared graphs make even a noise view's layers look sound.
        alpha = agreement_weights([project(net.data.table, net.encoder()) for net in networks])
    consensus, objective = _weighted_mean(tops, alpha), []
    for _ in steps("Fine-tuning", n_iter):
        weights = alpha**gamma
        own_terms = _update_all(networks, consensus, weights)
        consensus = _weighted_mean(tops, softmax(gamma * np.log(alpha)))
        distances = np.array([_dot(top - consensus, top - consensus) for top in tops])
        if weighting == "paper":
            alpha = equation_30(distances, gamma)
        objective.append(own_terms + float(alpha**gamma @ distances))
    return consensus, alpha, objective


def equation_30(distances: Array, gamma: float) -> Array:
    """The alpha that minimises J, from each view's squared distance to the consensus."""
    return np.asarray(np.maximum(softmax(np.log(distances + EPSILON) / (1 - gamma)), EPSILON))


def net_graph(points: Table, n_neighbours: int, repulsion: bool) -> Sparse:
    """Attraction less repulsion between neighbours (Eqs. 7 and 8), on rescaled distances."""
    lists, squares = neighbours(points, n_neighbours)
    scaled = squares / max(squares.mean(), np.float32(EPSILON))
    directed = from_lists(lists, np.exp(-scaled / 2) - (np.exp(-scaled) if repulsion else 0))
    return sparse.csr_array(directed.maximum(directed.T))


def multiply(factor: Array, numerator: Array, denominator: Array) -> None:
    """The multiplicative update, in place. It overwrites both terms."""
    denominator += EPSILON
    numerator /= denominator
    factor *= numerator
    np.maximum(factor, FLOOR, out=factor)


def _update_all(networks: Sequence[Network], consensus: Array, weights: Array) -> float:
    tasks = zip(networks, weights.tolist(), strict=True)
    return sum(in_parallel(lambda task: task[0].update(consensus, task[1]), tasks))


def _weighted_mean(matrices: Sequence[Array], shares: Array) -> Array:
    return np.asarray(sum(s * matrix for s, matrix in zip(shares.tolist(), matrices, strict=True)))


def _dot(left: Array, right: Array) -> float:
    return float(np.einsum("ij,ij->i", left, right).sum(dtype=float))
