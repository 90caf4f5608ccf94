"""`ViewFuse`: the estimator to reach for first."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from viewfuse._runtime.types import Array
from viewfuse.cluster.ridge import LeaveOneOutRidge
from viewfuse.cluster.validity import ValidityIndex
from viewfuse.data import Views
from viewfuse.errors import InputError
from viewfuse.methods.base import MultiViewClustering
from viewfuse.methods.default.candidates import CUTS, SPACES, add_refined, embed, propose
from viewfuse.methods.docstrings import with_fragments
from viewfuse.methods.parameters import Rule, list_of, number, one_of, per_view
from viewfuse.methods.training import Learned, Training
from viewfuse.pipeline import chain


@with_fragments
@dataclass(eq=False, repr=False, kw_only=True)
class ViewFuse(MultiViewClustering):
    """Multi-view clustering with nothing to tune.

    It weights the views in a joint PCA, clusters four embeddings of it in three ways each, and
    keeps the clustering with the best validity index.

    Parameters
    ----------
    {n_clusters}
    view_weights : list or dict, optional
        Relative weights, in place of learned ones. Views that a dict leaves out get 1.
    spaces : list of {"shared", "directional", "plain", "local"}, default all
        The embeddings to cluster.
    cuts : list of {"k-means", "spectral", "merging"}, default all
        The algorithms to cluster them with. "merging" is graph agglomeration.
    refine : bool, default True
        Also propose the three best clusterings after leave-one-out reassignment.
    {common parameters}

    Attributes
    ----------
    {common attributes}
    candidates_ : dict
        The validity index of each clustering that was proposed, best first.

    References
    ----------
    .. [1] P. Robert and Y. Escoufier, "A unifying tool for linear multivariate statistical
       methods: the RV-coefficient", Applied Statistics 25(3), 1976.
    .. [2] A. Ng, M. Jordan and Y. Weiss, "On spectral clustering: analysis and an algorithm",
       NIPS, 2001.
    .. [3] M. Newman and M. Girvan, "Finding and evaluating community structure in networks",
       Physical Review E 69, 2004.

    Examples
    --------
    >>> from viewfuse import datasets, metrics
    >>> views = datasets.make_views(n_samples=300, n_clusters=4)
    >>> model = ViewFuse().fit(views)
    >>> model.n_clusters_, metrics.score(views.truth, model.labels_)["accuracy"] > 0.95
    (4, True)
    """

    view_weights: Any = None
    spaces: tuple[str, ...] = SPACES
    cuts: tuple[str, ...] = CUTS
    refine: bool = True
    max_samples: int = 16_384

    method_name: ClassVar[str] = "viewfuse"
    _rules: ClassVar[dict[str, Rule]] = {
        "spaces": list_of(one_of(*SPACES)),
        "cuts": list_of(one_of(*CUTS)),
        "refine": one_of(True, False),
    }

    def _given_weights(self, views: Views) -> Array | None:
        if self.view_weights is None:
            return None
        weights = np.array(per_view("view_weights", self.view_weights, views.names, number(0), 1))
        if not weights.any():
            raise InputError("view_weights are all 0. Give at least one view a positive weight.")
        return np.asarray(weights / weights.sum())

    def _learn(self, training: Training) -> Learned:
        # Steps 1 and 2 of docs/methods/viewfuse.md: reduce each view, and weigh it.
        joint = training.joint
        # 3: embed.
        embeddings = embed(joint, training.k, self.spaces)
        # 4 and 5: cluster each embedding, and score each clustering.
        knn_indices = [embedding.knn_indices for embedding in embeddings.values()]
        index = ValidityIndex(LeaveOneOutRidge(joint.scores), knn_indices, joint.l2_epsilon)
        candidates = propose(embeddings, self.cuts, training.k, index, training.seed)
        # 6: refine the best few, and keep the best of all.
        if self.refine:
            candidates = add_refined(candidates, joint, index)
        best = candidates[0]

        self.candidates_ = {f"{c.space} space, {c.cut}": c.score for c in candidates}
        stages = chain(embeddings[best.space].steps, "joint/scores", "embedding")
        return Learned(best.labels, stages)
