"""Where the samples are drawn: on the tissue, on the user's own maps, and on our t-SNE."""

from collections.abc import Mapping
from math import isnan
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from viewfuse._runtime.types import Array
from viewfuse.data import Views
from viewfuse.data.metadata import batch_codes
from viewfuse.errors import InputError
from viewfuse.explanation.batches import side_by_side
from viewfuse.io.singlecell.maps import stored_maps
from viewfuse.methods.base import MultiViewClustering
from viewfuse.report.sample_map import sample_map

GRID = 10_000  # positions are whole numbers up to this, which is finer than any screen


def own_maps(given: Any, views: Views) -> dict[str, Array]:
    """(n_samples, 2) positions by name, from a dict of them, or from the `obsm` of some inputs.

    A sample that a map lacks is NaN.
    """
    if isinstance(given, Mapping):
        return {str(name): _checked(name, points, views) for name, points in given.items()}
    found = {}
    for source in given if isinstance(given, list | tuple) else [given]:
        path_or_data = Path(source) if isinstance(source, str | PathLike) else source
        for name, frame in stored_maps(path_or_data).items():
            if views.ids is not None and frame.index.is_unique:
                found[name] = frame.reindex(views.ids).to_numpy(float)
    return found


def all_maps(
    model: MultiViewClustering, shown: Views, rows: Array, embedded: Array, own: Mapping[str, Array]
) -> list[dict[str, Any]]:
    """The page opens with the first."""
    _, sections = batch_codes(shown.batch, shown.ids, len(shown))
    complete, partial = [], []
    if shown.coordinates is not None:
        complete.append(_map("Tissue", side_by_side(shown.coordinates, sections), is_tissue=True))
    for name in sorted(own, key=_precedence):
        points, is_tissue = own[name][rows], _is_tissue(name)
        is_placed = np.asarray(np.isfinite(points).all(axis=1))
        if not is_placed.any() or (is_tissue and shown.coordinates is not None):
            continue
        if is_placed.all():
            points = side_by_side(points, sections) if is_tissue else points
            complete.append(_map(name, points, is_tissue))
        else:
            points = np.where(is_placed[:, None], points, np.nan)
            partial.append(_map(f"{name} (not all samples)", points, is_tissue))
    ours = _map("t-SNE", sample_map(model).place(rows, embedded), is_tissue=False)
    return [*complete, ours, *partial]


def _is_tissue(name: str) -> bool:
    return "spatial" in name.lower()


def _precedence(name: str) -> tuple[bool, bool]:
    return not _is_tissue(name), "umap" not in name.lower()


def _checked(name: Any, points: Any, views: Views) -> Array:
    if isinstance(points, pd.DataFrame) and views.ids is not None:
        by_id = points.set_axis(points.index.astype(str))
        if by_id.index.is_unique and by_id.index.isin(views.ids).any():
            points = by_id.reindex(views.ids)
    points = np.asarray(points)
    if points.shape not in ((len(views), 2), (len(views), 3)) or points.dtype.kind not in "iuf":
        raise InputError(
            f"The map {name!r} has shape {points.shape} and type {points.dtype}. "
            f"Give two numbers for each of the {len(views)} samples."
        )
    return np.asarray(points[:, :2], float)


def _map(name: str, points: Array, is_tissue: bool) -> dict[str, Any]:
    """In a tissue the second axis points down, as in an image."""
    points = points[:, :2] * (1, -1 if is_tissue else 1)
    points = points - np.nanmin(points, axis=0)
    grid = np.rint(points * GRID / (np.nanmax(points) or 1))
    x, y = ([None if isnan(at) else int(at) for at in axis] for axis in grid.T.tolist())
    return {"name": name, "x": x, "y": y, "isTissue": is_tissue}
