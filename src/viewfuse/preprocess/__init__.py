"""Per-view scaling and reduction: fitted once, applied to any rows."""

from viewfuse.preprocess.kinds import KINDS, kind_of
from viewfuse.preprocess.preparation import Preparation
from viewfuse.preprocess.recipes import GENTLE, Preset, Recipe, make_preset

__all__ = ["GENTLE", "KINDS", "Preparation", "Preset", "Recipe", "kind_of", "make_preset"]
