"""Find the table in the first rows of a text file or worksheet: titles, header, ID column."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from viewfuse._runtime.types import Array
from viewfuse.data.ids import FEATURE_HEADING, SAMPLE_HEADING, find_id_column
from viewfuse.data.values import is_dressed_number, is_fraction, is_value, is_word
from viewfuse.errors import InputError, quoted
from viewfuse.io.request import Request, option
from viewfuse.io.tables.cells import as_name

COLUMNS_TO_JUDGE = 200
COMMENT_MARKS = ("#", "!")
_COMMENT = re.compile(r"[#!](?![\w-]*\d[\w-]*$|N/?A$)")  # "#A12" is an ID, and "#N/A" is missing
_WITH_COMMA = re.compile(r"\W?[\d.]*,\d+([eE][-+]?\d+)?")
_WITH_POINT = re.compile(r"\W?[\d,]*\.\d+([eE][-+]?\d+)?")
_ROW_TITLE = re.compile(r"\W*(units?|uom|(data ?)?types?)\W*", re.IGNORECASE)
_WHOLE = re.compile(r"-?\d+")

Row = Sequence[str]


@dataclass
class Layout:
    first_row: int  # of the data, counted from 0
    names: list[str] | None
    id_column: int | None
    label_rows: list[Row] = field(default_factory=list)  # between the header and the data
    n_annotations: int | None = None  # columns before the samples, where the format states them


def find_layout(rows: Sequence[Row], source: str, request: Request) -> Layout:
    """Judge the first rows of a file, whose cells are text without outer spaces."""
    if not any(map(any, rows)):
        raise InputError(f"{source} is empty. Give a table with one row for each sample.")
    if stated := gct_layout(rows):
        return stated
    margin = min(_first_filled(row) for row in rows if any(row))  # a table may start mid-sheet
    rows = [row[margin:] for row in rows]
    start = _find_start(rows, request.header)
    start += _is_above_header(rows[start:], request.truth)
    first = rows[start]
    below = [at for at in range(start + 1, len(rows)) if any(rows[at]) and not is_comment(rows[at])]
    body = [rows[at] for at in below]
    width = max(map(_extent, [first, *body]))
    is_short = bool(body) and _extent(first) == width - 1 and len(first) < len(body[0])
    if titles := [row for row in rows[:start] if any(row)]:
        request.notes.append(
            f"In {source}, the lines above row {start + 1} were skipped as a title: "
            f"{' '.join(titles[0]).strip()[:60]!r}."
        )
    if request.header is False or not (request.header or is_short or _is_header(first, body)):
        if request.header is None:
            request.notes.append(
                f"{source} seems to have no header, so its first row is data. "
                f"If that is wrong, use {option('header')}."
            )
        layout = Layout(start, None, choose_id_column(None, _grid([first, *body], width), request))
    elif not body:
        raise InputError(f"{source} has a header but no samples. Add a row for each sample.")
    elif is_short and _lacks_row_names(body):
        raise InputError(
            f"The header of {source} has {width - 1} names for {width} columns. Name each column, "
            "and with decimal commas add a column of IDs, set apart by semicolons."
        )
    else:  # R writes no name above the row names
        header = [""] * is_short + [re.sub(r"^#+ ?(?=\D)", "", first[0]), *first[1:]]
        names, label_rows = _header_rows(header, body, source, request)
        names = request.with_truth_as_asked(names)
        id_column = choose_id_column(names, _grid(body[len(label_rows) :], width), request)
        label_rows = [[""] * margin + list(row) for row in label_rows]
        layout = Layout(below[len(label_rows)], [""] * margin + names, id_column, label_rows)
    if layout.id_column is not None:
        layout.id_column += margin
    return layout


def without_margin(row: Row) -> Row:
    """The row from its first filled cell on."""
    return row[_first_filled(row) :]


def is_comment(row: Row) -> bool:
    """Whether a row below the header is a comment, and not a sample whose ID begins like one."""
    return bool(row and _COMMENT.match(row[0])) and 2 * sum(map(is_value, row)) < len(row)


def choose_id_column(names: Row | None, head: Array, request: Request) -> int | None:
    """The column that the user named, or else the one that `head`, the first rows, suggests."""
    numbers = [str(column + 1) for column in range(head.shape[1])] if request.id_column else []
    for choice in request.offer("id_column", [*(names or []), "none", *numbers]):
        if names is not None and choice in names:
            return names.index(choice)
        return None if choice == "none" else int(choice) - 1
    names = None if names is None else names[: head.shape[1]]
    return find_id_column(names, head, reserved=request.not_ids)


def decimal_mark(body: Sequence[Row], layout: Layout, source: str, semicolons: bool = False) -> str:
    """Judge the first rows. Semicolons between cells are a sign of decimal commas."""
    columns = [column for column in range(COLUMNS_TO_JUDGE) if column != layout.id_column]
    cells = _grid(body, COLUMNS_TO_JUDGE)[:, columns].ravel().tolist()
    commas = list(filter(_WITH_COMMA.fullmatch, cells))
    points = list(filter(_WITH_POINT.fullmatch, cells))
    if len(commas) <= len(points):
        return "."
    if not semicolons and all(re.fullmatch(r"\W?[1-9]\d{0,2},\d{3}", cell) for cell in commas):
        raise InputError(
            f"In {source}, the comma in {commas[0]!r} may mark decimals or thousands. "
            f"For decimals, give ',' as {option('decimal')}; for thousands, save without it."
        )
    return ","


def gct_layout(rows: Sequence[Row]) -> Layout | None:
    """Line 2 of a GCT file counts rows and columns; from version 1.3 on, also their annotations."""
    if len(rows) < 4 or rows[0][:1] not in (["#1.2"], ["#1.3"]):
        return None
    stated = [int(count) for count in " ".join(rows[1]).split()[2:]]
    n_annotations, n_label_rows = stated or (1, 0)
    first_row = 3 + n_label_rows
    return Layout(first_row, list(map(as_name, rows[2])), 0, list(rows[3:first_row]), n_annotations)


def _find_start(rows: Sequence[Row], has_header: bool | None) -> int:
    """The row of the header, or the first row of data if there is none."""
    plain = [[] if row and row[0].startswith(COMMENT_MARKS) else row for row in rows]
    if not any(map(any, plain)):  # the marks belong to the IDs
        plain = list(rows)
    width = max(map(_extent, plain))
    start = next(
        at for at, row in enumerate(plain) if _extent(row) >= max(min(width, 3), width / 4)
    )
    # In a table of two columns only a blank line sets "key, value" lines apart from it.
    blank = next((at for at in range(start, min(start + 6, len(rows))) if not any(rows[at])), None)
    below = [] if blank is None else [row for row in plain[blank:] if any(row)]
    if width == 2 and below and _names_numbers(below[0], below[1:]):
        return plain.index(below[0], blank or 0)
    if _names_numbers(plain[start], plain[start + 1 :]) or _is_corner(plain[start][0]):
        return start
    # QIIME and NumPy write the header as a comment. Of several, it has the most different cells.
    widths = range(max(width, 2), len(plain[start]) + 1)
    commented = [at for at in range(start) if not plain[at] and _extent(rows[at]) in widths]
    if commented and has_header is not False:
        return max(commented, key=lambda at: len(set(rows[at])))
    # What looked like a title may be a short header, or data that ends in missing values.
    while start and any(plain[start - 1]) and len(plain[start - 1]) >= width - 1:
        start -= 1
    return start


def _is_above_header(rows: Sequence[Row], truth: Sequence[str]) -> bool:
    """In two columns a title is as wide as a header, so the name of the truth must show which."""
    if len(rows) < 3 or max(map(_extent, rows)) > 2:
        return False
    return any(name in rows[1] and name not in rows[0] for name in truth)


def _header_rows(
    header: Row, body: Sequence[Row], source: str, request: Request
) -> tuple[list[str], list[Row]]:
    """The names, and the rows of types, units or groups that follow the header."""
    label_rows: list[Row] = []
    for at, row in enumerate(body[:-1]):
        if request.includes(row[0]) or not _describes_columns(row, header, body[at + 1 :][-10:]):
            break
        if len(set(row[1:]) - {""}) > len(set(header[1:]) - {""}):  # the groups came first
            header, row = [row[0] or header[0], *row[1:]], header
        label_rows.append(row)
    if label_rows:
        request.notes.append(
            f"In {source}, the header rows that begin {quoted(row[0] for row in label_rows)} "
            f"describe the columns and are not data. To keep one, use {option('include')}."
        )
    return list(map(as_name, header)), label_rows


def _describes_columns(row: Row, header: Row, below: Sequence[Row]) -> bool:
    """A row without values is a sample with all values missing, or a slip, if it has an ID."""
    cells = _above_numbers(row, below)
    if any(map(is_value, cells)):
        return False
    n_words = sum(is_word(cell) and not is_dressed_number(cell) for cell in cells)
    if n_words > 1:
        return True
    if any(map(is_value, row)):
        return False
    if _is_corner(row[0]) or _ROW_TITLE.fullmatch(row[0]):
        return True
    has_ids = is_word(below[-1][0]) or _is_corner(header[0]) or not header[0]
    if has_ids:
        return not is_word(row[0])
    # Without IDs, dashes say "no unit" unless the table writes its missing values so.
    return n_words == 1 or (set(cells) == {"-"} and not any("-" in each for each in below))


def _lacks_row_names(body: Sequence[Row]) -> bool:
    """Whether the first cells are values. Two whole numbers may be one with a decimal comma."""
    may_be_split = all(len(row) == 2 and all(map(_WHOLE.fullmatch, row)) for row in body)
    return may_be_split or any(is_fraction(row[0]) for row in body)


def _is_header(first: Row, body: Sequence[Row]) -> bool:
    first = first[:COLUMNS_TO_JUDGE]
    if not body:
        return all(map(is_word, filter(None, first)))
    if _names_numbers(first, body) or _is_corner(first[0]):
        return True
    numbers = [cell for cell in first if cell and not is_word(cell)]
    if not numbers:
        return any(map(is_word, first))
    # Names may be numbers too: pandas' 0, 1, 2, years, or the IDs of genes.
    if not all(map(_WHOLE.fullmatch, numbers)) or len(set(numbers)) < len(numbers):
        return False
    if not first[0] and all(row and row[0] for row in body) and all(first[1:]):
        return True
    below = [cell for row in body[:10] for cell in row[1:COLUMNS_TO_JUDGE] if cell]
    unlike_data = sum(map(is_fraction, below)) > 0.9 * len(below) > 0
    counts = numbers == [str(column) for column in range(len(first))]
    return (counts and len(first) > 3) or (unlike_data and (counts or len(numbers) > 3))


def _names_numbers(first: Row, body: Sequence[Row]) -> bool:
    """Whether the row has words above columns of numbers, and not as a slip among numbers."""
    cells = _above_numbers(first, [row for row in body if any(row)][-10:])
    return sum(map(is_word, cells)) > sum(map(is_fraction, cells))


def _above_numbers(row: Row, below: Sequence[Row]) -> list[str]:
    """The cells of a row in those columns that hold mostly numbers further down."""
    columns = zip(row, _grid(below, min(len(row), COLUMNS_TO_JUDGE)).T, strict=False)
    return [cell for cell, rest in columns if sum(map(is_value, rest)) > sum(map(is_word, rest))]


def _is_corner(cell: str) -> bool:
    """Whether a first cell heads the IDs, and could not be an ID itself."""
    heading = cell.lstrip("# ")
    return bool(SAMPLE_HEADING.fullmatch(heading) or FEATURE_HEADING.fullmatch(heading))


def _grid(rows: Sequence[Row], width: int) -> Array:
    """The rows as an array, each cut or padded to `width`."""
    padded = [[*row[:width], *[""] * (width - len(row))] for row in rows]
    return np.array(padded, object).reshape(len(rows), width)


def _extent(row: Row) -> int:
    return len(row) - _first_filled(row[::-1])


def _first_filled(row: Row) -> int:
    return next((column for column, cell in enumerate(row) if cell), len(row))
