"""CSV, TSV and other delimited text, plain or compressed."""

import csv
import io
import re
from collections import Counter
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from clevercsv.consistency import ConsistencyDetector
from clevercsv.dialect import SimpleDialect

from viewfuse.errors import InputError
from viewfuse.io import limits
from viewfuse.io.request import Request, stem
from viewfuse.io.streams import BLOCK_BYTES, counted_blocks, open_bytes
from viewfuse.io.tables.layout import HEAD_ROWS, Layout, Row, decimal_mark, find_layout
from viewfuse.io.tables.sheet import Sheet, make_sheet

SAMPLE_BYTES = 2**14
HEAD_CELLS = 200_000
# Among all code pages, a few accented names in a table of numbers are mostly guessed wrong.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_GAPS = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"]  # the rest are parsed later


def _open_cells(path: Path, delimiter: str) -> Any:
    """The file's bytes. Spaces that align columns, as MATLAB writes them, count as one."""
    if delimiter != " ":
        return open_bytes(path)
    with open_bytes(path) as stream:
        return io.BytesIO(re.sub(rb"(?m)^ +| (?=[ \r\n])", b"", stream.read()))


def read_delimited(path: Path, request: Request) -> list[Sheet]:
    with limits.reading(path, "a text table in UTF-8, UTF-16 or Windows-1252"):
        encoding, n_lines, size = _survey(path, request)
        with io.TextIOWrapper(open_bytes(path), encoding, newline="") as text:
            delimiter = _delimiter(text.read(SAMPLE_BYTES), path)
        rows, lines = _head(path, encoding, delimiter)
        layout = find_layout(rows, str(path), request)
        body = [row for row in rows[layout.first_row :] if any(row)]
        width = Counter(map(len, body)).most_common(1)[0][0]
        usual = next(row for row in body if len(row) == width)
        _check_width(layout, usual, lines[rows.index(usual, layout.first_row)], path)
        limits.Budget(path).add_array((min(n_lines, size // width + 1), width))
        decimal = request.decimal or decimal_mark(body, layout, str(path), delimiter == ";")
        cells = _body(path, encoding, delimiter, decimal, lines[layout.first_row], width, layout)
    if decimal == ",":
        request.notes.append(f"{path} was read with decimal commas.")
    sheet = make_sheet(stem(path), path, str(path), cells, layout, request)
    return [replace(sheet, decimal=decimal)]


def _survey(path: Path, request: Request) -> tuple[str, int, int]:
    """The encoding and the numbers of lines and bytes, in one pass that stops at the limits."""
    budget, sample, n_lines = limits.Budget(path), b"", 1
    for block in counted_blocks(budget):
        n_lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
        if not sample or (sample.isascii() and not block.isascii()):
            sample = block
    guess = chardet.detect(sample, max_bytes=BLOCK_BYTES, include_encodings=_ENCODINGS)
    encoding = guess["encoding"]
    if encoding is None:
        raise InputError(f"{path} is not a text table. Give it the suffix of its real format.")
    if not encoding.lower().startswith(("ascii", "utf")):
        request.notes.append(f"{path} was read as {encoding}. If names look wrong, save as UTF-8.")
    return encoding, n_lines, budget.total


def _delimiter(sample: str, path: Path) -> str:
    allowed = ",;\t|" if {".csv", ".tsv"} & {s.lower() for s in path.suffixes} else ",;\t| "
    # The quoting is that of spreadsheets and R. Left to guess it too, the detector misjudges names.
    dialects = [SimpleDialect(delimiter, '"', "") for delimiter in allowed if delimiter in sample]
    scores = ConsistencyDetector().compute_consistency_scores(sample, dialects)
    best = max(dialects, key=lambda dialect: scores[dialect].Q or 0, default=None)
    return best.delimiter if best and best.delimiter else ","


def _head(path: Path, encoding: str, delimiter: str) -> tuple[list[Row], list[int]]:
    """The first rows, and how many lines come before each."""
    rows: list[Row] = []
    lines, n_cells = [0], 0
    with io.TextIOWrapper(_open_cells(path, delimiter), encoding, newline="") as text:
        bounded = iter(lambda: text.readline(32 * limits.MAX_TEXT_COLUMNS), "")
        reader = csv.reader(bounded, delimiter=delimiter, skipinitialspace=True)
        for row in islice(reader, HEAD_ROWS):
            if len(row) > limits.MAX_TEXT_COLUMNS:
                raise InputError(
                    f"{path} has more than {limits.MAX_TEXT_COLUMNS:,} columns, the limit for "
                    "text. Save it as .npy or .h5ad."
                )
            rows.append([cell.strip() for cell in row])
            lines.append(reader.line_num)
            n_cells += len(row)
            if n_cells > HEAD_CELLS and sum(len(other) >= len(row) for other in rows) > 3:
                break
    return rows, lines


def _check_width(layout: Layout, row: Row, line: int, path: Path) -> None:
    """The header must name the columns that a usual row fills: no more, and no fewer."""
    names = layout.names
    if names is not None and (any(names[len(row) :]) or any(row[len(names) :])):
        raise _ragged(path, line + 1, len(row), len(names))


def _check_quotes(cells: pd.DataFrame, delimiter: str, path: Path) -> None:
    """A quote that is not closed makes one cell of all the rows up to the next."""
    for _, column in cells.select_dtypes(exclude=["number", "bool", "datetime"]).items():
        for row, cell in column.items():
            if (
                isinstance(cell, str)
                and "\n" in cell
                and cell.count(delimiter) >= cells.shape[1] - 1
            ):
                raise InputError(
                    f"In {path}, row {row} opens a quote that runs on into the next rows. "
                    "Close or delete it."
                )


def _ragged(path: Path, row: int, found: int, expected: int) -> InputError:
    return InputError(
        f"In {path}, row {row} has {found} cells where the table has {expected}. Look for a "
        "cut-off line, a note below the table, or a separator or quote inside a value."
    )


def _body(
    path: Path, encoding: str, delimiter: str, decimal: str, skip: int, width: int, layout: Layout
) -> pd.DataFrame:
    """The cells below the header, indexed by their row in the file."""
    ragged: list[Any] = []
    blank: list[Any] = []

    def on_ragged(row: Any) -> str:
        is_blank = not row.text.replace(delimiter, "").strip(' \t"\x1a')
        (blank if is_blank else ragged).append(row)
        return "skip" if is_blank else "error"

    try:
        with _open_cells(path, delimiter) as stream:
            table = pyarrow.csv.read_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    use_threads=False,  # threads would lose the row numbers
                    # Each block costs time for each column, so a wide table needs long blocks.
                    block_size=int(np.clip(width * 2**12, BLOCK_BYTES, 2**28)),
                    skip_rows=skip,
                    column_names=[str(column) for column in range(width)],
                    encoding="utf8" if encoding.lower() in ("ascii", "utf-8") else encoding,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_ragged,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types={str(layout.id_column): pa.string()},
                    null_values=_GAPS,
                    decimal_point=decimal,
                ),
            )
    except pa.ArrowInvalid as error:
        if ragged:
            raise _ragged(path, ragged[0].number, ragged[0].actual_columns, width) from error
        raise
    numbers = np.arange(skip + 1, skip + 1 + len(table) + len(blank))
    cells = table.to_pandas(use_threads=False, date_as_object=False)
    cells.index = numbers[~np.isin(numbers, [row.number for row in blank])][: len(cells)]
    _check_quotes(cells, delimiter, path)
    return cells
