"""Which axis of a table holds the samples, and which columns only describe its features."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from viewfuse._runtime.types import Array
from viewfuse.data.frames import as_numbers
from viewfuse.data.ids import FEATURE_HEADING, SAMPLE_HEADING
from viewfuse.data.join import overlap
from viewfuse.data.values import is_value, is_word
from viewfuse.errors import InputError, quoted
from viewfuse.io.request import Labels, Request, option
from viewfuse.io.tables import naming
from viewfuse.io.tables.sheet import Sheet, as_labels

Ids = Array | None

# Weights of evidence that an axis holds samples. One strong sign decides; one weak sign alone
# leaves the table in doubt.
STRONG, MODERATE, WEAK = 3, 2, 1
LABELS_TO_JUDGE = 1000
MANY_NAMES = 400  # nobody names so many samples one by one
_BOTH_WAYS = "`transpose=True` / `--transpose` or `transpose=False` / `--no-transpose`"


def orient(sheets: Sequence[Sheet], known: Sequence[Ids], request: Request) -> list[Sheet]:
    """The sheets with samples in rows. `known` has the sample IDs of the other inputs."""
    told = [request.transposes(sheet.path, sheet.name) for sheet in sheets]
    leads = [_lead_of_columns(sheet) for sheet in sheets]
    # The clearest tables go first, so that their IDs can settle the others.
    pending = sorted(range(len(sheets)), key=lambda at: (told[at] is None, -abs(leads[at] or 0)))
    oriented, known = list(sheets), list(known)
    while pending:
        at = pending.pop(0)
        sheet, others = sheets[at], [sheets[other] for other in pending]
        if told[at] is None and (reason := _reason_to_turn(sheet, leads[at], known, others)):
            request.notes.append(
                f"The columns of {sheet.source} were read as its samples, as {reason}. "
                f"To change that, use {_BOTH_WAYS}."
            )
            oriented[at] = _turned(sheet, request)
        elif told[at]:
            oriented[at] = _turned(sheet, request)
        elif told[at] is None and leads[at] == 0 and len(sheet.columns) > 100 * len(sheet.rows):
            request.notes.append(
                f"The {len(sheet.rows)} rows of {sheet.source} were read as samples. "
                f"For its {len(sheet.columns)} columns, use {option('transpose')}."
            )
        known.append(oriented[at].ids)
    return oriented


def _reason_to_turn(
    sheet: Sheet, lead: int | None, known: Sequence[Ids], others: Sequence[Sheet]
) -> str:
    """Why the samples are the columns, or "" if they are the rows."""
    if sheet.names is None:
        return ""
    shared = "other input has the same IDs"
    rows = max((overlap(sheet.ids, ids) for ids in known), default=0)
    columns = max((overlap(sheet.names, ids) for ids in known), default=0)
    if rows or columns:
        return shared if columns > 2 * rows else ""
    if lead is not None and abs(lead) >= MODERATE:
        return "its names show features in the rows" if lead > 0 else ""
    for other in others:
        rows = max(rows, overlap(sheet.ids, other.ids), overlap(sheet.ids, other.names))
        columns = max(columns, overlap(sheet.names, other.ids))
        if not _may_be_batches(sheet, other):
            columns = max(columns, overlap(sheet.names, other.names))
    if columns > max(2 * rows, 0.2):
        return shared
    if (lead is None or lead > 0) and not rows > 2 * columns:
        raise InputError(
            f"In {sheet.source}, the samples may be the rows or the columns "
            f"({quoted(sheet.names[-3:])}). Say which with {_BOTH_WAYS}."
        )
    return ""


def _may_be_batches(sheet: Sheet, other: Sheet) -> bool:
    """Two batches of samples share their columns, just as two assays with samples in columns do."""
    if sheet.ids is None or other.ids is None or sheet.names is None:
        return True
    ours, theirs = (set(map(naming.template, _spread(ids))) for ids in (sheet.ids, other.ids))
    is_headed = SAMPLE_HEADING.fullmatch(sheet.id_heading) and not naming.is_series(sheet.names)
    are_variables = _column_look(_spread(sheet.names)) < 0 or sheet.names[0].isdecimal()
    return bool(ours & theirs or is_headed or are_variables)


def _lead_of_columns(sheet: Sheet) -> int | None:
    """How much more the columns look like samples than the rows do; None if the signs clash."""
    if sheet.n_annotations is not None:
        return 3 * STRONG
    if sheet.names is None or (sheet.ids is not None and set(sheet.ids) == set(sheet.names)):
        return 0
    names = _spread(sheet.names)
    samples = names[~naming.matches(naming.ANNOTATION, names)]
    columns, heading = _column_look(samples), _heading_look(sheet.id_heading, names)
    if sheet.ids is None and columns < MODERATE and heading > -STRONG:
        return 0
    rows = 0 if sheet.ids is None else _row_look(_spread(sheet.ids), samples)
    lead = columns - rows - heading
    return None if lead == 0 and STRONG in (columns, -rows, -heading) else lead


def _heading_look(heading: str, names: Array) -> int:
    """What the headings say of the rows. A look is positive for samples, negative for features."""
    if SAMPLE_HEADING.fullmatch(heading) and not naming.NEUTRAL_HEADING.fullmatch(heading):
        return STRONG
    if FEATURE_HEADING.fullmatch(heading) or naming.matches(naming.LOCATION, names).any():
        return -STRONG
    return 0 if naming.NEUTRAL_HEADING.fullmatch(heading) else WEAK


def _column_look(names: Array) -> int:
    if look := _known_look(names):
        return look
    if naming.mostly(naming.VARIABLE, names):
        return -MODERATE
    return WEAK if naming.is_series(names) and naming.mostly(naming.SERIAL, names) else 0


def _row_look(ids: Array, names: Array) -> int:
    if look := _known_look(ids):
        return look
    if naming.is_series(ids):
        return WEAK
    # Samples are numbered by one scheme, and features named one by one.
    are_symbols = len(ids) > MANY_NAMES or naming.mostly(naming.SYMBOL, ids)
    return -WEAK if are_symbols and naming.is_series(names) else 0


def _known_look(labels: Array) -> int:
    if naming.mostly(naming.FEATURE, labels) or naming.are_gene_symbols(labels):
        return -STRONG
    if naming.mostly(naming.ACCESSION, labels):
        return STRONG
    return MODERATE if naming.mostly(naming.NUMBERED_SAMPLE, labels) else 0


def _spread(labels: Array) -> Array:
    return labels[:: len(labels) // LABELS_TO_JUDGE + 1]


def _turned(sheet: Sheet, request: Request) -> Sheet:
    """The table transposed, without the columns that are not samples."""
    if sheet.names is not None:
        sheet = sheet.take_columns(request.not_excluded(sheet.names, sheet.source))
        names = np.asarray(sheet.names)
        is_annotation = _annotation_columns(sheet, names) & ~np.isin(names, request.include)
        if is_annotation.any():
            request.notes.append(
                f"In {sheet.source}, these columns describe the features and were left out: "
                f"{quoted(names[is_annotation])}. If one is a sample, use {option('include')}."
            )
        sheet = sheet.take_columns(~is_annotation)
        for name in request.offer("truth", sheet.label_rows):
            cells = pd.Series(sheet.label_rows[name]).reindex(sheet.columns - 1)
            request.labels.append(Labels(as_labels(cells), sheet.names, sheet.source))
    return sheet.transposed()


def _annotation_columns(sheet: Sheet, names: Array) -> Array:
    """Mark the columns that are headed like an annotation, hold text, or are unlike the rest."""
    if sheet.n_annotations is not None:
        return np.asarray(sheet.columns <= sheet.n_annotations + 1)
    shapes = [naming.shape(name) for name in names]
    counts = Counter(shapes)
    in_series = np.array(["0" in shape and counts[shape] > 1 for shape in shapes], bool)
    is_sample = naming.matches(naming.ACCESSION, names) | naming.matches(naming.SAMPLE_WORD, names)
    is_headed = ~is_sample & naming.matches(naming.ANNOTATION, names)
    is_headed |= naming.matches(FEATURE_HEADING, names) | naming.matches(
        naming.NEUTRAL_HEADING, names
    )
    is_usual = (is_sample | in_series) & ~is_headed
    doubtful = np.flatnonzero(~is_usual & ~is_headed)
    if 2 * is_sample.sum() > (~is_headed).sum():
        return ~is_usual
    head = sheet.cells.iloc[:LABELS_TO_JUDGE]
    is_text = np.zeros(len(names), bool)
    for at in doubtful:
        cells = head.iloc[:, at].dropna()
        is_text[at] = sum(map(is_word, cells)) > sum(map(is_value, cells))
    if is_text[~is_headed].all():  # the samples themselves hold text, such as genotypes
        return is_headed
    is_annotation = is_headed | is_text
    if is_usual.sum() > (~is_usual & ~is_annotation).sum():
        usual = [_quartiles(head.iloc[:, at], sheet) for at in _spread(np.flatnonzero(is_usual))]
        lower, _, upper = pd.DataFrame(usual).T.to_numpy()
        for at in doubtful:
            median = _quartiles(head.iloc[:, at], sheet)[1]
            is_annotation[at] |= median < np.fmin.reduce(lower) or median > np.fmax.reduce(upper)
    return is_annotation


def _quartiles(cells: pd.Series, sheet: Sheet) -> Array:
    numbers = pd.Series(as_numbers(cells, sheet.decimal), dtype=float)
    return numbers.quantile([0.25, 0.5, 0.75]).to_numpy()
