"""How each kind of view is scaled."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self


@dataclass(frozen=True)
class Recipe:
    """In this order: remove the depth, transform the values, scale the columns, then the rows."""

    transform: Literal["none", "arcsinh", "log", "log-ratio"] = "none"
    columns: Literal["none", "idf", "pareto", "standard", "range", "shift"] = "none"
    unit_rows: bool = False
    library_size: bool = False


TF_IDF = Recipe("log", "idf", unit_rows=True, library_size=True)


class Preset(NamedTuple):
    """A recipe for each kind of view."""

    continuous: Recipe
    reduced: Recipe
    counts: Recipe
    sparse_counts: Recipe

    @classmethod
    def around(cls, usual: Recipe) -> Self:
        """Each kind gets the transform that it needs, and then the `usual` scaling."""
        # Components keep their variances. A method that needs no negative values shifts them.
        columns: Literal["shift", "none"] = "shift" if usual.columns == "range" else "none"
        reduced = replace(usual, transform="none", columns=columns)
        counts = replace(usual, transform="log-ratio", library_size=True)
        return cls(usual, reduced, counts, TF_IDF)

    @classmethod
    def always(cls, recipe: Recipe) -> Self:
        return cls(recipe, recipe, recipe, recipe)

    def recipe(self, kind: str, is_sparse: bool) -> Recipe:
        if kind == "counts":
            return self.sparse_counts if is_sparse else self.counts
        return self.reduced if kind == "reduced" else self.continuous


STANDARD = Preset.around(Recipe("arcsinh", "pareto"))
NON_NEGATIVE = Preset.around(Recipe("arcsinh", "range"))
