"""How each method scales each kind of view."""

from dataclasses import dataclass, replace
from typing import Literal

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


def _preset(other: Recipe, **special: Recipe) -> dict[str, Recipe]:
    return {
        **dict.fromkeys(("intensities", "binary", "continuous", "reduced"), other),
        "counts": Recipe("log", "idf", unit_rows=True),
        "skewed": replace(other, curve="log"),
        **special,
    }


_GENTLE = _preset(
    Recipe(columns="tempered"), intensities=Recipe("sqrt", "tempered"), reduced=Recipe()
)

PRESETS = {
    "viewfuse": _GENTLE,
    "mvdale-nmf": _preset(Recipe(columns="range")),
    "lre-lamvsc": _preset(Recipe(columns="standard", unit_rows=True)),
    "mvcge": _GENTLE,
}
