"""The views in one table: a matrix of numbers as it is, or else its columns by their roles."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from viewfuse._runtime.types import Array, Table
from viewfuse.data.columns import dates, words
from viewfuse.data.columns.choices import Choices, members
from viewfuse.data.columns.encoding import Encoding, Faults, Origin, encode, joined_text, precision
from viewfuse.data.columns.parsing import (
    CellError,
    as_amounts,
    as_documents,
    factorize,
    only_counts,
    texts,
)
from viewfuse.data.columns.roles import (
    MAX_LEVELS,
    Role,
    commonest_levels,
    examples,
    role_of_numbers,
    role_of_words,
)
from viewfuse.data.columns.sentences import located
from viewfuse.data.columns.steps import (
    INFINITE,
    ColumnStep,
    Number,
    OneHot,
    SentenceEmbedding,
    Time,
    WordCounts,
    not_a_number,
)
from viewfuse.data.join import Part
from viewfuse.data.values import plain_spelling
from viewfuse.errors import InputError, quoted

MAX_JUDGED_COLUMNS = 500  # a wider table of numbers is a matrix, in which "PID" is a gene
MAX_NAMED_COLUMNS = 40  # of each role, in the note
_LEFT_OUT = Role.ID, Role.ROW_NUMBER, Role.CONSTANT


def table_parts(
    frame: pd.DataFrame,
    name: str,
    ids: Array | None,
    origin: Origin,
    choices: Choices,
    notes: list[str],
) -> list[Part]:
    faults = Faults(frame, origin)
    cells = _with_numbers(frame, origin.decimal, choices.text)
    encodings, cells = fitted_encodings(cells, name, choices)
    tables: dict[str, Table] = {}
    if not encodings:
        if _is_matrix(cells, choices):
            features = None if only_counts(frame.columns) else texts(frame.columns)
            return [Part(name, origin.source, _matrix(cells, faults), ids, features)]
        cells = cells.set_axis(_unique(texts(cells.columns)), axis=1)
        roles = _roles(cells, origin.decimal, choices)
        encodings, tables = _fit_encodings(cells, name, roles, choices, faults, notes)
    parts = []
    for view, encoding in sorted(encodings.items(), key=lambda item: item[1].is_text):
        table = tables[view] if view in tables else encode(encoding, cells, faults)
        present = np.diff(table.indptr) > 0 if encoding.counts_words else None
        part = Part(view, origin.source, table, ids, encoding.features, present, encoding, cells)
        parts.append(part)
    faults.check()
    return parts


def _with_numbers(frame: pd.DataFrame, decimal: str, text: Collection[str]) -> pd.DataFrame:
    """With the columns that spell out numbers parsed."""
    cells = frame.copy(deep=False)
    for at in map(int, np.flatnonzero([dtype.kind in "OU" for dtype in frame.dtypes])):
        if frame.columns[at] not in text:
            numbers = as_amounts(frame.iloc[:, at], decimal)
            if numbers is not None:
                cells.isetitem(at, numbers)
    return cells


def _is_matrix(cells: pd.DataFrame, choices: Choices) -> bool:
    """Whether all columns are measurements. Constant ones stay, as they do in an array."""
    names = list(texts(cells.columns))
    if any(dtype.kind not in "biuf" for dtype in cells.dtypes):
        return False
    if any(members(group, names) for group in [*choices.groups.values(), list(choices.text)]):
        return False
    if not 1 < len(names) <= MAX_JUDGED_COLUMNS or only_counts(cells.columns):
        return True
    roles = _roles(cells.set_axis(_unique(names), axis=1), ".", choices).values()
    return Role.ID not in roles and Role.ROW_NUMBER not in roles


def _matrix(cells: pd.DataFrame, faults: Faults) -> Table:
    dtypes = set(cells.dtypes)
    if dtypes and all(isinstance(d, pd.SparseDtype) and d.fill_value == 0 for d in dtypes):
        return sparse.csr_array(cells.sparse.to_coo())
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        values = cells.to_numpy(precision(cells))  # without `na_value`, one block is not copied
    else:
        values = cells.to_numpy(precision(cells), na_value=np.nan)
    is_infinite = np.isinf(values)
    for column in np.flatnonzero(is_infinite.any(axis=0)):
        faults.add(int(column), CellError(is_infinite[:, column], INFINITE))
    faults.check()
    return values


def fitted_encodings(
    cells: pd.DataFrame, name: str, choices: Choices
) -> tuple[dict[str, Encoding], pd.DataFrame]:
    """The model's views that this table has columns for, and those columns as it spells them."""
    fitted = {view: each for view, each in choices.fitted.items() if each is not None}
    if not fitted:
        return {}, cells
    wanted = {column for each in fitted.values() for column in each.columns}
    names = _unique(texts(cells.columns))
    respelled = {plain_spelling(column): column for column in wanted.difference(names)}
    names = [n if n in wanted else respelled.pop(plain_spelling(n), n) for n in names]
    given = set(names)
    found = {
        view: each
        for view, each in fitted.items()
        if 2 * len(given.intersection(each.columns)) >= len(each.columns)
    }
    # Tables may share their columns, as two visits do. Their names then tell them apart.
    by_name = {view: each for view, each in found.items() if name in (each.table, view)}
    tables = {each.table for each in by_name.values()}
    if tables or (name in choices.fitted and len(choices.fitted) > 1 and name not in fitted):
        found = {view: each for view, each in found.items() if each.table in tables}
    for view, each in found.items():
        if choices.embed and isinstance(step := each.steps[0], SentenceEmbedding):
            found[view] = replace(each, steps=(replace(step, model=located(choices.embed)),))
    return found, cells.set_axis(names, axis=1) if found else cells


def _roles(cells: pd.DataFrame, decimal: str, choices: Choices) -> dict[str, Role]:
    roles, named = {}, choices.named_columns()
    for name, column in cells.items():
        is_numeric = column.dtype.kind in "biuf"
        if name in choices.text:
            role = Role.TEXT
        elif is_numeric:
            role = role_of_numbers(name, column.to_numpy(float, na_value=np.nan))
        else:
            role = role_of_words(name, column, decimal)
        roles[name] = _kept_role(column) if role in _LEFT_OUT and name in named else role
    if all(role is Role.CONSTANT for role in roles.values()):  # as in a single new sample
        return {name: _kept_role(column) for name, column in cells.items()}
    return roles


def _kept_role(column: pd.Series) -> Role:
    """For a column that would have been left out."""
    shown = [] if column.dtype.kind in "biuf" else examples(factorize(column)[1])
    if not shown:
        return Role.NUMBER
    return Role.TIME if dates.unit_of(column, shown) else Role.CATEGORY


def _fit_encodings(
    cells: pd.DataFrame,
    name: str,
    roles: dict[str, Role],
    choices: Choices,
    faults: Faults,
    notes: list[str],
) -> tuple[dict[str, Encoding], dict[str, Table]]:
    """Each view's encoding, and its table where that comes for free."""
    source = faults.origin.source
    remarks: list[str] = []
    steps: dict[str, ColumnStep] = {}
    for at, (column, role) in enumerate(roles.items()):
        if role not in (*_LEFT_OUT, Role.TEXT):
            with faults.of_column(at):
                steps[column] = _fit_step(cells[column], role, faults.origin, remarks)

    encodings, tables = {}, {}
    for view, columns in _grouped(name, roles, choices.groups).items():
        if roles[columns[0]] is not Role.TEXT:
            encodings[view] = Encoding(name, tuple(steps[c] for c in columns if c in steps))
            if encodings[view].steps:
                tables[view] = encode(encodings[view], cells, faults)
            continue
        faults.check()  # before the slow part
        vocabulary, tables[view], tags = words.choose_words(
            as_documents(joined_text(cells, columns))
        )
        if not len(vocabulary):
            raise InputError(
                f"In {source}, the text of {quoted(columns)} has no words to count. "
                f"To go on without it, {faults.origin.leave_out}."
            )
        if tags:
            remarks.append(f"Words that mostly stand in brackets are not counted: {quoted(tags)}.")
        encodings[view] = Encoding(name, (WordCounts(tuple(columns), tuple(vocabulary)),))
        if choices.embed:
            step = SentenceEmbedding.by(choices.embed, tuple(columns))
            encodings[f"{view}_embedding"] = Encoding(name, (step,))
    faults.check()
    note = " ".join([f"The columns of {source}:", *_account(roles, faults.origin), *remarks])
    if not encodings:
        raise InputError(f"No column is left to cluster. {note}")
    notes.append(note)
    return encodings, tables


def _fit_step(cells: pd.Series, role: Role, origin: Origin, remarks: list[str]) -> ColumnStep:
    columns = (str(cells.name),)
    if role is Role.FAULTY:
        raise not_a_number(cells, origin.decimal, origin.decimal_option)
    if role is Role.NUMBER:
        return Number(columns)
    if role is Role.TIME:
        unit = dates.unit_of(cells, examples(factorize(cells)[1])) or "date"
        return Time(columns, unit, dates.is_day_first(cells))
    levels, n_levels = commonest_levels(cells)
    if n_levels > len(levels):
        remarks.append(f"Of the {n_levels:,} levels of {cells.name!r}, {MAX_LEVELS} are features.")
    # The levels that `as_levels` keeps apart may still be slips, such as "F" and "f".
    keys = [plain_spelling(level).casefold() for level in levels]
    if alike := [level for level, key in zip(levels, keys, strict=True) if keys.count(key) > 1]:
        remarks.append(
            f"Column {cells.name!r} has separate categories that look alike: {quoted(alike)}. "
            "If they are one, spell them the same."
        )
    return OneHot(columns, levels)


def _grouped(
    name: str, roles: dict[str, Role], groups: Mapping[str, Sequence[str]]
) -> dict[str, list[str]]:
    """The columns of each view, text last. Text shares a view only with other text of its group."""
    used = [column for column, role in roles.items() if role not in _LEFT_OUT]
    views: dict[str, list[str]] = {}
    owners: dict[str, str] = {}
    for view, patterns in groups.items():
        views[view] = members(patterns, used)
        for column in views[view]:
            if owners.setdefault(column, view) != view:
                raise InputError(
                    f"Column {column!r} is in the groups {owners[column]!r} and {view!r}. "
                    "Name it in one of them."
                )
    text = {}
    for view, columns in views.items():
        if all(roles[column] is Role.TEXT for column in columns):
            text[view] = columns
    others = {
        view: [c for c in columns if roles[c] is not Role.TEXT] for view, columns in views.items()
    }
    rest = [column for column in used if column not in owners and roles[column] is not Role.TEXT]
    alone = [c for c in used if roles[c] is Role.TEXT and owners.get(c) not in text]
    found = [*others.items(), (name, rest), *text.items(), *((c, [c]) for c in alone)]
    found = [(view, columns) for view, columns in found if columns]
    return dict(zip(_unique([view for view, _ in found]), (c for _, c in found), strict=True))


def _account(roles: dict[str, Role], origin: Origin) -> list[str]:
    """What became of each column."""
    by_role = {role: [name for name in roles if roles[name] is role] for role in Role}
    sentences = [
        f"{role.value}: {quoted(names, MAX_NAMED_COLUMNS)}."
        for role, names in by_role.items()
        if names
    ]
    sentences.append(f"To leave one out, {origin.leave_out}.")
    if by_role[Role.ID] or by_role[Role.ROW_NUMBER]:
        sentences.append("To keep one, use `include=` / `--include` or `text=` / `--text`.")
    return sentences


def _unique(names: Sequence[str] | Array) -> list[str]:
    """A name that comes again gets a number: "a", "a (2)"."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return unique
