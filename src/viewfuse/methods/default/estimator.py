"""`ViewFuse`: the estimator to reach for first."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from viewfuse._runtime.types import Array
from viewfuse.data import Views
from viewfuse.errors import InputError
from viewfuse.methods.core.base import MultiViewClustering
from viewfuse.methods.core.parameters import Rule, list_of, number, one_of, per_view
from viewfuse.methods.core.training import Learned, Training
from viewfuse.methods.default.search import CUTS, SPACES, search
from viewfuse.methods.default.spaces import Space


@dataclass(eq=False, repr=False, kw_only=True)
class ViewFuse(MultiViewClustering):
    """Multi-view clustering with nothing to tune.

    It reduces and weights the views, proposes a dozen partitions from four spaces and three kinds
    of cut, and keeps the one with the best label-free score. `MultiViewClustering` lists the
    parameters and attributes that all estimators have.

    Parameters
    ----------
    view_weights : list or dict, optional
        Relative weights, in place of learned ones. Views that a dict leaves out get 1.
    spaces : list of "shared", "directional", "plain", "local"
    cuts : list of "k-means", "spectral", "merging"
    refine : bool
        Also propose the three best partitions after leave-one-out reassignment.

    Attributes
    ----------
    candidates_ : dict
        The score of each partition that was proposed, best first.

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
    _encoder_records: ClassVar[tuple[type, ...]] = (Space,)
    _rules: ClassVar[dict[str, Rule]] = {
        "spaces": list_of(one_of(*SPACES)),
        "cuts": list_of(one_of(*CUTS)),
        "refine": one_of(True, False),
    }

    def _fixed_weights(self, views: Views) -> Array | None:
        if self.view_weights is None:
            return None
        weights = np.array(per_view("view_weights", self.view_weights, views.names, number(0), 1))
        if not weights.any():
            raise InputError("view_weights are all 0. Give at least one view a positive weight.")
        return np.asarray(weights / weights.sum())

    def _learn(self, training: Training) -> Learned:
        spaces, cuts = tuple(dict.fromkeys(self.spaces)), tuple(self.cuts)
        candidates, space = search(training, spaces, cuts, self.refine)
        self.candidates_ = {f"{c.space} space, {c.cut}": c.score for c in candidates}
        return Learned(space, candidates[0].labels, training.fusion.weights)
