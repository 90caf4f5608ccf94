"""Heat maps of markers: of one view, or of all under the covariates."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from viewfuse._runtime.rows import take_rows
from viewfuse._runtime.types import Array, as_dense, stored_values
from viewfuse.data import Views
from viewfuse.data.sampling import stratified_rows
from viewfuse.errors import InputError
from viewfuse.explanation.covariates import matched
from viewfuse.explanation.endpoints import sort_columns
from viewfuse.explanation.markers import markers as find_markers
from viewfuse.explanation.variables import is_continuous, level_name, with_missing
from viewfuse.methods.base import MultiViewClustering
from viewfuse.methods.fitted import fitted_views
from viewfuse.pipeline import apply
from viewfuse.preprocess.readable import fit_readable_scale
from viewfuse.report.naming import name_strip
from viewfuse.report.style import (
    FAINT,
    INK,
    NAME_LENGTH,
    PLAIN,
    axes,
    cluster_strip,
    colour_bar,
    name_ticks,
)
from viewfuse.report.wording import printable

# These bound the time to draw a plot, and the size of its file.
HEAT_ROWS = 600
MAX_VIEWS = 8
MAX_TRACKS = 8
MAX_MARKED_CLUSTERS = 100
# These are tuned, for legibility.
MARKER_ROWS = 24
ALL_MARKER_ROWS = 48
MARKERS_PER_CLUSTER = 8
Z_LIMIT = 2.5
MIN_FRACTION_RANGE = 0.8
PANEL_GAP = 0.6  # in rows
KEY_ROWS = 4
KEY_LENGTH = 40  # in characters
_LEVEL_COLOURS = [  # Tol's muted colours, unlike those of the clusters
    *("#88ccee", "#cc6677", "#ddcc77", "#117733", "#332288"),
    *("#aa4499", "#44aa99", "#999933", "#882255", "#000000"),
]


class _Panel(NamedTuple):
    """Rows of a heat map that share their colours: a view's markers, or a track without a title."""

    title: str
    names: list[Any]
    values: Any  # (rows, samples)
    style: dict[str, Any]
    unit: str
    levels: Sequence[str] = ()


def markers(
    model: MultiViewClustering,
    X: Any,
    view: str | None = None,
    *,
    table: pd.DataFrame | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A heat map of one view: its markers as rows, and samples in order of cluster as columns.

    Parameters
    ----------
    model : fitted estimator
        Any of viewfuse's methods.
    X : Views, or sequence of tables
        The data that the model was fitted on. About 600 samples are shown.
    view : str, optional
        The name of the view; by default the first.
    table : DataFrame, optional
        The outcome of `viewfuse.markers`, if it is at hand.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from viewfuse import ViewFuse, datasets
    >>> views = datasets.make_views(90, 3)
    >>> markers(ViewFuse(3).fit(views), views, "view1").get_title("left")
    'view1'
    """
    views = fitted_views(model, X)
    name = views.names[0] if view is None else view
    alone = views.select(name)
    view_number = views.names.index(name)
    shown = shown_markers(marker_table(model, alone) if table is None else table, name)
    if shown.empty:
        raise InputError(f"No feature of view {name!r} marks a cluster.")
    rows = _shown_rows(model, views, alone.present[:, 0])
    panel = _panel(model, views, view_number, shown, rows)

    ax = axes(ax, 6.4, heat_map_height(len(shown)))
    name_strip(ax, model)
    image = ax.imshow(panel.values, aspect="auto", interpolation="none", **panel.style)
    ax.set_facecolor(FAINT)  # it shows through where a value is missing
    name_ticks(ax.yaxis, shown["feature"], size=8 if len(shown) < 50 else 7)
    cluster_strip(ax, model.labels_[rows], len(rows), 0.1 / heat_map_height(len(shown)))
    colour_bar(ax, image, panel.unit)
    ax.set_title(printable(name, 50), loc="left", size=11, **PLAIN)
    return ax


def heat_map(
    model: MultiViewClustering,
    X: Any,
    covariates: Any = None,
    *,
    table: pd.DataFrame | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The markers of all views in one heat map, under a track for each covariate.

    Binary views are drawn as present or absent, copy-number calls as loss or gain, fractions such
    as methylation as they are, and all else as z-scores. An absent view is grey.

    Parameters
    ----------
    model : fitted estimator
        Any of viewfuse's methods.
    X : Views, or sequence of tables
        The data that the model was fitted on. About 600 samples and 8 views are shown.
    covariates : DataFrame or dict of arrays, optional
        Matched as in `explain`. The first 8 that are numbers or have up to 10 levels become tracks.
    table : DataFrame, optional
        The outcome of `viewfuse.markers`, if it is at hand.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from viewfuse import ViewFuse, datasets
    >>> views = datasets.make_views(90, 3)
    >>> ax = heat_map(ViewFuse(3).fit(views), views, {"stage": ["I", "II"] * 45})
    >>> ax.get_yticklabels()[0].get_text()
    'stage'
    """
    views = fitted_views(model, X)
    table = marker_table(model, views) if table is None else table
    rows = _shown_rows(model, views, np.ones(len(views), bool))
    panels = [] if covariates is None else _tracks(matched(covariates, views), rows)
    for view, shown in markers_by_view(model, table).items():
        panels.append(_panel(model, views, view, shown, rows))
    if not panels:
        raise InputError("No feature marks a cluster.")

    names = [name for panel in panels for name in panel.names]
    height = heat_map_height(len(names) + len(panels))
    ax = axes(ax, 9.0, height)
    ticks, top = [], 0.0
    for panel in panels:
        bottom = top + len(panel.names)
        extent = -0.5, len(rows) - 0.5, bottom, top
        style: dict[str, Any] = panel.style | {
            "cmap": mpl.colormaps.get_cmap(panel.style["cmap"]).with_extremes(bad=FAINT)
        }
        image = ax.imshow(panel.values, aspect="auto", interpolation="none", extent=extent, **style)
        _key(ax, panel, image, top)
        ticks += list(top + 0.5 + np.arange(len(panel.names)))
        top = bottom + (PANEL_GAP if panel.title else PANEL_GAP / 3)
    name_ticks(ax.yaxis, names, ticks, size=7.5)
    ax.set_ylim(bottom, 0)
    cluster_strip(ax, model.labels_[rows], len(rows), 0.1 / height)
    name_strip(ax, model)
    return ax


def markers_by_view(model: MultiViewClustering, table: pd.DataFrame) -> dict[int, pd.DataFrame]:
    """The rows of `heat_map`, for those of the heaviest views that have markers."""
    heaviest = np.sort(np.argsort(-model.view_weights_, kind="stable")[:MAX_VIEWS])
    n_rows = ALL_MARKER_ROWS // len(heaviest)
    shown = {view: shown_markers(table, model.view_names_[view], n_rows) for view in heaviest}
    return {view: rows for view, rows in shown.items() if len(rows)}


def shown_markers(table: pd.DataFrame, view: str, n_rows: int = MARKER_ROWS) -> pd.DataFrame:
    """The strongest few of each cluster. A feature is shown once, with its best cluster."""
    own = table[(table["view"] == view) & (table["cluster"] < MAX_MARKED_CLUSTERS)]
    n_clusters = max(own["cluster"].nunique(), 1)
    count = int(np.clip(n_rows // n_clusters, 1, MARKERS_PER_CLUSTER))
    best = own.sort_values("effect_size", ascending=False, kind="stable").drop_duplicates("column")
    return best.groupby("cluster").head(count).sort_values("cluster", kind="stable")


def heat_map_height(n_features: float) -> float:
    return 1.3 + n_features * (0.135 if n_features < 50 else 0.11)


def marker_table(model: MultiViewClustering, views: Views) -> pd.DataFrame:
    settings = dict(zip(model.view_names_, model._fitted_settings(), strict=True))
    kinds = {name: settings[name].kind for name in views.names}
    codes = {name: settings[name].missing_values for name in views.names}
    return find_markers(views, model.labels_, preparation=kinds, missing_values=codes)


def _shown_rows(model: MultiViewClustering, views: Views, among: Array) -> Array:
    is_shown = among & (model.labels_ < MAX_MARKED_CLUSTERS)
    rows = stratified_rows(views, np.where(is_shown, model.labels_, -1), HEAT_ROWS)
    return rows[np.argsort(model.labels_[rows], kind="stable")]


def _panel(
    model: MultiViewClustering, views: Views, view: int, shown: pd.DataFrame, rows: Array
) -> _Panel:
    settings = model._fitted_settings()[view]
    scale = fit_readable_scale(views, view, settings)
    scaled = apply(scale.steps, take_rows(views.tables[view], rows))
    frame = pd.DataFrame(as_dense(scaled[:, shown["column"].to_numpy()]), dtype=float)
    frame[~views.present[rows, view]] = np.nan
    panel = partial(_Panel, views.names[view], list(shown["feature"]))

    known = np.nan_to_num(stored_values(scale.example))
    if np.isin(known, (0, 1)).all():
        colours = ListedColormap(["#f1f3f5", INK])
        return panel(frame.T, {"cmap": colours, "vmin": 0, "vmax": 1}, "absent (0) or present (1)")
    if np.isin(known, (-2, -1, 0, 1, 2)).all() and known.min() < 0:
        return panel(frame.T, {"cmap": "RdBu_r", "vmin": -2, "vmax": 2}, "loss or gain")
    if settings.kind != "counts" and known.min() >= 0 and MIN_FRACTION_RANGE < known.max() <= 1:
        return panel(frame.T, {"cmap": "cividis", "vmin": 0, "vmax": 1}, "fraction")
    frame /= frame.abs().max().replace(0, 1)  # keeps the squares finite
    scores = (frame - frame.mean()) / frame.std().replace(0, 1)
    return panel(scores.T, {"cmap": "RdBu_r", "vmin": -Z_LIMIT, "vmax": Z_LIMIT}, "z-score")


def _tracks(covariates: pd.DataFrame, rows: Array) -> list[_Panel]:
    tracks = []
    for name, column in with_missing(sort_columns(covariates).ordinary.iloc[rows]).items():
        if pd.api.types.is_numeric_dtype(column) and is_continuous(column):
            values = column.to_numpy(float, na_value=np.nan)
            tracks.append(_Panel("", [name], values[None], {"cmap": "Purples"}, ""))
        elif 1 < column.nunique() <= len(_LEVEL_COLOURS):
            codes, levels = pd.factorize(
                column.map(level_name, na_action="ignore").astype(object), sort=True
            )
            style = {"cmap": ListedColormap(_LEVEL_COLOURS), "vmin": 0, "vmax": len(_LEVEL_COLOURS)}
            values = np.where(codes < 0, np.nan, codes + 0.5)
            tracks.append(_Panel("", [name], values[None], style, "", list(levels)))
    return tracks[:MAX_TRACKS]


def _key(ax: Axes, panel: _Panel, image: Any, top: float) -> None:
    """To the right of a panel: a view's name and scale, or a track's levels or range."""
    beside = ax.get_yaxis_transform()

    def write(text: str, anchor: Any, system: Any, colour: Any = INK, **style: Any) -> Any:
        where: dict[str, Any] = {"xycoords": system, "textcoords": "offset points", "va": "center"}
        return ax.annotate(text, anchor, (4, 0), color=colour, size=7.5, **where, **PLAIN, **style)

    start = 1, top + 0.5
    if panel.title:
        write(printable(panel.title, NAME_LENGTH), start, beside, weight="bold")
        if (room := min(len(panel.names) - 1.8, KEY_ROWS)) >= 2:
            bar = ax.figure.colorbar(
                image, cax=ax.inset_axes((1.012, top + 1.6, 0.015, room), transform=beside)
            )
            bar.set_ticks(list(image.get_clim()))
            bar.ax.tick_params(labelsize=7, length=2)
            bar.ax.spines[:].set_visible(False)
        if len(panel.names) > 1:
            write(panel.unit, (1.055 if room >= 2 else 1, top + 1.6 + max(room, 0) / 2), beside)
    elif panel.levels:
        anchor: tuple[Any, Any] = start, beside
        for level, colour in zip(panel.levels, _LEVEL_COLOURS, strict=False):
            square = write("\N{BLACK SQUARE}", *anchor, colour)
            name = printable(level, max(KEY_LENGTH // len(panel.levels), 4))
            anchor = (1, 0.5), write(name, (1, 0.5), square)
    else:
        write("{:.3g} (light) to {:.3g} (dark)".format(*image.get_clim()), start, beside)
