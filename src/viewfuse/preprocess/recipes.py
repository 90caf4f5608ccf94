"""How each kind of view is scaled."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from viewfuse.preprocess.kinds import KINDS

_WORDS = {
    "log": "logarithm",
    "sqrt": "square root",
    "idf": "rare features weighted up (idf)",
    "tempered": "feature spreads evened half-way",
    "standard": "features standardised",
    "range": "features scaled to [0, 1]",
}


@dataclass(frozen=True)
class Recipe:
    """Three steps, in this order: bend the values, scale the columns, scale the rows."""

    curve: Literal["none", "sqrt", "log"] = "none"
    columns: Literal["none", "idf", "tempered", "standard", "range"] = "none"
    unit_rows: bool = False

    def __str__(self) -> str:
        steps = [_WORDS[step] for step in (self.curve, self.columns) if step != "none"]
        return ", ".join(steps + ["rows to unit length"] * self.unit_rows) or "left as it is"


Preset = Mapping[str, Recipe]  # a recipe for each kind of view


def make_preset(usual: Recipe, **special: Recipe) -> Preset:
    """Counts and skewed values get a logarithm, and all other kinds the `usual` recipe."""
    return {
        **dict.fromkeys(KINDS, usual),
        "counts": Recipe("log", "idf", unit_rows=True),
        "skewed": replace(usual, curve="log"),
        **special,
    }


GENTLE = make_preset(
    Recipe(columns="tempered"), intensities=Recipe("sqrt", "tempered"), reduced=Recipe()
)
