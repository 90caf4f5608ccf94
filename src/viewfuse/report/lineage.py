"""A label and a colour for the clusters of every level, by which they are known at all others."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd

from viewfuse._runtime.types import Array
from viewfuse.methods.base import MultiViewClustering

MAX_JOINED = 3  # bounds the names in the label of a union


class Branch(NamedTuple):
    """A cluster of the hierarchy. It is the same branch at every level that leaves it whole."""

    label: str
    colour: int  # a cluster number, for `cluster_colours`
    size: int
    level: int  # where it is nearest to the fitted level
    cluster: int  # its number there


def lineage(model: MultiViewClustering) -> dict[int, dict[int, Branch]]:
    """For each level, coarse to fine, the branch of each cluster that has samples.

    The parts of "3" are "3.1", "3.2" and so on, and the union of "0" and "3" is "0 + 3".
    A colour passes to the largest part, and from the largest member to a union.
    """
    labels = model.level_labels_[model.labels_ >= 0]
    by_level = dict(zip(model.levels_, labels.T, strict=True))
    k, names = model.n_clusters_, model.names_
    fitted = {
        cluster: Branch(names[cluster], cluster, size, k, cluster)
        for cluster, size in enumerate(np.bincount(by_level[k]).tolist())
        if size
    }
    branches = {k: fitted}
    unused_colours = count(k)
    previous = k
    for level in (level for level in model.levels_ if level > k):
        families = _families(by_level[previous], by_level[level])
        branches[level] = {}
        for parent, sizes in families.items():
            branches[level] |= _parts(branches[previous][parent], sizes, level, unused_colours)
        previous = level
    unions: dict[tuple[int, ...], Branch] = {}
    for level in (level for level in reversed(model.levels_) if level < k):
        branches[level] = {}
        for cluster, sizes in _families(by_level[level], by_level[k]).items():
            union = _union([fitted[member] for member in sizes], level, cluster)
            branches[level][cluster] = unions.setdefault(tuple(sizes), union)
    return {level: branches[level] for level in model.levels_}


def first_appearances(branches: dict[int, dict[int, Branch]]) -> dict[Branch, tuple[int, int]]:
    """Each branch's level and number where it parts from its siblings."""
    found: dict[Branch, tuple[int, int]] = {}
    for level, own in branches.items():
        for cluster, branch in own.items():
            found.setdefault(branch, (level, cluster))
    return found


def sibling_markers(level_markers: pd.DataFrame, level: int, cluster: int) -> pd.DataFrame:
    is_own = (level_markers["level"] == level) & (level_markers["cluster"] == cluster)
    return level_markers[is_own]


def _families(coarse: Array, fine: Array) -> dict[int, dict[int, int]]:
    """For each coarse cluster, the sizes of the fine ones in it, largest first."""
    sizes = np.bincount(fine)
    parents = np.zeros(len(sizes), int)
    parents[fine] = coarse
    families: dict[int, dict[int, int]] = {}
    for cluster in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist():
        families.setdefault(int(parents[cluster]), {})[cluster] = int(sizes[cluster])
    return dict(sorted(families.items()))


def _parts(
    whole: Branch, sizes: dict[int, int], level: int, unused_colours: Iterator[int]
) -> dict[int, Branch]:
    if len(sizes) == 1:
        return dict.fromkeys(sizes, whole)
    parts = {}
    for place, (cluster, size) in enumerate(sizes.items(), start=1):
        colour = whole.colour if place == 1 else next(unused_colours)
        parts[cluster] = Branch(f"{whole.label}.{place}", colour, size, level, cluster)
    return parts


def _union(members: list[Branch], level: int, cluster: int) -> Branch:
    if len(members) == 1:
        return members[0]
    labels = [member.label for member in members]
    if len(labels) > MAX_JOINED + 1:
        labels[MAX_JOINED:] = [f"{len(labels) - MAX_JOINED} more"]
    size = sum(member.size for member in members)
    return Branch(" + ".join(labels), members[0].colour, size, level, cluster)
