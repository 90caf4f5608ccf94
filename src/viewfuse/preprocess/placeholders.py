"""A row that many samples share in one view: a failed assay's filler, or their true profile?"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from viewfuse._runtime.types import Array, Table, as_dense
from viewfuse.data import Views
from viewfuse.data.hashing import hash_rows
from viewfuse.data.sparsity import is_mostly_zero
from viewfuse.errors import InputError
from viewfuse.pipeline import Step
from viewfuse.preprocess.kinds import ViewSpec
from viewfuse.preprocess.patterns import MIN_GROUP, N_ROWS, n_components, stand_out
from viewfuse.preprocess.pca import pc_scores
from viewfuse.preprocess.scaling import has_library_sizes

MIN_DISTINCT_SHARE = 0.8  # tuned: below this a view is categorical, and its repeats are meaningful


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
        is_suspect = (counts >= MIN_GROUP) | (is_empty & (table.shape[1] > 2))
        is_single = (counts == 1) & ~is_suspect
        if is_single.sum() < MIN_DISTINCT_SHARE * len(counts):
            return []
    if len(views.names) == 1 or (~is_suspect).sum() < 2 * MIN_GROUP:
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
    specs: Sequence[ViewSpec],
    settings: Sequence[str],
) -> list[Verdict]:
    """`is_ordinary` marks, for each sample and view, the rows that are present and no suspect."""

    @cache
    def scores_of(view: int) -> tuple[Array, Array]:
        rows = np.flatnonzero(is_ordinary[:N_ROWS, view])
        if count := n_components(len(rows)):
            with suppress(InputError):  # these rows may all be alike
                return rows, pc_scores(views.tables[view][rows], "", specs[view], count)
        return rows[:0], np.empty((0, 1))

    def verdict(suspect: Suspect) -> Verdict:
        view = suspect.view
        if settings[view] != "auto":
            return Verdict(suspect, settings[view] == "absent", "as asked")
        if _holds_no_measurement(suspect, views.tables[view], specs[view]):
            return Verdict(suspect, True, "they hold no measurement")
        others = [other for other in range(len(views.names)) if other != view]
        is_group = suspect.rows.sum() >= MIN_GROUP
        evidence = map(scores_of, others)
        if is_group and any(stand_out(suspect.rows[rows], scores) for rows, scores in evidence):
            return Verdict(suspect, False, "these samples stand out in another view too")
        return Verdict(suspect, True, "these samples look like the rest in the other views")

    return list(map(verdict, suspects))


def masking_step(verdicts: Sequence[Verdict], n_views: int) -> MaskPlaceholders:
    masked = [verdict.suspect for verdict in verdicts if verdict.is_placeholder]
    by_view = [[suspect.hash for suspect in masked if suspect.view == v] for v in range(n_views)]
    return MaskPlaceholders(tuple(np.array(hashes, np.uint64) for hashes in by_view))


def _holds_no_measurement(suspect: Suspect, table: Table, spec: ViewSpec) -> bool:
    """A row of codes, or an empty library."""
    if spec.codes is not None and np.isin(suspect.values, spec.codes.codes).all():
        return True
    return spec.kind == "counts" and not suspect.values.any() and has_library_sizes(table)
