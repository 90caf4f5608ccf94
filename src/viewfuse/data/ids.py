"""Sample IDs: which column of a table holds them, and which part of them to join on."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import dropwhile, takewhile

import numpy as np
import pandas as pd

from viewfuse._runtime.types import Array
from viewfuse.data.columns.dates import is_date
from viewfuse.data.columns.words import is_prose, is_text
from viewfuse.data.values import as_text, is_fraction, is_word
from viewfuse.errors import InputError

HEAD_ROWS = 60  # so many rows are enough to judge a column
MIN_DISTINCT = 10  # fewer different values may be categories, in a small batch of samples
COLUMNS_TO_SEARCH = 20  # at each end of a table

_SAMPLE = "sample|patient|subject|participant|case|donor|specimen|individual|cell|barcode|obs"
_FEATURE = (
    "gene|feature|probe|protein|peptide|peak|marker|variable|metabolite|analyte|transcript|exon|"
    "otu|asv|taxon|taxa|clade|mirna|cpg|snp|rs|ensembl|entrez|hugo|hgnc|uniprot|refseq|ilmn|"
    "pathway|entity"
)
_NAMING = r"[\W_]*(id|identifier|name|code|barcode|no|number|symbol|accession|set|stable|family)s?"
SAMPLE_HEADING = re.compile(
    rf"id|({_SAMPLE})s?({_NAMING})?|.*[\W_]({_SAMPLE})[\W_]*(id|barcode)", re.IGNORECASE
)
# "REF" is how MAGE-TAB and GEO head the column of probes.
FEATURE_HEADING = re.compile(
    rf"(.*[\W_])?({_FEATURE})s?({_NAMING}){{0,3}}|(id|.*element|hybridization)[\W_]ref",
    re.IGNORECASE,
)
ROW_NUMBER_HEADING = re.compile(r"|unnamed: [\d.]+|index|level_0|\.\.\.1", re.IGNORECASE)
_ID_HEADING = re.compile(r"(?i:.*[\W_]id|[eiprs]id|geneid|uuid|mrn)|.*[a-z]I[Dd]")
_KEY_HEADING = re.compile(
    r"(account|client|customer|employee|invoice|member|order|phone|record|row|serial|ticket|user)"
    r"[\W_]*(id|number|num|no\.?|#)|(zip|post|postal)[\W_]*code|zip",
    re.IGNORECASE,
)
_NAME_HEADING = re.compile(r"name|row[\W_]?names?", re.IGNORECASE)
_QUANTITY_HEADING = re.compile(rf"({_SAMPLE})s|(.*[\W_])?({_FEATURE})s?", re.IGNORECASE)
_MEASURE = re.compile(r"\W?\d[\d\s]*([.,]\d+)+\s*[^\d\s]*|\W?\d+(\s+[^\d\s]+|%)")


@dataclass
class _Column:
    """A column's heading, None if the table has no header, and its first cells as text."""

    heading: str | None
    values: Array

    @property
    def cells(self) -> list[str]:
        filled = (as_text(value) for value in self.values[pd.notna(self.values)])
        return [cell for cell in filled if cell]

    def is_headed(self, *patterns: re.Pattern[str]) -> bool:
        return self.heading is not None and any(p.fullmatch(self.heading) for p in patterns)

    def is_distinct(self) -> bool:
        return len(set(self.cells)) == len(self.values)

    def is_category(self) -> bool:
        return 2 * len(set(self.cells)) <= len(self.values)

    def is_text(self) -> bool:
        """Whether the cells are words or zero-padded, and not numbers with units."""
        words = set(filter(is_word, self.cells))
        is_padded = any(re.fullmatch(r"0\d+", cell) for cell in self.cells)
        are_measures = all(map(_MEASURE.fullmatch, words))
        return is_padded or (2 * len(words) > len(self.values) and not are_measures)

    def is_feature(self) -> bool:
        """Whether it holds dates or phrases. Only as a table's first column may these name rows."""
        return all(map(is_date, self.cells)) or is_text(self.cells)

    def may_be_ids(self) -> bool:
        if self.is_headed(_QUANTITY_HEADING):  # "cases" and "protein" may be amounts
            return self.is_text()
        # pandas writes whole numbers as 7.0 once their column has held a gap.
        is_id_heading = self.is_headed(SAMPLE_HEADING, _ID_HEADING)
        cells = [cell.removesuffix(".0") if is_id_heading else cell for cell in self.cells]
        return bool(cells) and not any(map(is_fraction, cells))

    def numbers_rows(self) -> bool:
        if not self.is_headed(ROW_NUMBER_HEADING) or not self.cells:
            return False
        return all(map(str.isdecimal, self.cells)) and not self.is_text()


def is_id_heading(heading: str) -> bool:
    column = _Column(heading, np.array([]))
    is_id = column.is_headed(SAMPLE_HEADING, _ID_HEADING, _KEY_HEADING)
    return is_id and not column.is_headed(_QUANTITY_HEADING)


def repeat_by_design(ids: Array, heading: str) -> bool:
    """Whether a column that was taken for IDs names groups of rows, such as nests or visits.

    In a column that is headed as IDs, a few repeats are slips, which the user must hear of.
    """
    n_repeated = sum(count > 1 for count in Counter(ids).values())
    is_headed = is_id_heading(heading) or any(
        pattern.fullmatch(heading) for pattern in (ROW_NUMBER_HEADING, FEATURE_HEADING)
    )
    return n_repeated >= (MIN_DISTINCT if is_headed else 1)


def find_id_column(
    names: Sequence[str] | None, head: Array, reserved: Collection[str] = (), indexed: bool = False
) -> int | None:
    """The column that names the rows, judged by its heading and by `head`, the first rows.

    Row numbers, as pandas and R write them, count only if no other column holds IDs. `indexed`
    says that the table has row numbers beside its columns, as a DataFrame does.
    """
    headings = [None] * head.shape[1] if names is None else names
    free = [at for at, heading in enumerate(headings) if heading not in reserved]
    ends = {*free[:COLUMNS_TO_SEARCH], *free[-COLUMNS_TO_SEARCH:]}
    free = [at for at in free if at in ends or SAMPLE_HEADING.fullmatch(headings[at] or "")]
    columns = {at: _Column(headings[at], head[:, at]) for at in free}
    free = list(dropwhile(lambda at: not columns[at].cells, free))  # a margin
    row_numbers = list(takewhile(lambda at: columns[at].numbers_rows(), free))
    others = {at: columns[at] for at in free[len(row_numbers) :]}
    found = _likeliest(others, is_optional=indexed or bool(row_numbers)) if others else None
    return row_numbers[0] if found is None and row_numbers else found


def _likeliest(columns: dict[int, _Column], is_optional: bool) -> int | None:
    """Where IDs are optional, a column that may as well hold categories is left to be a feature."""
    first_at, first = next(iter(columns.items()))
    headings = (SAMPLE_HEADING, FEATURE_HEADING, ROW_NUMBER_HEADING, _ID_HEADING, _NAME_HEADING)
    is_first_headed = first.is_headed(*headings) and first.may_be_ids()
    if is_first_headed and first.is_distinct():
        return first_at
    for at, column in columns.items():
        if column.is_headed(SAMPLE_HEADING) and column.may_be_ids() and column.is_distinct():
            return at
    # IDs that repeat are still IDs: the join then names the repeat.
    if is_first_headed and not (is_optional and first.is_category()):
        return first_at
    is_content = is_prose(first.cells) or (len(columns) == 1 and is_text(first.cells))
    if not is_optional and first.is_text() and not first.is_category() and not is_content:
        return first_at
    if len(first.values) < MIN_DISTINCT or len(columns) == 1:
        return None
    for at, column in columns.items():
        is_headed = column.is_headed(_ID_HEADING) and column.may_be_ids()
        are_names = column.is_text() and not column.is_feature()
        if column.heading is not None and column.is_distinct() and (is_headed or are_names):
            return at
    return None


def cut_ids(ids: Array | None, part: int | str | None, source: str) -> Array | None:
    """The first `part` characters of each ID, or what a regular expression finds in it.

    An expression with a group gives that group. An ID in which it finds nothing stays whole.

    >>> cut_ids(np.array(["run/A1.bam", "A2"], object), "/(.*).bam", "a table").tolist()
    ['A1', 'A2']
    """
    if ids is None or part is None:
        return ids
    try:
        pattern = re.compile(f"^.{{{part}}}" if str(part).isdecimal() else str(part))
    except (re.error, OverflowError) as error:
        raise InputError(
            f"`id_part=` / `--id-part` is {part!r}. Give a number of characters, or a regular "
            f"expression ({error})."
        ) from error
    whole: dict[str, str] = {}
    cut = []
    for sample in ids:
        found = pattern.search(sample)
        short = (found and found[min(pattern.groups, 1)]) or sample
        if whole.setdefault(short, sample) != sample:
            raise InputError(
                f"In {source}, {whole[short]!r} and {sample!r} both become {short!r}. Give a "
                "longer part as `id_part=` / `--id-part`, or keep only one of them."
            )
        cut.append(short)
    return np.array(cut, object)
