"""The names that a user gives to samples, in any of the forms that `teach` takes."""

import re
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from viewfuse._runtime.types import Array
from viewfuse.data import Views
from viewfuse.data.values import as_text, composed, plain_spelling
from viewfuse.errors import InputError, quoted
from viewfuse.metrics import is_known

UNKNOWN = -1
MAX_NAMES = 1000  # the limit on clusters
_JOINS = re.compile(r"[\s_]|(?<=\w)-(?=\w)|s$")  # what differs between "T cells" and "T-cell"


class Answers(NamedTuple):
    rows: Array  # the samples that have an entry, each once
    codes: Array  # for each of them, the position of its name, or UNKNOWN
    names: tuple[str, ...]


def read_answers(known: Any, views: Views, in_use: Sequence[str]) -> Answers:
    """From an entry for each sample, or from entries by ID. Names `in_use` keep their spelling."""
    if isinstance(known, Mapping):
        keys = pd.Index(list(known), dtype=object, tupleize_cols=False)
        known = pd.Series(list(known.values()), keys, dtype=object)
    if isinstance(known, pd.Series):
        rows, entries = _rows_of(known.index, views), known.to_numpy(object)
    else:
        rows, entries = np.arange(len(views)), np.asarray(known, object)
        if entries.shape != rows.shape:
            raise InputError(
                f"The answers have shape {entries.shape}. Give one for each of the {len(views)} "
                "samples, with None where it is unknown, or a dict by sample ID."
            )
    codes, names = _coded(entries, in_use)
    if not names:
        raise InputError("There are no answers. Give a name to at least one sample.")
    answers = _each_once(Answers(rows, codes, names), views)
    is_blank = ~views.present[answers.rows].any(axis=1)
    if (is_blank | (answers.codes == UNKNOWN)).all():
        raise InputError("No sample that has an answer has any values. Name one that does.")
    return answers._replace(codes=np.where(is_blank, UNKNOWN, answers.codes))


def as_name(entry: Any) -> str:
    return composed(as_text(entry)).strip()


def one_spelling(names: Sequence[str]) -> dict[str, str]:
    """For each name, the first that differs from it only in letter case or spaces."""
    firsts: dict[str, str] = {}
    spelt = {name: firsts.setdefault(plain_spelling(name), name) for name in names}
    for name, first in spelt.items():
        if name != first:
            _warn(f"{name!r} and {first!r} are two spellings of one name. Both are now {first!r}.")
    similar = defaultdict(list)
    for name in firsts.values():
        similar[_JOINS.sub("", name.casefold())].append(name)
    for group in similar.values():
        if len(group) > 1:
            _warn(
                f"{quoted(group)} may be spellings of one name, but are kept apart. "
                "To merge them, spell them alike."
            )
    return spelt


def _coded(entries: Array, in_use: Sequence[str]) -> tuple[Array, tuple[str, ...]]:
    """Each entry's position among the sorted names."""
    try:
        codes, distinct = pd.factorize(entries)
    except TypeError as error:
        raise InputError("An answer is a list or a table. Give each sample one name.") from error
    if len(distinct) > MAX_NAMES:
        raise InputError(
            f"The answers have {len(distinct):,} different names, and the limit is {MAX_NAMES:,}. "
            "Give classes, not IDs or measurements."
        )
    texts = np.array([as_name(entry) for entry in distinct], object)
    # scikit-learn marks a sample without a label by -1, and so does `labels_`.
    is_marker = np.array([isinstance(entry, Real) and entry == -1 for entry in distinct], bool)
    is_name = is_known(texts) & (texts != "") & ~is_marker
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))
    commonest_first = sorted(zip(-counts[is_name], texts[is_name], strict=True))
    spelt = one_spelling([*in_use, *(text for _, text in commonest_first)])
    names = sorted({spelt[text] for text in texts[is_name]})
    recoded = np.full(len(texts) + 1, UNKNOWN, np.int32)  # the last is for missing entries
    recoded[:-1][is_name] = [names.index(spelt[text]) for text in texts[is_name]]
    return recoded[codes], tuple(names)


def _rows_of(keys: pd.Index, views: Views) -> Array:
    """Keys are IDs. Integers are positions, unless the samples have numbers for IDs."""
    is_default = keys.equals(pd.RangeIndex(len(views)))
    are_integers = is_default or all(isinstance(key, Integral) for key in keys)
    if views.ids is not None:
        rows = pd.Index(views.ids).get_indexer([as_text(key) for key in keys])
        if (rows >= 0).all():
            return np.asarray(rows)
        if not is_default and (not are_integers or any(map(str.isdecimal, views.ids))):
            raise InputError(
                f"No sample has the ID {quoted(keys[rows < 0])}. The samples' IDs look like "
                f"{quoted(views.ids[:3])}. Correct these answers, or leave them out."
            )
    if not are_integers:
        raise InputError(
            f"The answers are for {quoted(keys[:3])}, but the samples have no IDs. Give row "
            "numbers, counted from 0, or give the samples IDs with `Views(..., ids=)`."
        )
    rows = np.asarray(keys, np.intp)
    if len(strays := rows[(rows < 0) | (rows >= len(views))]):
        raise InputError(f"There is no row {quoted(strays)}. Give 0 to {len(views) - 1}.")
    return rows


def _each_once(answers: Answers, views: Views) -> Answers:
    """A sample may be listed again, but not under another name."""
    order = np.lexsort((-answers.codes, answers.rows))
    rows, codes = answers.rows[order], answers.codes[order]
    is_repeat = np.append(False, rows[1:] == rows[:-1])
    for place in np.flatnonzero(is_repeat & (codes != UNKNOWN) & (codes != np.roll(codes, 1))):
        sample = rows[place] if views.ids is None else repr(views.ids[rows[place]])
        first, second = (answers.names[code] for code in codes[[place, place - 1]])
        raise InputError(f"Sample {sample} has two answers, {first!r} and {second!r}. Keep one.")
    return Answers(rows[~is_repeat], codes[~is_repeat], answers.names)


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)
