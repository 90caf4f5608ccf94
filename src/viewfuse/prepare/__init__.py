"""Per-view scaling and reduction: fitted once, applied to any rows."""

from viewfuse.prepare.kinds import KINDS, kind_of
from viewfuse.prepare.preparation import Preparation
from viewfuse.prepare.recipes import PRESETS, Recipe

__all__ = ["KINDS", "PRESETS", "Preparation", "Recipe", "kind_of"]
