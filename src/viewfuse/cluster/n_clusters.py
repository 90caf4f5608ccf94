"""How many clusters there are: agglomerate once, and weigh the evidence for each k."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array, Sparse
from viewfuse.cluster.agglomeration import agglomerate
from viewfuse.cluster.ridge import LeaveOneOutRidge
from viewfuse.cluster.validity import cut_of

MAX_LEVELS = 3
LEVEL_RATIO = 1.6  # tuned: levels that are closer say the same
PREDICTED_COUNTS = 24  # bounds the cost: predictability is smooth in k, and is interpolated


@dataclass(frozen=True)
class KChoice:
    """The evidence for each number of clusters that was tried.

    Attributes
    ----------
    candidates : (n_tried,) array of int
    evidence : (n_tried,) array
        Higher is better.
    best : int
    runner_up : int or None
    has_structure : bool
        If false, the data is no more clustered than one skewed group or a gradient would be.
    levels : tuple of int
        Up to three numbers of clusters that lie well apart, coarse to fine. `best` is one.
    factors : dict of (n_tried,) arrays
        What the evidence is made of, by name.
    """

    candidates: Array
    evidence: Array
    best: int
    runner_up: int | None
    has_structure: bool
    levels: tuple[int, ...]
    factors: Mapping[str, Array]


def weigh_counts(graph: Sparse, judged: Array, counts: Array, has_structure: bool) -> KChoice:
    """Choose among the consecutive `counts`. Clusters must be predictable from `judged`."""
    one_more = min(counts[-1] + 1, len(judged))
    clusterings = list(agglomerate(graph, [one_more, *counts[::-1].tolist()]))[::-1]
    cuts = [cut_of(graph, labels) for labels in clusterings]
    modularity = np.array([max(cut.modularity, 0) for cut in cuts[:-1]])
    weights = np.array([cut.weight for cut in cuts])
    jump = weights[1:] / weights[:-1]

    ridge = LeaveOneOutRidge(judged)
    tried = np.unique(np.geomspace(counts[0], counts[-1], PREDICTED_COUNTS).round().astype(int))
    found = in_parallel(lambda k: ridge.predictability(clusterings[k - counts[0]]), tried)
    predictability = np.interp(counts, tried, found).clip(0)

    evidence = modularity * np.sqrt(predictability * jump)
    ranked = counts[np.argsort(-evidence, kind="stable")].tolist()
    return KChoice(
        candidates=counts,
        evidence=evidence,
        best=ranked[0],
        runner_up=ranked[1] if len(ranked) > 1 else None,
        has_structure=has_structure,
        levels=_levels(ranked) if has_structure else (ranked[0],),
        factors={"modularity": modularity, "predictability": predictability, "jump": jump},
    )


def _levels(ranked: list[int]) -> tuple[int, ...]:
    """The counts with the most evidence, but none that is close to a better one."""
    levels: list[int] = []
    for k in ranked:
        if all(max(k / level, level / k) >= LEVEL_RATIO for level in levels):
            levels.append(k)
    return tuple(sorted(levels[:MAX_LEVELS]))
