"""The one gate: whatever a user passes as `X` becomes a checked `Views`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from viewfuse._runtime.chunks import is_dask
from viewfuse.data.annotated import (
    anndata_part,
    by_listed_type,
    is_anndata,
    is_mudata,
    mudata_parts,
    without_controls,
)
from viewfuse.data.columns.choices import Choices
from viewfuse.data.container import Views, default_names
from viewfuse.data.interchange import as_pandas, is_frame, is_pandas_frame
from viewfuse.data.join import Part, join, with_unique_names

_NO_CHOICES = Choices()


def as_views(X: Any, choices: Choices = _NO_CHOICES) -> Views:
    """Accept a `Views`, a MuData, a list or dict of tables, or a single table.

    A table is an array, a sparse matrix, a data frame of any library, an AnnData, or a list of
    texts. Tables with sample IDs are joined on them. A MuData or AnnData keeps the order of its
    `obs_names`.
    """
    if isinstance(X, Views):
        if not choices.fitted or all(
            e is None or e in choices.fitted.values() for e in X.encodings
        ):
            return X
        from viewfuse.data.columns.again import encoded_again

        return encoded_again(X, choices)
    notes: list[str] = []
    if is_mudata(X):
        parts, order = mudata_parts(X, notes)
        return join(parts, notes, order)
    if is_anndata(X):
        parts = by_listed_type(anndata_part(X, default_names(1)[0]), X.var)
        return join(without_controls(parts, notes), notes)
    if isinstance(X, Mapping) and not sparse.issparse(X):  # a DOK matrix is a dict
        named = [(str(name), table) for name, table in X.items()]
    else:
        tables = X if isinstance(X, list | tuple) and not _is_list_of_rows(X) else [X]
        named = list(zip(default_names(len(tables)), tables, strict=True))
    is_alone = len(named) == 1
    parts = [
        part for name, table in named for part in _as_parts(table, name, notes, choices, is_alone)
    ]
    return join(with_unique_names(parts), notes)


def _as_parts(
    table: Any, name: str, notes: list[str], choices: Choices, is_alone: bool
) -> list[Part]:
    table = as_pandas(table)
    if is_anndata(table):
        return [anndata_part(table, name)]
    if _are_texts(table):
        from viewfuse.data.frames import text_parts

        return text_parts(table, name, notes, choices)
    if is_pandas_frame(table):
        from viewfuse.data.frames import frame_parts

        return frame_parts(table, name, notes, choices, is_alone)
    if is_dask(table) and hasattr(table, "columns"):
        from viewfuse.data.frames import dask_frame_part

        return [dask_frame_part(table, name, notes)]
    return [Part(name, f"view {name!r}", table)]


def _are_texts(items: Any) -> bool:
    """Whether it is a list, a Series or a vector of strings, of which some may be missing."""
    is_vector = isinstance(items, list | tuple) or len(getattr(items, "shape", ())) == 1
    return is_vector and not is_dask(items) and any(isinstance(item, str) for item in items)


def _is_list_of_rows(items: list[Any] | tuple[Any, ...]) -> bool:
    return bool(items) and all(_dimensions(item) < 2 for item in items[:32])


def _dimensions(item: Any) -> int:
    if is_frame(item):  # a lazy one has no shape
        return 2
    if hasattr(item, "shape"):
        return len(item.shape)
    if isinstance(item, list | tuple):  # NumPy raises on ragged lists; `as_table` explains them
        return 1 + (_dimensions(item[0]) if item else 0)
    return np.ndim(item)
