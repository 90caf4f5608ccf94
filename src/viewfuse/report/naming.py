"""Clusters' names in plots."""

from matplotlib.axes import Axes

from viewfuse.methods.base import MultiViewClustering
from viewfuse.report.style import name_ticks
from viewfuse.report.wording import printable

NAME_LENGTH = 24  # bounds the room that a name takes


def short_names(model: MultiViewClustering) -> list[str]:
    return [printable(name, NAME_LENGTH) for name in model.names_]


def name_strip(ax: Axes, model: MultiViewClustering) -> None:
    """Put the names in place of the numbers under a `cluster_strip`."""
    if model.model_.has_names:
        names = [*short_names(model), "-1"]
        shown = [names[int(tick.get_text())] for tick in ax.get_xticklabels()]
        slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        name_ticks(ax.xaxis, shown, ax.get_xticks(), size=9, **slant)
