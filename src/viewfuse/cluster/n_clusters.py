"""How many clusters there are: agglomerate each graph once, and weigh the evidence for each k."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from viewfuse._linalg.dense import TINY
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array, Sparse
from viewfuse.cluster.agglomeration import agglomerate
from viewfuse.cluster.ridge import LeaveOneOutRidge
from viewfuse.cluster.validity import MIN_CUT, cut_of
from viewfuse.graph.affinity import mean_graph

DETAIL = 1 / 8  # tuned: the power of the effective number of clusters in the evidence
PREDICTED_COUNTS = 14  # bounds the cost: predictability is smooth in k, and is interpolated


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
    n_contrasts : (n_tried,) array, or None in a model of an earlier release
        How many of the k - 1 contrasts between the clusters a regression predicts.
    """

    candidates: Array
    evidence: Array
    best: int
    runner_up: int | None
    has_structure: bool
    levels: tuple[int, ...]
    factors: Mapping[str, Array]
    n_contrasts: Array | None = None


def weigh_counts(
    graphs: Sequence[Sparse], judged: Array, counts: Array, has_structure: bool
) -> KChoice:
    """Choose among the consecutive `counts`. Clusters must be predictable from `judged`.

    Each graph, and their mean, gives a clustering for every count. One greedy agglomeration has
    its accidents, so the measures are averaged over all of them.
    """
    ridge = LeaveOneOutRidge(judged)
    one_more = min(counts[-1] + 1, len(judged))
    tried = np.unique(np.geomspace(counts[0], counts[-1], PREDICTED_COUNTS).round().astype(int))

    def measure(graph: Sparse) -> tuple[Array, Array]:
        clusterings = list(agglomerate(graph, [one_more, *counts[::-1].tolist()]))[::-1]
        cuts = [[cut_of(each, labels) for labels in clusterings] for each in graphs]
        predictions = [ridge.judge(clusterings[k - counts[0]]) for k in tried]
        return np.array(cuts), np.array(predictions)

    cuts, predictions = zip(*in_parallel(measure, [mean_graph(graphs), *graphs]), strict=True)
    # A geometric mean, so that one graph of noise cannot hide a clean cut in the others.
    weight, balance, evenness = np.exp(np.log(np.add(cuts, TINY)).mean(axis=(0, 1))).T
    predictability, n_contrasts = (
        np.interp(counts, tried, found) for found in np.mean(predictions, axis=0).T
    )
    factors = {
        "separation": (1 + MIN_CUT - weight[:-1]).clip(0),
        "jump": np.sqrt(weight[1:] / weight[:-1]),
        "predictability": np.sqrt(predictability.clip(0)),
        "detail": np.sqrt(balance[:-1]) * (evenness[:-1] * counts) ** DETAIL,
    }
    evidence = np.prod(list(factors.values()), axis=0)
    ranked = counts[np.argsort(-evidence, kind="stable")].tolist()
    return KChoice(
        candidates=counts,
        evidence=evidence,
        best=ranked[0],
        runner_up=ranked[1] if len(ranked) > 1 else None,
        has_structure=has_structure,
        levels=(ranked[0],),
        factors=factors,
        n_contrasts=n_contrasts,
    )
