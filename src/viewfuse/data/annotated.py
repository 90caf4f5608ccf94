"""The views in an AnnData or MuData. Both are recognised by their attributes, not imported."""

import re
from itertools import chain
from typing import Any

import numpy as np

from viewfuse._runtime.types import Array, Table
from viewfuse.data.join import Part, check_unique
from viewfuse.errors import InputError, quoted

# The feature types with which Xenium and its kin measure their own noise.
_CONTROLS = re.compile(
    r"negative control (probe|codeword)|(unassigned|deprecated|blank) codeword|genomic control",
    re.IGNORECASE,
)


def is_mudata(data: Any) -> bool:
    return hasattr(type(data), "obsmap") and hasattr(data, "mod")


def is_anndata(data: Any) -> bool:
    return hasattr(type(data), "obs_names") and not is_mudata(data)


def matrix(data: Any) -> Table:
    """An AnnData's `X` in memory, or None if it has none."""
    if not data.isbacked:
        return data.X
    if "X" not in data.file:
        return None
    return data.X.to_memory() if hasattr(data.X, "to_memory") else data.X[...]


def anndata_part(data: Any, name: str) -> Part:
    table = matrix(data)
    if table is None:
        raise InputError(
            f"View {name!r} has no `X`. Choose the values to cluster with "
            "`read_views(data, layer=..., obsm=...)`."
        )
    ids, features = np.asarray(data.obs_names, object), np.asarray(data.var_names, object)
    return Part(name, f"view {name!r}", table, ids, features)


def mudata_parts(data: Any, notes: list[str]) -> tuple[list[Part], Array]:
    """One part for each modality that has an `X`, and the order of their samples."""
    for name, modality in data.mod.items():
        check_unique(np.asarray(modality.obs_names), f"view {name!r}")
    if set(data.obs_names) != set().union(*(modality.obs_names for modality in data.mod.values())):
        raise InputError(
            "The MuData lists other observations than its modalities hold. Call its `update()`."
        )
    filled = {name: each for name, each in data.mod.items() if each.isbacked or each.X is not None}
    if empty := [name for name in data.mod if name not in filled]:
        notes.append(f"Unused, as they have no `X`: the modalities {quoted(empty)}.")
    # If none has an X, `anndata_part` names the remedy.
    parts = [anndata_part(each, name) for name, each in (filled or data.mod).items()]
    parts = without_controls(parts, notes)
    return parts, listed_order(data.obs_names, parts)


def listed_order(listed: Any, parts: list[Part]) -> Array:
    """The parts' samples in the order of a list. Those that it lacks come last."""
    held = dict.fromkeys(chain(*(np.asarray(part.ids) for part in parts)))
    first = (sample for sample in listed if sample in held)
    return np.array(list(dict.fromkeys(chain(first, held))), object)


def by_feature_type(part: Part, types: Any) -> list[Part]:
    """One part for each feature type, named after it, as 10x Genomics' files mix several."""
    types = np.asarray(types, object)
    return [part.columns(types == kind, str(kind)) for kind in dict.fromkeys(types)]


def without_controls(parts: list[Part], notes: list[str]) -> list[Part]:
    controls = [part.name for part in parts if _CONTROLS.fullmatch(part.name)]
    if len(controls) in (0, len(parts)):
        return parts
    notes.append(
        f"Unused, as they are the assay's controls: {quoted(controls)}. "
        "To use one, name it in `views=` / `--views` as the input is read."
    )
    return [part for part in parts if part.name not in controls]


def by_listed_type(part: Part, var: Any) -> list[Part]:
    """Split an AnnData's table if its `var` keeps the mixed feature types of a 10x file."""
    types = var.get("feature_types")
    if types is None or types.nunique() < 2 or types.isna().any():
        return [part]
    return by_feature_type(part, types)
