"""Find the table in the first rows of a text file or worksheet: titles, header, ID column."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from viewfuse.data.values import as_number, composed
from viewfuse.errors import InputError
from viewfuse.io.request import Request, option
from viewfuse.io.tables.cells import unescape_cell

HEAD_ROWS = 60
COLUMNS_TO_JUDGE = 200

_SAMPLE = "sample|patient|subject|participant|case|donor|specimen|individual|cell|barcode|obs"
_FEATURE = "gene|feature|probe|protein|peak|marker|symbol|variable|metabolite"
_TAIL = r"s?[\W_]*(id|name|code|barcode|no|number|symbol)?s?"
SAMPLE_HEADING = re.compile(rf"id|({_SAMPLE}){_TAIL}", re.IGNORECASE)
FEATURE_HEADING = re.compile(rf"({_FEATURE}){_TAIL}", re.IGNORECASE)
_OTHER_ID_HEADING = re.compile(
    r"(?i:|unnamed: 0|index|name|row[\W_]?names?|.*[\W_]id)|.*[a-z]I[Dd]"
)
_WHOLE = re.compile(r"-?\d+")

Row = Sequence[str]


@dataclass
class Layout:
    first_row: int  # of the data, counted from 0
    names: list[str] | None
    id_column: int | None


def find_layout(rows: Sequence[Row], source: str, request: Request) -> Layout:
    """Judge the first rows of a file, whose cells are text without outer spaces."""
    filled = [_first_filled(row) for row in rows if any(row)]
    if not filled:
        raise InputError(f"{source} is empty. Give a table with one row for each sample.")
    margin = min(filled)  # a table may start in the middle of a sheet
    rows = [row[margin:] for row in rows]
    width = max(map(_extent, rows))
    start = _skip_titles(rows, width)
    first, body = rows[start], [row for row in rows[start + 1 :] if any(row)]
    is_short = bool(body) and _extent(first) == width - 1 and len(first) < len(body[0])
    has_header = request.header
    if has_header is None:
        has_header = is_short or _is_header(first, body)
        if not has_header:
            request.notes.append(
                f"{source} seems to have no header, so its first row is data. "
                f"If that is wrong, use {option('header')}."
            )
    if titles := [row for row in rows[:start] if any(row)]:
        request.notes.append(
            f"In {source}, the lines above row {start + 1} were skipped as a title: "
            f"{' '.join(titles[0]).strip()[:60]!r}."
        )
    names = None
    if not has_header:
        body = [first, *body]
    elif not body:
        raise InputError(f"{source} has a header but no samples. Add a row for each sample.")
    else:  # R writes no name above the row names
        names = [""] * is_short + list(map(as_name, [first[0].removeprefix("# "), *first[1:]]))
    if has_header and is_short and _lacks_row_names(body):
        raise InputError(
            f"The header of {source} has {width - 1} names for {width} columns. Name each column, "
            "and with decimal commas add a column of IDs, set apart by semicolons."
        )
    id_column = find_id_column(names, body, source, request)
    return Layout(
        start + has_header,
        None if names is None else [""] * margin + names,
        None if id_column is None else margin + id_column,
    )


def as_name(cell: str) -> str:
    """An ID or a column's name, as it was before it was saved."""
    return unescape_cell(composed(cell))


def find_id_column(
    names: Row | None, body: Sequence[Row], source: str, request: Request
) -> int | None:
    """The column that names the rows, judged by its heading and its first cells."""
    numbers = [str(column + 1) for column in range(len(body[0]))] if request.id_column else []
    for choice in request.offer("id_column", [*(names or []), "none", *numbers]):
        if names is not None and choice in names:
            return names.index(choice)
        return None if choice == "none" else int(choice) - 1
    reserved = {*request.truth, *request.exclude}
    headings = {c: name for c, name in enumerate(names or []) if name not in reserved}

    def cells(column: int) -> list[str]:
        return [row[column] for row in body if column < len(row) and row[column]]

    def is_distinct(column: int) -> bool:
        return len(set(cells(column))) == len(body)

    def may_be_ids(column: int) -> bool:
        return bool(cells(column)) and not any(map(_is_fraction, cells(column)))

    def is_text(column: int) -> bool:
        words = {cell for cell in cells(column) if _is_word(cell) or re.fullmatch(r"0\d+", cell)}
        padded = any(cell.isdecimal() for cell in words)
        return padded or (2 * len(words) > len(body) and not all(map(_is_measure, words)))

    candidates = (c for c, name in headings.items() if SAMPLE_HEADING.fullmatch(name))
    named = next((c for c in candidates if may_be_ids(c) and is_distinct(c)), None)
    first_is_free = names is None or 0 in headings
    if first_is_free and names is not None and _is_id_heading(names[0]) and may_be_ids(0):
        # pandas and R write their row numbers before a table's own IDs.
        counts_rows = not names[0] and all(map(_WHOLE.fullmatch, cells(0)))
        if not counts_rows or named is None:
            return 0
    if named is not None:
        return named
    is_category = 2 * len(set(cells(0))) <= len(body)
    if first_is_free and is_text(0) and not is_category:
        return 0
    if len(body) >= 20:  # fewer different words may be categories
        return next((c for c in list(headings)[:20] if is_distinct(c) and is_text(c)), None)
    return None


def decimal_mark(body: Sequence[Row], layout: Layout, source: str, semicolons: bool = False) -> str:
    """Judge the first rows. Semicolons between cells are a sign of decimal commas."""
    cells = [
        cell
        for row in body
        for column, cell in enumerate(row[:COLUMNS_TO_JUDGE])
        if column != layout.id_column
    ]
    commas = [cell for cell in cells if re.fullmatch(r"\W?[\d.]*,\d+([eE][-+]?\d+)?", cell)]
    points = [cell for cell in cells if re.fullmatch(r"\W?[\d,]*\.\d+([eE][-+]?\d+)?", cell)]
    if len(commas) <= len(points):
        return "."
    if not semicolons and all(re.fullmatch(r"\W?[1-9]\d{0,2},\d{3}", cell) for cell in commas):
        raise InputError(
            f"In {source}, the comma in {commas[0]!r} may mark decimals or thousands. "
            f"For decimals, give ',' as {option('decimal')}; for thousands, save without it."
        )
    return ","


def _skip_titles(rows: Sequence[Row], width: int) -> int:
    """The row of the header, or the first row of data if there is none."""

    def is_title(row: Row) -> bool:
        is_comment = bool(row) and row[0].startswith("#") and _extent(row) < width - 1
        return is_comment or _extent(row) < min(width, 3) or 4 * _extent(row) < width

    start = next(at for at, row in enumerate(rows) if not is_title(row))
    # In a table of two columns only a blank line sets "key, value" lines apart from it.
    blank = next((at for at in range(start, min(start + 6, len(rows))) if not any(rows[at])), None)
    below = [] if blank is None else [row for row in rows[blank:] if any(row)]
    if width == 2 and below and _names_numbers(below[0], below[1:]):
        return list(rows).index(below[0], blank or 0)
    if not _names_numbers(rows[start], rows[start + 1 :]) and not _is_corner(rows[start][0]):
        # What looked like a title is then a short header, or data that ends in gaps.
        while start and any(rows[start - 1]) and len(rows[start - 1]) >= width - 1:
            start -= 1
    return start


def _lacks_row_names(body: Sequence[Row]) -> bool:
    """Whether the first cells are values. Two whole numbers may be one with a decimal comma."""
    may_be_split = all(len(row) == 2 and all(map(_WHOLE.fullmatch, row)) for row in body)
    return may_be_split or any(_is_fraction(row[0]) for row in body)


def _is_header(first: Row, body: Sequence[Row]) -> bool:
    first = first[:COLUMNS_TO_JUDGE]
    if not body:
        return all(map(_is_word, filter(None, first)))
    if _names_numbers(first, body) or _is_corner(first[0]):
        return True
    numbers = [cell for cell in first if cell and not _is_word(cell)]
    if not numbers:
        return any(map(_is_word, first))
    # Names may be numbers too: pandas' 0, 1, 2, years, or the IDs of genes.
    if not all(map(_WHOLE.fullmatch, numbers)) or len(set(numbers)) < len(numbers):
        return False
    if not first[0] and all(row and row[0] for row in body) and all(first[1:]):
        return True
    below = [cell for row in body[:10] for cell in row[1:COLUMNS_TO_JUDGE] if cell]
    unlike_data = sum(map(_is_fraction, below)) > 0.9 * len(below) > 0
    counts = numbers == [str(column) for column in range(len(first))]
    return (counts and len(first) > 3) or (unlike_data and (counts or len(numbers) > 3))


def _names_numbers(first: Row, body: Sequence[Row]) -> bool:
    """Whether the row has words above columns of numbers, and not as a slip among numbers."""
    words = fractions = 0
    for column, cell in enumerate(first[:COLUMNS_TO_JUDGE]):
        below = [row[column] for row in body[:10] if column < len(row)]
        if below and 2 * sum(map(_is_word, below)) <= len(below):
            words += _is_word(cell)
            fractions += _is_fraction(cell)
    return words > fractions


def _is_id_heading(name: str) -> bool:
    patterns = (SAMPLE_HEADING, FEATURE_HEADING, _OTHER_ID_HEADING)
    return any(pattern.fullmatch(name.lstrip("# ")) for pattern in patterns)


def _is_corner(cell: str) -> bool:
    """Whether a first cell heads the IDs, and could not be an ID itself."""
    return bool(SAMPLE_HEADING.fullmatch(cell) or FEATURE_HEADING.fullmatch(cell))


def _is_word(cell: str) -> bool:
    return as_number(cell) is None and as_number(cell, ",") is None


def _is_fraction(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?", cell))


def _is_measure(cell: str) -> bool:
    """Whether a word is a number with a unit or thousands separators, which no ID is."""
    return bool(re.fullmatch(r"\W?\d[\d\s]*([.,]\d+)+\s*[^\d\s]*|\W?\d+(\s+[^\d\s]+|%)", cell))


def _extent(row: Row) -> int:
    return len(row) - _first_filled(row[::-1])


def _first_filled(row: Row) -> int:
    return next((column for column, cell in enumerate(row) if cell), len(row))
