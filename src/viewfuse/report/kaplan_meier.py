"""Survival curves, with the numbers at risk beneath them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from viewfuse.explanation.log_rank import LOG_RANK
from viewfuse.explanation.survival import Survival
from viewfuse.report.style import NAME_LENGTH, PLAIN, axes, cluster_colours
from viewfuse.report.wording import p_text, printable

MAX_CURVES = 20  # bounds the rows of numbers
MAX_BANDS = 4  # more of them hide each other
MAX_MARKS = 500  # bounds the size of the file
LINE_POINTS = 12


def survival(
    outcome: Survival,
    *,
    bands: bool | None = None,
    names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Kaplan-Meier curves of the first 20 clusters, with censored times marked.

    Parameters
    ----------
    outcome : Survival
        From `viewfuse.survival`, or `explain(...).survival`.
    bands : bool, optional
        Whether to shade the pointwise 95% confidence bands; by default for up to four curves.
    names : list of str, optional
        A name for each cluster number, such as `model.names_`.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure. The numbers at risk stand below it.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import viewfuse as vf
    >>> survival(vf.survival([0, 0, 1, 1], [1, 2, 3, 4], [1, 1, 1, 0])).get_ylabel()
    'survival probability'
    """
    curves = list(outcome.curves.groupby("cluster", sort=False))[:MAX_CURVES]
    ax = axes(ax, 5.6, survival_height(len(curves)))
    bands = len(curves) <= MAX_BANDS if bands is None else bands
    end = outcome.curves["time"].max() or 1
    ticks = [
        tick for tick in MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, end) if tick <= end
    ]

    def write(text: str, x: float, row: int, **style: Any) -> None:
        below = style.pop("dx", 0), -34 - LINE_POINTS * row
        where: dict[str, Any] = {
            "xycoords": ("data", "axes fraction"),
            "textcoords": "offset points",
        }
        ax.annotate(text, (x, 0), below, va="top", size=8.5, **where, **PLAIN, **style)

    write("number at risk", 0, 0, weight="bold", dx=-8)
    for row, (name, curve) in enumerate(curves, start=1):
        colour = cluster_colours(outcome.table.index.get_loc(name))
        steps = curve[(curve["events"] > 0) | (curve["at_risk"] == curve["at_risk"].min())]
        ax.step([0, *steps["time"]], [1, *steps["survival"]], where="post", color=colour, lw=1.6)
        if bands:
            # Each limit holds until the next time, also where that one has none.
            edges = np.repeat(steps["time"].to_numpy(), 2)[1:]
            low, high = (np.repeat(steps[f"survival_{side}"], 2)[:-1] for side in ("low", "high"))
            is_long = len(steps) > MAX_MARKS
            ax.fill_between(edges, low, high, color=colour, alpha=0.15, lw=0, rasterized=is_long)
        marks = curve[curve["censored"] > 0]
        marks = marks[:: len(marks) // MAX_MARKS + 1]
        ax.plot(marks["time"], marks["survival"], "|", color=colour, markersize=5)
        name = name if names is None else names[name]
        label = (
            f"cluster {name}"
            if isinstance(name, int | np.integer)
            else printable(name, NAME_LENGTH)
        )
        write(label, 0, row, ha="right", color=colour, weight="bold", dx=-18)
        at_risk = np.append(curve["at_risk"], 0)[np.searchsorted(curve["time"], ticks)]
        for tick, count in zip(ticks, at_risk, strict=True):
            write(str(count), tick, row, ha="center")
    ax.set_title(f"{outcome.test or LOG_RANK} {p_text(outcome.p_value)}", loc="right", size=9.5)
    ax.set(xlabel="time", ylabel="survival probability", xticks=ticks)
    ax.set(xlim=(0, 1.02 * end), ylim=(0, 1.03))
    return ax


def survival_height(n_clusters: int) -> float:
    return 3.7 + min(n_clusters, MAX_CURVES) * LINE_POINTS / 72
