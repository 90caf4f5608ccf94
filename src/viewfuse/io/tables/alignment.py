"""What several tables show about each other's rows: which numbers are IDs, which rows spacers."""

from collections.abc import Sequence

import numpy as np

from viewfuse._runtime.types import Array
from viewfuse.data.columns.roles import Role, role_of_numbers
from viewfuse.data.ids import MIN_DISTINCT, ROW_NUMBER_HEADING
from viewfuse.data.join import overlap
from viewfuse.errors import InputError
from viewfuse.io.request import Request, option
from viewfuse.io.tables.sheet import Sheet, as_ids


def with_numeric_ids(sheets: list[Sheet], known: Sequence[Array], request: Request) -> list[Sheet]:
    """A first column of different whole numbers holds IDs if other input has the same ones."""
    if request.id_column is not None:
        return sheets
    guesses = [_whole_numbers(sheet, request) for sheet in sheets]
    stated = [*known, *(sheet.ids for sheet in sheets)]
    for at, guess in enumerate(guesses):
        if guess is None:
            continue
        sheet, others = sheets[at], [*stated, *guesses[:at], *guesses[at + 1 :]]
        if any(overlap(guess, other) > 0.5 for other in others):
            sheets[at] = sheet.with_ids_from(0).take_rows(~sheet.empty_rows())
            decision = "was read as IDs, which other input has too"
        elif sheet.ids is None and _stays_a_feature(sheet):
            decision = "was read as a feature"
        else:
            continue
        request.notes.append(
            f"The first column of {sheet.source} holds different whole numbers and {decision}. "
            f"To change that, use {option('id_column')}."
        )
    return sheets


def _stays_a_feature(sheet: Sheet) -> bool:
    if sheet.names is None:
        return True
    numbers = sheet.cells.iloc[:, 0].dropna().to_numpy(float)
    return role_of_numbers(sheet.names[0], numbers) is Role.NUMBER


def _whole_numbers(sheet: Sheet, request: Request) -> Array | None:
    has_row_numbers = ROW_NUMBER_HEADING.fullmatch(sheet.id_heading) and sheet.names is not None
    if sheet.ids is not None and not (has_row_numbers and all(map(str.isdecimal, sheet.ids))):
        return None
    if len(sheet.columns) < 2 or (sheet.names is not None and sheet.names[0] in request.not_ids):
        return None
    first = sheet.cells.iloc[:, 0][~sheet.empty_rows()]
    if len(first) < MIN_DISTINCT or first.dtype.kind not in "iuf" or not first.is_unique:
        return None
    return as_ids(first) if (first == first.round()).all() else None


def without_empty_rows(sheets: list[Sheet], request: Request) -> list[Sheet]:
    """Without IDs an empty row is an absent sample, unless it is empty in every table."""
    empty = {at: sheet.empty_rows() for at, sheet in enumerate(sheets) if sheet.ids is None}
    if not any(rows.any() for rows in empty.values()):
        return sheets
    ends = {at: len(np.trim_zeros(~rows, "b")) for at, rows in empty.items()}
    longest = max(ends, key=ends.__getitem__)
    n = ends[longest]
    for at, rows in empty.items():
        if len(rows) < n:
            raise InputError(
                f"{sheets[at].source} has {len(rows)} rows and {sheets[longest].source} has {n}, "
                "counting empty ones, and neither has sample IDs. Give both the same rows, or IDs."
            )
    spacers = np.all([rows[:n] for rows in empty.values()], axis=0)
    if spacers.any():
        request.notes.append(f"{spacers.sum()} rows without any value were skipped.")
    for at, rows in empty.items():
        sheets[at] = sheets[at].take_rows(np.pad(~spacers, (0, len(rows) - n)))
    return sheets
