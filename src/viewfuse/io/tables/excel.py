"""Excel workbooks: each worksheet that holds a table is a view."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from viewfuse._runtime.types import Array
from viewfuse.data.ids import HEAD_ROWS
from viewfuse.data.values import as_text, is_value, is_word
from viewfuse.errors import InputError, quoted
from viewfuse.io import limits
from viewfuse.io.request import Request, option, stem
from viewfuse.io.tables.layout import decimal_mark, find_layout
from viewfuse.io.tables.sheet import Sheet, make_sheet
from viewfuse.io.tables.xlsx import Formulas, inspect_sheets

MAX_TITLE_ROWS = 200


def read_excel(path: Path, request: Request) -> list[Sheet]:
    pages, grids = {}, {}
    with limits.reading(path, "an Excel workbook"):
        is_xls = path.suffix.lower() == ".xls"
        if not is_xls:
            limits.Budget(path).add_archive()
        with CalamineWorkbook.from_path(path) as book:
            wanted = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            shown = [
                each.name for each in book.sheets_metadata if (each.typ, each.visible) == wanted
            ]
            picked = request.offer("views", shown)
            formulas = {} if is_xls else inspect_sheets(path, picked or shown)
            for title in picked or shown:
                pages[title] = book.get_sheet_by_name(title, load_merged_cells=True)
                grids[title] = _grid(pages[title], formulas.get(title, {}), path)
    titles = [title for title, grid in grids.items() if grid.size]
    if not titles:
        raise InputError(f"{path} is empty. Give a table with one row for each sample.")
    used = picked or [title for title in titles if _holds_numbers(grids[title])] or titles
    if unused := [title for title in titles if title not in used]:
        request.notes.append(
            f"Unused in {path}, as they hold no table of numbers: the sheets {quoted(unused)}. "
            f"To use one, name it in {option('views')}."
        )
    sheets = []
    for title in used:
        grid, source = grids[title], f"{path} (sheet {title!r})"
        head = [list(map(_as_text, row)) for row in grid[:MAX_TITLE_ROWS]]
        layout = find_layout(head, source, request)
        _fill_merged(grid, pages[title].merged_cell_ranges, layout.first_row, source, request)
        cells = pd.DataFrame(grid, np.arange(len(grid)) + 1, dtype=object)[layout.first_row :]
        name = title if picked or len(used) > 1 else stem(path)
        sheet = make_sheet(name, path, source, cells, layout, request)
        sheet.cells = sheet.cells.infer_objects()
        sheet.decimal = request.decimal or decimal_mark(head[layout.first_row :], layout, source)
        sheets.append(sheet)
    return sheets


def text_grids(path: Path) -> list[list[list[str]]]:
    """The cells of each worksheet, as text."""
    with limits.reading(path, "an Excel workbook"):
        is_xls = path.suffix.lower() == ".xls"
        if not is_xls:
            limits.Budget(path).add_archive()
        with CalamineWorkbook.from_path(path) as book:
            titles = [
                own.name for own in book.sheets_metadata if own.typ == SheetTypeEnum.WorkSheet
            ]
            formulas = {} if is_xls else inspect_sheets(path, titles)
            pages = [book.get_sheet_by_name(title, load_merged_cells=False) for title in titles]
            grids = [_grid(page, formulas.get(page.name, {}), path) for page in pages]
    return [[list(map(_as_text, row)) for row in grid] for grid in grids]


def _grid(page: Any, formulas: Formulas, path: Path) -> Array:
    """A worksheet's values from A1 on, with None where a cell is empty."""
    rows = page.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    rows = [[cell.value if isinstance(cell, CellError) else cell for cell in row] for row in rows]
    grid = np.array(rows, object, ndmin=2)
    for address, (row, column) in formulas.items():
        if pd.isna(grid[row - 1 : row, column - 1 : column]).all():  # empty text is a value
            raise InputError(
                f"In {path} (sheet {page.name!r}), cell {address} has a formula that "
                "was never calculated. Open the file in a spreadsheet program and save it."
            )
    return grid


def _fill_merged(grid: Array, ranges: Any, first_row: int, source: str, request: Request) -> None:
    """A merged value holds for all of its cells. Text across columns is a title or a footnote."""
    n_filled = 0
    for (top, left), (bottom, right) in ranges:
        block = grid[top : bottom + 1, left : right + 1]
        if top >= first_row and block.size and (left == right or is_value(block[0, 0])):
            block[:] = block[0, 0]
            n_filled += 1
    if n_filled:
        request.notes.append(
            f"In {source}, each of {n_filled} merged ranges got its value throughout."
        )


def _holds_numbers(grid: Array) -> bool:
    """Whether most rows below the first hold a number, unlike those on a page of notes."""
    rows = [row[pd.notna(row)] for row in grid[-HEAD_ROWS:]]
    rows = [row for row in rows if len(row) > 1]
    numeric = [not all(map(is_word, row)) for row in rows[1:]]
    return 2 * sum(numeric) > len(numeric)


def _as_text(cell: Any) -> str:
    return "" if cell is None else as_text(cell).strip()
