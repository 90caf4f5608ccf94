"""Plain batch corrections of PC scores, and the step that repeats any of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from viewfuse._linalg.dense import TINY
from viewfuse._runtime.types import Array
from viewfuse.cluster.kmeans import group_means
from viewfuse.pipeline import PortableStep


@dataclass(frozen=True, eq=False)
class CorrectBatches(PortableStep):
    """x * factors + shifts, with those of each row's batch."""

    op = "correct_batches/2"
    batches: tuple[str, ...]
    factors: Array  # (batches, columns)
    shifts: Array  # the same

    def __call__(self, batch: Array, scores: Array) -> Array:
        return scores * self.factors[batch] + self.shifts[batch]

    def with_idle(self, names: Sequence[str]) -> "CorrectBatches":
        """With more batches, which are left as they are."""
        factors, shifts = with_rows(self.factors, len(names), 1), with_rows(self.shifts, len(names))
        return CorrectBatches((*self.batches, *names), factors, shifts)


def with_rows(values: Array, count: int, value: float = 0) -> Array:
    return np.concatenate([values, np.full((count, *values.shape[1:]), value, values.dtype)])


def candidates(
    scores: Array, is_known: Array, batch: Array, names: tuple[str, ...]
) -> Iterator[tuple[str, CorrectBatches]]:
    """Each correction with its name. Unknown scores are 0."""
    zeros = np.zeros((len(names), scores.shape[1]), np.float32)
    idle = CorrectBatches(names, zeros + 1, zeros)
    yield "none", idle

    sizes = np.bincount(batch, minlength=len(names))[:, None].astype(np.float32)
    counts = group_means(is_known, batch, len(names)) * sizes
    means = group_means(scores, batch, len(names)) * sizes / counts.clip(1)
    yield "centring", replace(idle, shifts=-means)

    squares = group_means(np.square(scores - means[batch]) * is_known, batch, len(names)) * sizes
    pooled = squares.sum(axis=0) / counts.sum(axis=0).clip(1)
    # A small batch's own variance is mostly chance, so one row with the pooled variance joins it.
    factors = np.sqrt(pooled / ((squares + pooled) / counts.clip(1) + np.float32(TINY)))
    yield "centring and scaling", CorrectBatches(names, factors, -means * factors)
