"""Find the features that a user has named."""

from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np

from viewfuse.data import Views
from viewfuse.errors import InputError, quoted
from viewfuse.explanation.markers import feature_names

MAX_FEATURES = 100  # bounds the width of a plot


def find_features(views: Views, features: str | Sequence[str]) -> list[tuple[int, int]]:
    """The view and the column of each named feature."""
    places: dict[str, list[tuple[int, int]]] = {}
    for view, table in enumerate(views.tables):
        for column, name in enumerate(feature_names(views, view, np.arange(table.shape[1]))):
            for spelling in name, f"{views.names[view]}:{name}":
                places.setdefault(spelling, []).append((view, column))
    names = [features] if isinstance(features, str) else list(map(str, features))
    if not 0 < len(names) <= MAX_FEATURES:
        raise InputError(f"{len(names)} features were chosen. Give from 1 to {MAX_FEATURES}.")
    if unknown := [name for name in names if name not in places]:
        by_lower_case = {name.lower(): name for name in places}
        alike = [by_lower_case[n] for n in get_close_matches(unknown[0].lower(), by_lower_case)]
        remedy = f"Did you mean {quoted(alike)}?" if alike else "Use the names in the input."
        raise InputError(f"The views have no feature named {quoted(unknown)}. {remedy}")
    return list(dict.fromkeys(place for name in names for place in places[name]))
