"""Fine-tuning of MVDALE-NMF: the loop over the views, their weights and their consensus H*."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.special import softmax

from viewfuse._linalg.nonnegative import EPSILON
from viewfuse._runtime.device import from_tensor, namespace
from viewfuse._runtime.rows import sum_rows
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array
from viewfuse.methods.mvdale.updates import BLOCK_ROWS, Network, inner
from viewfuse.preprocess.joint import equal_weights
from viewfuse.progress import steps

RELEASED_ROUNDS = 3  # tuned
MAX_VIEW_TASK_ROWS = 16 * BLOCK_ROWS  # tuned: beyond it, row blocks share the cores more evenly


def fine_tune(
    networks: Sequence[Network],
    weighting: str,
    gamma: float,
    n_iter: int,
    learned_weights: Array | None = None,
    release: Callable[[], None] | None = None,
) -> tuple[Array, Array, list[float]]:
    """Returns the consensus H*, the view weights alpha, and J after each round.

    `release` gives the networks all their features, for the last rounds.
    """
    top_layers = [network.layers[-1] for network in networks]
    alpha = equal_weights(len(networks))
    if weighting == "agreement" and learned_weights is not None:
        alpha = np.maximum(learned_weights, EPSILON)
    consensus = namespace(top_layers[0]).empty_like(top_layers[0])
    objective = []
    map_views = in_parallel if len(consensus) <= MAX_VIEW_TASK_ROWS else map

    def update_view(view: int) -> float:
        return networks[view].update(consensus, float(alpha[view] ** gamma))

    def update_consensus() -> Array:
        shares = softmax(gamma * np.log(alpha)).tolist()
        return sum_rows(
            partial(_weighted_mean, shares), consensus, *top_layers, block_rows=BLOCK_ROWS
        )

    update_consensus()
    for round_number in steps("Fine-tuning", n_iter):
        if release and round_number == max(n_iter - RELEASED_ROUNDS, 0):
            release()
        own_terms = sum(map_views(update_view, range(len(networks))))
        squared_distances = update_consensus()
        if weighting == "paper":
            alpha = equation_30(squared_distances, gamma)
        objective.append(own_terms + float(alpha**gamma @ squared_distances))
    return from_tensor(consensus), alpha, objective


def equation_30(squared_distances: Array, gamma: float) -> Array:
    """The alpha that minimises J, from each view's squared distance to the consensus."""
    alpha = softmax(np.log(squared_distances + EPSILON) / (1 - gamma))
    return np.asarray(np.maximum(alpha, EPSILON))


def _weighted_mean(shares: list[float], consensus: Array, *top_layers: Array) -> Array:
    """Eq. 26, written into `consensus`. Returns each view's squared distance from it."""
    consensus[:] = sum(share * layer for share, layer in zip(shares, top_layers, strict=True))
    differences = (layer - consensus for layer in top_layers)
    return np.array([inner(difference, difference) for difference in differences])
