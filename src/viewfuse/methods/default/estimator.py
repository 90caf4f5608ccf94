"""`ViewFuse`: the estimator to reach for first."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from viewfuse._linalg.dense import TINY
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array, Sparse
from viewfuse.cluster.consensus import consensus
from viewfuse.cluster.ridge import REFINING_RIDGE, LeaveOneOutRidge
from viewfuse.cluster.validity import cut_of, validity
from viewfuse.fitting.assembly import Learned
from viewfuse.fitting.reduction import Reduced
from viewfuse.graph.affinity import mean_graph
from viewfuse.methods.base import MultiViewClustering
from viewfuse.methods.default.candidates import propose
from viewfuse.methods.docstrings import with_fragments
from viewfuse.pipeline import chain

N_REFINED = 5  # tuned
SHARPNESS = 12  # tuned: a candidate's weight is its validity to this power


@with_fragments
@dataclass(eq=False, repr=False, kw_only=True)
class ViewFuse(MultiViewClustering):
    """Multi-view clustering with nothing to tune.

    It clusters four embeddings of the views' joint principal components, and takes the consensus
    of these candidates, weighted by a validity index.

    Parameters
    ----------
    {n_clusters}
    {common parameters}

    Attributes
    ----------
    {common attributes}
    candidates_ : dict
        The validity index of each clustering that was proposed, best first.

    References
    ----------
    - A. Ng, M. Jordan and Y. Weiss, "On spectral clustering: analysis and an algorithm",
      NIPS, 2001.
    - M. Newman and M. Girvan, "Finding and evaluating community structure in networks",
      Physical Review E 69, 2004.

    Examples
    --------
    >>> from viewfuse import datasets, metrics
    >>> views = datasets.make_views(n_samples=300, n_clusters=4)
    >>> model = ViewFuse().fit(views)
    >>> model.n_clusters_, metrics.score(views.truth, model.labels_)["accuracy"] > 0.95
    (4, True)
    """

    max_samples: int = 16_384

    method_name: ClassVar[str] = "viewfuse"
    algorithm: ClassVar[str] = (
        "a consensus method: the views' principal components are weighted, joined and embedded in "
        "four ways, the embeddings and their kNN graphs are clustered by k-means, agglomeration "
        "and spectral clustering, and these candidates are combined, weighted by a validity index "
        "of leave-one-out predictability, cut weight and size entropy"
    )

    def learn(self, reduced: Reduced, k: int, rng: np.random.Generator) -> Learned:
        embeddings = reduced.embed(k)
        graph = mean_graph([each.graph for each in embeddings.values()])
        candidates = propose(embeddings, graph, k, int(rng.integers(2**32)))
        index = _index(reduced, graph)
        indices = _apply(index, candidates)

        best = sorted(candidates, key=indices.__getitem__, reverse=True)[:N_REFINED]
        ridge = LeaveOneOutRidge(reduced.joint.scores, REFINING_RIDGE)
        refined = _apply(ridge.refine, {f"{name}, refined": candidates[name] for name in best})
        candidates |= refined
        indices |= _apply(index, refined)
        self.candidates_ = dict(sorted(indices.items(), key=lambda item: -item[1]))

        weights = np.array(list(indices.values())) + TINY
        labels = consensus(list(candidates.values()), (weights / weights.max()) ** SHARPNESS, k)

        clearest = min(embeddings.values(), key=lambda each: cut_of(each.graph, labels).weight)
        return Learned(labels, chain(clearest.steps, "joint/scores", "embedding"), graph=graph)


def _index(reduced: Reduced, graph: Sparse) -> Callable[[Array], float]:
    ridge = LeaveOneOutRidge(reduced.judged)
    if reduced.unsmoothed is None:
        return partial(validity, graph, ridge)
    # Smoothing gives any patch a clean cut, so predictability takes the place of its weight.
    return lambda labels: ridge.predictability(labels) ** 3 * cut_of(graph, labels).balance


def _apply(function: Callable[[Array], Any], clusterings: dict[str, Array]) -> dict[str, Any]:
    return dict(zip(clusterings, in_parallel(function, clusterings.values()), strict=True))
