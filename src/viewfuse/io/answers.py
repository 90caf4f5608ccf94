"""Sheets of answers. Every cell is text, since "007" and "1.10" are names like any other."""

import csv
from collections.abc import Iterator
from io import StringIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from viewfuse.data import Views
from viewfuse.data.ids import SAMPLE_HEADING
from viewfuse.data.values import as_text
from viewfuse.errors import InputError, quoted
from viewfuse.io import limits
from viewfuse.io.annotations import sample_names
from viewfuse.io.request import Request
from viewfuse.io.tables.cells import as_name
from viewfuse.io.text import read_utf8
from viewfuse.metrics import is_known

EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xls")
MAX_TITLE_ROWS = 50

Grid = list[list[str]]


class AnswerSheet(NamedTuple):
    """An entry may repeat, so that whoever uses it can refuse two answers."""

    samples: pd.Series  # by ID, or by position if the samples have no IDs
    clusters: pd.Series  # by number, or by name


class _Header(NamedTuple):
    row: int
    id: int | None
    cluster: int | None
    answer: int


def read_answer_sheet(path: Path, views: Views, request: Request) -> AnswerSheet:
    """A row with an `id` names that sample, and one with only a `cluster` names that cluster."""
    found = [(grid, header) for grid in _grids(path, request) if (header := _header(grid))]
    if not found:
        raise InputError(
            f"{path} has no header with the column 'answer' and the column 'id' or 'cluster'. "
            f"Add one, or name the column of labels: {path}:COLUMN."
        )
    samples, clusters = [], []
    find = _Finder(views)
    for grid, header in found:
        for number, row in enumerate(grid[header.row + 1 :], start=header.row + 2):
            sample, cluster, answer = (
                as_name(row[at].strip()) if at is not None and at < len(row) else ""
                for at in (header.id, header.cluster, header.answer)
            )
            if not answer or not is_known(np.array([answer], object))[0]:
                continue
            if sample:
                samples.append((find(sample, f"In {path}, row {number}"), answer))
            elif cluster:
                whole = cluster.removesuffix(".0")
                clusters.append((int(whole) if whole.isdecimal() else cluster, answer))
            else:
                raise InputError(
                    f"In {path}, row {number} has the answer {answer!r}, but neither an id nor a "
                    "cluster. Give it one, or delete it."
                )
    if not samples and not clusters:
        raise InputError(f"{path} has no answers. Type some into its column 'answer', and save it.")
    return AnswerSheet(_series(samples), _series(clusters))


def _grids(path: Path, request: Request) -> Iterator[Grid]:
    """Each worksheet, or the text as each of the usual separators divides it."""
    if path.suffix.lower() in EXCEL_SUFFIXES:
        from viewfuse.io.tables.excel import text_grids

        yield from text_grids(path)
        return
    with limits.reading(path, "a text table"):
        text = read_utf8(path, request).decode()
        for delimiter in ",;\t|":
            yield list(csv.reader(StringIO(text, newline=""), delimiter=delimiter))


def _header(grid: Grid) -> _Header | None:
    """A table of two columns may call its second one anything, as in "cluster,name"."""
    for row, cells in enumerate(grid[:MAX_TITLE_ROWS]):
        places = {cell.strip().casefold(): at for at, cell in enumerate(cells) if cell.strip()}
        ids = [at for name, at in places.items() if SAMPLE_HEADING.fullmatch(name)]
        sample, cluster = places.get("id", ids[0] if ids else None), places.get("cluster")
        others = [at for at in places.values() if at not in (sample, cluster)]
        answer = places.get("answer", others[0] if len(others) == 1 else None)
        if answer is not None and (sample, cluster) != (None, None):
            return _Header(row, sample, cluster, answer)
    return None


class _Finder:
    """From an ID as a spreadsheet has saved it to the sample's key."""

    def __init__(self, views: Views) -> None:
        self._has_ids = views.ids is not None
        self._names = pd.Index(sample_names(views))

    def __call__(self, text: str, place: str) -> str | int:
        if text not in self._names:
            # A spreadsheet drops the zeros before a number, and pandas may add ".0".
            short = text.removesuffix(".0").lstrip("0")
            same = self._names[self._names.str.lstrip("0") == short] if text[0].isdigit() else []
            if len(same) != 1:
                raise InputError(
                    f"{place} has the id {text!r}, which no sample has. The samples' IDs look like "
                    f"{quoted(self._names[:3])}. Correct that row, or delete it."
                )
            text = as_text(same[0])
        return text if self._has_ids else int(text)


def _series(pairs: list[tuple[str | int, str]]) -> pd.Series:
    keys = pd.Index([key for key, _ in pairs], dtype=object)
    return pd.Series([answer for _, answer in pairs], keys, dtype=object)
