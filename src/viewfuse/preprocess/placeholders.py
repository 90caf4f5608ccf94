"""A row that many samples share in one view: a failed assay's filler, or their true profile?"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from viewfuse._runtime.types import Array, Table, as_dense
from viewfuse.data import Views
from viewfuse.data.hashing import hash_rows
from viewfuse.data.sparsity import INSPECTED_ROWS, first_values, is_mostly_zero
from viewfuse.errors import InputError
from viewfuse.pipeline import Step
from viewfuse.preprocess.kinds import COUNT_KINDS, Profile, standardise
from viewfuse.preprocess.pca import pc_scores
from viewfuse.preprocess.steps import row_totals

MIN_COPIES = 5  # times those of an ordinary row; a row of zeros is suspect even alone
MIN_OTHER_ROWS = 10  # with fewer, too little would be left of the view
MIN_DISTINCT_SHARE = 0.8  # below this a view is categorical, and its repeats are meaningful
MAX_SUSPECTS = 3
MIN_CONSTANT_WIDTH = 3
DEEP_TOTAL = 20  # at this many counts a sample, chance leaves one in e^20 empty

EVIDENCE_ROWS = 1024
EVIDENCE_COMPONENTS = 12
SIGNIFICANCE = 1e-3
MIN_EXPLAINED = 0.05  # tuned: failure may depend a little on the type of sample


@dataclass(frozen=True, eq=False)
class MaskPlaceholders(Step):
    """Mark placeholder rows as absent, except for samples that have nothing else."""

    op = "mask_placeholders/1"
    hashes: tuple[Array, ...]  # for each view, those of its placeholder rows

    def __call__(self, given: Array, *tables: Table) -> Array:
        informative = given.copy()
        for view, (table, hashes) in enumerate(zip(tables, self.hashes, strict=True)):
            if hashes.size:
                informative[:, view] &= ~np.isin(hash_rows(table), hashes)
        return np.where(informative.any(axis=1, keepdims=True), informative, given)


class Suspect(NamedTuple):
    """A row that may only hold the place of a measurement."""

    view: int
    hash: np.uint64
    rows: Array  # the mask of the samples that have it
    values: Array


class Verdict(NamedTuple):
    suspect: Suspect
    is_placeholder: bool
    reason: str


def find_suspects(views: Views, view: int, distinct_rows: Array) -> list[Suspect]:
    """Rows that different samples share, in a view of otherwise distinct rows."""
    table = views.tables[view]
    rows = distinct_rows[views.present[distinct_rows, view]]
    hashes, first, counts = np.unique(
        views.row_hashes[rows, view], return_index=True, return_counts=True
    )
    is_empty = hashes == hash_rows(np.zeros((1, table.shape[1])))
    if is_mostly_zero(table):  # rows with a single count repeat by chance
        is_suspect = is_empty
    else:
        # Coarse measurements repeat too, but then many rows do.
        usual_count = np.sort(counts)[::-1][: MAX_SUSPECTS + 1][-1]
        is_suspect = counts >= MIN_COPIES * usual_count
        if table.shape[1] >= MIN_CONSTANT_WIDTH:
            is_suspect |= is_empty
        is_single = (counts == 1) & ~is_suspect
        if is_single.sum() < MIN_DISTINCT_SHARE * counts[~is_suspect].sum():
            return []
    if len(views.names) == 1 or (~is_suspect).sum() < MIN_OTHER_ROWS:
        return []
    return [
        Suspect(
            view,
            hashes[found],
            (views.row_hashes[:, view] == hashes[found]) & views.present[:, view],
            as_dense(table[rows[first[[found]]]]),
        )
        for found in np.flatnonzero(is_suspect)
    ]


def judge_suspects(
    suspects: Sequence[Suspect],
    views: Views,
    is_ordinary: Array,
    profiles: Sequence[Profile],
    settings: Sequence[str],
) -> list[Verdict]:
    """`is_ordinary` marks, for each sample and view, the rows that are present and no suspect."""

    @cache
    def scores_of(view: int) -> tuple[Array, Array]:
        rows = np.flatnonzero(is_ordinary[:EVIDENCE_ROWS, view])
        count = min(EVIDENCE_COMPONENTS, len(rows) // MIN_COPIES)
        if count:
            with suppress(InputError):  # these rows may all be alike
                return rows, pc_scores(views.tables[view][rows], "", profiles[view], count)
        return rows[:0], np.empty((0, 1))

    def verdict(suspect: Suspect) -> Verdict:
        view = suspect.view
        if settings[view] != "auto":
            return Verdict(suspect, settings[view] == "absent", "as asked")
        if _holds_no_measurement(suspect, views.tables[view], profiles[view]):
            return Verdict(suspect, True, "they hold no measurement")
        others = [other for other in range(len(views.names)) if other != view]
        is_group = suspect.rows.sum() >= MIN_COPIES
        if is_group and any(_stand_out(suspect.rows, *scores_of(other)) for other in others):
            return Verdict(suspect, False, "these samples stand out in another view too")
        return Verdict(suspect, True, "these samples look like the rest in the other views")

    return list(map(verdict, suspects))


def masking_step(verdicts: Sequence[Verdict], n_views: int) -> MaskPlaceholders:
    masked = [verdict.suspect for verdict in verdicts if verdict.is_placeholder]
    by_view = [[suspect.hash for suspect in masked if suspect.view == v] for v in range(n_views)]
    return MaskPlaceholders(tuple(np.array(hashes, np.uint64) for hashes in by_view))


def _holds_no_measurement(suspect: Suspect, table: Table, profile: Profile) -> bool:
    """A row of codes, or an empty library among deep ones."""
    if profile.codes is not None and np.isin(suspect.values, profile.codes.codes).all():
        return True
    if profile.kind not in COUNT_KINDS or suspect.values.any():
        return False
    totals = row_totals(table[:INSPECTED_ROWS])
    marks_presence = np.fmax.reduce(first_values(table), axis=None, initial=0) <= 2
    return not marks_presence and bool(np.median(totals[totals > 0]) >= DEEP_TOTAL)


def _stand_out(is_member: Array, rows: Array, scores: Array) -> bool:
    """Hotelling's test, as the regression of membership on the uncorrelated PC scores of `rows`."""
    n, width = scores.shape
    if not MIN_COPIES <= is_member[rows].sum() < n:
        return False
    membership = standardise(is_member[rows, None].astype(float))[0]
    correlations = standardise(scores.astype(float))[0].T @ membership / n
    explained = min(float(np.square(correlations).sum()), 1 - 1e-9)
    freedom = n - width - 1
    p_value = fdtrc(width, freedom, explained / width / ((1 - explained) / freedom))
    return bool(p_value < SIGNIFICANCE and explained - width / n > MIN_EXPLAINED)
