"""CSV, TSV and other delimited text, plain or compressed."""

import io
import re
from collections import Counter
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from viewfuse.data.columns.parsing import as_documents
from viewfuse.data.columns.words import is_prose, is_text
from viewfuse.data.ids import HEAD_ROWS
from viewfuse.errors import InputError
from viewfuse.io import limits
from viewfuse.io.request import Request, stem
from viewfuse.io.tables.layout import (
    COMMENT_MARKS,
    Layout,
    Row,
    decimal_mark,
    find_layout,
    gct_layout,
    without_margin,
)
from viewfuse.io.tables.sheet import Sheet, is_footnote, make_sheet
from viewfuse.io.text import read_utf8

SAMPLE_CHARACTERS = 2**13
HEAD_CELLS = 100_000
MAX_HEAD_LINES = 2000  # with the comments, of which GEO writes a hundred or so
# Arrow knows these at once. Columns with other spellings are parsed later.
_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"]


def read_delimited(path: Path, request: Request) -> list[Sheet]:
    with limits.reading(path, "a text table"):
        content = read_utf8(path, request)
        content = _without_wrapping(content)
        if _is_one_text_a_line(content, path):
            return [_sheet_of_lines(content, path, request)]
        delimiter = _delimiter(content, path)
        if delimiter == " ":  # spaces that align columns, as MATLAB writes them, count as one
            content = re.sub(rb"(?m)^ +| (?=[ \r\n])|(?<=^#) ", b"", content)
        rows, lines = _head(content, delimiter, path)
        layout = find_layout(rows, str(path), request)
        body = [row for row in rows[layout.first_row :] if any(row)]
        is_lone = max(map(len, body)) == 1  # in a lone column, a phrase is no footnote
        data = body if is_lone else [row for row in body if not is_footnote(row)] or body
        width = Counter(map(len, data)).most_common(1)[0][0]
        usual = next(row for row in body if len(row) == width)
        names = layout.names
        if names is not None and (any(names[width:]) or any(usual[len(names) :])):
            raise _ragged(path, lines[rows.index(usual, layout.first_row)] + 1, width, len(names))
        n_cells = min(content.count(b"\n") * width, len(content))
        limits.Budget(path).add_array([n_cells])
        decimal = request.decimal or decimal_mark(body, layout, str(path), delimiter == ";")
        cells = _body(content, delimiter, decimal, lines[layout.first_row], width, layout, path)
    if decimal == ",":
        request.notes.append(f"{path} was read with decimal commas.")
    sheet = make_sheet(stem(path), path, str(path), cells, layout, request)
    return [replace(sheet, decimal=decimal)]


def _lines(content: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def _without_wrapping(content: bytes) -> bytes:
    """Blank out Excel's line "sep=;", and the fence of a table that was copied from Markdown."""
    if not (found := re.match(rb"sep=.(?=[\r\n])|```\w*(?=[\r\n])", content)):
        return content
    return content[found.end() :].rstrip(b"\r\n").removesuffix(b"```")


def _is_one_text_a_line(content: bytes, path: Path) -> bool:
    """Whether the file is plain prose, whose spaces and commas separate no columns."""
    if {".csv", ".tsv"} & {suffix.lower() for suffix in path.suffixes}:
        return False
    filled = (line[:SAMPLE_CHARACTERS] for line in _lines(content) if line.strip())
    head = list(islice((line for line in filled if not line.startswith(COMMENT_MARKS)), HEAD_ROWS))
    is_ragged = len({len(line.split()) for line in head[1:]}) > 2
    return is_ragged and not _has_separator(head, "\t,;|") and is_prose(head)


def _has_separator(lines: list[str], marks: str) -> bool:
    return any(sum(mark in line for line in lines) > 0.9 * len(lines) for mark in marks)


def _sheet_of_lines(content: bytes, path: Path, request: Request) -> Sheet:
    lines = [line.strip() for line in _lines(content)]
    cells = pd.DataFrame(lines, index=np.arange(len(lines)) + 1)
    request.notes.append(f"{path} was read as one text on each line.")
    layout = Layout(1, [lines[0]], None) if request.header else Layout(0, ["text"], None)
    return make_sheet(stem(path), path, str(path), cells[layout.first_row :], layout, request)


def _delimiter(content: bytes, path: Path) -> str:
    suffixes = {suffix.lower() for suffix in path.suffixes}
    filled = (line for line in _lines(content) if line.strip())
    lines = (line for line in filled if not line.lstrip(",;\t").startswith(COMMENT_MARKS))
    head = [line[:SAMPLE_CHARACTERS] for line in islice(lines, HEAD_ROWS)]
    head = head or [_lines(content).read(SAMPLE_CHARACTERS)]
    # A title, or a line that is cut off, would make the true separator look irregular.
    usual_length = np.median([len(line) for line in head])
    sample = "".join(line for line in head if len(line) > usual_length / 4)[:SAMPLE_CHARACTERS]
    sample = sample.rpartition("\n")[0] or sample
    if ".csv" not in suffixes and 2 * sum("\t" in line for line in head) > len(head):
        return "\t"
    if not _has_separator(head, "\t;|") and is_prose(head):
        return ","  # the sniffer would take the punctuation of a lone text for a separator
    allowed = ",;\t|" if suffixes & {".csv", ".tsv"} else ",;\t| "
    sample = sample.replace("'", "x")  # our parsers never take an apostrophe for a quote
    dialect = clevercsv.Detector().detect(sample, delimiters=list(allowed))
    return dialect.delimiter if dialect and dialect.delimiter else ","


def _head(content: bytes, delimiter: str, path: Path) -> tuple[list[Row], list[int]]:
    """The first rows as text, and how many lines come before each."""
    rows: list[Row] = []
    lines, widths = [0], []
    text = _lines(content)
    bounded = iter(lambda: text.readline(32 * limits.MAX_TEXT_COLUMNS), "")
    reader = clevercsv.reader(bounded, delimiter=delimiter, quotechar='"', escapechar="")
    for row in islice(reader, MAX_HEAD_LINES):
        if len(row) > limits.MAX_TEXT_COLUMNS:
            raise InputError(
                f"{path} has more than {limits.MAX_TEXT_COLUMNS:,} columns, the limit for "
                "text. Save it as .npy or .h5ad."
            )
        rows.append([cell.strip(' "') if cell[:2] == ' "' else cell.strip() for cell in row])
        lines.append(reader.line_num)
        if any(row) and not without_margin(row)[0].startswith(COMMENT_MARKS):
            widths.append(len(row))
        is_enough = sum(widths) > HEAD_CELLS and widths.count(len(row)) > 7
        if is_enough or len(widths) > HEAD_ROWS:
            stated = gct_layout(rows)
            if stated is None or len(rows) > stated.first_row:
                break
    return rows, lines


def _body(
    content: bytes, delimiter: str, decimal: str, skip: int, width: int, layout: Layout, path: Path
) -> pd.DataFrame:
    """The cells below the header, indexed by their row in the file."""
    uneven: list[Any] = []

    def is_skipped(row: Any) -> bool:
        cells = [cell.strip(' \t"\x1a') for cell in row.text.split(delimiter)]
        return not any(cells) or is_footnote(without_margin(cells))

    def on_uneven(row: Any) -> str:
        uneven.append(row)
        return "skip" if is_skipped(row) else "error"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                use_threads=False,  # threads would lose the row numbers
                # Each block costs time for each column, so a wide table needs long blocks.
                block_size=int(np.clip(width * 2**12, 2**22, 2**28)),
                skip_rows=skip,
                column_names=[str(column) for column in range(width)],
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_uneven,
            ),
            pyarrow.csv.ConvertOptions(
                column_types={str(layout.id_column): pa.string()},
                null_values=_MISSING,
                decimal_point=decimal,
            ),
        )
    except pa.ArrowInvalid as error:
        if uneven and not is_skipped(uneven[-1]):
            raise _ragged(path, uneven[-1].number, uneven[-1].actual_columns, width) from error
        raise
    numbers = np.arange(skip + 1, skip + 1 + len(table) + len(uneven))
    cells = table.to_pandas(use_threads=False, date_as_object=False)
    cells.index = numbers[~np.isin(numbers, [row.number for row in uneven])][: len(cells)]
    for _, column in cells.select_dtypes(exclude=["number", "bool", "datetime"]).items():
        _check_quotes(column, delimiter, width, path)
    return cells


def _check_quotes(column: pd.Series, delimiter: str, width: int, path: Path) -> None:
    """A quote that is not closed makes one cell of all the rows up to the next.

    Free text has line breaks and commas of its own, so there every line must look like a row.
    """
    has_text = is_text(as_documents(column[:HEAD_ROWS]))
    for row, cell in column.items():
        if not isinstance(cell, str) or "\n" not in cell or cell.count(delimiter) < width - 1:
            continue
        counts = [line.count(delimiter) for line in cell.splitlines()[1:-1]]
        if not has_text or (width > 1 and counts.count(width - 1) == len(counts) > 2):
            raise InputError(
                f"In {path}, row {row} opens a quote that runs on into the next rows. "
                "Close or delete it."
            )


def _ragged(path: Path, row: int, found: int, expected: int) -> InputError:
    return InputError(
        f"In {path}, row {row} has {found} cells where the table has {expected}. Look for a "
        "cut-off line, a note without a leading #, or a separator or quote inside a value."
    )
