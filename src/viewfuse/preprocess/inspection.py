"""All that is decided about the views before they are scaled, and how the user is told."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array, Table
from viewfuse.data.sampling import Sample
from viewfuse.data.sparsity import is_mostly_zero
from viewfuse.errors import InputError
from viewfuse.preprocess.kinds import ViewSpec, spec_of
from viewfuse.preprocess.placeholders import (
    MaskPlaceholders,
    Verdict,
    find_suspects,
    judge_suspects,
    masking_step,
)


class ViewSettings(NamedTuple):
    """What the user said of one view."""

    kind: str = "auto"
    missing_values: Any = "auto"
    placeholders: str = "auto"


class Inspection(NamedTuple):
    specs: tuple[ViewSpec, ...]
    placeholders: MaskPlaceholders
    present: Array  # of the sample's views, less the placeholders
    notes: tuple[str, ...]  # each guess that changes the data, with the way to override it


def inspect_views(sample: Sample, settings: Sequence[ViewSettings]) -> Inspection:
    views = sample.views
    every_view = range(len(views.names))
    for name, has_view in zip(views.names, views.present.T, strict=True):
        if not has_view.any():
            raise InputError(f"View {name!r} is absent for every sample. Leave it out.")

    suspects = [s for v in every_view for s in find_suspects(views, v, sample.distinct_rows)]
    is_ordinary = views.present.copy()
    for suspect in suspects:
        is_ordinary[suspect.rows, suspect.view] = False

    def spec(view: int) -> ViewSpec:
        own = settings[view]
        return spec_of(rows_where(views.tables[view], is_ordinary[:, view]), *own[:2])

    specs = in_parallel(spec, every_view)
    asked = [own.placeholders for own in settings]
    verdicts = judge_suspects(suspects, views, is_ordinary, specs, asked)

    notes = [_placeholder_note(views.names[v.suspect.view], v) for v in verdicts]
    for name, table, found, own in zip(views.names, views.tables, specs, settings, strict=True):
        notes += _guesses(name, table, found, own)
    if sample.n_copies_left_out:
        notes.append(
            f"{sample.n_copies_left_out:,} rows repeat other rows in every view. Each was learned "
            "from once, and all copies have its cluster. To learn from every copy, set "
            "duplicates='keep' (--keep-duplicates)."
        )
    masking = masking_step(verdicts, len(views.names))
    return Inspection(tuple(specs), masking, masking(views.present, *views.tables), tuple(notes))


def rows_where(table: Table, mask: Array) -> Table:
    return table if mask.all() else table[mask]


def code_list(spec: ViewSpec) -> str:
    codes = () if spec.codes is None else spec.codes.codes
    return " and ".join(f"{code:g}" for code in codes)


def _guesses(name: str, table: Table, spec: ViewSpec, settings: ViewSettings) -> Iterator[str]:
    if spec.codes is not None and isinstance(settings.missing_values, str):
        yield (
            f"In view {name!r}, {code_list(spec)} lay far from all other values and counted "
            "as missing. To keep it, set missing_values=None (--missing-values none)."
        )
    if spec.filling is not None:
        yield (
            f"In view {name!r}, values are missing where they would be low, as below a detection "
            "limit. They counted as their feature's lowest value. To count them as unknown, set "
            "missing_values=None (--missing-values none)."
        )
    if spec.kind == "counts" and settings.kind == "auto" and not is_mostly_zero(table):
        yield (
            f"View {name!r} holds counts, so samples were compared by their proportions. If their "
            "totals matter, set preparation='continuous' (--preparation continuous)."
        )


def _placeholder_note(name: str, verdict: Verdict) -> str:
    count = int(verdict.suspect.rows.sum())
    samples = "1 sample" if count == 1 else f"{count:,} samples"
    rows = "identical" if np.any(verdict.suspect.values) else "all-zero"
    if verdict.is_placeholder:
        decision, other_setting = "counted as absent", "keep"
    else:
        decision, other_setting = "were kept as data", "absent"
    return (
        f"In view {name!r}, the {rows} rows of {samples} {decision}: {verdict.reason}. "
        f"To change that, set placeholders={other_setting!r} (--placeholders {other_setting})."
    )
