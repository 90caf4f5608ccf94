"""How unlike the fitted samples a sample is."""

from dataclasses import dataclass, replace

import numpy as np

from viewfuse._linalg.dense import soft_normalise
from viewfuse._linalg.distances import nearest
from viewfuse._linalg.products import squared_norms
from viewfuse._runtime.device import cast, namespace
from viewfuse._runtime.types import Array
from viewfuse.cluster.kmeans import group_means, lloyd
from viewfuse.pipeline import PortableStep

# These bound the cost.
N_ROWS = 4096
MAX_PROTOTYPES = 96
MAX_OUTLIERS = 1000

ROWS_PER_PROTOTYPE = 20  # tuned
FALSE_ALARMS = 0.04  # the share of the fitted samples that is novel
FAR = 2.5  # tuned: times the squared distance that nearly all fitted samples stay within
FLOOR = 1e-3  # of the total variance: equal rows lie at no distance, which has no logarithm


@dataclass(frozen=True, eq=False)
class Novelty(PortableStep):
    """A row's distance to the nearest prototype, as it stands and by direction alone.

    Its novelty is the larger of the two log distances, in units of those of the fitted rows.
    """

    op = "novelty/2"
    prototypes: Array
    directions: Array  # the prototypes of the normalised rows
    l2_epsilon: float
    floor: float
    medians: Array  # of the two log distances
    spreads: Array
    threshold: float  # of the novelty
    reach: float  # the squared distance past which a row is outside all that was seen
    outliers: Array  # fitted rows that lie so far out; around them, too, data was seen

    def __call__(self, points: Array) -> tuple[Array, Array, Array]:
        """Each row's novelty, whether it is novel, and whether it is outside."""
        xp = namespace(points)
        distances = _distance(points, self.prototypes)
        angles = _distance(soft_normalise(points, self.l2_epsilon), self.directions)
        scores = xp.log(xp.column_stack([distances, angles]) + self.floor) - self.medians
        novelty = cast(xp.amax(scores / self.spreads, 1), xp.float32)
        is_outside = distances > self.reach
        if len(self.outliers) and is_outside.any():
            is_outside &= _distance(points, self.outliers) > self.reach
        return novelty, novelty > self.threshold, is_outside

    def having_seen(self, outliers: Array) -> "Novelty":
        """So that no fitted row is outside. Past a limit on their number, the reach grows."""
        distances = _distance(outliers, self.prototypes)
        order = np.argsort(-distances)
        reach = 1.001 * distances[order[MAX_OUTLIERS:]].max(initial=0)
        kept = outliers[order[:MAX_OUTLIERS]]
        return replace(self, outliers=kept, reach=max(self.reach, float(reach)))


def prototype_groups(points: Array, labels: Array) -> Array:
    """Divide each cluster into small groups, and number them all. Rows must be in random order."""
    rows_per_group = max(ROWS_PER_PROTOTYPE, len(points) // MAX_PROTOTYPES)
    groups = np.zeros(len(points), np.int32)
    n_groups = 0
    for cluster in np.unique(labels):
        members = np.ascontiguousarray(points[labels == cluster], np.float32)
        centres = members[: max(len(members) // rows_per_group, 1)].copy()
        groups[labels == cluster] = n_groups + lloyd(members, centres, 4)[0]
        n_groups += len(centres)
    return groups


def fit_novelty(points: Array, groups: Array, l2_epsilon: float) -> Novelty:
    normalised = soft_normalise(points, l2_epsilon)
    prototypes, distances = _held_out_distances(points, groups)
    directions, angles = _held_out_distances(normalised, groups)
    logs = np.log(np.column_stack([distances, angles]) + FLOOR)
    medians = np.median(logs, axis=0)
    spreads = np.maximum(logs.std(axis=0), FLOOR)
    threshold = np.quantile(((logs - medians) / spreads).max(axis=1), 1 - FALSE_ALARMS)
    reach = FAR * np.quantile(distances + FLOOR, 1 - FALSE_ALARMS)
    return Novelty(
        prototypes=prototypes,
        directions=directions,
        l2_epsilon=l2_epsilon,
        floor=FLOOR,
        medians=medians,
        spreads=spreads,
        threshold=float(threshold) + FLOOR,
        reach=float(reach),
        outliers=points[:0],
    )


def _held_out_distances(points: Array, groups: Array) -> tuple[Array, Array]:
    """The groups' means, and each row's squared distance to the nearest, had it been left out."""
    sizes = np.bincount(groups)
    means = group_means(points, groups, len(sizes))
    distances = squared_norms(points)[:, None] - 2 * points @ means.T + squared_norms(means)
    own = np.arange(len(points)), groups
    distances[own] *= (sizes / (sizes - 1).clip(1))[groups] ** 2
    if len(sizes) > 1:
        distances[own] = np.where(sizes[groups] > 1, distances[own], np.inf)
    return means, distances.min(axis=1).clip(0)


def _distance(points: Array, others: Array) -> Array:
    return nearest(points, others, 1)[1][:, 0]
