"""report.html: one offline file that leads with the finding."""

from base64 import b64encode
from importlib.resources import files
from typing import Any

import numpy as np

from viewfuse._runtime.types import Array
from viewfuse.explanation.profiles import Profile
from viewfuse.report import wording
from viewfuse.report.findings import Findings
from viewfuse.report.lineage import first_appearances, lineage
from viewfuse.report.sample_map import MAP_ROWS
from viewfuse.report.templates import render_template

# These bound the length of the page.
MAX_MARKER_COLUMNS = 4
LISTED_SAMPLES = 8


def render(findings: Findings, summary: wording.Summary) -> str:
    # Matplotlib takes long to load, and a run without a report never needs it.
    from viewfuse.report.figures import draw_figures
    from viewfuse.report.style import cluster_hex

    heaviest = findings.by_view["weight"].sort_values(ascending=False, kind="stable").index
    # Inside an <img>, nothing in a picture can run or clash.
    pictures = {
        name: "data:image/svg+xml;base64," + b64encode(file).decode()
        for name, file in draw_figures(findings, "svg").items()
    }
    branches = lineage(findings.model)
    return render_template(
        files(__package__),
        **summary,
        summary=summary,
        wording=wording,
        colour=cluster_hex,
        labels=findings.model.names_,
        highlights={own.cluster: _highlights(own) for own in findings.profiles},
        branches=branches,
        first_appearances=set(first_appearances(branches).values()),
        pictures=pictures,
        marker_views=[n for n in findings.views.names if n in heaviest[:MAX_MARKER_COLUMNS]],
        map_is_sampled=len(findings.views) > MAP_ROWS,
        **_doubtful_samples(findings),
    )


def _highlights(profile: Profile) -> list[tuple[str, str]]:
    """Each as what stands out, in plain words, and the figures for it."""
    traits = {str(trait): trait for trait in profile.traits}
    found = []
    for text in profile.highlights or [profile.summary]:
        if (trait := traits.get(text)) is None:
            found.append((text, ""))
            continue
        subject = trait.column if trait.level is None else f"{trait.column}: {trait.level}"
        figures = text.removeprefix(subject).strip()
        if not trait.is_share:
            less, more = ("Earlier", "Later") if trait.unit else ("Lower", "Higher")
            subject = f"{more if trait.inside > trait.outside else less} {subject}"
        found.append((subject, figures))
    return found


def _doubtful_samples(findings: Findings) -> dict[str, list[dict[str, Any]]]:
    model = findings.model
    views = findings.views

    def highest(scores: Array) -> list[dict[str, Any]]:
        scores = np.where(model.labels_ >= 0, scores, np.nan)
        rows = np.argpartition(-scores, min(LISTED_SAMPLES, len(scores) - 1))[:LISTED_SAMPLES]
        return [
            {
                "sample": f"row {row}" if views.ids is None else views.ids[row],
                "cluster": model.labels_[row],
                "second": model.second_labels_[row],
                "view": _odd_view(views.names, model.disagreement_[row]),
                "value": abs(scores[row]),
            }
            for row in rows[np.argsort(-scores[rows])]
            if not np.isnan(scores[row])
        ]

    disagreement = np.fmax.reduce(model.disagreement_, axis=1)
    return {
        "least_sure": highest(-model.confidence_) if model.n_clusters_ > 1 else [],
        "most_discordant": highest(disagreement) if len(views.names) > 1 else [],
    }


def _odd_view(names: tuple[str, ...], disagreement: Array) -> str:
    """Of two views that contradict each other, neither is the odd one out."""
    present = np.flatnonzero(~np.isnan(disagreement))
    odd = present if len(present) <= 2 else [np.nanargmax(disagreement)]
    return " / ".join(wording.printable(names[view], 80) for view in odd)
