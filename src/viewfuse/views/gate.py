"""The one gate: whatever a user passes as `X` becomes a checked `Views`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from viewfuse.views.container import Views


def as_views(X: Any) -> Views:
    """Accept a `Views`, a list or dict of tables, or a single table."""
    if isinstance(X, Views):
        return X
    if isinstance(X, Mapping) or (isinstance(X, list | tuple) and not _is_list_of_rows(X)):
        return Views(X)
    return Views([X])


def _is_list_of_rows(items: list[Any] | tuple[Any, ...]) -> bool:
    return bool(items) and all(np.ndim(item) < 2 for item in items[:32])
