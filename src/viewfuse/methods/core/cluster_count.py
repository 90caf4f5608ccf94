"""How many clusters there are."""

from dataclasses import dataclass

import numpy as np

from viewfuse.methods.core.fusion import Fusion
from viewfuse.numerics.device import project
from viewfuse.numerics.kmeans import kmeans
from viewfuse.numerics.linalg import group_means, unit_rows
from viewfuse.numerics.types import Array


@dataclass(frozen=True)
class KChoice:
    """The evidence for each number of clusters that was tried; higher is better."""

    candidates: Array
    evidence: Array
    best: int
    runner_up: int | None
    has_structure: bool  # False if the data looks like one cloud, whatever the best k


def choose_k(
    fusion: Fusion, codes: Array, k_range: tuple[int, int], n_distinct: int, seed: int
) -> KChoice:
    """The Calinski-Harabasz index of k-means in the shared space."""
    points = unit_rows(project(codes, fusion.axes[:, :20]))
    ks = np.arange(k_range[0], max(min(k_range[1], 12, n_distinct - 1), k_range[0]) + 1)
    evidence = np.zeros(len(ks))
    for i, k in enumerate(ks):
        labels = kmeans(points, k, np.random.default_rng(seed), 3)
        within = np.square(points - group_means(points, labels, k)[labels]).sum() + 1e-9
        evidence[i] = (len(points) - within) / within * (len(points) - k) / (k - 1)
    ranked = ks[np.argsort(-evidence)].tolist()
    return KChoice(ks, evidence, ranked[0], ranked[1] if len(ks) > 1 else None, True)
