"""Read batches, coordinates and graphs, from the input itself or from files of their own."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from viewfuse._runtime.types import Sparse
from viewfuse.data import Views
from viewfuse.data.metadata import as_batch, as_coordinates, as_covariates, as_graphs
from viewfuse.errors import InputError, quoted
from viewfuse.io import annotations
from viewfuse.io.edges import read_edge_list
from viewfuse.io.formats import read_file
from viewfuse.io.request import Labels, Request, option
from viewfuse.io.tables.naming import template
from viewfuse.io.tables.sheet import Sheet, column_labels

_POSITION_FILES = ("**/tissue_positions*", "*cells.parquet", "*cells.csv*")  # Visium's and Xenium's
_VISIUM_COLUMNS = ["pxl_col_in_fullres", "pxl_row_in_fullres"]
_VISIUM_WIDTH = 5  # in_tissue, the array's row and column, and the pixel's row and column
_MATRIX_SUFFIXES = (*annotations.ARRAY_SUFFIXES, ".mtx")

Column = tuple[str, list[Labels]]  # its name, and all places that hold it


class Source(NamedTuple):
    """Where something is found. Without a path, `name` is part of the input."""

    path: Path | None
    name: str | None = None


def sources(given: Any) -> list[Source] | None:
    """From names, files and FILE:COLUMN. None if `given` holds the values themselves."""
    items = given if isinstance(given, list | tuple) else [] if given is None else [given]
    if not all(isinstance(item, str | PathLike) for item in items):
        return None
    found = []
    for item in map(str, items):
        path, _, column = item.rpartition(":")
        if Path(item).is_file() or _position_files(Path(item)):
            found.append(Source(Path(item)))
        else:
            found.append(Source(Path(path), column) if Path(path).is_file() else Source(None, item))
    return found


def _position_files(folder: Path) -> list[Path]:
    """Those of the first kind that the folder has."""
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in _POSITION_FILES)), [])


def names_in_input(given: Any) -> tuple[str, ...]:
    return tuple(str(source.name) for source in sources(given) or () if source.path is None)


def add_context(views: Views, given: dict[str, Any], request: Request, in_order: bool) -> None:
    """Set the views' `batch`, `adjust_for`, `coordinates` and `graphs` from those in `given`."""
    request.check_all_found(*given)
    batch, covariates, coordinates, graphs = (
        _read(role, given[role], views, request, in_order)
        for role in ("batch", "adjust_for", "coordinates", "graphs")
    )
    n = len(views)
    views.batch = None if batch is None else as_batch(batch, n)
    views.adjust_for = None if covariates is None else as_covariates(covariates, n, views.ids)
    views.coordinates = None if coordinates is None else as_coordinates(coordinates, n, views.ids)
    views.graphs = None if graphs is None else as_graphs(graphs, n, views.ids)


def _read(role: str, given: Any, views: Views, request: Request, in_order: bool) -> Any:
    if not (listed := sources(given)):
        return given if listed is None else None
    if role == "graphs":
        return [graph for each in listed for graph in _graphs(each, views, request, in_order)]
    named = [
        (name, annotations.matched_labels(column, views, in_order or each.path is not None))
        for each in listed
        for name, column in _columns(role, each, views, request)
    ]
    if role == "adjust_for":
        return dict(named)
    columns = [column for _, column in named]
    table = np.column_stack(columns)
    if role == "coordinates":
        return np.where(pd.isna(table), np.nan, table)
    return table[:, 0] if len(columns) == 1 else table


def _columns(role: str, source: Source, views: Views, request: Request) -> list[Column]:
    if source.path is None:
        found = request.taken[role, str(source.name)]
        name = str(source.name)
        return [(name, found)] if found[0].values.ndim == 1 else _split(name, found[0], len(views))
    if source.path.suffix.lower() in annotations.ARRAY_SUFFIXES:
        values = np.squeeze(np.array(_arrays(role, source)))
        return _split(
            source.name or source.path.stem, Labels(values, None, str(source.path)), len(views)
        )

    path = _position_files(source.path)[0] if source.path.is_dir() else source.path
    own = Request(id_part=request.id_part, encoding=request.encoding)
    sheet = annotations.fitted_sheet(annotations.annotation_sheet(path, own), views, own)
    chosen = _chosen(role, sheet, source.name)
    if source.name is None and sheet.names is not None and len(chosen) < len(sheet.names):
        views.notes += (
            f"The coordinates are the columns {quoted(sheet.names[chosen])} of {path}.",
        )
    names = sheet.columns if sheet.names is None else sheet.names
    return [(str(names[at]), [column_labels(sheet, at, role)]) for at in chosen]


def _chosen(role: str, sheet: Sheet, name: str | None) -> list[int]:
    names = [] if sheet.names is None else list(sheet.names)
    numbers = list(map(str, sheet.columns))
    for choices in (names, numbers):
        if name is not None and name in choices:
            return [choices.index(name)]
    if name is None and role == "batch" and len(numbers) == 1:
        return [0]
    if name is None and role == "adjust_for":
        return list(range(len(numbers)))
    if name is None and role == "coordinates" and (axes := _axes(names, len(numbers))):
        return axes
    doubt = ""
    if name is None and role == "coordinates" and len(numbers) == 3:
        doubt = f"The last column of {sheet.source} may be a third axis, or something else. "
    raise InputError(
        f"{doubt}Name the columns of {sheet.source} for {option(role)}, each as FILE:COLUMN. "
        f"Its columns are: {quoted(names or numbers, 20)}."
    )


def _axes(names: list[str], width: int) -> list[int]:
    """The columns of coordinates, if the table leaves no doubt about them."""
    is_series = len(set(map(template, names))) == 1  # such as dim1, dim2 and dim3
    if width == 2 or (width == 3 and is_series):
        return list(range(width))
    if set(_VISIUM_COLUMNS) <= set(names):
        return list(map(names.index, _VISIUM_COLUMNS))
    if width == _VISIUM_WIDTH and not names:  # older Space Ranger writes no header
        return [4, 3]
    # Axes have one name but for a letter: x_centroid and y_centroid, or CenterX and CenterY.
    lowered = [name.lower() for name in names]
    families = [
        [f"{name[:at]}{axis}{name[at + 1 :]}" for axis in "xyz"]
        for name in lowered
        for at, letter in enumerate(name)
        if letter == "x"
    ]
    found = [family for family in families if family[1] in lowered]
    return [lowered.index(name) for name in found[0] if name in lowered] if len(found) == 1 else []


def _split(name: str, labels: Labels, n_samples: int) -> list[Column]:
    table = labels.values.reshape(len(labels.values), -1)
    is_turned = labels.ids is None and len(table) != n_samples
    columns = enumerate(table if is_turned else table.T, start=1)
    return [(f"{name} {at}", [replace(labels, values=column)]) for at, column in columns]


def _arrays(role: str, source: Source) -> list[Any]:
    """The named variable of a file of arrays, or its only one. A cell gives several."""
    assert source.path is not None
    if source.path.suffix.lower() == ".mtx":
        return [getattr(read_file(source.path, Request())[0], "table", None)]
    variables = annotations.array_variables(source.path)
    name = next(iter(variables)) if source.name is None and len(variables) == 1 else source.name
    if name not in variables:
        raise InputError(
            f"Name the variable of {source.path} for {option(role)}, as FILE:NAME. "
            f"Its variables are: {quoted(variables, 20)}."
        )
    return variables[name] if isinstance(variables[name], list) else [variables[name]]


def _graphs(source: Source, views: Views, request: Request, in_order: bool) -> list[Any]:
    if source.path is None:
        found = request.taken["graphs", str(source.name)]
        return [_in_sample_order(each, views, in_order) for each in found]
    if source.path.suffix.lower() in _MATRIX_SUFFIXES:
        return _arrays("graphs", source)
    return [read_edge_list(source.path, views, request)]


def _in_sample_order(graph: Labels, views: Views, in_order: bool) -> Sparse:
    (matrix,) = as_graphs(graph.values, graph.values.shape[0], graph.ids) or ()
    rows = annotations.rows_of(graph.ids, matrix.shape[0], graph.source, views, in_order)
    known = np.flatnonzero(rows >= 0)
    shape = len(rows), matrix.shape[0]
    choice = sparse.csr_array((np.ones(len(known), np.float32), (known, rows[known])), shape)
    return choice @ matrix @ choice.T
