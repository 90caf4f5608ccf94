"""A 2-D map of a few thousand points, by t-SNE with sampled repulsion. It sees no labels.

scikit-learn's t-SNE keeps neighbours no better, and takes twenty times as long.
"""

import numpy as np

from viewfuse._linalg.dense import descending_eigh, fix_signs
from viewfuse._linalg.products import gram
from viewfuse._runtime.threads import claim_cores
from viewfuse._runtime.types import Array
from viewfuse.graph.affinity import adaptive_graph
from viewfuse.graph.neighbours import neighbours

NEIGHBOURS = 40
REPELLERS = 128
ROUNDS = 300
FIRST_PULL, LAST_PULL = 12.0, 1.2  # above 1, attraction leaves gaps between clusters
MOMENTUM, MAX_STEP = 0.8, 3.0


def map_points(points: Array, seed: int = 0) -> Array:
    """(n, 2) places that keep neighbours together. Rows must come in random order."""
    n = len(points)
    with claim_cores():
        graph = adaptive_graph(*neighbours(points, min(NEIGHBOURS, n // 4 + 2) + 1))
        places, rng = _start(points, seed), np.random.default_rng(seed)
        heads = np.repeat(np.arange(n), np.diff(graph.indptr))
        tails, starts = graph.indices.astype(np.intp), graph.indptr[:-1]
        velocity = np.zeros_like(places)
        for step in range(ROUNDS):
            progress = step / ROUNDS
            pull = float(np.interp(progress, (0.1, 0.4), (FIRST_PULL, LAST_PULL)))
            gaps = places[tails] - places[heads]
            gaps *= graph.data / (1 + gaps.real**2 + gaps.imag**2)
            force = pull * np.add.reduceat(gaps, starts)
            force += _repulsion(places, rng.permutation(n)[:REPELLERS])
            # Steps shrink towards the end, which averages out the noise of the sampling.
            velocity = MOMENTUM * velocity + min(3 * (1 - progress), 1) / pull * force
            velocity /= np.maximum(np.abs(velocity) / MAX_STEP, 1)
            places += velocity
    return np.column_stack([places.real, places.imag])


def _start(points: Array, seed: int) -> Array:
    """The two leading components, as complex numbers, with duplicates shaken apart."""
    centred = np.pad(points - points.mean(axis=0), ((0, 0), (0, 1)))
    plane = centred @ fix_signs(descending_eigh(gram(centred))[1][:, :2])
    plane /= max(plane[:, 0].std(), 1e-12)
    plane += np.random.default_rng(seed).normal(0, 0.01, plane.shape)
    return np.asarray(plane @ [1, 1j], np.complex64)


def _repulsion(places: Array, chosen: Array) -> Array:
    """t-SNE's repulsive force, estimated from a few rows, as two matrix products."""
    x, y = places.real, places.imag
    ones, squares = np.ones_like(x), x * x + y * y
    terms = np.stack([x, y, ones, squares])
    closeness = np.stack([-2 * x, -2 * y, squares + 1, ones])[:, chosen].T @ terms
    np.reciprocal(closeness, out=closeness)
    closeness[np.arange(len(chosen)), chosen] = 0
    total = closeness.sum()
    np.square(closeness, out=closeness)
    toward_x, toward_y, weight = terms[:3, chosen] @ closeness
    return np.asarray((weight * places - (toward_x + 1j * toward_y)) * (len(places) / total))
