"""The figures of a report."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import matplotlib as mpl
import numpy as np
import pandas as pd

from viewfuse.progress import log
from viewfuse.report import plots
from viewfuse.report.dots import MAX_CLUSTERS, dot_plot_height
from viewfuse.report.findings import Findings
from viewfuse.report.heat_maps import heat_map_height, markers_by_view
from viewfuse.report.kaplan_meier import survival_height
from viewfuse.report.style import INK, EditableFigure

_NO_DATE = {
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}  # the same findings, the same file
_LOOK: dict[Any, Any] = {
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],  # of one width, so that the layout holds
    "axes.edgecolor": "#8a94a0",
    "svg.hashsalt": "viewfuse",
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], INK),
}
# The page embeds the same SVG files that may also be written one by one.
_DRAWN: WeakKeyDictionary[Findings, dict[str, dict[str, bytes]]] = WeakKeyDictionary()


class _Plot(NamedTuple):
    name: str
    draw: Callable[..., Any]
    width: float
    height: float | None  # None for one that follows the number of rows drawn


def draw_figures(findings: Findings, form: str) -> dict[str, bytes]:
    """For each figure by name, its file as "pdf" or "svg"."""
    drawn = _DRAWN.setdefault(findings, {})
    if form not in drawn:
        drawn[form] = _draw(findings, form)
    return drawn[form]


def _draw(findings: Findings, form: str) -> dict[str, bytes]:
    log.info("Drawing the figures")
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(_LOOK)
        # Text stays text, and the browser has fonts for scripts that Matplotlib lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        return {plot.name: _file(plot, form) for plot in _plots(findings)}


def _plots(findings: Findings) -> Iterator[_Plot]:
    model, views = findings.model, findings.views
    names = list(model.names_) if model.model_.has_names else None
    yield _Plot("map", partial(plots.embedding, model), 6.2, 5.0)
    yield _Plot("graph", partial(plots.consensus_graph, model), 5.2, 4.0)
    yield _Plot("silhouettes", partial(plots.silhouettes, model), 5.2, 4.0)
    yield _Plot("variance", partial(plots.variance, findings.components), 5.2, 3.6)
    counts = _raised_counts(findings)
    if findings.dot_features is not None or (counts["cluster"] < MAX_CLUSTERS).any():
        dots = partial(plots.dot_plot, model, views, findings.dot_features, table=counts)
        yield _Plot("dots", dots, 10.6, dot_plot_height(model.n_clusters_))
    if markers_by_view(model, findings.markers):
        given = model, views, findings.covariate_values
        yield _Plot("markers", partial(plots.heat_map, *given, table=findings.markers), 10.6, None)
    if (outcome := findings.survival) is not None:
        height = survival_height(len(outcome.table))
        curves = partial(plots.survival, outcome, bands=findings.survival_bands, names=names)
        yield _Plot("survival", curves, 5.4, height)
    if model.k_choice_ is not None:
        yield _Plot("k", partial(plots.k_curve, model), 5.2, 4.0)
    if len(model.levels_) > 1:
        height = float(np.clip(0.2 * model.levels_[-1], 2.6, 7))
        yield _Plot("tree", partial(plots.tree, model), 5.2, height)
    if views.coordinates is not None:
        yield _Plot("tissue", partial(plots.tissue, model, views), 6.2, 5.2)
    if (check := findings.batches) is not None:
        height = float(np.clip(1.2 + 0.25 * len(check.after), 2, 6))
        yield _Plot("batches-before", partial(plots.batches, check.before), 5.2, height)
        yield _Plot("batches-after", partial(plots.batches, check.after), 5.2, height)
    if findings.resampling is not None:
        consensus = partial(plots.consensus_matrix, model, findings.resampling)
        yield _Plot("consensus", consensus, 5.2, 4.4)
    if findings.scores is not None and views.truth is not None:
        yield _Plot(
            "confusion", partial(plots.confusion, views.truth, model.labels_, names=names), 5.6, 4.2
        )
    if len(getattr(model, "objective_", ())) > 1:
        yield _Plot("convergence", partial(plots.convergence, model), 5.2, 3.2)
    if findings.search is not None:
        yield _Plot("sensitivity", partial(plots.sensitivity, findings.search), 5.2, 3.2)


def _raised_counts(findings: Findings) -> pd.DataFrame:
    """The markers that suit a dot plot: those of matrices of counts, such as cells have."""
    views, markers = findings.views, findings.markers
    counts = [
        name
        for name, kind, encoding in zip(
            views.names, findings.model.view_kinds_, views.encodings, strict=True
        )
        if kind == "counts" and (encoding is None or encoding.has_only_numbers)
    ]
    return markers[markers["view"].isin(counts) & (markers["direction"] == "up")]


def _file(plot: _Plot, form: str) -> bytes:
    figure = EditableFigure((plot.width, plot.height or 6), layout="constrained")
    ax = plot.draw(ax=figure.add_subplot())
    if plot.height is None:
        figure.set_figheight(heat_map_height(max(ax.get_ylim())))
    elif ax.get_aspect() == 1:  # a tissue keeps its shape
        figure.set_figheight(min(plot.width * ax.get_data_ratio() + 0.4, plot.height))
    file = BytesIO()
    figure.savefig(file, format=form, dpi=170, metadata=_NO_DATE[form])
    return file.getvalue()
