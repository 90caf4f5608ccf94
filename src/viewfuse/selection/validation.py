"""Whether a model's clusters hold in a second cohort."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from viewfuse import metrics
from viewfuse._runtime.types import Array
from viewfuse.data import Views
from viewfuse.data.sampling import random_rows
from viewfuse.errors import InputError, NoStructureWarning
from viewfuse.explanation.survival import Survival, survival
from viewfuse.graph.neighbours import neighbours
from viewfuse.methods.base import MultiViewClustering
from viewfuse.model.model import UNASSIGNED, are_placed

MAX_ROWS = 16_384  # bounds the cost
MIN_ROWS_PER_CLUSTER = 3


@dataclass(frozen=True)
class Validation:
    """How a model's clusters fare in new samples.

    Attributes
    ----------
    labels : (n_samples,) array of int
        As `predict` gives them.
    clusters : DataFrame
        For each cluster its `size` in the new samples; its `in_group_proportion`, the share of
        them whose nearest new neighbour has the same cluster (Kapp and Tibshirani, 2007); and its
        `jaccard` index with the most similar of the clusters that are found anew.
    in_group_proportion : float
        Over all clusters.
    by_chance : float
        What that would be for clusters of these sizes that had nothing to do with the data.
    agreement : float
        The adjusted Rand index between `labels` and clustering the new samples anew.
    has_structure : bool
        Whether the new samples hold distinct groups at all. Slices of one group can agree too.
    survival : Survival or None
    """

    labels: Array
    clusters: pd.DataFrame
    in_group_proportion: float
    by_chance: float
    agreement: float
    has_structure: bool
    survival: Survival | None


def validate(
    model: MultiViewClustering,
    X: Any,
    *,
    time: ArrayLike | None = None,
    event: ArrayLike | None = None,
) -> Validation:
    """Whether the clusters hold in a second cohort. Samples with the label -1 are left out.

    Parameters
    ----------
    model : fitted or loaded estimator
    X : Views, or anything that `predict` takes
        The second cohort. Up to 16,384 random samples of it are clustered anew.
    time, event : (n_samples,) arrays, optional
        As for `survival`.

    Returns
    -------
    Validation

    Examples
    --------
    >>> from viewfuse import ViewFuse, datasets
    >>> views = datasets.make_views(400, 3)
    >>> validate(ViewFuse(3).fit(views[:200]), views[200:]).agreement > 0.9
    True
    """
    if (time is None) != (event is None):
        raise InputError("Survival takes both `time` and `event`. Give both, or neither.")
    views = model._read(X)
    space = model.model_.written("joint/components", "embedding")[0]
    results = model._place(views, ["labels", space])
    labels = np.where(are_placed(results), results["labels"], UNASSIGNED)
    rows = random_rows(views, MAX_ROWS, model.seed_, among=labels != UNASSIGNED)
    k = len(np.unique(labels[rows]))
    if len(rows) < MIN_ROWS_PER_CLUSTER * max(k, 2):
        raise InputError(
            f"The model places {len(rows)} of the {len(views)} new samples, too few to validate "
            "its clusters. If they are on another scale, set rescale='always' (--rescale always)."
        )

    placed = labels[rows]
    is_in_group = placed[neighbours(np.asarray(results[space][rows]), 1)[0][:, 0]] == placed
    anew = _fitted_anew(model, views.in_memory(rows), max(k, 2))
    shared, found, _ = metrics.contingency(placed, anew.labels_)
    either = shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared
    sizes = np.bincount(placed)
    columns = {
        "size": pd.Series(np.bincount(labels[labels >= 0], minlength=model.n_clusters_)),
        "in_group_proportion": pd.Series(is_in_group).groupby(placed).mean(),
        "jaccard": pd.Series((shared / either).max(axis=1), found),
    }
    return Validation(
        labels=labels,
        clusters=pd.DataFrame(columns).rename_axis("cluster"),
        in_group_proportion=float(is_in_group.mean()),
        by_chance=float(sizes @ (sizes - 1) / (len(placed) * (len(placed) - 1))),
        agreement=metrics.score(placed, anew.labels_)["ari"],
        has_structure=anew.has_structure_,
        survival=None if time is None or event is None else survival(labels, time, event),
    )


def _fitted_anew(model: MultiViewClustering, views: Views, k: int) -> MultiViewClustering:
    """With the model's settings, but for those that name views which the cohort lacks."""
    fresh = clone(model).set_params(n_clusters=k, random_state=model.seed_)
    if views.names != model.view_names_:
        defaults = type(model)().get_params()
        by_view = "view_weights", "preparation", "missing_values", "placeholders"
        given = {name: getattr(model, name) for name in by_view}
        named = [name for name, value in given.items() if isinstance(value, dict | list | tuple)]
        fresh.set_params(**{name: defaults[name] for name in named})
    with warnings.catch_warnings(action="ignore", category=NoStructureWarning):  # it is reported
        return fresh.fit(views)
