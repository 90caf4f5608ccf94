"""Plain batch corrections of PC scores, and the step that repeats any of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from viewfuse._linalg.dense import TINY, unit_rows
from viewfuse._linalg.products import project
from viewfuse._runtime.device import cast, is_tensor, namespace
from viewfuse._runtime.types import Array
from viewfuse.cluster.kmeans import group_means, kmeans
from viewfuse.pipeline import PortableStep

# Harmony's defaults (Korsunsky et al., 2019).
ROWS_PER_CLUSTER = 30
MAX_CLUSTERS = 50
BANDWIDTH = 0.1
DIVERSITY = 2.0
RIDGE = 1.0
N_ROUNDS = 8  # bounds the cost
ASSIGNMENT_ROUNDS = 3  # the same


@dataclass(frozen=True, eq=False)
class CorrectBatches(PortableStep):
    """A location and scale for each batch, and then an offset for each batch and soft cluster.

    It works on all views' scores side by side, so every view helps to tell a row's cluster.
    """

    op = "correct_batches/2"
    batches: tuple[str, ...]
    column_views: Array  # for each column, its view
    factors: Array  # (batches, columns)
    shifts: Array  # the same
    directions: Array  # (batches, clusters, columns): a row's affinity to each cluster
    biases: Array  # (batches, clusters)
    offsets: Array  # (batches, clusters, columns)

    def __call__(self, present: Array, batch: Array, scores: Array) -> Array:
        is_known = cast(present[:, self.column_views], scores.dtype)
        points = (scores * self.factors[batch] + self.shifts[batch]) * is_known
        if self.offsets.shape[1]:
            for number in namespace(batch).unique(batch).tolist():
                rows = batch == number
                affinities = project(unit_rows(points[rows]), self.directions[number].T)
                points[rows] += project(
                    _shares(affinities + self.biases[number]), self.offsets[number]
                )
        return points * is_known

    def with_idle(self, names: Sequence[str]) -> "CorrectBatches":
        """With more batches, which are left as they are."""
        others = self.shifts, self.directions, self.biases, self.offsets
        return CorrectBatches(
            (*self.batches, *names),
            self.column_views,
            with_rows(self.factors, len(names), 1),
            *(with_rows(values, len(names)) for values in others),
        )


def with_rows(values: Array, count: int, value: float = 0) -> Array:
    return np.concatenate([values, np.full((count, *values.shape[1:]), value, values.dtype)])


def candidates(
    scores: Array, present: Array, column_views: Array, batch: Array, names: tuple[str, ...]
) -> Iterator[tuple[str, CorrectBatches]]:
    """Each correction with its name, the mildest first."""
    is_known = present[:, column_views]
    shape = len(names), scores.shape[1]
    no_clusters = np.zeros((len(names), 0, scores.shape[1]), np.float32)
    ones, zeros = np.ones(shape, np.float32), np.zeros(shape, np.float32)
    idle = CorrectBatches(
        names, column_views, ones, zeros, no_clusters, no_clusters[..., 0], no_clusters
    )
    yield "none", idle

    sizes = np.bincount(batch, minlength=len(names))[:, None].astype(np.float32)
    counts = group_means(is_known, batch, len(names)) * sizes
    means = group_means(scores, batch, len(names)) * sizes / counts.clip(1)
    centring = replace(idle, shifts=-means)
    yield "centring", centring

    squares = group_means(centring(present, batch, scores) ** 2, batch, len(names)) * sizes
    pooled = squares.sum(axis=0) / counts.sum(axis=0).clip(1)
    # A small batch's own variance is mostly chance, so one row with the pooled variance joins it.
    factors = np.sqrt(pooled / ((squares + pooled) / counts.clip(1) + np.float32(TINY)))
    yield "centring and scaling", replace(idle, factors=factors, shifts=-means * factors)

    yield "Harmony", with_offsets(idle, scores, present, batch)
    yield "centring and Harmony", with_offsets(centring, scores, present, batch)


def with_offsets(
    step: CorrectBatches, scores: Array, present: Array, batch: Array
) -> CorrectBatches:
    """Soft clusters that are pushed to hold every batch, and in each an offset for each batch.

    Unlike Harmony, a row is compared with its own batch's part of a cluster before it is moved.
    So its correction needs no other row, and new samples of a fitted batch get the same.
    """
    points = step(present, batch, scores)
    is_known = present[:, step.column_views].astype(np.float32)
    n_batches = len(step.batches)
    members = [np.flatnonzero(batch == number) for number in range(n_batches)]
    batch_shares = np.bincount(batch, minlength=n_batches)[:, None] / len(batch)
    k = int(np.clip(len(points) // ROWS_PER_CLUSTER, 2, MAX_CLUSTERS))
    labels = kmeans(unit_rows(points), k, np.random.default_rng(0), restarts=1, max_iter=10)
    centres = group_means(points, labels, k)
    offsets = np.zeros((n_batches, k, points.shape[1]), np.float32)
    biases = np.zeros((n_batches, k), np.float32)
    normalised = unit_rows(points)
    affinities = np.empty((len(points), k), np.float32)
    for _ in range(N_ROUNDS):
        seen = np.stack([is_known[rows].any(axis=0) for rows in members])[:, None]
        own_centres = ((centres - offsets) * seen).reshape(-1, points.shape[1])
        directions = (unit_rows(own_centres) * np.float32(2 / BANDWIDTH)).reshape(offsets.shape)
        for rows, own in zip(members, directions, strict=True):
            affinities[rows] = normalised[rows] @ own.T
        for _ in range(ASSIGNMENT_ROUNDS):
            shares = _shares(affinities + biases[batch])
            observed = np.stack([shares[rows].sum(axis=0) for rows in members])
            wanted = DIVERSITY * np.log((batch_shares * observed.sum(axis=0) + 1) / (observed + 1))
            biases += (wanted - biases) / (1 + DIVERSITY)  # a full step would overshoot
        shares = _shares(affinities + biases[batch])
        sums = np.stack([shares[rows].T @ points[rows] for rows in members])
        counts = np.stack([shares[rows].T @ is_known[rows] for rows in members])
        centres = sums.sum(axis=0) / (counts.sum(axis=0) + np.float32(1e-6))
        offsets = (counts * centres - sums) / (counts + np.float32(RIDGE))
    return replace(step, directions=directions, biases=biases, offsets=offsets)


def _shares(affinities: Any) -> Array:
    return affinities.softmax(1) if is_tensor(affinities) else softmax(affinities, axis=1)
