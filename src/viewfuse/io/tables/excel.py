"""Excel workbooks: each worksheet that holds a table is a view."""

import warnings
from contextlib import closing
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd

from viewfuse.data.values import as_number, as_text
from viewfuse.errors import InputError, quoted
from viewfuse.io import limits
from viewfuse.io.request import Request, option, stem
from viewfuse.io.tables.layout import HEAD_ROWS, decimal_mark, find_layout
from viewfuse.io.tables.sheet import Sheet, make_sheet

Grid = list[tuple[Any, ...]]


def read_excel(path: Path, request: Request) -> list[Sheet]:
    grids = _worksheets(path)
    if not grids:
        raise InputError(f"{path} is empty. Give a table with one row for each sample.")
    titles = request.offer("views", grids)
    is_picked = bool(titles)
    if not is_picked:
        titles = [title for title, grid in grids.items() if _holds_numbers(grid)] or list(grids)
        if unused := [title for title in grids if title not in titles]:
            request.notes.append(
                f"Unused in {path}, as they hold no table of numbers: the sheets {quoted(unused)}. "
                f"To use one, name it in {option('views')}."
            )
    sheets = []
    for title in titles:
        grid, source = grids[title], f"{path} (sheet {title!r})"
        head = [_as_texts(row) for row in _padded(grid[:HEAD_ROWS])]
        layout = find_layout(head, source, request)
        cells = pd.DataFrame(_padded(grid)[layout.first_row :], dtype=object)
        cells.index += layout.first_row + 1
        name = title if is_picked or len(titles) > 1 else stem(path)
        sheet = make_sheet(name, path, source, cells, layout, request)
        sheet.cells = sheet.cells.infer_objects()
        sheet.decimal = request.decimal or decimal_mark(head[layout.first_row :], layout, source)
        sheets.append(sheet)
    return sheets


def _worksheets(path: Path) -> dict[str, Grid]:
    """The cells of each visible worksheet that has any."""
    grids, n_cells = {}, 0
    with limits.reading(path, "an Excel workbook"), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about styles and extensions, not values
        limits.Budget(path).add_archive()
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
                sheet.reset_dimensions()  # other programs state them wrongly
                grid, width = [], 1
                for row in sheet.iter_rows(values_only=True):
                    grid.append(tuple(row))
                    width = max(width, len(row))
                    if n_cells + len(grid) * width > limits.MAX_SHEET_CELLS:
                        raise InputError(
                            f"{path} spans more than {limits.MAX_SHEET_CELLS:,} cells, the limit "
                            "for Excel. Delete stray cells far from the table, or save it as CSV."
                        )
                n_cells += len(grid) * width
                if any(cell is not None for row in grid for cell in row):
                    grids[sheet.title] = grid
    return grids


def _holds_numbers(grid: Grid) -> bool:
    """Whether most rows below the first hold a number, unlike those on a page of notes."""
    rows = [[cell for cell in row if cell is not None] for row in grid[:HEAD_ROWS]]
    rows = [row for row in rows if len(row) > 1]
    numeric = [any(as_number(cell) is not None for cell in row) for row in rows[1:]]
    return 2 * sum(numeric) > len(numeric)


def _padded(grid: Grid) -> Grid:
    width = max(map(len, grid))
    return [row + (None,) * (width - len(row)) for row in grid]


def _as_texts(row: tuple[Any, ...]) -> list[str]:
    return ["" if cell is None else as_text(cell).strip() for cell in row]
