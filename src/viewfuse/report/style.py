"""The colours and manners that all plots share. Matplotlib's global settings are left alone."""

from collections.abc import Iterable
from os import PathLike
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex, to_rgba_array
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from viewfuse._runtime.types import Array
from viewfuse.report.wording import printable

# Petroff's ten colours, which stay apart under the common kinds of colour blindness.
_PALETTE = to_rgba_array(
    [
        *("#3f90da", "#ffa90e", "#bd1f01", "#94a4a2", "#832db6"),
        *("#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd"),
    ]
)[:, :3]
_COLOURS = np.vstack([_PALETTE, 0.6 * _PALETTE, 0.45 + 0.55 * _PALETTE])
N_COLOURS = len(_COLOURS)
_EDITABLE_TEXT: dict[Any, Any] = {"pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none"}
INK = "#27303b"
FAINT = "#b4bcc6"
ACCENT = "#2c5f8f"
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # for users' names
BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}  # for a legend
NAME_LENGTH = 44  # bounds the room that a tick label takes


def cluster_colours(clusters: ArrayLike) -> Array:
    """The (n, 3) RGB colours of cluster numbers, the same in every plot.

    After ten clusters the colours return darker, then lighter; plots also print the numbers.

    Parameters
    ----------
    clusters : (n,) int array
        Cluster numbers.

    Returns
    -------
    (n, 3) array
        Red, green and blue, from 0 to 1.

    Examples
    --------
    >>> cluster_colours([0, 1, 0]).shape
    (3, 3)
    """
    return np.asarray(_COLOURS[np.asarray(clusters) % N_COLOURS])


def cluster_hex(cluster: int) -> str:
    return to_hex(tuple(cluster_colours(cluster)))


class EditableFigure(Figure):
    """A figure whose `savefig` keeps text as text."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with mpl.rc_context(_EDITABLE_TEXT):
            super().savefig(*args, **kwargs)


def save(plot: Axes | Figure, path: str | PathLike[str], **options: Any) -> None:
    """Save any figure, or the figure of some axes, with text that PDF and SVG editors can change.

    Figures that the plot functions made themselves do the same in their own `savefig`.

    Parameters
    ----------
    plot : matplotlib Axes or Figure
        What to save.
    path : str or path
        The file, whose suffix sets the format. An existing one is replaced.
    **options
        Passed to `Figure.savefig`.

    Returns
    -------
    None

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from viewfuse import plots
    >>> with TemporaryDirectory() as folder:
    ...     save(plots.confusion(["a", "b"], [0, 1]), f"{folder}/confusion.pdf")
    """
    figure: Any = plot.figure
    with mpl.rc_context(_EDITABLE_TEXT):
        figure.figure.savefig(path, **options)


def axes(ax: Axes | None, width: float = 5.0, height: float = 3.4) -> Axes:
    """The caller's axes, or new ones of this size in inches."""
    if ax is None:
        from matplotlib import pyplot

        options: dict[str, Any] = {"figsize": (width, height), "layout": "constrained"}
        ax = pyplot.figure(FigureClass=EditableFigure, **options).add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def name_ticks(
    axis: Axis, names: Iterable[Any], positions: ArrayLike | None = None, **style: Any
) -> None:
    """Label ticks with users' names, which are never read as mathematics."""
    labels = [printable(name, NAME_LENGTH) for name in names]
    positions = range(len(labels)) if positions is None else positions
    axis.set_ticks(positions, labels, **PLAIN, **style)
    axis.set_tick_params(length=0)


def series_colours(count: int) -> Array:
    """For views or methods, which must not look like clusters."""
    return np.asarray(mpl.colormaps["viridis"](np.linspace(0.1, 0.9, count)))


def name_legend(ax: Axes, keys: Any, names: Iterable[Any], **place: Any) -> None:
    labels = [printable(name, NAME_LENGTH) for name in names]
    for text in ax.legend(keys, labels, frameon=False, fontsize=8.5, **place).get_texts():
        text.set(**PLAIN)


def colour_bar(ax: Axes, image: Any, label: str) -> None:
    """Inside the caller's axes, so that their layout is not rearranged."""
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.025, 0, 0.025, 1)))
    bar.set_label(label, size=9)
    bar.ax.tick_params(labelsize=8, length=2)
    bar.ax.spines[:].set_visible(False)


def cluster_strip(ax: Axes, labels: Array, width: int, height: float, lines: bool = True) -> None:
    """Colours and numbers under an image `width` pixels wide, whose columns are sorted labels."""
    clusters, sizes = np.unique(labels, return_counts=True)
    edges = np.r_[0, sizes.cumsum()] * width / len(labels) - 0.5
    where = ax.get_xaxis_transform()
    spans = list(zip(edges, np.diff(edges), strict=False))
    colours = cluster_colours(clusters)
    ax.broken_barh(spans, (-1.2 * height, height), color=colours, transform=where, clip_on=False)
    if lines and len(clusters) <= 30:
        ax.vlines(edges[1:-1], 0, 1, transform=where, color="white", linewidth=1)
    middles = (edges[:-1] + edges[1:]) / 2
    named = [0]
    step = 1 if len(clusters) <= 20 else 5 if len(clusters) <= 60 else 10
    for at in range(step, len(clusters), step):  # numbers that would collide are left out
        if middles[at] - middles[named[-1]] > width * 0.022 * len(str(clusters[at])):
            named.append(at)
    name_ticks(ax.xaxis, clusters[named], middles[named], size=9)
    ax.tick_params(axis="x", pad=12)
    ax.set(xlim=(edges[0], edges[-1]), xlabel="samples, by cluster")
    ax.spines[:].set_visible(False)
