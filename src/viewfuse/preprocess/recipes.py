"""How each kind of view is scaled."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from viewfuse.preprocess.kinds import KINDS

_TERMS = {
    "log": "log transform",
    "sqrt": "square-root transform",
    "idf": "IDF weighting",
    "pareto": "Pareto scaling",
    "standard": "standardisation",
    "range": "min-max scaling",
}


@dataclass(frozen=True)
class Recipe:
    """Three steps, in this order: transform the values, scale the columns, normalise the rows."""

    transform: Literal["none", "sqrt", "log"] = "none"
    columns: Literal["none", "idf", "pareto", "standard", "range"] = "none"
    unit_rows: bool = False

    def __str__(self) -> str:
        terms = [_TERMS[step] for step in (self.transform, self.columns) if step != "none"]
        if self.unit_rows:
            terms.append("L2 normalisation")
        return ", ".join(terms) or "left as it is"


Preset = Mapping[str, Recipe]  # a recipe for each kind of view


def make_preset(usual: Recipe, **special: Recipe) -> Preset:
    """Counts and skewed values get a logarithm, and all other kinds the `usual` recipe."""
    return {
        **dict.fromkeys(KINDS, usual),
        "counts": Recipe("log", "idf", unit_rows=True),
        "skewed": replace(usual, transform="log"),
        **special,
    }


STANDARD = make_preset(
    Recipe(columns="pareto"), intensities=Recipe("sqrt", "pareto"), reduced=Recipe()
)
