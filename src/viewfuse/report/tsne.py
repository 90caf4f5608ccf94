"""A 2-D map of a few thousand points, by t-SNE with sampled repulsion. It sees no labels.

scikit-learn's t-SNE keeps neighbours no better, and takes many times as long.
"""

import numpy as np

from viewfuse._linalg.dense import descending_eigh, fix_signs
from viewfuse._linalg.products import gram
from viewfuse._runtime.threads import claim_cores
from viewfuse._runtime.types import Array
from viewfuse.graph.affinity import adaptive_graph
from viewfuse.graph.neighbours import neighbours

# All tuned.
NEIGHBOURS = 40
NEGATIVE_SAMPLES = 128  # the rows from which each step estimates the repulsion
ROUNDS = 300
EARLY_EXAGGERATION = 12.0
LATE_EXAGGERATION = 1.2  # above 1, attraction leaves room between clusters
TRANSITION = (0.1, 0.4)  # the part of the run in which one gives way to the other
MOMENTUM = 0.8
MAX_STEP = 3.0


def map_points(points: Array, seed: int = 0) -> Array:
    """(n, 2) positions that keep neighbours together."""
    n = len(points)
    with claim_cores():
        n_neighbours = min(NEIGHBOURS, n // 4 + 2)
        graph = adaptive_graph(*neighbours(points, n_neighbours + 1))
        positions = _start(points, seed)
        rng = np.random.default_rng(seed)
        heads = np.repeat(np.arange(n), np.diff(graph.indptr))
        tails = graph.indices.astype(np.intp)
        starts = graph.indptr[:-1]
        velocity = np.zeros_like(positions)
        for step in range(ROUNDS):
            progress = step / ROUNDS
            exaggeration = float(
                np.interp(progress, TRANSITION, (EARLY_EXAGGERATION, LATE_EXAGGERATION))
            )
            differences = positions[tails] - positions[heads]
            differences *= graph.data / (1 + differences.real**2 + differences.imag**2)
            force = exaggeration * np.add.reduceat(differences, starts)
            force += _repulsion(positions, rng.permutation(n)[:NEGATIVE_SAMPLES])
            # Steps shrink towards the end, which averages out the noise of the sampling.
            learning_rate = min(3 * (1 - progress), 1) / exaggeration
            velocity = MOMENTUM * velocity + learning_rate * force
            velocity /= np.maximum(np.abs(velocity) / MAX_STEP, 1)
            positions += velocity
    return np.column_stack([positions.real, positions.imag])


def _start(points: Array, seed: int) -> Array:
    """The two leading components, as complex numbers, with duplicates shaken apart."""
    centred = np.pad(points - points.mean(axis=0), ((0, 0), (0, 1)))
    _, axes = descending_eigh(gram(centred))
    plane = centred @ fix_signs(axes[:, :2])
    plane /= max(plane[:, 0].std(), 1e-12)
    plane += np.random.default_rng(seed).normal(0, 0.01, plane.shape)
    return np.asarray(plane @ [1, 1j], np.complex64)


def _repulsion(positions: Array, chosen: Array) -> Array:
    """t-SNE's repulsive force, estimated from a few rows, as two matrix products."""
    x, y = positions.real, positions.imag
    ones = np.ones_like(x)
    squared_norms = x * x + y * y
    terms = np.stack([x, y, ones, squared_norms])
    kernel = np.stack([-2 * x, -2 * y, squared_norms + 1, ones])[:, chosen].T @ terms
    np.reciprocal(kernel, out=kernel)
    kernel[np.arange(len(chosen)), chosen] = 0
    total = kernel.sum()
    np.square(kernel, out=kernel)
    toward_x, toward_y, weight = terms[:3, chosen] @ kernel
    force = weight * positions - (toward_x + 1j * toward_y)
    return np.asarray(force * (len(positions) / total))
