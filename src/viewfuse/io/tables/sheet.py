"""A table from a text file, worksheet or Parquet file, and its way to becoming views."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from viewfuse._runtime.types import Array
from viewfuse.data.frames import Origin, as_levels, as_numbers, encode, texts
from viewfuse.data.join import Part
from viewfuse.data.values import as_text
from viewfuse.errors import InputError, quoted
from viewfuse.io.request import Labels, Request, option
from viewfuse.io.tables.cells import unescape_cell
from viewfuse.io.tables.layout import Layout, as_name

_SUMMARY_ROW = re.compile(r"(grand )?totals?:?|sum|mean|average", re.IGNORECASE)


@dataclass
class Sheet:
    """Cells without their header and IDs, and where in the file each row and column was."""

    name: str
    path: Path
    source: str
    cells: pd.DataFrame
    ids: Array | None
    names: Array | None
    rows: Array
    columns: Array
    id_heading: str = ""
    decimal: str = "."
    is_transposed: bool = False
    may_have_spacers: bool = True  # empty rows that a person put there, which are not samples

    def transposed(self) -> "Sheet":
        return replace(
            self,
            cells=self.cells.T.infer_objects(),
            ids=self.names,
            names=self.ids,
            rows=self.columns,
            columns=self.rows,
            is_transposed=not self.is_transposed,
        )

    def take_rows(self, keep: Array) -> "Sheet":
        if keep.all():
            return self
        ids = None if self.ids is None else self.ids[keep]
        return replace(self, cells=self.cells.iloc[keep], ids=ids, rows=self.rows[keep])

    def take_columns(self, keep: Array) -> "Sheet":
        if keep.all():
            return self
        names = None if self.names is None else self.names[keep]
        cells = self.cells.iloc[:, keep]
        return replace(self, cells=cells, names=names, columns=self.columns[keep])

    def with_ids_from(self, column: int) -> "Sheet":
        ids = as_ids(self.cells.iloc[:, column])
        heading = "" if self.names is None else self.names[column]
        rest = self.take_columns(np.arange(len(self.columns)) != column)
        return replace(rest, ids=ids, id_heading=heading)

    def place(self, row: int, column: int) -> str:
        """A cell as the user finds it in the file."""
        axes = [(self.rows[row], self.ids, row), (self.columns[column], self.names, column)]
        down, across = (
            f"{number}" + ("" if labels is None else f" ({labels[at]!r})")
            for number, labels, at in (axes[::-1] if self.is_transposed else axes)
        )
        return f"row {down}, column {across}"

    def empty_rows(self) -> Array:
        empty = np.ones(len(self.rows), bool)
        for column in range(len(self.columns)):  # most rows are cleared by the first column
            if not empty.any():
                break
            empty[empty] = _is_blank(self.cells.iloc[:, column][empty])
        return empty


def make_sheet(
    name: str, path: Path, source: str, cells: pd.DataFrame, layout: Layout, request: Request
) -> Sheet:
    """Set the IDs apart, and drop the empty rows and columns that only space a table out.

    The index of `cells` holds each row's number in the file.
    """
    width = cells.shape[1]
    names = None if layout.names is None else texts([*layout.names, *[""] * width][:width])
    rows, columns = cells.index.to_numpy(), np.arange(1, width + 1)
    sheet = Sheet(name, path, source, cells, None, names, rows, columns)
    if layout.id_column is not None:
        sheet = sheet.with_ids_from(layout.id_column)
    sheet = sheet.take_columns(~_spacer_columns(sheet, layout, request))
    if sheet.ids is None:
        return sheet  # its empty rows may be absent samples, which only the other files can tell
    nameless = sheet.ids == ""
    if nameless.any() and not (empty := sheet.take_rows(nameless).empty_rows()).all():
        raise InputError(
            f"In {source}, row {sheet.rows[nameless][empty.argmin()]} has values but no ID. "
            f"Give it one or delete it; or name another column with {option('id_column')}."
        )
    keep = ~nameless
    last = np.flatnonzero(keep)[-1:]
    if keep.sum() > 1 and _SUMMARY_ROW.fullmatch(label := sheet.ids[last[0]]):
        request.notes.append(f"The last row of {source}, {label!r}, is a summary and was left out.")
        keep[last] = False
    return sheet.take_rows(keep)


def sheet_part(sheet: Sheet, request: Request) -> Part:
    """The sheet's features as numbers. Its truth column goes to the request instead."""
    if sheet.names is not None:
        for name in request.offer("truth", sheet.names):
            cells = sheet.cells.iloc[:, list(sheet.names).index(name)]
            request.labels.append(Labels(as_labels(cells, sheet.decimal), sheet.ids, sheet.source))
        sheet = sheet.take_columns(wanted_columns(sheet.names, sheet.source, request))
    if sheet.ids is not None and "" in sheet.ids:
        raise InputError(f"A sample in {sheet.source} has no ID. Give every sample one.")
    origin = Origin(sheet.source, sheet.place, f"name the column in {option('exclude')}")
    origin.decimal, origin.decimal_option = sheet.decimal, f" (see {option('decimal')})"
    cells = sheet.cells.copy(deep=False)
    cells.columns = pd.RangeIndex(cells.shape[1]) if sheet.names is None else sheet.names
    table, features = encode(cells, origin, request.notes)
    is_unnamed = sheet.names is None and np.array_equal(features, texts(cells.columns))
    return Part(sheet.name, sheet.source, table, sheet.ids, None if is_unnamed else features)


def wanted_columns(names: Array, source: str, request: Request) -> Array:
    """Mark the columns that become features."""
    keep = request.feature_mask(names)
    if excluded := [name for name in names[~keep] if name not in request.truth]:
        request.notes.append(f"Excluded from {source}: {quoted(excluded)}.")
    prefixed = np.array([name.startswith(tuple(request.prefixes)) for name in names], bool)
    if prefixed.any() and (keep & ~prefixed).any():
        request.notes.append(
            f"Unused in {source}, as they have none of the prefixes: "
            f"{quoted(names[keep & ~prefixed])}."
        )
    return keep & prefixed if prefixed.any() else keep


def split_by_prefix(part: Part, request: Request) -> list[Part]:
    """One view for each prefix. A column that has several goes to the longest."""
    if not request.prefixes or part.features is None:
        return [part]
    by_length = sorted(request.prefixes, key=len, reverse=True)
    owner = np.array([next(filter(f.startswith, by_length), None) for f in part.features], object)
    starts = (re.match(r"[^\W_]*[\W_]?", feature) for feature in part.features)
    found = request.offer("prefixes", [*filter(None, owner), *(m[0] for m in starts if m)])
    return [part.columns(owner == p, p.strip("_.:-/| ") or p) for p in found] or [part]


def as_ids(cells: pd.Series | pd.Index) -> Array:
    """IDs as text; "" where there is none."""
    ids = np.array([as_name(as_text(cell).strip()) for cell in cells.tolist()], object)
    ids[np.asarray(pd.isna(cells))] = ""
    return ids


def as_labels(cells: pd.Series, decimal: str = ".") -> Array:
    """Classes as whole numbers if they all are, else as text; None where unknown."""
    numbers = as_numbers(cells, decimal)
    if numbers is not None and all(n.is_integer() for n in numbers[~np.isnan(numbers)]):
        return np.array([None if n != n else int(n) for n in numbers], object)
    return np.array([level and unescape_cell(level) for level in as_levels(cells)], object)


def _is_blank(cells: pd.Series) -> Array:
    blank = cells.isna().to_numpy()
    if cells.dtype.kind == "O":
        blank = blank | np.array([isinstance(c, str) and not c.strip() for c in cells], bool)
    return blank


def _spacer_columns(sheet: Sheet, layout: Layout, request: Request) -> Array:
    spacer = np.zeros(len(sheet.columns), bool)
    if sheet.names is None:  # an empty column between others is a feature that is missing
        for inwards in (range(len(spacer)), reversed(range(len(spacer)))):
            for column in inwards:
                if not _is_blank(sheet.cells.iloc[:, column]).all():
                    break
                spacer[column] = True
        return spacer
    for column in map(int, np.flatnonzero(sheet.names == "")):
        cells = sheet.cells.iloc[:, column]
        spacer[column] = _is_blank(cells).all()
        if sheet.columns[column] == 1 and layout.id_column != 0 and not spacer[column]:
            request.notes.append(f"The unnamed first column of {sheet.source} was left out.")
            spacer[column] = True
    return spacer
