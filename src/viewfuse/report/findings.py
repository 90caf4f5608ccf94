"""Everything that is known about one fitted partition, gathered once for files and reports."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from viewfuse import metrics
from viewfuse._runtime.types import Array
from viewfuse.data import Views
from viewfuse.explanation.batches import BatchCheck, check_batches
from viewfuse.explanation.components import Components, components
from viewfuse.explanation.markers import markers
from viewfuse.explanation.profiles import Profile, profiles
from viewfuse.explanation.support import view_support
from viewfuse.explanation.survival import Survival
from viewfuse.methods.base import MultiViewClustering
from viewfuse.methods.fitted import fitted_views
from viewfuse.report.chosen_features import find_features
from viewfuse.report.clinical import compare_clinical
from viewfuse.selection.comparison import Comparison
from viewfuse.selection.search import Search
from viewfuse.selection.stability import Resampling, resample


@dataclass(frozen=True, eq=False)
class Findings:
    """The outcome of `explain`.

    Attributes
    ----------
    clusters : DataFrame, one row for each cluster
        "size", "share" and mean "confidence"; any "name"; and "stability" if it was asked for.
    by_view : DataFrame, one row for each view
        "weight", "support", mean "disagreement" and "preparation".
    profiles : list of Profile, see `profiles`
    markers : DataFrame, see `markers`
    levels : DataFrame, one row for each cluster of each level
        "level", "cluster", "size", and its "parent" at the next coarser level (-1 at the coarsest).
    level_markers : DataFrame
        As `markers`, with a "level" first. They tell each cluster from its siblings.
    batches : BatchCheck or None
        Batch against cluster, before and after the correction, if the views carry batches.
    resampling : Resampling or None, see `resample`
    covariates : DataFrame or None, see `association`
        If some samples lack a view, it also has a row for which views a sample has.
    crosstab : DataFrame or None, see `crosstab`
    survival : Survival or None, see `survival`
    cautions : list of str
        Why survival was not compared, and which covariates are features too.
    components : Components, see `components`
    scores : dict or None
        The six measures, if the data holds a truth.
    """

    model: MultiViewClustering
    views: Views
    clusters: pd.DataFrame
    by_view: pd.DataFrame
    profiles: list[Profile]
    markers: pd.DataFrame
    covariates: pd.DataFrame | None
    scores: dict[str, float] | None
    levels: pd.DataFrame
    level_markers: pd.DataFrame
    batches: BatchCheck | None
    resampling: Resampling | None
    covariate_values: pd.DataFrame | None
    crosstab: pd.DataFrame | None
    survival: Survival | None
    survival_bands: bool | None
    cautions: list[str]
    components: Components
    search: Search | None = None
    comparison: Comparison | None = None
    dot_features: str | Sequence[str] | None = None


def explain(
    model: MultiViewClustering | Search,
    X: Any,
    *,
    covariates: Any = None,
    survival: Any = None,
    survival_covariates: Any = None,
    survival_reference: Any = None,
    survival_bands: bool | None = None,
    stability: bool = False,
    comparison: Comparison | None = None,
    dot_features: str | Sequence[str] | None = None,
) -> Findings:
    """Describe the clusters of a fitted model, or of the best model of a `search`.

    Parameters
    ----------
    model : a fitted estimator, or the outcome of `search`
    X : Views, or any input of `fit`
        The data that the model was fitted on.
    covariates : DataFrame or dict of arrays, optional
        Matched on its index if both it and the views have IDs, and otherwise by position.
    survival : DataFrame, pair of arrays or str, optional
        The time and the event, matched in the same way; or their columns among the covariates, as
        "TIME,EVENT", "TIME,EVENT=VALUE" or an endpoint such as "OS". By default the covariates'
        endpoint, if they have just one.
    survival_covariates : list of str, or DataFrame, optional
        What a second Cox model adjusts for: columns of `survival` or `covariates`, or a table.
    survival_reference : int, optional
        The cluster that hazard ratios refer to.
    survival_bands : bool, optional
        Whether the report's curves have confidence bands; by default up to four curves do.
    stability : bool
        Also refit on ten subsamples.
    comparison : Comparison, optional
        An outcome of `compare`, to be shown beside the findings.
    dot_features : list of str, optional
        The features of the report's dot plot. By default it shows markers, and only of counts.

    Returns
    -------
    Findings
        `profiles`, the tables `clusters`, `by_view`, `markers` and `covariates`, and `scores`.

    Examples
    --------
    >>> from viewfuse import ViewFuse, datasets
    >>> views = datasets.make_views(150, 3)
    >>> explain(ViewFuse(3).fit(views), views).clusters["size"].tolist()
    [50, 50, 50]
    """
    search = None
    if isinstance(model, Search):
        search, model = model, model.model
    views = fitted_views(model, X)
    if dot_features is not None:
        find_features(views, dot_features)  # a wrong name is refused before the long work
    settings = {"preparation": model.view_kinds_, "missing_values": model.missing_values}
    clinical = compare_clinical(
        model.labels_, views, covariates, survival, survival_covariates, survival_reference
    )
    clusters = cluster_table(model.labels_, model.confidence_, model)
    resampling = resample(model, views) if stability else None
    if resampling is not None:
        clusters["stability"] = resampling.stability
    by_view = pd.DataFrame(
        {
            "weight": model.view_weights_,
            "support": view_support(views, model.labels_, **settings),
            "disagreement": pd.DataFrame(model.disagreement_).mean().to_numpy(float),
            "preparation": list(model.preparation_.values()),
        }
    )
    found = markers(views, model.labels_, **settings)
    return Findings(
        model=model,
        views=views,
        clusters=clusters,
        by_view=by_view,
        profiles=profiles(views, model.labels_, missing_values=model.missing_values, table=found),
        markers=with_names(found, model),
        covariates=clinical.links,
        scores=truth_scores(views, model.labels_),
        levels=_level_table(model),
        level_markers=_level_markers(model, views, found, settings),
        batches=check_batches(model, views),
        resampling=resampling,
        covariate_values=clinical.values,
        crosstab=clinical.crosstab,
        survival=clinical.survival,
        survival_bands=survival_bands,
        cautions=clinical.notes,
        components=components(model, views),
        search=search,
        comparison=comparison,
        dot_features=dot_features,
    )


def cluster_table(labels: Array, confidence: Array, model: MultiViewClustering) -> pd.DataFrame:
    """Samples with the label -1 count in no cluster, and in no share."""
    labels, confidence = labels[labels >= 0], confidence[labels >= 0]
    k = model.n_clusters_
    sizes = np.bincount(labels, minlength=k)
    means = np.bincount(labels, confidence, k) / np.where(sizes, sizes, np.nan)
    table = pd.DataFrame({"size": sizes, "share": sizes / max(len(labels), 1), "confidence": means})
    return with_names(table.reset_index(names="cluster"), model).set_index("cluster")


def with_names(table: pd.DataFrame, model: MultiViewClustering) -> pd.DataFrame:
    """With a column "name" after the column "cluster", if any cluster has one."""
    if not model.model_.has_names:
        return table
    named = table.copy(deep=False)
    names = np.append(model.names_, [""])[table["cluster"].to_numpy(int)]
    named.insert(table.columns.get_loc("cluster") + 1, "name", names)
    return named


def truth_scores(views: Views, labels: Array) -> dict[str, float] | None:
    if views.truth is None or not metrics.is_known(views.truth).any():
        return None
    return metrics.score(views.truth, labels)


def _nestings(model: MultiViewClustering) -> Iterator[tuple[int, Array, Array]]:
    """Each level, with its labels and those of the next coarser one."""
    columns = list(model.level_labels_.T)
    return zip(model.levels_, columns, [np.full(len(columns[0]), -1), *columns], strict=False)


def _level_table(model: MultiViewClustering) -> pd.DataFrame:
    tables = []
    for k, labels, coarser in _nestings(model):
        parents = np.full(k, -1)
        parents[labels[labels >= 0]] = coarser[labels >= 0]
        sizes = np.bincount(labels[labels >= 0], minlength=k)
        columns = {"level": k, "cluster": range(k), "size": sizes, "parent": parents}
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def _level_markers(
    model: MultiViewClustering, views: Views, known: pd.DataFrame, settings: dict[str, Any]
) -> pd.DataFrame:
    """At the coarsest level all clusters are siblings, so the `known` markers may serve."""
    tables = {
        k: known
        if k == model.n_clusters_ == model.levels_[0]
        else markers(views, labels, within=coarser, **settings)
        for k, labels, coarser in _nestings(model)
    }
    return pd.concat(tables, names=["level"]).reset_index(level="level").reset_index(drop=True)
