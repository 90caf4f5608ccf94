"""Find views and labels among named arrays (MAT, npz, Zarr) by a rule about their shapes.

The samples are the dimension that the views share; a vector of classes settles ties.
"""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from viewfuse._runtime.types import Array, Table, as_dense
from viewfuse.data.columns.parsing import texts
from viewfuse.data.join import Part
from viewfuse.errors import InputError, quoted
from viewfuse.io import limits
from viewfuse.io.arrays.conventions import as_presence, from_triplets
from viewfuse.io.request import Labels, Request, option, stem
from viewfuse.io.tables.sheet import as_labels

Variables = dict[str, Any]  # arrays, sparse matrices, and lists for MATLAB's cells

_LABEL_NAME = re.compile(r"(.*\.)?(y|gt|gnd|.*truth|.*labels?|class(es)?|targets?)", re.IGNORECASE)
_ID_NAME = re.compile(r"(.*\.)?(sample_?)?(ids?|samples|names)", re.IGNORECASE)


def variable_parts(variables: Variables, path: Path, request: Request) -> list[Part]:
    """The views among the variables. Their labels go to the request."""
    chosen = request.offer("variable", variables)
    truth = request.offer("truth", variables)
    excluded = request.offer("exclude", variables)
    excluded += _take_context(variables, path, request)
    free = {k: v for k, v in variables.items() if k not in [*chosen, *truth, *excluded]}
    vectors = {name: as_vector(free[name], name) for name in free}
    classes = {k: v for k, v in vectors.items() if v is not None and _is_classes(v, k)}
    if truth:
        classes = {truth[0]: named_vector(variables, truth[0], path)}
    lengths = {len(vector) for vector in classes.values()}

    variables = _expand_triplets(variables, lengths, path, request)
    candidates = {name: variables[name] for name in free if name not in classes}
    picked = chosen or _find_views(candidates, lengths, path)
    tables = _tables({name: variables[name] for name in picked}, path)
    told = request.transposes(path, stem(path))
    n = _sample_count(tables, lengths, told, path, request)
    in_columns = told or {table.shape[0] == n for table in _oblong(tables)} == {False}
    parts = []
    for name, table in tables.items():
        if table.shape[1] == n and (table.shape[0] != n or in_columns):
            table = table.T
            request.notes.append(f"In {path}, the samples of {name!r} are its columns.")
        parts.append(Part(name, f"{path} (variable {name!r})", table))

    matrices = {k: v for k, v in (candidates | tables).items() if _is_matrix(v) and k not in chosen}
    parts, masks = _apply_mask(parts, matrices, path, request)
    used = [*picked, *excluded, *masks]
    for name, vector in vectors.items():
        if vector is not None and len(vector) == n and _ID_NAME.fullmatch(name):
            used.append(name)
            for part in parts:
                part.ids = texts(vector)
    fitting = {name: vector for name, vector in classes.items() if truth or len(vector) == n}
    if name := _pick_labels(fitting, path, request):
        used.append(name)
        labels = as_labels(pd.Series(fitting[name]))
        request.labels.append(Labels(labels, parts[0].ids, f"{path} (variable {name!r})"))
        parts = [part for part in parts if not _repeats(part.table, fitting[name])]
    if unused := [name for name in variables if name not in used]:
        request.notes.append(
            f"Unused in {path}: {quoted(unused)}. To choose the views, use {option('variable')}. "
            f"Others may serve as {option('batch')}, {option('coordinates')} or {option('graphs')}."
        )
    return parts


def as_vector(value: Any, name: str = "") -> Array | None:
    """A variable as one value for each sample, if it can be read so."""
    if isinstance(value, list):
        if value and all(isinstance(item, np.ndarray) and item.size == 1 for item in value):
            return np.array([item.item() for item in value], object)
        copies: list[Any] = list(map(as_vector, value))  # labels may be stored for each view
        is_same = all(copy is not None and np.array_equal(copy, copies[0]) for copy in copies)
        return copies[0] if copies and is_same else None
    if value is None or not 1 <= value.ndim <= 2 or 0 in value.shape:
        return None
    if value.ndim == 1 or 1 in value.shape:
        return np.asarray(as_dense(value)).ravel()
    if _LABEL_NAME.fullmatch(name) and isinstance(value, np.ndarray) and _is_numeric(value):
        for indicators in (value, value.T):
            if np.isin(indicators, (-1, 0, 1)).all() and ((indicators == 1).sum(1) == 1).all():
                return indicators.argmax(axis=1)
    return None


def named_vector(variables: Variables, name: str, path: Path) -> Array:
    vector = as_vector(variables[name], "labels")
    if vector is None:
        raise InputError(
            f"In {path}, {name!r} is not a vector with one label for each sample. "
            f"Name another variable in {option('truth')}."
        )
    return vector


def stored_labels(variables: Variables, n: int, path: Path, request: Request) -> Array:
    """The labels in a file that is given as the truth."""
    names = request.offer("truth", variables)
    request.check_all_found("truth")
    if not names:
        vectors = {name: as_vector(value, name) for name, value in variables.items()}
        names = [name for name, v in vectors.items() if v is not None and len(v) == n]
    if len(names) != 1:
        raise InputError(
            f"{path} has {len(names)} vectors of {n} labels among {quoted(variables)}. "
            f"Name the right one in {option('truth_column')}."
        )
    return as_labels(pd.Series(named_vector(variables, names[0], path)))


def _take_context(variables: Variables, path: Path, request: Request) -> list[str]:
    """Hand the batches, coordinates and graphs to the request. Returns their names."""
    names = []
    for role in ("batch", "coordinates", "graphs"):
        for name in request.offer(role, variables):
            items = _items(variables[name])
            if role != "graphs" and (vector := as_vector(variables[name])) is not None:
                items = [as_labels(pd.Series(vector)) if role == "batch" else vector]
            if not all(hasattr(item, "shape") for item in items):
                raise InputError(
                    f"In {path}, {name!r} is no array. Name another in {option(role)}."
                )
            for item in items:
                request.take(role, name, Labels(item, None, f"{path} (variable {name!r})"))
            names.append(name)
    return names


def _expand_triplets(
    variables: Variables, lengths: set[int], path: Path, request: Request
) -> Variables:
    """Three columns hold triplets only if their length is not that of labels or of another view."""
    arrays = [item for value in variables.values() for item in _items(value) if _is_matrix(item)]
    taken = lengths | {size for array in arrays if 3 not in array.shape for size in array.shape}
    expanded = dict(variables)
    for name, value in variables.items():
        found = [from_triplets(item) for item in _items(value)]
        found = [None if m is None or m.nnz in taken else m for m in found]
        if any(matrix is not None for matrix in found) and not request.includes(name):
            pairs = zip(_items(value), found, strict=True)
            items = [
                item if m is None else limits.Budget(path).checked_sparse(m) for item, m in pairs
            ]
            expanded[name] = items if isinstance(value, list) else items[0]
            request.notes.append(
                f"In {path}, {name!r} was read as the (row, column, value) triplets of a sparse "
                f"matrix. To take it as it stands, use {option('include')}."
            )
    return expanded


def _apply_mask(
    parts: list[Part], matrices: Variables, path: Path, request: Request
) -> tuple[list[Part], list[str]]:
    """The views with their absent samples marked, and the name of the matrix that marks them."""
    for name, matrix in matrices.items():
        views = [part for part in parts if part.name != name]
        present = as_presence(matrix, name, [view.table for view in views])
        if present is not None and not request.includes(name):
            request.notes.append(
                f"In {path}, {name!r} was read as the record of which sample has which view. "
                f"To take it as it stands, use {option('include')}."
            )
            return [replace(view, present=present[:, v]) for v, view in enumerate(views)], [name]
    return parts, []


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _find_views(variables: Variables, lengths: set[int], path: Path) -> list[str]:
    """The one cell of matrices, or else the loose matrices that share the samples."""
    cells = {
        name: value
        for name, value in variables.items()
        if isinstance(value, list) and value and all(map(_is_numeric, value))
    }
    groups = [[name] for name, cell in cells.items() if any(map(_is_matrix, cell))]
    if len(groups) > 1:  # a cell of other sizes holds settings or results
        shared = {name: _shared(cells[name]) for (name,) in groups}
        fitting = [[name] for name, own in shared.items() if own & (lengths or own)]
        groups = fitting or groups
    if not groups:
        matrices = {name: value for name, value in variables.items() if _is_matrix(value)}
        sizes = {size for matrix in matrices.values() for size in matrix.shape}
        sharing = {
            tuple(name for name, matrix in matrices.items() if size in matrix.shape)
            for size in sizes & lengths or sizes
        }
        groups = sorted(list(g) for g in sharing if not any(set(g) < set(h) for h in sharing))
    if not groups:  # a single sample, or a single feature
        loose = [k for k, v in variables.items() if _is_numeric(v) and max(v.shape) > 1]
        groups = [[name] for name in cells] or ([loose] if loose else [])
    if not groups:
        raise InputError(
            f"{path} holds no matrix of numbers; its variables are: {quoted(variables)}. "
            "Save each view as a matrix of samples by features."
        )
    if len(groups) > 1:
        raise InputError(
            f"In {path}, the views could be {' or '.join(quoted(group) for group in groups)}. "
            f"Pick with {option('variable')}."
        )
    return groups[0]


def _tables(variables: Variables, path: Path) -> dict[str, Table]:
    tables = {}
    for name, value in variables.items():
        is_cell = isinstance(value, list)
        for number, table in enumerate(_items(value), 1):
            if not _is_numeric(table):
                raise InputError(
                    f"In {path}, {name!r} is not a matrix of numbers or a cell of such matrices. "
                    f"Name another in {option('variable')}."
                )
            tables[f"{name}{number}" if is_cell else name] = (
                table[:, None] if table.ndim == 1 else table
            )
    return tables


def _sample_count(
    tables: dict[str, Table], lengths: set[int], told: bool | None, path: Path, request: Request
) -> int:
    sizes = _shared(list(tables.values()))
    if told is not None:
        sizes &= {table.shape[int(told)] for table in tables.values()}
    if not sizes:
        shapes = ", ".join(f"{name} is {t.shape[0]} x {t.shape[1]}" for name, t in tables.items())
        raise InputError(
            f"The views in {path} share no number of samples: {shapes}. Give each a row for every "
            f"sample, NaN where it is absent, or pick others with {option('variable')}."
        )
    sizes = sizes & lengths or sizes
    if len(sizes) == 1:
        return sizes.pop()
    rows, columns = next(iter(tables.values())).shape
    request.notes.append(
        f"The shapes in {path} allow {rows} samples in rows or {columns} in columns. "
        f"Rows were taken; for columns, use {option('transpose')}."
    )
    return int(rows)


def _pick_labels(classes: dict[str, Array], path: Path, request: Request) -> str:
    names = [name for name in classes if _LABEL_NAME.fullmatch(name)] or list(classes)
    if any(not np.array_equal(classes[name], classes[names[0]]) for name in names[1:]):
        request.notes.append(
            f"In {path}, any of {quoted(names)} could be the truth. Pick with {option('truth')}."
        )
        return ""
    return names[0] if names else ""


def _is_classes(vector: Array, name: str) -> bool:
    values = pd.Series(vector).dropna().infer_objects()
    if values.dtype.kind == "f" and not (values == values.round()).all():
        return False
    return bool(_LABEL_NAME.fullmatch(name)) or 1 < values.nunique() <= len(vector) / 2


def _repeats(table: Table, labels: Array) -> bool:
    return table.shape[1] == 1 and np.array_equal(as_dense(table)[:, 0], labels)


def _shared(tables: list[Table]) -> set[int]:
    return set.intersection(*(set(table.shape) for table in tables))


def _oblong(tables: dict[str, Table]) -> list[Table]:
    return [table for table in tables.values() if table.shape[0] != table.shape[1]]


def _is_numeric(value: Any) -> bool:
    is_array = hasattr(value, "dtype") and value.dtype.kind in "biuf"
    return is_array and 1 <= value.ndim <= 2 and 0 not in value.shape


def _is_matrix(value: Any) -> bool:
    return _is_numeric(value) and value.ndim == 2 and min(value.shape) > 1
