"""Which cuts of a hierarchy to offer, beside the best one."""

import numpy as np

from viewfuse._runtime.types import Array
from viewfuse.cluster.hierarchy import Hierarchy
from viewfuse.cluster.n_clusters import KChoice

MAX_LEVELS = 3
# All tuned.
LEVEL_RATIO = 1.5  # levels that are closer say the same
MIN_CONTRAST = 0.15  # what each cluster of a finer level must add to the predictable contrasts
ELBOW = 0.2  # the power of the elbow


def choose_levels(choice: KChoice, hierarchy: Hierarchy) -> tuple[int, ...]:
    """The counts with the most evidence, but none that is close to a better one.

    To a graph all clean cuts are alike, so the elbow in the explained variance counts too.
    A finer level must add predictable contrasts. The patches that smoothing makes add none.
    """
    counts, best = choice.candidates, choice.best
    if not choice.has_structure or choice.n_contrasts is None:
        return (best,)
    added = choice.n_contrasts - choice.n_contrasts[counts == best]
    is_offered = (counts < best) | (added > MIN_CONTRAST * (counts - best))
    is_offered &= counts < len(hierarchy.sizes)
    gains = _variance_gains(hierarchy)
    offered = counts[is_offered]
    merits = choice.evidence[is_offered] * (gains[offered - 1] / gains[offered]) ** ELBOW
    levels = [best]
    for k in offered[np.argsort(-merits, kind="stable")].tolist():
        if all(max(k / level, level / k) >= LEVEL_RATIO for level in levels):
            levels.append(k)
    return tuple(sorted(levels[:MAX_LEVELS]))


def _variance_gains(hierarchy: Hierarchy) -> Array:
    """For each leaf, the most variance that its split or any later one explains."""
    sizes = hierarchy.sizes.clip(1).astype(float)
    sums = hierarchy.centres * sizes[:, None]
    gains = np.zeros(len(sizes))
    for leaf in range(len(sizes) - 1, 0, -1):
        other = hierarchy.splits_from[leaf]
        gap = sums[leaf] / sizes[leaf] - sums[other] / sizes[other]
        gains[leaf] = gap @ gap / (1 / sizes[leaf] + 1 / sizes[other])
        sums[other] += sums[leaf]
        sizes[other] += sizes[leaf]
    return np.asarray(np.maximum.accumulate(gains[::-1])[::-1] + 1e-9)
