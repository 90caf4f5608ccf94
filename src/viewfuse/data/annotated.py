"""The views in an AnnData or MuData. Both are recognised by their attributes, not imported."""

from typing import Any

import numpy as np

from viewfuse._runtime.types import Array
from viewfuse.data.join import Part, check_unique
from viewfuse.errors import InputError


def is_mudata(data: Any) -> bool:
    return hasattr(type(data), "obsmap") and hasattr(data, "mod")


def is_anndata(data: Any) -> bool:
    return hasattr(type(data), "obs_names") and not is_mudata(data)


def anndata_part(data: Any, name: str) -> Part:
    table = data.X
    if table is None:
        raise InputError(f"View {name!r} has no `X`. Put the values to cluster there.")
    if data.isbacked:
        table = table.to_memory() if hasattr(table, "to_memory") else table[...]
    ids, features = np.asarray(data.obs_names, object), np.asarray(data.var_names, object)
    return Part(name, f"view {name!r}", table, ids, features)


def mudata_parts(data: Any) -> tuple[list[Part], Array]:
    """One part for each modality, and the order of the samples."""
    parts = [anndata_part(modality, name) for name, modality in data.mod.items()]
    order = np.asarray(data.obs_names, object)
    for part in parts:
        check_unique(np.asarray(part.ids), part.source)
    if set(order) != set().union(*(np.asarray(part.ids) for part in parts)):
        raise InputError(
            "The MuData lists other observations than its modalities hold. Call its `update()`."
        )
    return parts, order


def by_feature_type(part: Part, types: Any) -> list[Part]:
    """One part for each feature type, named after it, as 10x Genomics' files mix several."""
    types = np.asarray(types, object)
    return [part.columns(types == kind, str(kind)) for kind in dict.fromkeys(types)]


def by_listed_type(part: Part, var: Any) -> list[Part]:
    """Split an AnnData's table if its `var` keeps the mixed feature types of a 10x file."""
    types = var.get("feature_types")
    if types is None or types.nunique() < 2 or types.isna().any():
        return [part]
    return by_feature_type(part, types)
