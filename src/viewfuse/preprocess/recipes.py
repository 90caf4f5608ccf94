"""How each kind of view is scaled."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from viewfuse.preprocess.kinds import KINDS


@dataclass(frozen=True)
class Recipe:
    """In this order: remove the depth, transform the values, scale the columns, then the rows."""

    transform: Literal["none", "sqrt", "log", "log-ratio", "log where skewed"] = "none"
    columns: Literal["none", "idf", "pareto", "standard", "range", "shift"] = "none"
    unit_rows: bool = False
    library_size: bool = False


Preset = Mapping[str, Recipe]  # a recipe for each kind of view


def make_preset(usual: Recipe, **special: Recipe) -> Preset:
    """Each kind gets the transform that it needs, and then the `usual` scaling."""
    free_of_units = usual.columns in ("standard", "range")
    return {
        **dict.fromkeys(KINDS, usual),
        "counts": Recipe("log", "idf", unit_rows=True, library_size=True),
        "abundances": replace(usual, transform="log", library_size=True),
        "compositions": replace(usual, transform="log-ratio", library_size=True),
        "skewed": replace(usual, transform="log"),
        "mixed": Recipe(
            "log where skewed", usual.columns if free_of_units else "standard", usual.unit_rows
        ),
        # Components keep their variances. A method that needs no negative values shifts them.
        "reduced": replace(usual, columns="shift" if usual.columns == "range" else "none"),
        **special,
    }


STANDARD = make_preset(Recipe(columns="pareto"), intensities=Recipe("sqrt", "pareto"))
NON_NEGATIVE = make_preset(Recipe(columns="range"))
# For the baselines, whose authors treat every kind alike. A view's unit is removed in any case.
UNSCALED: Preset = dict.fromkeys(KINDS, Recipe())
Z_SCORES: Preset = dict.fromkeys(KINDS, Recipe(columns="standard"))
SHIFTED: Preset = dict.fromkeys(KINDS, Recipe(columns="shift"))
