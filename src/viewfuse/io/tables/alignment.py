"""What several tables show about each other: which axis holds the samples, and their IDs."""

import re
from collections.abc import Sequence

import numpy as np

from viewfuse._runtime.types import Array
from viewfuse.data.join import spelling_key
from viewfuse.errors import InputError
from viewfuse.io.request import Request, option
from viewfuse.io.tables.layout import FEATURE_HEADING, SAMPLE_HEADING
from viewfuse.io.tables.sheet import Sheet, as_ids

Ids = Array | None

IDS_TO_RESPELL = 5000
_GENERIC_NAME = re.compile(r"(|[fvxg]|col|column|var|feat|feature|gene|dim|pc)[\W_]?\d+", re.I)


def align(sheets: Sequence[Sheet], known: Sequence[Ids], request: Request) -> list[Sheet]:
    """The sheets with samples in rows. `known` has the sample IDs of the other inputs."""
    sheets = _with_numeric_ids(list(sheets), known, request)
    told = [request.transposes(sheet.path, sheet.name) for sheet in sheets]
    sheets = [s.transposed() if flip else s for s, flip in zip(sheets, told, strict=True)]
    known = [*known, *(s.ids for s, t in zip(sheets, told, strict=True) if t is not None)]
    for at in (at for at, flip in enumerate(told) if flip is None):
        sheet = sheets[at]
        later = [s for s, t in zip(sheets[at + 1 :], told[at + 1 :], strict=True) if t is None]
        if _has_samples_in_columns(sheet, known, later):
            sheets[at] = sheet.transposed()
            request.notes.append(
                f"The columns of {sheet.source} are its samples: other input has the same IDs."
            )
        elif FEATURE_HEADING.fullmatch(sheet.id_heading) or (
            _may_list_features(sheet) and len(sheet.columns) > 100 * len(sheet.rows) > 100
        ):
            request.notes.append(
                f"The {len(sheet.rows)} rows of {sheet.source} were read as samples and its "
                f"{len(sheet.columns)} columns as features. For the reverse, use "
                f"{option('transpose')}."
            )
        known.append(sheets[at].ids)
    return sheets


def _has_samples_in_columns(sheet: Sheet, known: Sequence[Ids], later: Sequence[Sheet]) -> bool:
    if sheet.names is None:
        return False
    rows = max((_overlap(sheet.ids, ids) for ids in known), default=0)
    columns = max((_overlap(sheet.names, ids) for ids in known), default=0)
    if rows or columns:
        return columns > 2 * rows
    for other in later:
        rows = max(rows, _overlap(sheet.ids, other.ids), _overlap(sheet.ids, other.names))
        columns = max(columns, _overlap(sheet.names, other.ids))
        # Two batches of samples share their columns too, so this evidence counts only when
        # nothing says that the columns are features.
        if _may_list_features(sheet) and _may_list_features(other):
            columns = max(columns, _overlap(sheet.names, other.names))
    return columns > max(2 * rows, 0.2)


def _may_list_features(sheet: Sheet) -> bool:
    if sheet.ids is None or sheet.names is None:
        return False
    if FEATURE_HEADING.fullmatch(sheet.id_heading):
        return True
    is_generic = all(map(_GENERIC_NAME.fullmatch, sheet.names[:100]))
    return not (is_generic or SAMPLE_HEADING.fullmatch(sheet.id_heading))


def _overlap(ours: Ids, theirs: Ids) -> float:
    """The share of the shorter list that the other has too, in whatever spelling."""
    if ours is None or theirs is None or not len(ours) or not len(theirs):
        return 0
    a, b = set(ours), set(theirs)
    if a.isdisjoint(b):
        a, b = (set(map(spelling_key, ids[:IDS_TO_RESPELL])) for ids in (ours, theirs))
    return len(a & b) / min(len(a), len(b))


def _with_numeric_ids(sheets: list[Sheet], known: Sequence[Ids], request: Request) -> list[Sheet]:
    """A first column of different whole numbers holds IDs if other input has the same ones."""
    if request.id_column is not None:
        return sheets
    guesses = [_whole_numbers(sheet, request) for sheet in sheets]
    stated = [*known, *(sheet.ids for sheet in sheets)]
    for at, guess in enumerate(guesses):
        if guess is None:
            continue
        sheet, others = sheets[at], [*stated, *guesses[:at], *guesses[at + 1 :]]
        if any(_overlap(guess, other) > 0.5 for other in others):
            sheets[at] = sheet.with_ids_from(0).take_rows(~sheet.empty_rows())
            decision = "was read as IDs, which other input has too"
        else:
            decision = "was read as a feature"
        request.notes.append(
            f"The first column of {sheet.source} holds different whole numbers and {decision}. "
            f"To change that, use {option('id_column')}."
        )
    return sheets


def _whole_numbers(sheet: Sheet, request: Request) -> Array | None:
    if sheet.ids is not None or sheet.cells.shape[1] < 2:
        return None
    if sheet.names is not None and sheet.names[0] in (*request.truth, *request.exclude):
        return None
    first = sheet.cells.iloc[:, 0][~sheet.empty_rows()]
    if len(first) < 10 or first.dtype.kind not in "iuf" or not first.is_unique:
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
