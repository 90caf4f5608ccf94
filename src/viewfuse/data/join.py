"""Join tables on their sample IDs, keeping every sample that any table has."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from viewfuse._runtime.chunks import is_dask
from viewfuse._runtime.types import Array, Table, float_type
from viewfuse.data.checks import as_table, sample_name
from viewfuse.data.container import Views
from viewfuse.errors import InputError

if TYPE_CHECKING:
    from viewfuse.data.columns.encoding import Encoding

IDS_TO_RESPELL = 5000
CHANCE = 0.05  # the share of its barcodes that a run may have in common with another
_RUN = re.compile(r"\d+|[^\W\d_]+")  # a number or a word


@dataclass
class Part:
    """One view before the join, with its own samples. `source` is how messages refer to it."""

    name: str
    source: str
    table: Table
    ids: Array | None = None
    features: Array | None = None
    present: Array | None = None  # False for the rows that a file marks as absent
    encoding: "Encoding | None" = None  # if it was made from the columns of an ordinary table
    cells: Any = None  # that table, as a DataFrame

    def columns(self, keep: Array, name: str) -> "Part":
        """A part of that name with the features that the mask keeps."""
        at = np.flatnonzero(keep)
        if len(at) == len(keep):
            return replace(self, name=name)
        chosen = slice(at[0], at[-1] + 1) if len(at) and at[-1] - at[0] < len(at) else at
        features = None if self.features is None else self.features[chosen]
        encoding = self.encoding and self.encoding.of_features(keep)
        table = self.table[:, chosen]
        return replace(self, name=name, table=table, features=features, encoding=encoding)


def join(parts: Sequence[Part], notes: Sequence[str] = (), order: Array | None = None) -> Views:
    """Put the parts' rows in one order: that of first appearance, unless `order` gives one.

    An `order` comes from a container that has matched its samples itself, so its IDs are trusted.
    """
    notes = list(notes)
    parts = [replace(part, table=as_table(part.table, part.name)) for part in parts]
    with_ids = [(part.source, part.ids) for part in parts if part.ids is not None]
    for source, own in with_ids:
        check_unique(own, source)
    ids = order if order is not None else with_ids[0][1] if with_ids else None
    tables = [part.table for part in parts]
    cells = [None if p.cells is None else p.cells.reset_index(drop=True) for p in parts]
    masks = [np.ones(p.table.shape[0], bool) if p.present is None else p.present for p in parts]
    if ids is not None and not all(np.array_equal(own, ids) for _, own in with_ids):
        if order is None:
            check_related(with_ids)
            _check_not_batches(parts)
            ids = np.array(list(dict.fromkeys(chain(*(own for _, own in with_ids)))), object)
        if bare := [part for part in parts if part.ids is None]:
            raise _lacks_ids(bare[0], with_ids[0][0])
        rows = [positions(own, ids) for _, own in with_ids]
        tables = [reordered(table, at) for table, at in zip(tables, rows, strict=True)]
        cells = [c if c is None else c.reindex(at) for c, at in zip(cells, rows, strict=True)]
        masks = [(at >= 0) & mask[at] for mask, at in zip(masks, rows, strict=True)]
    elif with_ids:
        for part in (part for part in parts if part.ids is None):
            # Only a bare array can be meant to follow another table's rows.
            if part.features is not None or part.table.shape[0] != len(with_ids[0][1]):
                raise _lacks_ids(part, with_ids[0][0])
            notes.append(f"{part.source} has no IDs; its rows follow those of {with_ids[0][0]}.")
    is_rectangular = len(set(map(len, masks))) == 1  # if not, `Views` explains it
    views = Views(
        tables,
        names=[part.name for part in parts],
        ids=ids,
        features=[part.features for part in parts],
        present=np.column_stack(masks) if is_rectangular else None,
        notes=notes,
    )
    views.encodings, views.cells = tuple(part.encoding for part in parts), tuple(cells)
    if not views.is_lazy and (is_empty := ~views.present.any(axis=1)).any():
        first = sample_name(ids, int(is_empty.argmax()))
        views.notes += (
            f"Samples without a value or a known word in any view get the label -1: "
            f"{is_empty.sum():,} in all, such as {first}.",
        )
    return views


def with_unique_names(parts: list[Part]) -> list[Part]:
    """Views that are named after a column or a group, and alike, get their table's name too."""
    counts = Counter(part.name for part in parts)
    for part in parts:
        if counts[part.name] > 1 and part.encoding and part.encoding.table != part.name:
            part.name = f"{part.encoding.table}:{part.name}"
    return parts


def positions(own: Array, wanted: Array) -> Array:
    """For each wanted ID, its place in `own`, or -1."""
    place = {sample: row for row, sample in enumerate(own)}
    return np.fromiter((place.get(sample, -1) for sample in wanted), np.intp, len(wanted))


def check_unique(ids: Array, source: str) -> None:
    if len(set(ids)) < len(ids):
        repeated, count = Counter(ids).most_common(1)[0]
        raise InputError(
            f"The sample ID {repeated!r} occurs {count} times in {source}. "
            "Keep one row for each sample, or make the IDs unique."
        )


def check_related(tables: Sequence[tuple[str, Array]]) -> None:
    """Stop when sources spell one sample in two ways, or fall into groups that share no ID."""
    sets = [set(ids) for _, ids in tables]
    everywhere = set.intersection(*sets)
    first_seen: dict[tuple[str, ...], tuple[str, int]] = {}
    for here, (source, ids) in enumerate(tables):
        for sample in (sample for sample in ids if sample not in everywhere):
            other, there = first_seen.setdefault(spelling_key(sample), (sample, here))
            if other not in sets[here] and sample not in sets[there]:
                raise InputError(
                    f"Sample IDs differ only in spelling: {other!r} in {tables[there][0]} and "
                    f"{sample!r} in {source}. Spell them alike everywhere."
                )
    reached, apart = set(sets[0]), list(range(1, len(sets)))
    while linked := [t for t in apart if not reached.isdisjoint(sets[t])]:
        reached.update(*(sets[t] for t in linked))
        apart = [t for t in apart if t not in linked]
    if apart:
        (first, first_ids), (source, ids) = tables[0], tables[apart[0]]
        raise InputError(
            f"No sample ID is in both {first} (which has {first_ids[0]!r}) and {source} "
            f"(which has {ids[0]!r}). {_remedy(first_ids, ids)}"
        )


def _check_not_batches(parts: Sequence[Part]) -> None:
    """Two runs of one assay may share a few IDs, as cell barcodes do by chance."""
    named = [part for part in parts if part.features is not None and part.ids is not None]
    for one, other in combinations(named, 2):
        is_same_assay = np.array_equal(np.asarray(one.features), np.asarray(other.features))
        if is_same_assay and 0 < overlap(one.ids, other.ids) < CHANCE:
            raise InputError(
                f"{one.source} and {other.source} have the same features and hardly any sample in "
                "common, so they are batches and not views. Stack them into one table."
            )


def _remedy(ours: Array, theirs: Array) -> str:
    """For IDs that do not match, look for the longest beginning that pairs the most of them."""
    ours, theirs = ours[:IDS_TO_RESPELL], theirs[:IDS_TO_RESPELL]
    example = min(ours[0], theirs[0], key=len)
    lengths = [run.end() for run in _RUN.finditer(example)]
    pairs = {}
    for length in reversed(lengths):
        a, b = ({sample[:length] for sample in ids} for ids in (ours, theirs))
        if len(a) + len(b) > 0.9 * (len(ours) + len(theirs)) and len(a & b) > 1:
            pairs[length] = len(a & b)
    if pairs:
        length = max(pairs, key=pairs.__getitem__)
        return (
            f"They match in their first {length} characters. To join files on these, use "
            f"`id_part={length}` / `--id-part {length}`."
        )
    return (
        "Give the same sample the same ID everywhere. In files, `id_part=` / `--id-part` joins on "
        "part of an ID, and `transpose=` / `--transpose` says whether samples are columns."
    )


def overlap(ours: Array | None, theirs: Array | None) -> float:
    """The share of the shorter list of IDs that the other has too, in whatever spelling."""
    if ours is None or theirs is None or not len(ours) or not len(theirs):
        return 0
    a, b = set(ours), set(theirs)
    if a.isdisjoint(b):
        a, b = (set(map(spelling_key, ids[:IDS_TO_RESPELL])) for ids in (ours, theirs))
    return len(a & b) / min(len(a), len(b))


def spelling_key(sample: str) -> tuple[str, ...]:
    """What is left of an ID after the changes that R and spreadsheets make to names."""
    text = re.sub(r"^x(?=\d)|(?<=\d)\.0$", "", unicodedata.normalize("NFKC", sample).casefold())
    return tuple(run.lstrip("0") for run in _RUN.findall(text)) or (sample,)


def reordered(table: Table, rows: Array) -> Table:
    """`table[rows]`, where -1 gives an absent row: NaN if dense, empty if sparse."""
    if np.array_equal(rows, np.arange(table.shape[0])):
        return table
    found = rows >= 0
    if sparse.issparse(table):
        in_order = np.array_equal(rows[found], np.arange(table.shape[0]))
        kept = table if in_order else table[rows[found]]
        starts = kept.indptr[np.concatenate([[0], np.cumsum(found)])]
        return sparse.csr_array((kept.data, kept.indices, starts), (len(rows), table.shape[1]))
    taken = table[np.maximum(rows, 0)]
    if found.all():
        return taken
    dtype = float_type(table)
    if is_dask(table):
        return taken.astype(dtype) + np.where(found, 0, np.nan).astype(dtype)[:, None]
    taken = taken.astype(dtype, copy=False)
    taken[~found] = np.nan
    return taken


def _lacks_ids(part: Part, other: str) -> InputError:
    return InputError(
        f"There are sample IDs in {other} but none in {part.source}, so their rows cannot be "
        "matched. Give every table IDs: the index of a DataFrame, or in a file the column "
        "that `id_column=` / `--id-column` names."
    )
