"""Per-view scaling and reduction: fitted once, applied to any rows."""

from viewfuse.prepare.kinds import KINDS, kind_of
from viewfuse.prepare.preparation import Preparation
from viewfuse.prepare.recipes import GENTLE, Preset, Recipe, make_preset

__all__ = ["GENTLE", "KINDS", "Preparation", "Preset", "Recipe", "kind_of", "make_preset"]
