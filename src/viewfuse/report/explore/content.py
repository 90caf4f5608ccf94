"""Which samples the page shows, and what it knows of them and their clusters, as plain data."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from viewfuse._runtime.rows import take_rows
from viewfuse._runtime.types import Array
from viewfuse.data import Views
from viewfuse.data.sampling import stratified_rows
from viewfuse.explanation.profiles import Profile
from viewfuse.metrics import NO_LABEL
from viewfuse.report.explore.colourings import colourings
from viewfuse.report.explore.maps import all_maps
from viewfuse.report.explore.telling import telling_lines
from viewfuse.report.findings import Findings
from viewfuse.report.lineage import Branch, first_appearances, lineage, sibling_markers
from viewfuse.report.style import FAINT, cluster_hex

SHOWN_ROWS = 20_000  # bounds the time to write the page, and to draw it
N_TYPICAL = 3
PROFILE_LINES = 5
MARKERS_PER_VIEW = 8


def content(
    findings: Findings, questions: Array, maps: Mapping[str, Array]
) -> tuple[Views, dict[str, Any]]:
    """The samples that are shown, and all that the page holds but their features."""
    model, views = findings.model, findings.views
    rows = shown_rows(findings, questions)
    shown = views.in_memory(rows)
    embedded = take_rows(model.embedding_, rows)
    places = dict(zip(rows.tolist(), range(len(rows)), strict=True))
    ids = list(map(str, rows.tolist())) if views.ids is None else views.ids[rows].tolist()

    branches = lineage(model)
    appearances = first_appearances(branches)
    numbers = {branch: number for number, branch in enumerate(appearances)}
    profiles = {own.cluster: own for own in findings.profiles}
    labels = dict(zip(model.levels_, model.level_labels_[rows].T, strict=True))

    def described(branch: Branch) -> dict[str, Any]:
        entry = {"label": branch.label, "colour": cluster_hex(branch.colour), "size": branch.size}
        entry |= {"level": branch.level, "cluster": branch.cluster}
        if branch.level == model.n_clusters_:
            own = profiles[branch.cluster]
            markers = findings.markers[findings.markers["cluster"] == branch.cluster]
            entry |= _profile(own) | {"typical": [places[each.row] for each in own.typical]}
        else:
            markers = sibling_markers(findings.level_markers, *appearances[branch])
            members = np.flatnonzero(labels[branch.level] == branch.cluster)
            entry |= {"profile": [], "typical": _central(embedded, members)}
            entry["summary"] = _raised(markers)
        return entry | {"markers": _markers(markers)}

    def level(k: int) -> dict[str, Any]:
        listed = {cluster: numbers[branch] for cluster, branch in branches[k].items()}
        of_samples = [listed.get(cluster, -1) for cluster in labels[k].tolist()]
        return {"k": k, "clusters": list(listed.values()), "ofSample": of_samples}

    return shown, {
        "fingerprint": _fingerprint(ids, model.level_labels_[rows], model.names_),
        "nSamples": len(views),
        "k": model.n_clusters_,
        "noName": NO_LABEL.pattern,
        "grey": FAINT,
        "hasIds": views.ids is not None,
        "ids": ids,
        "lines": telling_lines(shown, model.labels_[rows], findings.markers),
        "confidence": model.confidence_[rows].astype(float).round(2).tolist(),
        "clusters": list(map(described, appearances)),
        "levels": list(map(level, model.levels_)),
        "questions": [places[row] for row in questions.tolist()],
        "maps": all_maps(model, shown, rows, embedded, maps),
        "colourings": colourings(findings, shown, rows),
    }


def shown_rows(findings: Findings, questions: Array) -> Array:
    """A fair sample in random order, with some of every cluster, and all that the page names."""
    finest = findings.model.level_labels_[:, -1]
    # Samples that lie outside all clusters are a stratum too. Those without values have no place.
    strata = np.where(findings.views.present.any(axis=1), finest + 1, -1)
    fair = stratified_rows(findings.views, strata, SHOWN_ROWS)
    typical = [each.row for own in findings.profiles for each in own.typical]
    return np.asarray(pd.unique(np.concatenate([fair, typical, questions]).astype(int)))


def _profile(profile: Profile) -> dict[str, Any]:
    lines = dict.fromkeys([*profile.highlights, *map(str, profile.traits)])
    return {"summary": profile.summary, "profile": list(lines)[:PROFILE_LINES]}


def _raised(markers: pd.DataFrame) -> str:
    raised = markers[markers["direction"] == "up"].nlargest(4, "effect_size")
    return f"more {', '.join(raised['feature'])}" if len(raised) else "nothing stands out"


def _markers(table: pd.DataFrame) -> list[tuple[str, int, str, float]]:
    """View, column, name and effect size."""
    leading = table[table["rank"] <= MARKERS_PER_VIEW].round({"effect_size": 1})
    return list(leading[["view", "column", "feature", "effect_size"]].itertuples(False, None))


def _central(embedded: Array, members: Array) -> list[int]:
    distances = np.square(embedded[members] - embedded[members].mean(axis=0)).sum(axis=1)
    return list(members[np.argsort(distances, kind="stable")[:N_TYPICAL]].tolist())


def _fingerprint(ids: list[str], labels: Array, names: Array) -> str:
    """The browser keeps typing under this key, so that it never lands on other clusters."""
    return hashlib.sha256(ascii([ids, list(names)]).encode() + labels.tobytes()).hexdigest()
