"""The content of summary.json, which the report and the terminal show too."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from viewfuse.data import Views
from viewfuse.explanation.embeddings import embedding_columns
from viewfuse.explanation.log_rank import LOG_RANK
from viewfuse.explanation.profiles import Profile
from viewfuse.explanation.survival import Survival
from viewfuse.methods.base import MultiViewClustering
from viewfuse.report.describe import describe_views
from viewfuse.report.findings import Findings, with_names
from viewfuse.report.methods_text import methods_text, versions


def full_summary(findings: Findings, title: str | None = None) -> dict[str, Any]:
    """The content of summary.json, in types that JSON holds."""
    model, search, comparison = findings.model, findings.search, findings.comparison
    clusters = findings.clusters.assign(
        top_markers=_top_markers(findings.markers, model.n_clusters_)
    )
    clusters = clusters.join(_profile_table(findings.profiles, model.n_clusters_))
    by_level = findings.level_markers
    among_siblings = [_top_markers(by_level[by_level["level"] == k], k) for k in model.levels_]
    resampling = findings.resampling
    more = {
        "title": title,
        "notes": model.notes_,
        "edits": [edit._asdict() for edit in model.model_.edits],
        "suspects": _suspects(model, findings.views),
        "views": findings.by_view.reset_index(),
        "has_structure": model.has_structure_,
        "k_choice": None if model.k_choice_ is None else asdict(model.k_choice_),
        "levels": findings.levels.assign(top_markers=list(chain(*among_siblings))),
        "batches": None
        if (check := findings.batches) is None
        else {
            "n_batches": len(check.after),
            "before": check.link_before,
            "after": check.link_after,
            **_correction(model),
        },
        "smoothing": None
        if not len(model.graph_weights_)
        else {"n_steps": model.smoothing_steps_, "weights": _graph_weights(model, findings.views)},
        "resampling": None
        if resampling is None
        else {
            "pac": resampling.pac,
            "chosen_k": None if resampling.chosen_k is None else resampling.chosen_k.to_dict(),
        },
        "cautions": findings.cautions,
        "covariates": None
        if (links := findings.covariates) is None
        else links.assign(is_survival=links["measure"] == LOG_RANK),
        "crosstab": None
        if (counts := findings.crosstab) is None
        else [
            {"covariate": name, "level": level, "by_cluster": values}
            for (name, level), values in zip(counts.index, counts.to_numpy(), strict=True)
        ],
        "survival": None if findings.survival is None else _survival(findings.survival, model),
        "components": {
            "variance": findings.components.variance.to_dict("list"),
            "loadings": _named_loadings(findings).groupby(["component", "view"]).head(3),
        },
        "methods": methods_text(findings),
        "search": None
        if search is None
        else {
            "chosen_by": search.chosen_by,
            "used_labels": search.used_labels,
            "best_params": search.best_params,
            "settings": search.table,
        },
        "comparison": None if comparison is None else comparison.table.reset_index(),
    }
    return basic_summary(model, findings.views, clusters, findings.scores) | dict(_plain(more))


def _correction(model: MultiViewClustering) -> dict[str, Any]:
    """A model from a file does not know how its correction was chosen."""
    if (chosen := getattr(model, "correction_", None)) is None:
        return {"correction": None, "merits": None, "retained": None}
    return {"correction": chosen.name, "merits": chosen.merits, "retained": chosen.retained}


def _suspects(model: MultiViewClustering, views: Views) -> list[dict[str, Any]]:
    return [
        {
            "id": str(row) if views.ids is None else views.ids[row],
            "answer": model.names_[model.labels_[row]],
            "suggestion": name,
        }
        for row, name in model.suspects_.items()
    ]


def _profile_table(profiles: list[Profile], k: int) -> pd.DataFrame:
    """A cluster without samples has no profile."""
    records = "traits", "key_words", "typical"
    rows: list[dict[str, Any]] = [
        {"profile": "", "highlights": (), **dict.fromkeys(records, ())}
    ] * k
    for own in profiles:
        rows[own.cluster] = {"profile": own.summary, "highlights": own.highlights}
        rows[own.cluster] |= {name: [r._asdict() for r in getattr(own, name)] for name in records}
    return pd.DataFrame(rows)


def _named_loadings(findings: Findings) -> pd.DataFrame:
    views, loadings = findings.views, findings.components.loadings
    named = [name for v, name in enumerate(views.names) if not embedding_columns(views, v).all()]
    return loadings[loadings["view"].isin(named)]


def _survival(found: Survival, model: MultiViewClustering) -> dict[str, Any]:
    content = {
        name: value for name, value in vars(found).items() if name not in ("table", "curves")
    }
    content["clusters"] = with_names(found.table.reset_index(), model)
    if (adjusted := found.adjusted) is not None:
        tables = {
            "clusters": adjusted.clusters.reset_index(),
            "terms": adjusted.terms.reset_index(),
        }
        content["adjusted"] = vars(adjusted) | tables
    return content


def _graph_weights(model: MultiViewClustering, views: Views) -> dict[str, float]:
    names = ["coordinates"] * (views.coordinates is not None)
    names += [f"graph {number}" for number in range(len(views.graphs or ()))]
    return dict(zip(names, model.graph_weights_, strict=False))


def _top_markers(table: pd.DataFrame, k: int) -> list[dict[str, list[str]]]:
    first = table.query("rank <= 3 and direction == 'up'")
    by_cluster: list[dict[str, list[str]]] = [{} for _ in range(k)]
    for cluster, view, feature in first[["cluster", "view", "feature"]].itertuples(index=False):
        by_cluster[cluster].setdefault(view, []).append(feature)
    return by_cluster


def basic_summary(
    model: MultiViewClustering, views: Views, clusters: pd.DataFrame, scores: Any
) -> dict[str, Any]:
    content = {
        "method": model.method_name,
        "n_samples": len(views),
        "n_clusters": model.n_clusters_,
        "names": model.names_,
        "n_unassigned": len(views) - clusters["size"].sum(),
        "scores": scores,
        "view_weights": dict(zip(model.view_names_, model.view_weights_, strict=True)),
        "preparation": model.preparation_,
        "clusters": clusters.reset_index(),
        "input": describe_views(views),
        "seed": model.seed_,
        "parameters": model.get_params() | {"random_state": model.seed_},
        "versions": versions(),
    }
    return dict(_plain(content))


def _plain(value: Any) -> Any:
    """JSON has no NaN and no infinity: the first becomes null, the second text."""
    if isinstance(value, pd.DataFrame):
        return _plain(value.to_dict("records"))
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
