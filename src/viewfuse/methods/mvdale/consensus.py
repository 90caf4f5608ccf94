"""Fine-tuning of MVDALE-NMF: the loop over the views, their weights and their consensus H*."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.special import softmax

from viewfuse._linalg.products import project
from viewfuse._runtime.rows import sum_rows
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array
from viewfuse.methods.mvdale.updates import BLOCK_ROWS, EPSILON, Network, row_dots
from viewfuse.preprocess.weights import agreement_weights
from viewfuse.progress import steps

MAX_VIEW_TASK_ROWS = 16 * BLOCK_ROWS  # beyond this, row blocks share the cores out more evenly


def fine_tune(
    networks: Sequence[Network], weighting: str, gamma: float, n_iter: int
) -> tuple[Array, Array, list[float]]:
    """Returns the consensus H*, the view weights alpha, and J after each round."""
    tops = [network.layers[-1] for network in networks]
    alpha = np.full(len(networks), 1 / len(networks))
    if weighting == "agreement":
        # Encodings, not layers: the shared graphs make even a noise view's layers look sound.
        alpha = agreement_weights([project(net.data.table, net.encoder()) for net in networks])
    consensus, objective = np.empty_like(tops[0]), []
    each = in_parallel if len(consensus) <= MAX_VIEW_TASK_ROWS else map

    def update(view: int) -> float:
        return networks[view].update(consensus, float(alpha[view] ** gamma))

    def pool() -> Array:
        shares = softmax(gamma * np.log(alpha)).tolist()
        return sum_rows(partial(_pool, shares), consensus, *tops, block_rows=BLOCK_ROWS)

    pool()
    for _ in steps("Fine-tuning", n_iter):
        own_terms = sum(each(update, range(len(networks))))
        distances = pool()
        if weighting == "paper":
            alpha = equation_30(distances, gamma)
        objective.append(own_terms + float(alpha**gamma @ distances))
    return consensus, alpha, objective


def equation_30(distances: Array, gamma: float) -> Array:
    """The alpha that minimises J, from each view's squared distance to the consensus."""
    return np.asarray(np.maximum(softmax(np.log(distances + EPSILON) / (1 - gamma)), EPSILON))


def _pool(shares: list[float], consensus: Array, *tops: Array) -> Array:
    """Eq. 26, written into `consensus`. Returns each view's squared distance from it."""
    consensus[:] = sum(share * top for share, top in zip(shares, tops, strict=True))
    return np.array([row_dots(gap, gap).sum() for gap in (top - consensus for top in tops)])
