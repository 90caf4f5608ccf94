"""Which axis of a table holds the samples."""

from collections.abc import Sequence

from viewfuse._runtime.types import Array
from viewfuse.data.ids import FEATURE_HEADING, SAMPLE_HEADING
from viewfuse.data.join import overlap
from viewfuse.errors import InputError, quoted
from viewfuse.io.request import Request, option
from viewfuse.io.tables import naming
from viewfuse.io.tables.naming import spread
from viewfuse.io.tables.sheet import Sheet
from viewfuse.io.tables.turning import turned

Ids = Array | None

# Weights of evidence that an axis holds samples. One strong sign decides; one weak sign alone
# leaves the table in doubt.
STRONG, MODERATE, WEAK = 3, 2, 1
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
        if told[at] is not None:
            oriented[at] = turned(sheet, request) if told[at] else sheet
        elif not sheet.may_be_turned:
            pass
        elif reason := _reason_to_turn(sheet, leads[at], known, others):
            request.notes.append(
                f"The columns of {sheet.source} were read as its samples, as {reason}. "
                f"To change that, use {_BOTH_WAYS}."
            )
            oriented[at] = turned(sheet, request)
        elif leads[at] == 0 and len(sheet.columns) > 100 * len(sheet.rows):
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
    is_in_doubt = lead is None or lead > 0
    if is_in_doubt and rows <= 2 * columns:
        raise InputError(
            f"In {sheet.source}, the samples may be the rows or the columns "
            f"({quoted(sheet.names[-3:])}). Say which with {_BOTH_WAYS}."
        )
    return ""


def _may_be_batches(sheet: Sheet, other: Sheet) -> bool:
    """Two batches of samples share their columns, just as two assays with samples in columns do."""
    if sheet.ids is None or other.ids is None or sheet.names is None:
        return True
    ours, theirs = (set(map(naming.template, spread(ids))) for ids in (sheet.ids, other.ids))
    is_headed = SAMPLE_HEADING.fullmatch(sheet.id_heading) and not naming.is_series(sheet.names)
    are_variables = _column_look(spread(sheet.names)) < 0 or sheet.names[0].isdecimal()
    return bool(ours & theirs or is_headed or are_variables)


def _lead_of_columns(sheet: Sheet) -> int | None:
    """How much more the columns look like samples than the rows do; None if the signs clash."""
    if sheet.n_annotations is not None:
        return 3 * STRONG
    if sheet.names is None or (sheet.ids is not None and set(sheet.ids) == set(sheet.names)):
        return 0
    names = spread(sheet.names)
    samples = names[~naming.matches(naming.ANNOTATION, names)]
    columns, heading = _column_look(samples), _heading_look(sheet.id_heading, names)
    if sheet.ids is None and columns < MODERATE and heading > -STRONG:
        return 0
    rows = 0 if sheet.ids is None else _row_look(spread(sheet.ids), samples)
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
