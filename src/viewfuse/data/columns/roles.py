"""What one column of a table holds, judged by all of its cells."""

import re
from enum import Enum

import numpy as np
import pandas as pd

from viewfuse._runtime.types import Array
from viewfuse.data.columns import dates, words
from viewfuse.data.columns.parsing import as_levels, factorize
from viewfuse.data.ids import ROW_NUMBER_HEADING, is_id_heading
from viewfuse.data.values import as_number, as_text, is_dressed_number, is_missing, is_word

MAX_LEVELS = 100  # bounds the features of a category; the commonest levels are kept
FEW_LEVELS = 12  # so many may all be different, as they are in a small batch of samples
MIN_COUNTED_ROWS = 20  # fewer measurements may be 1, 2, 3 and so on by chance
EXAMPLES = 200  # so many different values show what a column holds

_WITH_UNIT = re.compile(r"[<>≤≥~]?\s*-?\d[\d,]*(\.\d+)?\s*[^\d\s]{0,4}")
_VERSION = re.compile(r"(?!\d+(\.\d{3})+$)\d+(\.\d+){2,}")  # or an IP address; not 1.234.567
_CODE = re.compile(r"(?=.*\d)(?=.*[^\W\d_])[^\d<>].*")


class Role(Enum):
    """The values are the headings of the note on a table."""

    NUMBER = "Numbers"
    CATEGORY = "Categories, one-hot encoded"
    TIME = "Dates and times, as numbers"
    TEXT = "Text, as counts of words"
    ID = "Left out as IDs or names"
    ROW_NUMBER = "Left out as row numbers"
    CONSTANT = "Left out as constant or empty"
    FAULTY = "Numbers, with a cell that is none"


def role_of_numbers(name: str, numbers: Array) -> Role:
    known = numbers[~np.isnan(numbers)]
    if not len(known) or known.min() == known.max():
        return Role.CONSTANT
    if len(known) < MIN_COUNTED_ROWS or (known != known.round()).any():
        return Role.NUMBER
    is_run = known.min() in (0, 1) and known.max() - known.min() == len(known) - 1
    is_headed = ROW_NUMBER_HEADING.fullmatch(name) and name.lower() != "index"  # may be a score
    if is_headed or (is_run and len(np.unique(known)) == len(numbers)):
        return Role.ROW_NUMBER
    is_id = is_id_heading(name) and len(np.unique(known)) > FEW_LEVELS
    return Role.ID if is_id else Role.NUMBER


def role_of_words(name: str, cells: pd.Series, decimal: str) -> Role:
    """For a column in which some cell is no number."""
    codes, distinct = factorize(cells)
    shown = examples(distinct)
    if not shown:
        return Role.CONSTANT
    if isinstance(cells.dtype, pd.CategoricalDtype) and len(distinct) <= MAX_LEVELS:
        return Role.CATEGORY if len(distinct) > 1 else Role.CONSTANT
    if dates.unit_of(cells, shown):
        return Role.TIME if len(shown) > 1 else Role.CONSTANT
    is_text = words.is_text(shown)
    if is_text and len(distinct) > MAX_LEVELS:
        return Role.TEXT

    codes, levels = pd.factorize(as_levels(cells))
    counts = np.bincount(codes[codes >= 0])
    is_varied = len(levels) > counts.sum() / 2
    if is_id_heading(name) and len(levels) > FEW_LEVELS:
        return Role.ID
    if not isinstance(cells.dtype, pd.CategoricalDtype) and _are_numbers(levels, counts, decimal):
        return Role.FAULTY
    if len(levels) < 2:
        # A tick in some rows, and nothing in the others, tells as little as a constant does.
        return Role.CONSTANT
    if is_varied and is_text and (len(levels) > FEW_LEVELS or words.is_prose(shown)):
        return Role.TEXT
    if is_varied and len(levels) > FEW_LEVELS:
        n_measures = sum(bool(_WITH_UNIT.fullmatch(cell)) for cell in shown if is_word(cell))
        return Role.FAULTY if 2 * n_measures > len(shown) else Role.ID
    return Role.CATEGORY


def examples(distinct: Array) -> list[str]:
    """Some of the different values as text, whatever the order of the rows."""
    ordered = sorted(map(as_text, distinct))
    spread = (cell.strip() for cell in ordered[:: len(ordered) // EXAMPLES + 1])
    return [cell for cell in spread if not is_missing(cell)]


def commonest_levels(cells: pd.Series) -> tuple[tuple[str, ...], int]:
    """The levels that become features, in alphabetical order, and how many there are in all."""
    codes, levels = pd.factorize(as_levels(cells), sort=True)
    commonest = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[:MAX_LEVELS]
    return tuple(levels[np.sort(commonest)]), len(levels)


def _are_numbers(levels: Array, counts: Array, decimal: str) -> bool:
    """Levels that are mostly numbers are a column of numbers with a fault, not categories.

    Slips are few. Many different cells such as "PC 17599" make the numbers codes too.
    """
    numbers = np.array([as_number(level, decimal) for level in levels], object)
    is_unread = np.array([number is None for number in numbers], bool)
    is_dressed = np.array(
        [is_dressed_number(x) and not _VERSION.fullmatch(x) for x in levels], bool
    )
    is_numeric, is_text = (~is_unread & pd.notna(numbers)) | is_dressed, is_unread & ~is_dressed
    is_mostly_text = (
        is_text.sum() > is_numeric.sum() and counts[is_text].sum() > counts[is_numeric].sum()
    )
    n_codes = sum(bool(_CODE.fullmatch(level)) for level in levels[is_text])
    return bool(is_unread.any() and not is_mostly_text and n_codes <= FEW_LEVELS)
