"""A table from a text file, worksheet or Parquet file, and its way to becoming views."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from viewfuse._runtime.types import Array
from viewfuse.data.columns.encoding import Origin
from viewfuse.data.columns.parsing import as_levels, as_numbers, texts
from viewfuse.data.columns.table import table_parts
from viewfuse.data.columns.words import is_text
from viewfuse.data.ids import HEAD_ROWS, ROW_NUMBER_HEADING, repeat_by_design
from viewfuse.data.join import Part
from viewfuse.data.values import as_text, is_word
from viewfuse.errors import InputError, quoted
from viewfuse.io.request import Labels, Request, option
from viewfuse.io.tables.cells import as_name, unescape_cell
from viewfuse.io.tables.layout import COMMENT_MARKS, Layout, Row, is_comment

# HTSeq ends its counts with rows such as "__no_feature".
_SUMMARY_ROW = re.compile(r"(grand )?totals?:?|sum|mean|average|__[a-z_]+[a-z]", re.IGNORECASE)
_BATCH_NAME = re.compile(r"batch(.?id)?", re.IGNORECASE)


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
    may_be_turned: bool = True  # the rows of a data frame are its samples
    label_rows: dict[str, Row] = field(default_factory=dict)
    n_annotations: int | None = None  # see `Layout`

    def transposed(self) -> "Sheet":
        cells = self.cells.copy(deep=False)
        for at in np.flatnonzero([dtype.kind == "O" for dtype in cells.dtypes]):
            # Afterwards, one column of text would be a cell of text in every column.
            if (numbers := as_numbers(cells.iloc[:, at], self.decimal)) is not None:
                cells.isetitem(int(at), numbers)
        is_numeric = all(dtype.kind in "iuf" for dtype in cells.dtypes)
        return replace(
            self,
            cells=cells.T if is_numeric else cells.T.infer_objects(),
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

    def without_repeating_ids(self) -> "Sheet":
        """With IDs that name groups of rows back among the columns."""
        if self.ids is None or self.names is None or self.is_transposed:
            return self
        if not repeat_by_design(self.ids, self.id_heading):
            return self
        cells = self.cells.copy(deep=False)
        cells.insert(0, self.id_heading, self.ids, allow_duplicates=True)
        number = min(set(range(1, len(self.columns) + 2)) - set(self.columns))
        names, columns = (
            np.insert(self.names, 0, self.id_heading),
            np.insert(self.columns, 0, number),
        )
        return replace(self, cells=cells, ids=None, names=names, columns=columns, id_heading="")

    def place(self, row: int, column: int) -> str:
        """A cell as the user finds it in the file."""
        axes = [(self.rows[row], self.ids, row), (self.columns[column], self.names, column)]
        down, across = (
            f"{number}" + ("" if labels is None else f" ({labels[at]!r})")
            for number, labels, at in (axes[::-1] if self.is_transposed else axes)
        )
        return f"row {down}, column {across}"

    def check_ids(self) -> None:
        if self.ids is not None and "" in self.ids:
            axis = "column" if self.is_transposed else "row"
            raise InputError(
                f"In {self.source}, {axis} {self.rows[self.ids == ''][0]} has values but no ID. "
                f"Give it one or delete it; or name another column with {option('id_column')}."
            )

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
    """Set the IDs apart, and drop the rows and columns that only space out or comment a table.

    The index of `cells` holds each row's number in the file.
    """
    width = cells.shape[1]
    names = None if layout.names is None else texts([*layout.names, *[""] * width][:width])
    rows, columns = cells.index.to_numpy(), np.arange(1, width + 1)
    sheet = Sheet(name, path, source, cells, None, names, rows, columns)
    sheet.label_rows = {next(filter(None, row)): row for row in layout.label_rows if any(row)}
    sheet.n_annotations = layout.n_annotations
    for choice in ("include", "exclude"):  # what a guess drops may still be named
        request.offer(choice, [*(layout.names or ()), *sheet.label_rows])
    if (footnotes := _footnotes(sheet)).any():
        request.notes.append(
            f"Skipped in {source} as comments: rows {quoted(sheet.rows[footnotes])}."
        )
        sheet = sheet.take_rows(~footnotes)
    if layout.id_column != 0 and (label := _closing_summary(sheet, request)):
        sheet = sheet.take_rows(sheet.rows != sheet.rows[-1])
        request.notes.append(_summary_note(source, label))
    if layout.id_column is not None:
        sheet = sheet.with_ids_from(layout.id_column)
    sheet = sheet.take_columns(~_spacer_columns(sheet, layout, request))
    if sheet.ids is None:
        return sheet  # its empty rows may be absent samples, which only the other files can tell
    keep = sheet.ids != ""
    keep[~keep] = ~sheet.take_rows(~keep).empty_rows()
    for row in np.flatnonzero(keep)[:0:-1]:
        if not _SUMMARY_ROW.fullmatch(label := sheet.ids[row]) or request.includes(label):
            break
        keep[row] = False
        request.notes.append(_summary_note(source, label))
    return sheet.take_rows(keep)


def is_footnote(row: Row) -> bool:
    """Whether a row below the header is a comment, or a lone phrase of several words."""
    is_phrase = not any(row[1:]) and (len(row[0].split()) > 2 or ": " in row[0])
    return is_comment(row) or is_phrase


def take_annotations(sheet: Sheet, request: Request) -> None:
    """Hand the columns that are named as the truth, the batch or coordinates to the request."""
    names = [] if sheet.names is None else list(sheet.names)
    for role, name in request.offer_columns(names):
        request.take(role, name, column_labels(sheet, names.index(name), role))
    for name in filter(_BATCH_NAME.fullmatch, names):
        if name not in (*request.reserved, *request.exclude, *request.include):
            request.notes.append(
                f"The column {name!r} of {sheet.source} counts as a feature. To correct for it "
                f"instead, use {option('batch')}."
            )


def column_labels(sheet: Sheet, column: int, role: str) -> Labels:
    cells = sheet.cells.iloc[:, column]
    numbers = as_numbers(cells, sheet.decimal) if role == "coordinates" else None
    values = as_labels(cells, sheet.decimal) if numbers is None else numbers
    return Labels(values, sheet.ids, sheet.source)


def sheet_parts(sheet: Sheet, request: Request) -> list[Part]:
    """The views in a sheet."""
    sheet.check_ids()
    take_annotations(sheet, request)
    if sheet.names is not None:
        sheet = sheet.take_columns(request.wanted_columns(sheet.names, sheet.source))
    leave_out = f"name the {'row' if sheet.is_transposed else 'column'} in {option('exclude')}"
    origin = Origin(
        sheet.source, sheet.place, leave_out, sheet.decimal, f" (see {option('decimal')})"
    )
    cells = sheet.cells.copy(deep=False)
    cells.columns = pd.RangeIndex(cells.shape[1]) if sheet.names is None else sheet.names
    for choice in ("text", "include"):
        request.offer(choice, texts(cells.columns))
    return table_parts(cells, sheet.name, sheet.ids, origin, request.choices, request.notes)


def split_by_prefix(part: Part, request: Request) -> list[Part]:
    """One view for each prefix. A column that has several goes to the longest."""
    if not request.prefixes or part.features is None:
        return [part]
    if part.encoding is not None and part.encoding.is_text:
        request.offer("prefixes", filter(part.encoding.columns[0].startswith, request.prefixes))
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
        return np.array([None if np.isnan(n) else int(n) for n in numbers], object)
    return np.array([level and unescape_cell(level) for level in as_levels(cells)], object)


def _closing_summary(sheet: Sheet, request: Request) -> str | None:
    """The label of a last row of totals, where it stands in a column of features."""
    if len(sheet.rows) < 3 or len(sheet.columns) < 2 or sheet.cells.dtypes.iloc[0].kind != "O":
        return None
    label = as_text(sheet.cells.iat[-1, 0]).strip()
    if not _SUMMARY_ROW.fullmatch(label) or request.includes(label):
        return None
    is_level = label in set(as_ids(sheet.cells.iloc[:-1, 0]))
    has_words = any(map(is_word, as_ids(sheet.cells.iloc[-1, 1:])))
    return None if is_level or has_words else label


def _summary_note(source: str, label: str) -> str:
    return (
        f"In {source}, the row {label!r} was left out as a summary. "
        f"To keep it, use {option('include')}."
    )


def _footnotes(sheet: Sheet) -> Array:
    """Mark the comments, and the phrases after the last values, that are as wide as the table."""
    found = np.zeros(len(sheet.rows), bool)
    filled = (at for at, (_, cells) in enumerate(sheet.cells.items()) if not _is_blank(cells).all())
    sheet = sheet.take_columns(np.arange(len(sheet.columns)) >= next(filled, 0))  # less a margin
    if len(sheet.columns) > 1 and sheet.cells.dtypes.iloc[0].kind == "O":
        first = [cell if isinstance(cell, str) else "" for cell in sheet.cells.iloc[:, 0]]
        rest = sheet.take_columns(sheet.columns > sheet.columns[0])
        is_empty = rest.empty_rows()
        if is_text(first[:HEAD_ROWS]):  # a post may begin with a hashtag, and lack its label
            return is_empty & np.array([cell.startswith(("# ", "! ")) for cell in first], bool)
        end = len(np.trim_zeros(~is_empty, "b"))
        for at, cell in enumerate(first):
            if cell.startswith(COMMENT_MARKS) or (cell and at >= end):
                found[at] = is_footnote(list(as_ids(sheet.cells.iloc[at])))
    return found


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
    n_before_ids = layout.id_column or 0
    for column, name in enumerate(sheet.names):
        if not name and _is_blank(sheet.cells.iloc[:, column]).all():
            spacer[column] = True
        elif column < n_before_ids and ROW_NUMBER_HEADING.fullmatch(name):
            spacer[column] = True
            request.notes.append(
                f"Column {column + 1} of {sheet.source} only numbers the rows and was left out."
            )
    return spacer
